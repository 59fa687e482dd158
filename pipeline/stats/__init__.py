"""Scores, intervals and tests. Arrays in, numbers out."""

from .age_curve import mean_by_age
from .conformal import conformal_margin
from .group_difference import Difference, pace_difference
from .penalty import Regression, linear_outputs, search_penalty
from .sampling import age_matched, example_weights, held_out_by_person
from .scores import Score, classification_scores, regression_scores, score_over_folds
from .significance import ALPHA, SHARED_TRAINING, auc_test, fold_test, holm, pooled_alpha, pooled_p, rmse_test

__all__ = [
    "ALPHA",
    "SHARED_TRAINING",
    "Difference",
    "Regression",
    "Score",
    "age_matched",
    "auc_test",
    "classification_scores",
    "conformal_margin",
    "example_weights",
    "fold_test",
    "held_out_by_person",
    "holm",
    "linear_outputs",
    "mean_by_age",
    "pace_difference",
    "pooled_alpha",
    "pooled_p",
    "regression_scores",
    "rmse_test",
    "score_over_folds",
    "search_penalty",
]

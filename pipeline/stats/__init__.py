"""Scores, intervals and tests. Arrays in, numbers out."""

from .pace_difference import Difference, pace_difference
from .scores import Score
from .significance import ALPHA, SHARED_TRAINING, alpha_for, auc_test, fold_test, holm, p_for, rmse_test

__all__ = [
    "ALPHA",
    "SHARED_TRAINING",
    "Difference",
    "Score",
    "alpha_for",
    "auc_test",
    "fold_test",
    "holm",
    "p_for",
    "pace_difference",
    "rmse_test",
]

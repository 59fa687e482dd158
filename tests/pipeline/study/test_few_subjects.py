"""Intervals cover, and tests keep their level, in simulated studies of few subjects."""

import numpy as np
import pytest
import torch
from scipy import stats

from lne.models import neighbour_distances, revised_variance_ratio, silhouette_coefficient
from lne.pipeline.stats import auc_test, fold_test, pooled_alpha, pooled_p, rmse_test, scores

SIZES = [7, 15, 40]
STUDIES = 300


def assert_rare(events, chance):
    """Fail if there are clearly more events than this chance gives."""
    assert np.sum(events) <= stats.binom.isf(0.002, len(events), chance), np.mean(events)


def assert_covers(found, truth):
    assert not any(score.reason for score in found)
    assert_rare([not score.ci_low <= truth <= score.ci_high for score in found], 0.05)


def assert_level(ps):
    for level in (0.05, 0.01, 0.001):
        assert_rare(~(np.array(ps) >= level), level)


@pytest.mark.parametrize("subjects", SIZES)
@pytest.mark.parametrize("shift", [0, 3])
def test_a_labels_intervals_cover(rng, subjects, shift):
    true, people = np.arange(subjects) % 2.0, np.arange(subjects)
    found = [
        scores.classification_scores(true, shift * (true - 0.5) + rng.normal(size=subjects), people)
        for _ in range(STUDIES)
    ]
    right, share = stats.norm.cdf(shift / 2), true.mean()
    truths = {
        "auc": stats.norm.cdf(shift / 2**0.5),
        "bacc": right,
        "f1": 2 * right * share / (2 * right * share + 1 - right),
    }
    for metric, truth in truths.items():
        assert_covers([each[metric] for each in found], truth)


def test_a_perfect_score_on_seven_subjects_has_a_wide_interval():
    true = np.arange(7) % 2.0
    for score in scores.classification_scores(true, true - 0.5, np.arange(7)).values():
        assert score.ci_low < 0.65 < score.value == score.ci_high == 1


@pytest.mark.parametrize("subjects", SIZES[1:])
@pytest.mark.parametrize("errors", [stats.norm(), stats.t(5)], ids=["normal", "heavy tails"])
def test_a_numbers_intervals_cover(rng, subjects, errors):
    people = np.arange(subjects).repeat(1 + np.arange(subjects) % 3)
    true = rng.uniform(-3, 3, (STUDIES, subjects))
    predicted = true + errors.rvs(true.shape, rng)
    found = [
        scores.regression_scores(t[people], p[people], people) for t, p in zip(true, predicted, strict=True)
    ]
    for metric, truth in {
        "r2": 1 - errors.var() / 3,
        "rmse": errors.std(),
        "mae": errors.expect(abs),
    }.items():
        assert_covers([each[metric] for each in found], truth)


def test_a_number_has_no_interval_from_seven_subjects_or_from_one_who_differs(rng):
    for true in (rng.normal(size=7), np.eye(20)[0]):
        for score in scores.regression_scores(
            true, rng.normal(size=len(true)), np.arange(len(true))
        ).values():
            assert np.isfinite(score[:3]).tolist() == [True, False, False]
            assert score.reason


@pytest.mark.parametrize("subjects", SIZES)
def test_tests_keep_their_level(rng, subjects):
    true, people = np.arange(subjects) % 2.0, np.arange(subjects)
    ours, theirs = rng.normal(size=(2, STUDIES, subjects))
    heavy = rng.laplace(0, 0.5**0.5, ours.shape)
    for test, first, second in (
        (auc_test, ours, theirs),
        (auc_test, ours, -ours),
        (rmse_test, true + ours, true + heavy),
    ):
        assert_level([test(true, a, b, people) for a, b in zip(first, second, strict=True)])


@pytest.mark.parametrize("subjects", [15, 40])
def test_arbitrary_labels_show_nothing_when_folds_train_on_each_other(rng, subjects):
    true, people = np.arange(subjects) % 2.0, np.arange(subjects)
    others = people[:, None] % 5 != people % 5
    members = [others & (true == label) for label in (0, 1)]

    def nearest_mean(features):
        negative, positive = (each @ features / each.sum(1, keepdims=True) for each in members)
        return ((features - (positive + negative) / 2) * (positive - negative)).sum(1)

    logits = [[nearest_mean(rng.normal(size=(subjects, 20))) for _ in range(2)] for _ in range(STUDIES)]
    ps = [auc_test(true, *both, people) for both in logits]
    assert np.mean(np.array(ps) < 0.05) > 0.1
    assert_level([pooled_p(5, p) for p in ps])
    assert_covers([scores.auc(true, ours, people, pooled_alpha(5)) for ours, _ in logits], 0.5)


@pytest.mark.parametrize("subjects", SIZES)
def test_neighbourhood_scores_cover_and_keep_their_level(rng, subjects):
    spaces = torch.tensor(rng.normal(size=(1000, subjects, 8)) * np.logspace(0, -1, 8))
    distances = [neighbour_distances(z, min(5, (subjects - 1) // 2)) for z in spaces]
    for measure in (silhouette_coefficient, revised_variance_ratio):
        folds = np.array([float(measure(*each).mean()) for each in distances])
        ours, theirs = rng.choice(folds, (2, STUDIES, 5))
        assert_covers([scores.score_over_folds(each) for each in ours], stats.gmean(folds))
        assert_level([fold_test(*both) for both in zip(ours, theirs, strict=True)])


def test_two_folds_give_a_neighbourhood_score_but_no_interval():
    score = scores.score_over_folds(np.array([2.0, 8.0]))
    assert score.value == pytest.approx(4)
    assert np.isnan([score.ci_low, score.ci_high]).all()
    assert "three folds" in score.reason

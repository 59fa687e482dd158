"""Each statistic against a library, a slow second version, a published value or a known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import torch
from scipy import stats
from sklearn import metrics

from lne.models.measures import neighbour_distances, revised_variance_ratio, silhouette_coefficient
from lne.pipeline.preprocess.volumes import read_volume
from lne.pipeline.study import scores
from lne.pipeline.study.brains import Brains, fidelity, group_path
from lne.pipeline.study.predictions import age_matched
from lne.pipeline.study.significance import auc_variance, delong, holm, paired_t, placements
from lne.pipeline.study.speeds import adjusted_ratio


def first(found):
    return {name: values[0] for name, values in found.items()}


@pytest.mark.parametrize("seed", range(5))
def test_scores_of_a_resample_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    counts, label = rng.integers(0, 4, 50), (rng.random(50) < 0.3).astype(float)
    logits, true = (label + rng.normal(size=50) - 0.5).round(1), rng.normal(1e6, 10, 50)
    guess = true + rng.normal(2, 5, 50)
    y, s, t, g = (np.repeat(each, counts) for each in (label, logits, true, guess))
    assert first(scores.classification(label, logits)(counts[None])) == pytest.approx(
        {
            "bacc": metrics.balanced_accuracy_score(y, s > 0),
            "auc": metrics.roc_auc_score(y, s),
            "f1": metrics.f1_score(y, s > 0),
        }
    )
    assert first(scores.regression(true, guess)(counts[None])) == pytest.approx(
        {
            "r2": metrics.r2_score(t, g),
            "rmse": metrics.root_mean_squared_error(t, g),
            "mae": metrics.mean_absolute_error(t, g),
        }
    )


def test_an_interval_is_the_t_interval_and_more_scans_of_the_same_people_do_not_narrow_it(rng):
    values, people = rng.normal(size=400), np.arange(400)
    once = scores.with_intervals(scores.means(x=values), people)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert [once.ci_low[0], once.ci_high[0]] == pytest.approx(list(expected), abs=0.008)
    pd.testing.assert_frame_equal(
        scores.with_intervals(scores.means(x=values.repeat(5)), people.repeat(5)), once
    )


def test_the_auc_and_its_error_on_hanley_and_mcneils_ratings():
    # Radiology 143:29, 1982, table 1. Stata's manual for roctab gives 0.8932 with DeLong's error 0.0307.
    ratings = np.r_[np.repeat(range(5), [33, 6, 6, 11, 2]), np.repeat(range(5), [3, 2, 2, 11, 33])]
    true = np.repeat([0, 1], [58, 51])
    shares = placements(true, ratings)
    assert shares[true == 1].mean() == pytest.approx(0.8932, abs=5e-5)
    assert auc_variance(true, shares, np.arange(109)) ** 0.5 == pytest.approx(0.0307, abs=5e-5)


@pytest.mark.parametrize("seed", range(5))
def test_delongs_test_is_the_one_from_every_pair_of_cases(seed):
    rng = np.random.default_rng(seed)
    true = np.repeat([0, 1], [30, 17])
    both = (true + rng.normal(size=47) + rng.normal(size=(2, 47))).round(1)
    wins = np.heaviside(both[:, true == 1, None] - both[:, None, true == 0], 0.5)
    covariance, contrast = np.cov(wins.mean(2)) / 17 + np.cov(wins.mean(1)) / 30, np.array([1, -1])
    chi_square = (contrast @ wins.mean((1, 2))) ** 2 / (contrast @ covariance @ contrast)
    assert delong(true, *both, np.arange(47)) == pytest.approx(stats.chi2.sf(chi_square, 1))
    assert delong(true.repeat(3), *both.repeat(3, 1), np.arange(47).repeat(3)) == pytest.approx(
        stats.chi2.sf(chi_square, 1)
    )


def test_delongs_test_keeps_its_level_when_visits_share_a_subject(rng):
    people, found = np.arange(80).repeat(5), []
    for _ in range(500):
        true = (rng.normal(size=80)[people] + 0.5 * rng.normal(size=400) > 0).astype(int)
        both = true + rng.normal(size=(2, 80))[:, people] + 0.3 * rng.normal(size=(2, 400))
        found.append([delong(true, *both, units) for units in (people, np.arange(400))])
    by_subject, by_visit = (np.array(found) < 0.05).mean(0)
    assert 0.025 < by_subject < 0.08
    assert by_visit > 0.2


def test_the_paired_test_is_scipys_on_subjects_means(rng):
    ours, theirs = rng.normal(size=(2, 20, 3))
    expected = stats.ttest_rel(ours.mean(1), theirs.mean(1)).pvalue
    assert paired_t(ours.ravel(), theirs.ravel(), np.arange(20).repeat(3)) == pytest.approx(expected)


def test_equal_methods_do_not_differ_and_one_subject_gives_no_p():
    true, guess, people = np.array([0, 0, 1, 1]), np.array([1.0, 3, 2, 4]), np.arange(4)
    assert (delong(true, guess, guess, people), paired_t(guess, guess, people)) == (1, 1)
    assert np.isnan(
        [delong(true[1:], guess[1:], -guess[1:], people[1:] * 0), paired_t(guess, -guess, 0 * people)]
    ).all()


def test_holms_correction_by_hand():
    found = holm(pd.Series([0.04, np.nan, 0.01, 0.03, 0.005]))
    np.testing.assert_allclose(found, [0.06, np.nan, 0.03, 0.06, 0.02])


def test_sc_and_rvrc_on_a_line_by_hand():
    # From 0, the neighbours are 1 and 3 away, and the rest 10, 14 and 18.
    distances = neighbour_distances(torch.tensor([[0.0], [14], [1], [10], [-3], [18]]), 2)
    assert silhouette_coefficient(*distances)[0] == pytest.approx((14 - 2) / 14)
    assert revised_variance_ratio(*distances)[0] == pytest.approx(16 / 2)


def followed(rng, pace=1.0, noise=1.0, subjects=60):
    """All pairs of each subject's visits. Group 1 comes back sooner, and drops out sooner."""
    rows = []
    for person in range(subjects):
        group = person % 2
        years = np.cumsum(rng.uniform(0.4, 1.2, rng.integers(2, 4)) if group else rng.uniform(0.5, 2, 4))
        z = noise * rng.normal(size=(len(years), 64)) / 8
        z[:, 0] += years * pace**group * rng.lognormal(0, 0.2)
        for i, j in zip(*np.triu_indices(len(years), 1), strict=True):
            span = years[j] - years[i]
            rows.append(
                (np.linalg.norm(z[j] - z[i]) / span * (1 + person % 5), group, span, person % 5, person)
            )
    table = pd.DataFrame(rows, columns=["speed", "group", "interval", "fold", "person"])
    return table.assign(age=rng.uniform(60, 80, subjects)[table.person])


def test_groups_that_differ_only_in_follow_up_show_no_difference(rng):
    cohorts = [followed(rng) for _ in range(120)]
    found = pd.DataFrame(map(adjusted_ratio, cohorts))
    unadjusted = [np.log(each.speed).groupby(each.group).mean().diff()[1] for each in cohorts]
    assert np.exp(np.mean(unadjusted)) > 1.3
    assert found.ratio.mean() == pytest.approx(1, abs=0.01)
    assert 0.008 < (found.p < 0.05).mean() < 0.1


def test_a_faster_group_is_found_and_the_ratio_is_statsmodels(rng):
    pairs = followed(rng, pace=2, noise=0.01, subjects=300)
    found = adjusted_ratio(pairs)
    assert found["ci_low"] < 2 < found["ci_high"] < 2.3
    formula = "np.log(speed) ~ group + s + I(s**2) + I(s**3) + age + C(fold)"
    fit = smf.ols(formula, pairs.assign(s=np.log(pairs.interval))).fit(
        "pinv", "cluster", {"groups": pairs.person}
    )
    assert found["ratio"] == pytest.approx(np.exp(fit.params.group), rel=1e-4)
    assert [found["ci_low"], found["ci_high"]] == pytest.approx(
        np.exp(fit.conf_int().loc["group"]).tolist(), rel=0.005
    )


def test_groups_with_no_interval_in_common_are_not_compared(rng):
    pairs = followed(rng)
    assert np.isnan(adjusted_ratio(pairs.assign(interval=2.0 - pairs.group))["ratio"])
    near = 2.0 - pairs.group + rng.uniform(-0.05, 0.05, len(pairs))
    assert np.isnan(adjusted_ratio(pairs.assign(interval=near))["ratio"])
    assert adjusted_ratio(pairs.assign(interval=1.0))["ratio"] > 0


def test_matching_leaves_age_no_say(rng):
    age = pd.Series(rng.uniform(12, 24, 3000))
    y, fold = (age + rng.normal(0, 2, 3000) > 20).astype(float), pd.Series(rng.integers(5, size=3000))
    kept = age_matched(y, age, fold, 0)
    assert metrics.roc_auc_score(y, age) > 0.9
    assert metrics.roc_auc_score(y[kept], age[kept]) == pytest.approx(0.5, abs=0.02)
    assert kept.sum() > 600
    assert (y[kept].groupby(fold).mean() == 0.5).all()


def test_a_groups_path_follows_age_between_subjects_and_not_the_pace_within(rng):
    start, years = rng.uniform(50, 90, 40).repeat(3), np.tile([-1.0, 0, 1], 40)
    values = np.outer(start, [1, -2]) + 5 * years[:, None] + rng.normal(0, 1, (40, 2)).repeat(3, 0)
    scans = pd.DataFrame({"subject": np.arange(40).repeat(3), "age": start + years})
    path = group_path(values + rng.normal(0, 0.05, (120, 2)), scans, np.array([60.0, 80]))
    np.testing.assert_allclose(path, [[60, -120], [80, -160]], atol=0.6)


def test_fidelity_is_high_for_real_ageing_and_negative_for_its_reverse(volumes):
    scans = pd.read_csv(volumes / "cohort.csv")
    scans["image"] = [volumes / name for name in scans.image]
    ends = np.stack([read_volume(path)[0] for path in scans.sort_values("age").image.iloc[[0, -1]]])
    assert fidelity(Brains([40, 80], {"all": ends}), scans) > 0.8
    assert fidelity(Brains([40, 80], {"all": ends[::-1]}), scans) < -0.8

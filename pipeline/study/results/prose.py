"""The report's sentences, each from what ran and what came of it."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version

import pandas as pd

from ....models import describe, settings_of
from ...stats import ALPHA, SHARED_TRAINING
from ..plan.design import Design
from ..plan.folder import CONTROLS, FINETUNED, FROZEN, PRETRAINED, UNTRAINED
from ..plan.settings import FINETUNE_RATE
from ..plan.splits import VALIDATION
from ..run.controls import covariates_of
from .outcome import ONE_VALUE, Outcome

CHANCE = {"auc": 0.5, "r2": 0.0}
ENCODERS = {FROZEN: "frozen", FINETUNED: "fine-tuned"}
METRICS = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "bacc": "Balanced accuracy",
    "auc": "AUC",
    "f1": "F1",
    "sc": "SC",
    "rvrc": "RVRC",
}
CONTROL_WORDS = {
    "random": "An untrained encoder, frozen.",
    "voxels": "A linear model on the volumes.",
    "covariates": "A linear model with no image.",
}


def describe_method(method: str) -> str:
    """Return a sentence on what a method or a control is."""
    if method.startswith(PRETRAINED):
        return "An encoder that was trained elsewhere, with its own data and budget."
    return CONTROL_WORDS.get(method) or describe(method)


def p_phrase(p: float) -> str:
    """Return a p-value as the page shows it."""
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _listed(names: Iterable[str]) -> str:
    return " and ".join(", ".join(names).rsplit(", ", 1))


def _entry(row: pd.Series) -> str:
    return row.method if row.method in CONTROLS else f"{ENCODERS[row.encoder]} {row.method}"


def _with_interval(row: pd.Series) -> str:
    interval = f"95 % interval {row.ci_low:.2f} to {row.ci_high:.2f}" if not row.reason else row.reason
    return f"{_entry(row)} has {METRICS[row.metric]} {row.value:.2f} ({interval})"


def _tests(outcome: Outcome, *, of_controls: bool) -> pd.DataFrame:
    """Return the controls' or the methods' tests, and whether each is significantly `ahead` or `behind`."""
    tests = outcome.comparisons[outcome.comparisons.metric == outcome.task.tested_metric]
    tests = tests[tests.method.isin(CONTROLS) == of_controls]
    # A higher AUC is better, and a higher RMSE worse.
    is_better, is_significant = (tests.difference > 0) == outcome.task.is_label, tests.p_holm < ALPHA
    return tests.assign(ahead=is_significant & is_better, behind=is_significant & ~is_better)


def answer(outcome: Outcome) -> tuple[str, str]:
    """Return how well the lead does, and how it stands to the other methods."""
    if not outcome.can_be_scored:
        return f"No score: {ONE_VALUE}{outcome.task.matching}.", ""
    metric = outcome.task.headline_metric
    table = outcome.results[outcome.results.metric == metric]
    lead = table[table.method == outcome.lead] if outcome.lead else table.loc[[table.value.idxmax()]]
    parts = [_with_interval(row) for _, row in lead.iterrows()]
    first = f"On {outcome.scored.person.nunique()} unseen subjects, {', and '.join(parts)}."
    unclear = lead[~(lead.ci_low > CHANCE[metric])]
    if lead.ci_low.isna().all():
        first += " These subjects cannot show whether that is better than guessing."
    elif len(unclear) == len(lead):
        first += " That is not clearly better than guessing."
    elif len(unclear):
        first += f" The score of {_entry(unclear.iloc[0])} is not clearly better than guessing."
    tests = _tests(outcome, of_controls=False)
    if tests.empty:
        return first, ""
    findings = [
        f"{verdict} {_listed(_entry(row) for _, row in rows.iterrows())}"
        for verdict, rows in (("better than", tests[tests.behind]), ("worse than", tests[tests.ahead]))
        if len(rows)
    ]
    if not findings:
        return first, f"No other method differs significantly from {outcome.lead}."
    return first, f"With the same kind of encoder, {outcome.lead} is significantly {'; and '.join(findings)}."


def control_verdict(outcome: Outcome) -> tuple[bool, str]:
    """Return whether a control may be as good as the lead, and sentences that say how they stand."""
    if not (outcome.lead and outcome.can_be_scored):
        return False, ""
    metric = outcome.task.headline_metric
    table = outcome.results.query("metric == @metric").sort_values("value", ascending=False, kind="stable")
    is_control = table.method.isin(CONTROLS)
    control, best = table[is_control].iloc[0], table[~is_control].iloc[0]
    tests = _tests(outcome, of_controls=True).set_index("method")
    test = tests.loc[control.method]
    rival = f"{ENCODERS[test.against_encoder]} {test.against}"
    is_lead_ahead = bool(tests.behind.all())
    if is_lead_ahead:
        verdict = f"Every control is significantly behind {rival}."
    elif not test.ahead:
        level = tests.index[~tests.behind]
        verdict = f"{rival.capitalize()} is not clearly better than {_listed(level)}."
    elif control.value > best.value:
        verdict = f"A control wins. The best trained model, {_entry(best)}, has {best.value:.2f}."
    else:
        verdict = f"A control is significantly better than {rival}."
    p = p_phrase(test.p_holm) if test.p_holm < 0.001 else f"= {p_phrase(test.p_holm)}"
    significance = "significant" if test.p_holm < ALPHA else "not significant"
    return not is_lead_ahead, (
        f"{verdict} The best control, {control.method}, has {METRICS[metric]} {control.value:.2f}. Its "
        f"difference from {rival} is {significance} (corrected p {p})."
    )


def probability_note(outcome: Outcome) -> str:
    """Return what a label's probabilities assume, or '' for a number."""
    task = outcome.task
    if not task.is_label:
        return ""
    positive, units = task.target.classes[1], "subjects" if task.is_per_subject else "visits"
    return (
        "Balanced accuracy, F1 and the column “predicted” take the two classes to be equally common, and "
        f"call {positive} above one half. The column “probability” is for this cohort, in which "
        f"{100 * task.positive_share:.3g} % of {units} are {positive}. It holds only where the share "
        "is the same."
    )


def _task_sentence(outcome: Outcome) -> str:
    target, scored = outcome.task.target, outcome.scored
    name = f"{target.column} ({' against '.join(target.classes)})" if target.classes else target.column
    source = outcome.task.source.format(rows=len(scored))
    reference = f", fitted and scored on subjects with {target.reference}" if target.reference else ""
    used = ", ".join(covariates_of(outcome.task, outcome.design.cohort))
    return (
        f"The target {name} was predicted from {source}{reference} ({scored.person.nunique()} test subjects; "
        f"covariates: {used})."
    )


def methods_paragraph(design: Design, outcomes: Sequence[Outcome]) -> str:
    """Return a paragraph for a paper's methods section, on what this study did."""
    cohort, settings = design.cohort, design.settings
    entries = list(dict.fromkeys(key for outcome in outcomes for key in outcome.predicted))
    methods = [m for m in dict.fromkeys(method for method, _ in entries) if m not in CONTROLS]
    trained = [name for name in methods if name != UNTRAINED and not name.startswith(PRETRAINED)]
    tested = design.split.isin(design.folds).sum()
    scans = "simulated scans" if cohort.is_simulated else "scans"
    folds = f"{len(design.folds)} folds" if len(design.folds) > 1 else "1 fold"
    sentences = [
        f"We analysed {len(cohort.scans)} {scans} of {len(design.split)} "
        f"subjects with lne {version('lne-mri')} (preprocessing: {cohort.recipe}). They formed "
        f"{len(cohort.pairs)} pairs of visits at least {settings['min_interval_days']:g} days "
        f"apart{'' if settings['across_scanners'] else ' with no known change of scanner'}.",
        f"{(design.split == VALIDATION).sum()} subjects were set aside for validation, and {tested} were "
        f"tested in {folds}. The split was {design.origin}, "
        "and was shared by pretraining and heads.",
    ]
    if trained:
        used = [key for name in trained for key in settings_of(name) if key in settings.defaults]
        if any(settings.method(name).clusters for name in trained):
            used.append("subjects_per_cluster")
        values = ", ".join(f"{key} {settings[key]}" for key in dict.fromkeys(used))
        of_methods = f"; {values}" if values else ""
        sentences.append(
            f"In each fold, {_listed(trained)} pretrained the encoder of Ouyang et al. (2022) without "
            f"labels for {settings['epochs']} epochs in batches of up to {settings['batch_size']} pairs, "
            f"with Adam (learning rate {settings['learning_rate']:g}, weight decay "
            f"{settings['weight_decay']:g}, seed {settings['seed']}{of_methods}). Scans were "
            f"shifted by up to {settings['max_shift']:g} voxels, rotated by up to "
            f"{settings['max_rotation']:g}° and flipped with probability {settings['flip_probability']:g}."
        )
    if apart := [name for name in trained if not settings.method(name).moves_together]:
        sentences.append(f"For {_listed(apart)}, that was drawn for each scan and not for each subject.")
    sentences += [f"{name} was trained elsewhere." for name in methods if name.startswith(PRETRAINED)]
    sentences.append(
        "A head with 64 hidden units was trained on each frozen encoder, with subjects and classes "
        "weighted equally, and stopped at its lowest validation loss. The threshold was a probability of "
        "one half, as if the classes were equally common."
    )
    if tuned := [method for method, encoder in entries if encoder == FINETUNED]:
        sentences.append(
            f"For {_listed(tuned)}, encoder and head were then fine-tuned without augmentation for up to "
            f"{settings.finetune_epochs} epochs (learning rate {FINETUNE_RATE:g}), stopped in the same "
            "way."
        )
    sentences += map(_task_sentence, outcomes)
    sentences.append(
        "The controls were an untrained encoder, and ridge or logistic regression on the voxels and on the "
        "covariates, with the penalty chosen on the validation subjects."
    )
    return " ".join([*sentences, *_statistics_sentences(design, outcomes)])


def _statistics_sentences(design: Design, outcomes: Sequence[Outcome]) -> list[str]:
    intervals = {
        "auc": "Newcombe's score interval for the AUC, Agresti–Caffo for balanced accuracy, and "
        "Clopper–Pearson for F1",
        "rmse": "jackknife intervals on a logarithmic scale for R², RMSE and MAE",
        "sc": "t intervals over folds for the logarithms of SC and RVRC",
    }
    tests = {
        "auc": "a permutation test of the AUC that swaps whole subjects' ranks",
        "rmse": "a permutation test of the squared error that swaps whole subjects' predictions",
        "sc": "paired t-tests over folds on the logarithms of SC and RVRC",
    }
    scored = pd.concat([each.results for each in outcomes]).dropna(subset="ci_low")
    tested = pd.concat([each.comparisons for each in outcomes]).dropna(subset="p")

    def used(words: dict[str, str], table: pd.DataFrame) -> str:
        return "; ".join(each for metric, each in words.items() if (table.metric == metric).any())

    sentences = []
    if len(scored):
        sentences.append(f"Intervals are at 95 %, with each subject counted once: {used(intervals, scored)}.")
    if len(tested):
        sentences.append(
            f"Methods were compared with {' or '.join(tested.against.unique())} by {used(tests, tested)}; "
            "all two-sided, with Holm's correction within each target and metric."
        )
    if len(design.folds) > 1:
        sentences.append(
            "Test predictions were pooled over folds. Since folds train on each other's test subjects, their "
            f"intervals and tests allow for {SHARED_TRAINING} times the variance of independent subjects."
        )
    if any(outcome.speeds.difference.notna().any() for outcome in outcomes):
        terms = "group, fold and age" if design.cohort.age.notna().any() else "group and fold"
        sentences.append(
            "A subject's pace is the slope of the ageing axis on time. In the folds that have an axis, paces "
            f"were regressed on {terms}, with HC3 errors and the smaller group's degrees of freedom."
        )
    return sentences

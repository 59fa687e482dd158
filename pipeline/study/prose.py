"""The report's sentences, each from what ran and what came of it."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version

import pandas as pd

from ...models.methods import describe, settings_of
from . import heads, scores
from .controls import covariates_of
from .design import Design
from .folder import CONTROLS, FINETUNED, FROZEN, PRETRAINED, UNTRAINED
from .outcome import Outcome
from .splits import VALIDATION
from .targets import NUMBER, SUBJECT_LABEL, VISIT_LABEL

ALPHA = 0.05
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


def headline_metric(outcome: Outcome) -> str:
    return "auc" if outcome.task.is_label else "r2"


def description(method: str) -> str:
    if method.startswith(PRETRAINED):
        return "An encoder that was trained elsewhere, with its own data and budget."
    return CONTROL_WORDS.get(method) or describe(method)


def p_phrase(p: float) -> str:
    return "–" if pd.isna(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def _listed(names: Iterable[str]) -> str:
    return " and ".join(", ".join(names).rsplit(", ", 1))


def _entry(row: pd.Series) -> str:
    return row.method if row.method in CONTROLS else f"{ENCODERS[row.encoder]} {row.method}"


def answer(outcome: Outcome) -> tuple[str, str]:
    """Return how well the lead does, and how it stands to the other methods."""
    if not outcome.can_be_scored:
        matching = " at a like age" * (outcome.task.target.kind == VISIT_LABEL)
        return f"No score: the test subjects do not have two different values{matching}.", ""
    metric = headline_metric(outcome)
    table = outcome.results[outcome.results.metric == metric]
    own = table[table.method == outcome.lead] if outcome.lead else table.loc[[table.value.idxmax()]]
    parts = [
        f"{_entry(row)} has {METRICS[metric]} {row.value:.2f} (95 % interval {row.ci_low:.2f} to "
        f"{row.ci_high:.2f})"
        for _, row in own.iterrows()
    ]
    first = f"On {outcome.scored.person.nunique()} unseen subjects, {', and '.join(parts)}."
    if not (own.ci_low > CHANCE[metric]).any():
        first += " That is not clearly better than guessing."
    tests = outcome.comparisons.query("metric in ('auc', 'rmse') and method not in @CONTROLS")
    if tests.empty:
        return first, ""
    sure, ahead = tests.p_holm < ALPHA, (tests.difference > 0) == outcome.task.is_label
    findings = [
        f"{verdict} {_listed(_entry(row) for _, row in rows.iterrows())}"
        for verdict, rows in (("better than", tests[sure & ~ahead]), ("worse than", tests[sure & ahead]))
        if len(rows)
    ]
    if not findings:
        return first, f"No other method differs significantly from {outcome.lead}."
    return first, f"With the same kind of encoder, {outcome.lead} is significantly {'; and '.join(findings)}."


def control_verdict(outcome: Outcome) -> tuple[bool, str]:
    """Tell whether a control scores at least as well as one of the lead's encoders, and say so plainly."""
    if not (outcome.lead and outcome.can_be_scored):
        return False, ""
    metric = headline_metric(outcome)
    table = outcome.results[outcome.results.metric == metric].sort_values(
        "value", ascending=False, kind="stable"
    )
    is_control = table.method.isin(CONTROLS)
    control, best, own = (
        table[is_control].iloc[0],
        table[~is_control].iloc[0],
        table[table.method == outcome.lead],
    )
    score = f"{control.method} has {METRICS[metric]} {control.value:.2f}"
    beaten = [_entry(row) for _, row in own.iterrows() if row.value <= control.value]
    if control.value > best.value:
        text = f"A control wins: {score}, above every trained model."
        text += f" The best of those, {_entry(best)}, has {best.value:.2f}."
    elif beaten:
        text = f"A control does as well as {' and '.join(beaten)}, or better: {score}."
    else:
        text = f"{outcome.lead} scores above every control; the best, {score.replace(' has', ', has', 1)}."
    tests = outcome.comparisons.query("metric in ('auc', 'rmse')")
    test = tests[tests.method == control.method].iloc[0]
    if pd.notna(test.p_holm):
        text += (
            f" Its difference from {ENCODERS[test.against_encoder]} {test.against} is "
            f"{'' if test.p_holm < ALPHA else 'not '}significant (corrected p "
            f"{'= ' * bool(test.p_holm >= 0.001)}{p_phrase(test.p_holm)})."
        )
    return bool(beaten), text


def _task_sentence(outcome: Outcome) -> str:
    target, scored = outcome.task.target, outcome.scored
    classes = " against ".join(target.classes)
    what = {
        NUMBER: f"{target.column} was predicted from each scan's z",
        SUBJECT_LABEL: f"{target.column} ({classes}) was predicted from each pair's z1 and Δz, and the "
        "logits of a subject's pairs were averaged",
        VISIT_LABEL: f"{target.column} ({classes}) was predicted from each visit's z, and scored on "
        f"{len(scored)} visits matched for age within each fold",
    }[target.kind]
    reference = f", fitted and scored on subjects with {target.reference}" * bool(target.reference)
    used = ", ".join(covariates_of(outcome.task, outcome.design.cohort))
    return f"The target {what}{reference} ({scored.person.nunique()} test subjects; covariates: {used})."


def methods_paragraph(design: Design, outcomes: Sequence[Outcome]) -> str:
    cohort, settings = design.cohort, design.settings
    entries = list(dict.fromkeys(key for outcome in outcomes for key in outcome.predicted))
    methods = [m for m in dict.fromkeys(method for method, _ in entries) if m not in CONTROLS]
    trained = [name for name in methods if name != UNTRAINED and not name.startswith(PRETRAINED)]
    tested = design.split.isin(design.folds).sum()
    sentences = [
        f"We analysed {len(cohort.scans)} {'simulated ' * cohort.is_simulated}scans of {len(design.split)} "
        f"subjects with lne {version('lne-mri')} (preprocessing: {cohort.recipe}). They formed "
        f"{len(cohort.pairs)} pairs of visits at least {settings['min_interval_days']:g} days "
        f"apart{'' if settings['across_scanners'] else ' with no known change of scanner'}.",
        f"{(design.split == VALIDATION).sum()} subjects were set aside for validation, and {tested} were "
        f"tested in {len(design.folds)} fold{'s' * (len(design.folds) > 1)}. The split was {design.origin}, "
        "and was shared by pretraining and heads.",
    ]
    if trained:
        used = [key for name in trained for key in settings_of(name) if key in settings.defaults]
        used += ["subjects_per_cluster"] * any(settings.method(name).clusters for name in trained)
        own = ", ".join(f"{key} {settings[key]}" for key in dict.fromkeys(used))
        sentences.append(
            f"In each fold, {_listed(trained)} pretrained the encoder of Ouyang et al. (2022) without "
            f"labels for {settings['epochs']} epochs in batches of up to {settings['batch_size']} pairs, "
            f"with Adam (learning rate {settings['learning_rate']:g}, weight decay "
            f"{settings['weight_decay']:g}, seed {settings['seed']}{'; ' + own if own else ''}). Scans were "
            f"shifted by up to {settings['max_shift']:g} voxels, rotated by up to "
            f"{settings['max_rotation']:g}° and flipped with probability {settings['flip_probability']:g}."
        )
    if apart := [name for name in trained if not settings.method(name).moves_together]:
        sentences.append(f"For {_listed(apart)}, that was drawn for each scan and not for each subject.")
    sentences += [f"{name} was trained elsewhere." for name in methods if name.startswith(PRETRAINED)]
    sentences.append(
        "A head with 64 hidden units was trained on each frozen encoder, with subjects and classes "
        "weighted equally, and stopped at its lowest validation loss. The threshold was a probability of "
        "one half."
    )
    if tuned := [method for method, encoder in entries if encoder == FINETUNED]:
        sentences.append(
            f"For {_listed(tuned)}, encoder and head were then fine-tuned without augmentation for up to "
            f"{settings.finetune_epochs} epochs (learning rate {heads.FINETUNE_RATE:g}), stopped in the same "
            "way."
        )
    sentences += map(_task_sentence, outcomes)
    sentences.append(
        "The controls were an untrained encoder, and ridge or logistic regression on the voxels and on the "
        "covariates, with the penalty chosen on the validation subjects. Test predictions were pooled over "
        f"folds; 95 % intervals are from {scores.RESAMPLES} bootstrap samples of subjects."
    )
    tests = {
        "auc": "DeLong's test on the AUC, in Obuchowski's form where a subject has several visits",
        "rmse": "paired t-tests on each subject's mean squared error",
        "sc": "paired t-tests on each subject's SC and RVRC",
    }
    made = pd.concat([outcome.comparisons for outcome in outcomes])
    if len(made):
        sentences.append(
            f"Methods were compared with {' or '.join(made.against.unique())} by "
            f"{'; '.join(words for metric, words in tests.items() if (made.metric == metric).any())}; all "
            "two-sided, with Holm's correction within each target and metric."
        )
    if any(outcome.speeds.ratio.notna().any() for outcome in outcomes):
        sentences.append(
            "Groups' speeds were compared by regressing log ‖Δz‖ on group, a cubic in log interval, fold"
            f"{' and age' * bool(cohort.age.notna().any())}, with jackknife errors over subjects."
        )
    return " ".join(sentences)

"""Which of a study's data go into each figure."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from ...model import read_tensors
from ...report import (
    Arrows,
    arrow_grid,
    brain_slices,
    confusions,
    paces_by_group,
    predicted_against_true,
    roc_curves,
    score_intervals,
    survival_curves,
    tsne_grid,
)
from ...store import file_labels
from ..plan.design import Design
from ..plan.folder import CONTROLS, FINETUNED, FROZEN, controls_last
from .brains import MIN_SUBJECTS, Brains, fidelity, synthetic_brains
from .outcome import Outcome
from .prose import ENCODERS, METRICS

ARROWS_SHOWN = 300
POINTS_SHOWN = 2000
MIN_POINTS = 4
MIN_FIDELITY = 0.5
FIGURE_NAMES = r"(.+_(scores|roc|confusion|survival|predicted|tsne|arrows|speeds)|arrows|brains)\.svg"
"""Matches the file of every `Picture`."""


class Picture(NamedTuple):
    """A figure, the stem of its file's name, and its caption."""

    name: str
    figure: Figure
    caption: str


def _title(method: str, encoder: str) -> str:
    return f"{method} (control)" if method in CONTROLS else f"{method}, {ENCODERS[encoder]}"


def _shown_pairs(outcome: Outcome) -> pd.DataFrame:
    pairs = outcome.unseen_pairs()
    pairs = pairs[pairs.fold == outcome.design.folds[0]]
    return pairs.sample(min(len(pairs), ARROWS_SHOWN), random_state=0)


def _arrows(outcome: Outcome, pairs: pd.DataFrame, methods: Sequence[str]) -> dict[str, Arrows]:
    stored = {m: outcome.z(m, outcome.design.folds[0]) for m in methods}
    return {m: Arrows(z[pairs["first"]], z[pairs.second], pairs.age.to_numpy()) for m, z in stored.items()}


def _arrow_caption(design: Design, pairs: pd.DataFrame) -> str:
    return (
        f"{len(pairs)} pairs of fold {design.folds[0]}'s unseen subjects, each an arrow from the earlier "
        "visit to the later. Each frozen encoder has its own plane: its ageing axis against the way in which "
        "brains differ most beside it, or without an axis its first two principal components."
    )


def of_task(outcome: Outcome) -> Iterator[Picture]:
    """Yield the figures of one target: its scores, its latent space, and its groups' paces."""
    task, design, metric = outcome.task, outcome.design, outcome.task.headline_metric
    stem, classes = file_labels([task.name])[task.name], task.target.classes
    if outcome.can_be_scored:
        figure = score_intervals(outcome.results.query("metric == @metric"), METRICS[metric], CONTROLS)
        yield Picture(f"{stem}_scores", figure, f"{METRICS[metric]} on unseen subjects, with 95 % intervals.")
        yield _of_predictions(outcome, stem)
    if not outcome.encoders:
        return
    yield from _tsne(outcome, stem)
    if task.is_label and len(pairs := _shown_pairs(outcome)) > 1:
        figure = arrow_grid(_arrows(outcome, pairs, outcome.encoders), pairs.group.to_numpy(), classes)
        yield Picture(f"{stem}_arrows", figure, _arrow_caption(design, pairs))
    if len(compared := outcome.speeds.dropna(subset="difference")):
        method = compared.method.iloc[0]
        caption = (
            f"Each unseen subject's pace by frozen {method}: 1 is a typical year's change in a year. Short "
            "follow-up scatters it. The boxes are unadjusted, unlike the tables."
        )
        people = outcome.group_paces(method).dropna(subset="pace")
        yield Picture(f"{stem}_speeds", paces_by_group(people, classes), caption)


def _of_predictions(outcome: Outcome, stem: str) -> Picture:
    """Return ROC curves, confusion matrices, survival curves or a scatter plot, as suits the target."""
    task, classes = outcome.task, outcome.task.target.classes
    scored = {entry: rows[rows.scored] for entry, rows in outcome.predicted.items()}
    titles = {entry: _title(*entry) for entry in scored if entry[0] in (outcome.lead, *CONTROLS)}
    if len(classes) == 2:
        figure = roc_curves(scored, outcome.lead, CONTROLS)
        return Picture(f"{stem}_roc", figure, f"ROC curves for finding {classes[1]}, over all folds.")
    if task.is_label:
        calls = {t: (scored[e].y.to_numpy(int), task.outputs(scored[e]).argmax(1)) for e, t in titles.items()}
        return Picture(
            f"{stem}_confusion", confusions(calls, classes), "What each class was called, over all folds."
        )
    if task.is_survival:
        ranked = outcome.results.query("metric == 'concordance'").sort_values("value", kind="stable")
        best = ranked.method[ranked.method.isin(CONTROLS)].iloc[-1]
        curves = {
            _title(str(m), str(e)): rows
            for (m, e), rows in outcome.survival.groupby(["method", "encoder"], sort=False)
            if m in (outcome.lead, best)
        }
        caption = (
            "Kaplan–Meier curves of the test subjects above and below their fold's median predicted risk, "
            "with 95 % intervals."
        )
        return Picture(f"{stem}_survival", survival_curves(curves), caption)
    caption = "A point is a test scan."
    if task.target.reference:
        caption += " Grey ones are outside the reference."
    panels = {title: outcome.predicted[entry] for entry, title in titles.items()}
    return Picture(f"{stem}_predicted", predicted_against_true(panels, task.name), caption)


def _tsne(outcome: Outcome, stem: str) -> Iterator[Picture]:
    method, fold = outcome.encoders[0], outcome.design.folds[0]
    people = outcome.rows[outcome.rows.fold == fold].drop_duplicates("person")[:POINTS_SHOWN]
    if len(people) < MIN_POINTS or outcome.task.is_survival:
        return
    place = outcome.design.place(fold, method)
    panels = {_title(method, FROZEN): place.z()[people["first"]]}
    if (method, FINETUNED) in outcome.predicted:
        z = read_tensors(place.head(outcome.task, FINETUNED))["z"]
        panels[_title(method, FINETUNED)] = z[:POINTS_SHOWN].numpy()
    figure = tsne_grid(panels, people.y.to_numpy(), outcome.task.target.classes or outcome.task.name)
    caption = f"t-SNE of standardised z at the first scan of fold {fold}'s {len(people)} test subjects."
    yield Picture(f"{stem}_tsne", figure, caption)


def _encoders(outcomes: Sequence[Outcome]) -> list[str]:
    return controls_last(method for outcome in outcomes for method in outcome.encoders)


def of_cohort(outcomes: Sequence[Outcome], brains: Brains | None, brains_caption: str) -> Iterator[Picture]:
    """Yield the arrow fields by age, and the `decoded_brains` if there are any."""
    methods, pairs = _encoders(outcomes), _shown_pairs(outcomes[0])
    if methods and len(pairs) > 1:
        arrows = _arrows(outcomes[0], pairs, methods)
        figure = arrow_grid(arrows, pairs.age.to_numpy(), "age at the earlier visit")
        yield Picture("arrows", figure, _arrow_caption(outcomes[0].design, pairs))
    if brains is not None:
        figure = brain_slices(brains.ages, brains.volumes, brains.differences())
        yield Picture("brains", figure, brains_caption)


def decoded_brains(outcomes: Sequence[Outcome]) -> tuple[Brains | None, str]:
    """Return the synthetic brains and their caption, or None and why there are none."""
    design = outcomes[0].design
    for method in _encoders(outcomes):
        place = design.place(design.folds[0], method)
        if (model := design.model(place.fold, method)) and (decoder := model.decoder):
            break
    else:
        return None, "They need a method with a decoder."
    scans, task = design.cohort.scans, next((each.task for each in outcomes if each.task.is_label), None)
    codes = np.zeros(len(scans)) if task is None else task.of_scan.fillna(-1)
    group = pd.Categorical.from_codes(codes.astype(int), ["all"] if task is None else task.target.classes)
    scans = scans[["subject", "image"]].assign(age=design.cohort.age, group=group)
    features = model.encoder.axis.undo(torch.tensor(place.z())).numpy()
    if (brains := synthetic_brains(features, scans, decoder)) is None:
        return None, f"They need {MIN_SUBJECTS} subjects in each group, over a range of ages that all share."
    agreement = np.nan_to_num(fidelity(brains, scans[codes == 0]))
    evidence = f"correlates at {agreement:.2f} with the change of the real voxels with age"
    if agreement < MIN_FIDELITY:
        return None, (
            f"The decoder of fold {place.fold}'s {place.method} has not learned the anatomy of ageing: what "
            f"it decodes {evidence}, and {MIN_FIDELITY} is needed. More epochs or subjects may reach that."
        )
    return brains, (
        f"Synthetic brains, decoded by fold {place.fold}'s {place.method} from each group's mean z at each "
        f"age. Red is brighter and blue darker. The decoded ageing {evidence}. The folder brains has them "
        "as NIfTI."
    )

"""Writing a study's tables, figures and page."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ...bundle import packaged_config
from ...cohort import write_table
from ...report import figure_style, save_svg, write_page
from ..plan.design import Design
from ..plan.folder import CONTROLS, FINETUNED, FROZEN, controls_last
from ..plan.scanner_names import with_neutral_names
from ..plan.tasks import Task
from . import pictures, prose
from .brains import write_brains
from .demographics import demographics
from .outcome import Outcome

SCANNERS_SHOWN = 8


def write_report(design: Design, tasks: Sequence[Task], final_scores: Sequence[str] = ()) -> None:
    """Write the tables, figures and `report.html`, for every method that has finished all folds of a task."""
    out, outcomes = design.out, [Outcome(with_neutral_names(task, design.cohort), design) for task in tasks]
    for task, outcome in zip(tasks, outcomes, strict=True):
        final_scores = [each.replace(str(task.target), str(outcome.task.target)) for each in final_scores]
    labels = list(dict.fromkeys(task.target.column for task in tasks if task.is_label))
    people = demographics(design.cohort, labels or list(design.cohort.scans.filter(["diagnosis"])))
    tables = {
        "results.csv": [each.results for each in outcomes],
        "predictions.csv": [each.predictions() for each in outcomes],
        "tables/comparisons.csv": [each.comparisons for each in outcomes],
        "tables/by_scanner.csv": [each.by_scanner for each in outcomes],
        "tables/speeds.csv": [each.speeds for each in outcomes],
        "tables/demographics.csv": [people],
    }
    for name, parts in tables.items():
        write_table(pd.concat([part for part in parts if len(part)] or parts), out / name)

    methods = controls_last(method for outcome in outcomes for method, _ in outcome.predicted)
    brains, about_brains = pictures.decoded_brains(outcomes)
    written = [] if brains is None else write_brains(brains, out / "brains")
    targets = [
        _section(each) | {"figures": _save_figures(pictures.of_task(each), design)} for each in outcomes
    ]
    figures = _save_figures(pictures.of_cohort(outcomes, brains, about_brains), design)
    write_page(
        out / "report.html",
        "study.html",
        simulated=design.cohort.is_simulated,
        epochs=design.settings["epochs"],
        usual_epochs=packaged_config("train.json")["epochs"],
        targets=targets,
        figures=figures,
        why_no_brains=about_brains if brains is None else "",
        folds=len(design.folds),
        final_scores=final_scores,
        demographics=people.to_dict("records"),
        paragraph=prose.methods_paragraph(design, outcomes),
        methods={method: prose.describe_method(method) for method in methods},
        p_phrase=prose.p_phrase,
    )
    shown = [*figures, *(figure for target in targets for figure in target["figures"])]
    _remove_stale(out / "figures", pictures.FIGURE_NAMES, [out / figure["file"] for figure in shown])
    _remove_stale(out / "brains", r".+_age-[-\d.]+\.nii\.gz", written)


def _remove_stale(folder: Path, names: str, current: Sequence[Path]) -> None:
    """Delete what earlier reports left in `folder`: files that match `names`, and are not `current`."""
    for path in folder.glob("*"):
        if re.fullmatch(names, path.name) and not any(path.samefile(each) for each in current):
            path.unlink()
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def _save_figures(figures: Iterable[pictures.Picture], design: Design) -> list[dict[str, str]]:
    """Write each figure as SVG, and return what the page needs to show it."""
    shown = []
    with figure_style():
        for name, figure, caption in figures:
            if design.cohort.is_simulated:
                figure.supxlabel("Simulated data", x=0.005, ha="left", size="small", color="0.4")
            file = f"figures/{name}.svg"
            shown.append({"file": file, "caption": caption, "src": save_svg(figure, design.out / file)})
    return shown


def _grid(results: pd.DataFrame, columns: dict[str, pd.Series], tests: pd.DataFrame) -> dict[str, Any]:
    """Return a row for each method, with its result in each of the `columns`, which select from `results`."""
    keys = ["method", "encoder", "metric"]
    tested = results[keys].merge(tests, how="left", on=keys).set_axis(results.index)
    results = results.assign(p=tested.p_holm, untested=tested.reason.fillna(""))
    cells = {
        title: results[mask].set_index("method").to_dict("index")
        for title, mask in columns.items()
        if mask.any()
    }
    reasons: dict[str, dict[str, None]] = {}
    for column in cells.values():
        for method, cell in column.items():
            if cell["reason"]:
                reasons.setdefault(cell["reason"], {})[method] = None
            elif cell["untested"]:
                reasons.setdefault(f"not tested, since {cell['untested']}", {})[method] = None
    rows = [
        {"method": method, "control": method in CONTROLS, "cells": [each[method] for each in cells.values()]}
        for method in controls_last(method for column in cells.values() for method in column)
    ]
    return {"titles": list(cells), "reasons": reasons, "rows": rows}


def _section(outcome: Outcome) -> dict[str, Any]:
    """Return what study.html shows of one target."""
    results, tests, headline = outcome.results, outcome.comparisons, outcome.task.headline_metric

    def columns(encoder: str, metrics: Iterable[str]) -> dict[str, pd.Series]:
        return {prose.METRICS[m]: (results.encoder == encoder) & (results.metric == m) for m in metrics}

    scores = list(dict.fromkeys([headline, *outcome.task.metrics]))
    grids = {
        "Frozen encoder": _grid(results, columns(FROZEN, scores), tests),
        "Fine-tuned encoder": _grid(results, columns(FINETUNED, scores), tests),
        "Neighbourhoods, frozen": _grid(results, columns(FROZEN, ("sc", "rvrc")), tests),
    }
    by_scanner = outcome.by_scanner.query("metric == @headline").astype({"subjects": int})
    scanners = by_scanner.groupby("shown_as", sort=False).subjects.first().nlargest(SCANNERS_SHOWN)
    for encoder, word in prose.ENCODERS.items():
        masks = {
            f"{name} (n = {n})": (by_scanner.shown_as == name) & (by_scanner.encoder == encoder)
            for name, n in scanners.items()
        }
        grids[f"{prose.METRICS[headline]} by scanner, {word}"] = _grid(by_scanner, masks, tests[:0])
    control_wins, control = prose.control_verdict(outcome)
    return {
        "title": str(outcome.task.target),
        "lead": outcome.lead,
        "answer": prose.answer(outcome),
        "control": control,
        "control_wins": control_wins,
        "notes": outcome.task.notes,
        "grids": {title: grid for title, grid in grids.items() if grid["rows"]},
        "scanners_left_out": outcome.by_scanner.shown_as.nunique() - len(scanners),
        "probabilities": prose.probability_note(outcome),
        "speeds": outcome.speeds.query("reason == ''").to_dict("records"),
        "no_speeds": outcome.speeds.query("reason != ''").groupby("reason").method.agg(list).to_dict(),
    }

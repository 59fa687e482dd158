"""Writing a study's tables, figures and page."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from ..bundle.settings import packaged_config
from ..cohort import write_table
from ..report.page import figure_style, save_svg, write_page
from . import pictures, prose
from .demographics import demographics
from .design import Design
from .folder import CONTROLS, FINETUNED, FROZEN
from .outcome import Outcome
from .targets import Task

SCANNERS_SHOWN = 8


def write_report(design: Design, tasks: Sequence[Task], final_scores: Sequence[str] = ()) -> None:
    """Report every method that has finished all folds of a task."""
    out, outcomes = design.out, [Outcome(task, design) for task in tasks]
    columns = [task.target.column for task in tasks if task.is_label] or design.cohort.scans.filter(
        ["diagnosis"]
    )
    people = demographics(design.cohort, list(dict.fromkeys(columns)))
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

    methods = sorted({m: 0 for each in outcomes for m, _ in each.predicted}, key=lambda m: m in CONTROLS)
    write_page(
        out / "report.html",
        "study.html",
        simulated=design.cohort.is_simulated,
        epochs=design.settings["epochs"],
        usual_epochs=packaged_config("train.json")["epochs"],
        targets=[_section(each) | {"figures": _saved(pictures.of_task(each), design)} for each in outcomes],
        figures=_saved(pictures.of_cohort(outcomes), design),
        final_scores=final_scores,
        demographics=people.to_dict("records"),
        paragraph=prose.methods_paragraph(design, outcomes),
        methods={method: prose.description(method) for method in methods},
        p_phrase=prose.p_phrase,
    )


def _saved(found: Iterable[pictures.Picture], design: Design) -> list[dict[str, str]]:
    shown = []
    with figure_style():
        for name, figure, caption in found:
            if design.cohort.is_simulated:
                figure.supxlabel("Simulated data", x=0.005, ha="left", size="small", color="0.4")
            source = save_svg(figure, design.out / "figures" / f"{name}.svg")
            shown.append({"name": name, "caption": caption, "src": source})
    return shown


def _grid(results: pd.DataFrame, columns: dict[str, pd.Series], tests: pd.DataFrame) -> dict[str, Any]:
    """Return a row for each method, with its result in each of the `columns`, which select from `results`."""
    keys = ["method", "encoder", "metric"]
    results = results.assign(p=results.merge(tests[[*keys, "p_holm"]], how="left", on=keys).p_holm.to_numpy())
    cells = {
        title: results[own].set_index("method").to_dict("index")
        for title, own in columns.items()
        if own.any()
    }
    methods = dict.fromkeys(method for column in cells.values() for method in column)
    return {
        "titles": list(cells),
        "rows": [
            {
                "method": method,
                "control": method in CONTROLS,
                "cells": [each.get(method) for each in cells.values()],
            }
            for method in sorted(methods, key=lambda method: method in CONTROLS)
        ],
    }


def _section(outcome: Outcome) -> dict[str, Any]:
    results, tests, headline = outcome.results, outcome.comparisons, prose.headline_metric(outcome)

    def columns(encoder: str, metrics: Iterable[str]) -> dict[str, pd.Series]:
        return {prose.METRICS[m]: (results.encoder == encoder) & (results.metric == m) for m in metrics}

    scores = ("auc", "bacc", "f1") if outcome.task.is_label else ("r2", "rmse", "mae")
    grids = {
        "Frozen encoder": _grid(results, columns(FROZEN, scores), tests),
        "Fine-tuned encoder": _grid(results, columns(FINETUNED, scores), tests),
        "Neighbourhoods, frozen": _grid(results, columns(FROZEN, ("sc", "rvrc")), tests),
    }
    split = outcome.by_scanner.query("metric == @headline")
    scanners = split.groupby("scanner").subjects.first().sort_values(ascending=False)[:SCANNERS_SHOWN]
    for encoder, word in prose.ENCODERS.items():
        own = {
            f"{name} (n = {n})": (split.scanner == name) & (split.encoder == encoder)
            for name, n in scanners.items()
        }
        grids[f"{prose.METRICS[headline]} by scanner, {word}"] = _grid(split, own, tests[:0])
    control_wins, control = prose.control_verdict(outcome)
    return {
        "title": str(outcome.task.target),
        "lead": outcome.lead,
        "answer": prose.answer(outcome),
        "control": control,
        "control_wins": control_wins,
        "notes": outcome.task.notes,
        "grids": {title: grid for title, grid in grids.items() if grid["rows"]},
        "speeds": outcome.speeds.to_dict("records"),
    }

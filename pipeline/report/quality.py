"""A preprocessed cohort's page: the distributions, then each subject's pictures, worst first."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...preprocessing import MIN_AGREEMENT, T1W, Limit
from .figures.slices import DIFFERENCE_RANGE, SIDE
from .page import png, write_page

COLOURS = {"ok": "#3b7a57", "flagged": "#b86e00", "failed": "#c22f2f"}
SHOWN_AT_ONCE = 30


def _distributions(scans: pd.DataFrame, names: list[str], limits: Mapping[str, Limit]) -> Figure:
    figure = Figure((12, 2.1 * -(-len(names) // 5)), layout="constrained")
    for index, name in enumerate(names, 1):
        panel = figure.add_subplot(-(-len(names) // 5), 5, index)
        known = scans.dropna(subset=name)
        ok, usable = (
            limits[name][:2] if name in limits else ((), [MIN_AGREEMENT] * (name == "visit_agreement"))
        )
        # The ends of a metric's own range, such as a coverage of 1, are no limits.
        lines = [(x, "flagged") for x in ok if x not in usable]
        lines += [(x, "failed") for x in usable if x not in ok and np.isfinite(x)]
        bins = np.histogram_bin_edges([*known[name], *(x for x, _ in lines)], 30)
        groups = [known[name][known.status == status] for status in COLOURS]
        panel.hist(groups, list(bins), stacked=True, color=list(COLOURS.values()))
        for x, status in lines:
            panel.axvline(x, color=COLOURS[status], linestyle=":", linewidth=1)
        panel.set(xlabel=name, ylabel="scans" * (index % 5 == 1))
        panel.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _worst_first(scans: pd.DataFrame) -> list[dict[str, Any]]:
    """Order subjects by their worst status, then by their poorest fit. Their scans stay in order of time."""
    subjects: dict[str, list[dict[Any, Any]]] = {}
    for row in scans.to_dict("records"):
        subjects.setdefault(row["subject"], []).append({k: v for k, v in row.items() if pd.notna(v)})

    def badness(scan: dict[str, Any]) -> tuple[int, float]:
        return list(COLOURS).index(scan["status"]), -scan.get("template_fit", -1)

    worst = sorted((max(rows, key=badness) for rows in subjects.values()), key=badness, reverse=True)
    return [{"name": s["subject"], "status": s["status"], "scans": subjects[s["subject"]]} for s in worst]


def write_quality_page(
    path: Path, scans: pd.DataFrame, recipe: str, limits: Mapping[str, Limit] = T1W.limits
) -> None:
    """`scans` has the columns of `qc.csv`, each `picture`'s path and the session it is `compared_with`."""
    names = [name for name in (*limits, "visit_agreement", "cohort_distance") if name in scans]
    write_page(
        path,
        "quality.html",
        recipe=recipe,
        counts={status: int((scans.status == status).sum()) for status in reversed(COLOURS)},
        distributions=png(_distributions(scans, names, limits)) if names else None,
        subjects=_worst_first(scans),
        metrics=names,
        colours=COLOURS,
        side=SIDE,
        difference_range=DIFFERENCE_RANGE,
        at_once=SHOWN_AT_ONCE,
    )

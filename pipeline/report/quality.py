"""A preprocessed cohort's page: the distributions, then each subject's pictures, worst first."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...preprocessing import MIN_AGREEMENT, T1W, Limit
from .figures.slices import DIFFERENCE_RANGE, SIDE
from .page import png, records, write_page

COLOURS = {"ok": "#3b7a57", "flagged": "#b86e00", "failed": "#c22f2f"}
SHOWN_AT_ONCE = 30
PANELS_ACROSS = 5
OTHER_LIMITS = {"visit_agreement": (MIN_AGREEMENT,), "cohort_distance": ()}
"""The metrics that compare a scan with others, and the values at which it fails."""


def _distributions(scans: pd.DataFrame, names: list[str], limits: Mapping[str, Limit]) -> Figure:
    """Draw a histogram of each metric by status, with dotted lines at its limits."""
    rows = math.ceil(len(names) / PANELS_ACROSS)
    # The margins are fixed, since a layout engine would draw everything twice.
    figure = Figure((12, 2.1 * rows))
    figure.subplots_adjust(0.06, 0.24 / rows, 0.985, 1 - 0.04 / rows, wspace=0.28, hspace=0.4)
    for index, name in enumerate(names):
        panel = figure.add_subplot(rows, PANELS_ACROSS, index + 1)
        measured = scans.dropna(subset=name)
        ok, usable = limits[name][:2] if name in limits else ((), OTHER_LIMITS[name])
        # The ends of a metric's own range, such as a coverage of 1, are no limits.
        lines = [(x, "flagged") for x in ok if x not in usable]
        lines += [(x, "failed") for x in usable if x not in ok and np.isfinite(x)]
        bins = np.histogram_bin_edges([*measured[name], *(x for x, _ in lines)], 30)
        below = np.zeros(len(bins) - 1)
        for status, colour in COLOURS.items():
            top = below + np.histogram(measured[name][measured.status == status], bins)[0]
            panel.stairs(top, bins, baseline=below, fill=True, color=colour)
            below = top
        for x, status in lines:
            panel.axvline(x, color=COLOURS[status], linestyle=":", linewidth=1)
        panel.set(xlabel=name, ylabel="" if index % PANELS_ACROSS else "scans")
        panel.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _worst_first(scans: pd.DataFrame) -> list[dict[str, Any]]:
    """Order subjects by their worst status, then by their poorest fit. Their scans stay in order of time."""
    subjects: dict[str, list[dict[Any, Any]]] = {}
    for row in records(scans):
        subjects.setdefault(row["subject"], []).append(row)

    def badness(scan: dict[str, Any]) -> tuple[int, float]:
        return list(COLOURS).index(scan["status"]), -scan.get("template_fit", -1)

    worst = sorted((max(rows, key=badness) for rows in subjects.values()), key=badness, reverse=True)
    return [{"name": s["subject"], "status": s["status"], "scans": subjects[s["subject"]]} for s in worst]


def write_quality_page(
    path: Path, scans: pd.DataFrame, recipe: str, limits: Mapping[str, Limit] = T1W.limits
) -> None:
    """Write a preprocessed cohort's page.

    Args:
        scans: the columns of `qc.csv`, each `picture`'s path, and the session that it is `compared_with`.
    """
    names = [name for name in (*limits, *OTHER_LIMITS) if name in scans]
    write_page(
        path,
        "quality.html",
        recipe=recipe,
        counts={status: int((scans.status == status).sum()) for status in reversed(COLOURS)},
        distributions=png(_distributions(scans, names, limits)) if names and len(scans) > 1 else None,
        subjects=_worst_first(scans),
        metrics=names,
        colours=COLOURS,
        side=SIDE,
        difference_range=DIFFERENCE_RANGE,
        at_once=SHOWN_AT_ONCE,
    )

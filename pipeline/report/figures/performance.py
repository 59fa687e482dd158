"""Figures of how well methods predict."""

from collections.abc import Collection
from typing import Any

import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

ENCODERS = {"frozen": ("frozen", "#0072b2", "o"), "finetuned": ("fine-tuned", "#d55e00", "s")}
CONTROL_LINES = ("--", "-.", ":")


def point_style(count: int) -> dict[str, Any]:
    """Return the options of a scatter plot. Many points are rasterised, to keep the SVG small."""
    return {"alpha": 0.6, "linewidths": 0, "rasterized": count > 500}


def score_intervals(results: pd.DataFrame, metric: str, controls: Collection[str]) -> Figure:
    """Draw each row of a study's results as a point with its interval, and the best control as a line."""
    methods, is_control = list(results.method.unique()), results.method.isin(controls)
    figure = Figure((8, 1.1 + 0.3 * len(methods)), layout="constrained")
    panel = figure.subplots()
    kinds = [
        (*style, results[(results.encoder == encoder) & ~is_control]) for encoder, style in ENCODERS.items()
    ]
    kinds.append(("control", "0.3", "D", results[is_control]))
    for (label, colour, marker, rows), offset in zip(kinds, (-0.16, 0.16, 0), strict=True):
        if len(rows):
            places = rows.method.map(methods.index) + offset
            panel.hlines(places, rows.ci_low, rows.ci_high, colour, linewidth=1.2)
            panel.plot(rows.value, places, marker, color=colour, markersize=4.5, label=label)
    best_control = results.value[is_control].max()
    panel.axvline(best_control, color="0.6", linewidth=0.8, linestyle="--", label="best control")
    panel.set(yticks=range(len(methods)), yticklabels=methods, ylim=(len(methods) - 0.5, -0.5), xlabel=metric)
    figure.legend(loc="outside right upper")
    return figure


def predicted_against_true(panels: dict[str, pd.DataFrame], name: str) -> Figure:
    """Draw each titled table's `predicted` over its `y`. Rows that are not `scored` are grey."""
    figure = Figure((0.6 + 2.4 * len(panels), 3), layout="constrained")
    axes = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (title, rows) in zip(axes, panels.items(), strict=True):
        for points, colour in ((rows[~rows.scored], "0.7"), (rows[rows.scored], "#0072b2")):
            panel.scatter(points.y, points.predicted, s=7, c=colour, **point_style(len(points)))
        span = [rows.y.min(), rows.y.max()]
        panel.plot(span, span, color="0.3", linewidth=0.8)
        panel.set(title=title, xlabel=f"true {name}")
    axes[0].set_ylabel(f"predicted {name}")
    return figure


def roc_curves(
    tables: dict[tuple[str, str], pd.DataFrame], lead: str | None, controls: Collection[str]
) -> Figure:
    """Draw a panel for each kind of encoder, with the controls, from each `y` and `predicted`."""
    encoders = [each for each in ENCODERS if any(encoder == each for _, encoder in tables)]
    figure = Figure((2.2 + 4.4 * len(encoders), 4.5), layout="constrained")
    methods = [method for method in dict.fromkeys(method for method, _ in tables) if method not in controls]
    colours = colormaps["tab20"]
    # tab20 pairs a dark shade with a light one. The ten dark ones are used first.
    styles = {m: {"color": colours(2 * n % 20 + n // 10 % 2), "linewidth": 1} for n, m in enumerate(methods)}
    for control, dashes in zip(controls, CONTROL_LINES, strict=True):
        styles[control] = {"color": "k", "linewidth": 1, "linestyle": dashes}
    if lead:
        styles[lead] |= {"linewidth": 2.5, "zorder": 3}
    lines = {}
    for panel, kind in zip(figure.subplots(1, len(encoders), squeeze=False)[0], encoders, strict=True):
        panel.plot([0, 1], [0, 1], color="0.85", linewidth=0.8)
        for (method, encoder), rows in tables.items():
            if encoder == kind or method in controls:
                (lines[method],) = panel.plot(*roc_curve(rows.y, rows.predicted)[:2], **styles[method])
        panel.set(title=ENCODERS[kind][0], xlabel="1 − specificity", ylabel="sensitivity", aspect=1)
    shown = [method for method in styles if method in lines]
    figure.legend([lines[method] for method in shown], shown, loc="outside right center")
    return figure

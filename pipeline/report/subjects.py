"""A page for each subject: their numbers, and their path over the training cohort's arrow field."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from ..model import Predictions
from ..store import file_labels
from .figures.arrows import colour_scale
from .page import records, write_page

SIZE, MARGIN = np.array([760, 420]), 36


def _in_pixels(arrows: np.ndarray, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return arrows (N, 2, 2) and a path (V, 2) in pixels.

    Each axis gets its own scale, since an ageing axis dwarfs all other directions.
    """
    points = np.vstack([arrows.reshape(-1, 2), path])
    low, span = points.min(0), np.maximum(np.ptp(points, axis=0), 1e-12)
    first, second = ((MARGIN + (each - low) / span * (SIZE - 2 * MARGIN)).round(1) for each in (arrows, path))
    return first, second


def write_subject_pages(out: Path, predictions: Predictions) -> None:
    """Write `subjects/*.html`, and `report.html`, which lists them."""
    heads, table = predictions.heads, predictions.table.assign(place=predictions.places)
    ages, labels = heads.field.ages.numpy(), file_labels(table.subject.unique())
    scale = colour_scale(ages)
    colours = [*map(to_hex, scale.to_rgba(ages))]
    marks = np.linspace(np.nanmin(ages), np.nanmax(ages), 5) if np.isfinite(ages).any() else np.zeros(0)
    common: dict[str, Any] = {
        "heads": heads,
        "others": [name for name in table if name.startswith(("probability_", "predicted_"))],
    }
    legend = [*zip(map(round, marks), map(to_hex, scale.to_rgba(marks)), strict=True)]
    subjects = []
    for subject, rows in table.groupby("subject", sort=False):
        scans = records(rows.drop(columns="place"))
        used = [scan for scan in scans if "distance" in scan]
        places = np.reshape(rows.place[rows.distance.notna()].tolist(), (-1, 2))
        arrows, path = _in_pixels(heads.field.arrows.numpy(), places)
        page = f"subjects/sub-{labels[str(subject)]}.html"
        drawing = {"arrows": zip(arrows.tolist(), colours, strict=True), "path": path.tolist(), "size": SIZE}
        content = {"subject": subject, "scans": scans, "used": used, "legend": legend}
        write_page(out / page, "subject.html", **content, **drawing, **common)
        subjects.append({"name": subject, "page": page, "scans": scans})
    for stale in {*out.glob("subjects/sub-*.html")} - {out / str(each["page"]) for each in subjects}:
        stale.unlink()
    write_page(out / "report.html", "predictions.html", subjects=subjects, **common)

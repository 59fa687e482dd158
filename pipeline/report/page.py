"""Writing a page that needs no network, and in which users' text stays text."""

import base64
import io
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from ..store import replacing

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True
)


def png(figure: Figure) -> str:
    """Return a figure as the `src` of an image."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def figure_style() -> AbstractContextManager[None]:
    """Return the context to draw SVG figures in. Their text stays editable, and is never read as TeX."""
    return matplotlib.rc_context(
        {
            "text.parse_math": False,
            "svg.fonttype": "none",
            "svg.hashsalt": "lne",
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
        }
    )


def save_svg(figure: Figure, path: Path) -> str:
    """Write a figure, and return it as the `src` of an image."""
    with replacing(path) as partial:
        figure.savefig(partial, dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(path.read_bytes()).decode()


def render_template(template: str, /, **content: Any) -> str:
    """Return the text of a file in `templates`, filled with `content`."""
    return _TEMPLATES.get_template(template).render(content)


def write_page(path: Path, template: str, /, **content: Any) -> None:
    """Write a file in `templates`, filled with `content`, to `path`."""
    with replacing(path) as partial:
        _TEMPLATES.get_template(template).stream(content).dump(str(partial), "utf-8")


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return a table's rows for a template, each without its empty cells."""
    return [{name: cell for name, cell in row.items() if pd.notna(cell)} for row in table.to_dict("records")]

"""Writing a page that needs no network, and in which users' text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from ..folder import replacing


def png(figure: Figure) -> str:
    """Return a figure as the `src` of an image."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_page(path: Path, template: str, **content: Any) -> None:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    with replacing(path) as partial:
        environment.get_template(template).stream(content).dump(str(partial), "utf-8")

"""The options that every command with a SOURCE shares."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..errors import RefusalError


def _option(kind: Any, text: str, *names: str, **more: Any) -> Any:
    return Annotated[kind | None, Option(*names, help=text, **more)]


_ORDER = {"metavar": "dmy|mdy|ymd"}
_ROLE = {"metavar": "ROLE=NAME"}
OPTIONS = {
    "modality": _option(
        str, "By default t1w, or the model's. fa: ready FA maps. dwi: diffusion series.", metavar="t1w|fa|dwi"
    ),
    "images": _option(Path, "Find each row's scan in this folder, by its IDs.", metavar="DIR"),
    "pattern": _option(str, "How scans in --images are named, as in '{subject}/{session}/*T1*'."),
    "columns": _option(list[str], "The column for a role, as in subject=PTID.", "--column", **_ROLE),
    "date_order": _option(str, "For dates that read in more than one way.", **_ORDER),
    "sheet": _option(str, "The workbook's sheet. By default the first with subjects."),
    "encoding": _option(str, "Of each table that is not UTF-8 or UTF-16. By default cp1252.", metavar="NAME"),
    "labels": _option(Path, "Join this table of diagnoses or scores.", metavar="FILE"),
    "label_columns": _option(list[str], "As --column, for --labels.", "--label-column", **_ROLE),
    "label_date_order": _option(str, "As --date-order, for --labels.", **_ORDER),
    "label_window": _option(
        int, "Most days between a scan and its labels. By default 90.", min=0, max=50_000
    ),
    "horizon": _option(
        float, "Years within which MCI counts as progressive. By default 3.", min=0.1, max=100
    ),
}


def _roles(texts: list[str]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for text in texts:
        role, equals, name = (part.strip() for part in text.partition("="))
        if not equals or roles.setdefault(role.lower(), name) != name:
            raise RefusalError(f"Name each role's column once, as in subject=PTID; {text!r} does not.")
    return roles


def reads_source(command: Callable[..., None]) -> Callable[..., None]:
    """Add `OPTIONS` to a command, whose `source` then arrives as a `Source` that holds them."""

    @wraps(command)
    def with_options(source: Path | None, **arguments: Any) -> None:
        from ..cohort import Source

        given = {name: value for name in OPTIONS if (value := arguments.pop(name)) not in (None, [])}
        given |= {name: _roles(value) for name, value in given.items() if isinstance(value, list)}
        if "modality" in given:
            given["modality"] = given["modality"].strip().lower()
        if "modality" in signature.parameters:
            arguments["modality"] = given.pop("modality", "t1w")
        if source is None and given:
            raise RefusalError("The options that say how to read a cohort need --from.")
        command(source=source and Source(source, **given), **arguments)

    signature = inspect.signature(command)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in OPTIONS.items()
    ]
    parameters = [*(each for name, each in signature.parameters.items() if name not in OPTIONS), *added]
    vars(with_options)["__signature__"] = signature.replace(parameters=parameters)
    with_options.__annotations__ = command.__annotations__ | OPTIONS
    return with_options

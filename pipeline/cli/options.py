"""The options that several commands share, and turning what was typed into a job's arguments."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import IntRange, argument, option

from ...preprocessing import MODALITIES
from ..errors import RefusalError

if TYPE_CHECKING:
    from ..cohort import Cohort, Source
    from ..model import Model

PATH = click.Path(path_type=Path)
Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _together(*options: Decorator) -> Decorator:
    def add_all(command: Callable[..., None]) -> Callable[..., None]:
        for add in reversed(options):
            command = add(command)
        return command

    return add_all


def _roles(_context: click.Context, given: click.Parameter, texts: Iterable[str]) -> dict[str, str] | None:
    roles: dict[str, str] = {}
    for text in texts:
        role, equals, name = (part.strip() for part in text.partition("="))
        if not equals or roles.setdefault(role.lower(), name) != name:
            raise RefusalError(f"{given.opts[0]} takes {given.metavar}, once for each; {text!r} is not that.")
    return roles or None


def lower_case(text: str) -> str:
    """Return a name as lne spells it, however it was typed."""
    return text.strip().lower()


def listed(texts: Iterable[str]) -> list[str]:
    """Return the names in an option that may be repeated, and may hold commas."""
    return [lower_case(name) for text in texts for name in text.split(",")]


_ORDER: dict[str, Any] = {"metavar": "dmy|mdy|ymd"}
_ROLES: dict[str, Any] = {"metavar": "ROLE=NAME", "multiple": True, "callback": _roles}
_PICKS: dict[str, Any] = _ROLES | {"metavar": "NAME=VALUE"}

workers = option(
    "--workers", type=IntRange(1), help="Processes to use. By default one a core, memory allowing."
)
scheduler = option("--scheduler", metavar="ADDRESS", help="Do the work on this Dask cluster.")
device = option("--device", help="Such as cpu or cuda:1. By default the first GPU, if there is one.")
preprocessing = _together(
    option(
        "--alignment",
        default="subject",
        help="subject, the default: align a subject's visits together. scan: each alone, as in the paper.",
    ),
    option(
        "--recipe",
        default="fast",
        help="fast, the default, or ants: each tool's defaults at full resolution, to match other studies.",
    ),
    option(
        "--skip",
        multiple=True,
        metavar="STEPS",
        help="What the scans have had: denoise, bias, strip, register.",
    ),
    option("--template", type=PATH, metavar="FILE", help="Register to this image, not to ICBM152."),
    option(
        "--size", default=64, metavar="64|96|128", help="The volumes' edge. By default 64 voxels of 3 mm."
    ),
    option(
        "--timeout",
        type=click.FloatRange(0.01),
        metavar="MINUTES",
        help="For one scan. By default 10; 90 for ants.",
    ),
    device,
)
training = _together(
    device,
    option("--batch-size", type=IntRange(2), help="Pairs in a step."),
    option("--seed", type=IntRange(0), help="Decides the split, the weights and the batches."),
    option(
        "--set", "overrides", multiple=True, metavar="ID=VALUE", help="Any other setting of the train config."
    ),
)
reading = _together(
    option(
        "--modality",
        type=lower_case,
        metavar="|".join(MODALITIES),
        help="By default t1w, or the model's. fa: ready FA maps. dwi: diffusion series.",
    ),
    option("--images", type=PATH, metavar="DIR", help="Find each row's scan in this folder, by its IDs."),
    option("--pattern", help="How scans in --images are named, as in '{subject}/{session}/*T1*'."),
    option("--column", "columns", help="The column for a role, as in subject=PTID.", **_ROLES),
    option("--date-order", help="For dates that read in more than one way.", **_ORDER),
    option("--sheet", help="The workbook's sheet. By default the first with subjects."),
    option(
        "--encoding", metavar="NAME", help="Of each table that is not UTF-8 or UTF-16. By default cp1252."
    ),
    option("--filter", "filters", help="Take only such scans, as in acq=mprage or ce=.", **_PICKS),
    option("--prefer", help="As --filter, but only where a visit's kinds of scan tie.", **_PICKS),
    option("--orientation", metavar="AXES", help="Of files that state none, such as Analyze. As in ASL."),
    option("--labels", type=PATH, metavar="FILE", help="Join this table of diagnoses or scores."),
    option("--label-column", "label_columns", help="As --column, for --labels.", **_ROLES),
    option("--label-date-order", help="As --date-order, for --labels.", **_ORDER),
    option(
        "--label-window", type=IntRange(0, 50_000), help="Most days from a scan to its labels. By default 90."
    ),
    option(
        "--horizon",
        type=click.FloatRange(0.1, 100),
        help="Years within which MCI counts as progressive. By default 3.",
    ),
)
"""The fields of a `Source`."""
model_and_scans = _together(
    argument("folder", metavar="MODEL", type=PATH),
    argument("paths", metavar="SOURCE...", type=PATH, nargs=-1, required=True),
    argument("out", type=PATH),
    option(
        "--date",
        "dates",
        type=click.DateTime(["%Y-%m-%d"]),
        multiple=True,
        metavar="YYYY-MM-DD",
        help="If the SOURCEs are one person's scans, the date of each, in their order.",
    ),
    device,
    workers,
    reading,
)


def take_source(path: Path, options: dict[str, Any]) -> "Source":
    """Return the source at `path`, and remove the `reading` options from a command's `options`."""
    from ..cohort import Source

    fields = {name: options.pop(name) for name in Source.__dataclass_fields__ if name in options}
    return Source(path, **{name: value for name, value in fields.items() if value is not None})


def take_model_and_cohort(options: dict[str, Any]) -> tuple["Model", "Cohort"]:
    """Load the model and read its scans, and remove the `model_and_scans` arguments from `options`."""
    from ..cohort import announce, read_one_person
    from ..model import Model

    model = Model.load(options.pop("folder"), options.pop("device"))
    (path, *others), dates = options.pop("paths"), options.pop("dates")
    source = model.in_own_modality(take_source(path, options))
    return model, read_one_person(source, others, dates) if others or dates else announce(source)


def take_settings(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Return ids of the train config, and remove the `training` options and these `names` from `options`."""
    settings = dict(map(_override, options.pop("overrides")))
    values = {name: options.pop(name) for name in ("batch_size", "seed", "device", *names)}
    return settings | {name: value for name, value in values.items() if value is not None}


def _override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise RefusalError(f"--set {text} has no value. Write it as --set learning_rate=1e-4.")
    try:
        # True may be spelled as in Python. A network's config keeps its capitals.
        return key, json.loads(value if value.lstrip().startswith("{") else value.lower())
    except ValueError:
        return key, value

"""Which column of a table means what."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ....preprocessing import T1W, Modality
from ...errors import RefusalError
from ..findings import ROW, Findings, first_few
from ..scanners import SERIAL_NAMES, known, serial_hash, without_serials
from .table import NoHeaderError, read_table
from .values import DATE_ORDERS, dates, parse_numbers

# A role's own name comes first. Then each group of usual names outranks the groups after it.
_USUAL = {
    "subject": "subjectid participantid participant patientid ptid subj subjid subid"
    " | patient sub rid ixiid | id",
    "session": "sessionid sescode visit visitid visitcode viscode timepoint"
    " | viscode2 visitno visitnumber wave",
    "image": "imagepath imagefile path filepath filename file t1path t1wpath nifti | t1 t1w",
    "mask": "brainmask maskpath",
    "scan_id": "imagedataid imageid imageuid mriid",
    "years": "yearsbl yearssincebaseline yearsfrombaseline",
    "days": "mrdelay dayssincebaseline daysfrombaseline",
    "date": "scandate mridate acqdate acqtime acquisitiondate dateofscan | studydate examdate visitdate",
    "age": "ageatscan scanage agemri mriage ageatmri | ageyears ageyrs ageinyears ageatvisit",
    "baseline_age": "agebl ageatbaseline agebaseline",
    "baseline_date": "examdatebl",
    "scanner": "scannerid scannername | scannermodel manufacturersmodelname | manufacturer",
    "field_strength": "magneticfieldstrength fldstreng tesla",
    "diagnosis": "dx | group researchgroup",
}
NUMBERS = ("years", "days", "age", "baseline_age")
DATES = ("date", "baseline_date")
FIRST = ["subject", "session", "image", "years"]


def key(name: str) -> str:
    """Return a name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def _roles(usual: Mapping[str, str]) -> dict[str, list[set[str]]]:
    return {role: [{key(role)}, *(set(g.split()) for g in names.split("|"))] for role, names in usual.items()}


ROLES = _roles(_USUAL)
_ROLE_OF = {name: role for role, groups in ROLES.items() for group in groups for name in group}


def column_named(table: pd.DataFrame, name: str) -> str:
    """Return the canonical table's column that a user means by `name`, in any letter case."""
    alike = [name] if name in table else [each for each in table if key(each) == key(name)]
    if len(alike) != 1:
        raise RefusalError(
            f"The cohort has {'several columns like' if alike else 'no column'} {name!r}. "
            f"Its columns are {first_few(map(repr, alike or table.columns), 30)}."
        )
    return alike[0]


class Choices(NamedTuple):
    """What the user said of one table, and how its options start: `--` or `--label-`."""

    columns: Mapping[str, str]
    date_order: str | None
    option: str = "--"
    modality: Modality = T1W
    encoding: str | None = None

    @property
    def roles(self) -> dict[str, list[set[str]]]:
        return ROLES | _roles(self.modality.columns)

    def check(self) -> None:
        if unknown := [role for role in self.columns if role not in self.roles]:
            raise RefusalError(
                f"{self.option}column knows no {unknown[0]!r}. Choose from {', '.join(self.roles)}."
            )
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise RefusalError(
                f"--encoding is {self.encoding!r}. Give a name such as cp1250, mac_roman or shift_jis."
            ) from None
        if self.date_order not in (None, *DATE_ORDERS):
            raise RefusalError(
                f"{self.option}date-order is {self.date_order!r}. Choose from {', '.join(DATE_ORDERS)}."
            )


def read_with(
    role: str, path: Path, choices: Choices, findings: Findings, sheet: str | None = None, prefix: str = ""
) -> pd.DataFrame:
    """Return the text of the table whose header has a column for `role`. Serial numbers are hashed."""
    role_of = _ROLE_OF | {key(name): each for each, name in choices.columns.items() if name}

    def score(cells: list[str]) -> int:
        roles = {role_of.get(key(cell)) for cell in cells} - {None}
        return 1000 * len(roles) + min(sum(map(bool, cells)), 999) if role in roles else 0

    try:
        text = read_table(path, score, findings, sheet=sheet, prefix=prefix, encoding=choices.encoding)
    except NoHeaderError:
        raise RefusalError(
            f"{path} has no header row with a column {choices.columns.get(role) or role!r}. It must be CSV, "
            f"TSV or a workbook. If that column has another name, give {choices.option}column {role}=NAME."
        ) from None
    serials = [name for name in text if key(name) in SERIAL_NAMES]
    return text.assign(**{name: known(text[name]).map(serial_hash).astype(str) for name in serials})


def recognise(names: Iterable[str], choices: Choices, where: object) -> dict[str, str]:
    """Return the column for each role that has one.

    Raises:
        RefusalError: two columns have an equal claim, or a chosen one does not exist.
    """
    keys = {name: key(name) for name in names if name != ROW}
    canonical = list(keys)[:4] == FIRST
    taken: dict[str, str] = {}
    for role, name in choices.columns.items():
        alike = [name] if name in keys else [each for each in keys if name and keys[each] == key(name)]
        if name and len(alike) != 1:
            raise RefusalError(
                f"{where} has no column {name!r}. Its columns are {first_few(map(repr, keys), 30)}."
            )
        taken |= {role: alike[0]} if name else {}
    for role, groups in choices.roles.items():
        if role in ("age", "date") and not canonical:
            # Beside `scan_date`, a plain `date` may well be that of something else.
            groups = [groups[0] | groups[1], *groups[2:]]
        free = [name for name in keys if name not in taken.values() and role not in choices.columns]
        claims = next(filter(None, ([name for name in free if keys[name] in group] for group in groups)), [])
        if len(claims) > 1:
            raise RefusalError(
                f"{where}: {claims[0]!r} and {claims[1]!r} could each be the {role}. "
                f"Say which, as in {choices.option}column {f'{role}={claims[0]}'!r}."
            )
        taken |= {role: claims[0]} if claims else {}
    return {role: taken[role] for role in choices.roles if role in taken}


def interpret(
    text: pd.DataFrame, taken: dict[str, str], choices: Choices, findings: Findings
) -> pd.DataFrame:
    """Return the table with a column named for each role. Numbers and dates become floats."""
    roles = {role: text[name] for role, name in taken.items()}
    for role, cells in roles.items():
        if role in NUMBERS:
            roles[role] = parse_numbers(cells, role, text[ROW], findings)
        elif role in DATES:
            roles[role] = dates(cells, text[ROW], findings, choices.date_order, f"{choices.option}date-order")
        elif role == "scanner":
            roles[role] = without_serials(cells)
        elif role == "field_strength":
            roles[role] = known(cells)
    reserved = {key(role) for role in choices.roles}
    replaced = {name: role for role, name in taken.items() if role in FIRST[:3] or key(name) in reserved}
    table = set_aside(text, [name for name in text if key(name) in reserved and name not in replaced])
    return table.rename(columns=replaced).assign(**roles)


def set_aside(table: pd.DataFrame, names: Iterable[str], prefix: str = "source_") -> pd.DataFrame:
    """Free each of `names` by giving its column a prefix."""
    for name in [name for name in names if name in table]:
        new = prefix + name
        while new in table:
            new = prefix + new
        table = table.rename(columns={name: new})
    return table


def describe(taken: dict[str, str]) -> str:
    return ", ".join(role if name == role else f"{role} from {name!r}" for role, name in taken.items())


def reserve_unassigned_roles(table: pd.DataFrame) -> pd.DataFrame:
    """Add an empty column for each role that a second reading would give to a column that has none now."""
    for role in {_ROLE_OF.get(key(name)): 0 for name in table}:
        if role is not None and role not in table:
            table = table.assign(**{role: float("nan") if role in NUMBERS else ""})
    return table

"""ADNI: ADNIMERGE, the exports of its archive (the IDA), and the tree of folders that it downloads."""

import re
from dataclasses import replace
from typing import ClassVar

import pandas as pd

from ..files.names import is_other_contrast
from ..findings import ROW, Findings, first_few
from ..parse.columns import DATES, NUMBERS
from ..parse.missing import missing_codes
from ..parse.values import by_key, day_of, key, stated
from .layout import Layout, PathFields, RawTable

_PATH = re.compile(r"(?:^|/)(\d{3}_S_\d{4,5})/([^/]+)/(\d{4}-\d\d-\d\d)_\d\d_\d\d_[\d.]+/")
_ADNIMERGE = {"yearsbl", "examdatebl", "dxbl", "monthbl"}
_IDA_COLLECTION = {"imagedataid", "acqdate", "modality", "description"}
_IDA_SEARCH = {"imageid", "studydate", "modality", "description"}
_MISSING_CODES = ("-4", "-1", "-4.0", "-1.0")
_MONTH_FIRST = r"(0?[1-9]|1[0-2])/\d\d?/(\d\d){1,2}"


class Adni(Layout):
    """ADNI's tables and downloads. AIBL's tables share their missing-value codes."""

    columns: ClassVar = {
        "subject": "ptid | rid",
        "session": "viscode | viscode2",
        "scan_id": "imagedataid imageuid",
        "years": "yearsbl",
        "baseline_date": "examdatebl",
        "field_strength": "fldstreng",
        "diagnosis": "| researchgroup",
    }

    def assign_roles(self, table: RawTable, findings: Findings) -> None:
        """Take ADNIMERGE's AGE as the age at baseline, and only the wanted scans of an IDA export."""
        names = set(by_key(table.text))
        if _ADNIMERGE & names and _age_is_at_baseline(table):
            table.roles.setdefault("baseline_age", table.roles.pop("age"))
            findings.notes.append(f"{table.name} is laid out as ADNIMERGE, whose AGE is the age at baseline.")
        elif names >= _IDA_COLLECTION or names >= _IDA_SEARCH:
            findings.notes.append(f"{table.name} is laid out as an export of the IDA, which holds ADNI.")
            _drop_other_modalities(table, findings)
            # The IDA writes the month first, but a spreadsheet may have saved the file again in its own way.
            date = table.roles.get("date")
            if date and stated(table.text[date]).str.fullmatch(_MONTH_FIRST).all():
                table.choices = replace(table.choices, date_order=table.choices.date_order or "mdy")

    def empty_missing_codes(self, table: RawTable, findings: Findings) -> None:
        """Empty -4 and -1, except in a composite score, which may truly be either."""
        text, names = table.text, set(by_key(table.text))
        if not (names & {"rid", "ptid"} and names & {"viscode", "viscode2"}):
            return
        exempt = [name for role, name in table.roles.items() if role in ("subject", *NUMBERS, *DATES)]
        for name in text.columns.difference([*exempt, ROW]):
            coded = text[name].isin(_MISSING_CODES)
            if coded.any():
                values = pd.to_numeric(text[name], errors="coerce").astype(float)
                coded &= missing_codes(values) | values[~coded].isna().all()
                findings.note_codes(name, text[ROW][coded], text[name][coded], is_time=False)
                text[name] = text[name].mask(coded, "")

    def derive_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """Take the field strength from the IDA's Imaging Protocol."""
        protocol = by_key(table).get("imagingprotocol")
        if protocol and "field_strength" not in table:
            table["field_strength"] = table[protocol].str.extract(r"Field Strength=([\d.]+)")[0].fillna("")
        return table

    def read_path(self, path: str) -> PathFields | None:
        """Read the likes of `002_S_0295/MPRAGE/2006-04-18_08_20_30.0/`. The date names the session too."""
        if match := _PATH.search(path):
            subject, series, date = match.groups()
            return PathFields(subject, date, day_of(date), series)
        return None

    def subject_aliases(self, subjects: pd.Series) -> list[pd.Series]:
        """Return the RID, which is the last number of the PTID."""
        return [subjects.str.extract(r"^(?:sub-)?\d{3}_S_0*(\d+)$")[0]]

    def scan_id_aliases(self, scan_id: str) -> list[str]:
        """Put an I before an image's number, as the files do and the tables may not."""
        return [f"I{scan_id}"] if scan_id.isdecimal() else []


def _age_is_at_baseline(table: RawTable) -> bool:
    """Tell ADNIMERGE's own AGE from one that lne or its user has already brought up to each visit."""
    text, roles = table.text, table.roles
    if "age" in table.choices.columns or "years" in text:
        return False
    if "subject" not in roles or key(roles.get("age", "")) != "age":
        return False
    ages = stated(text[roles["age"]])
    return bool((ages[~ages.isin(_MISSING_CODES)].groupby(text[roles["subject"]]).nunique() <= 1).all())


def _drop_other_modalities(table: RawTable, findings: Findings) -> None:
    """Leave out PET, other sequences and masks, which would pass for repeats of the wanted scan."""
    names, wanted = by_key(table.text), table.choices.modality
    modality, series = table.text[names["modality"]].str.upper(), table.text[names["description"]]
    other = ~modality.isin(["", *wanted.ida_modalities])
    other |= series.map(lambda name: is_other_contrast(name, wanted)).astype(bool)
    if other.any():
        kinds = first_few(map(repr, series[other].unique()))
        findings.notes.append(f"{other.sum()} rows are no {wanted.adjective} MRI and are left out: {kinds}.")
    table.text = table.text[~other].reset_index(drop=True)

"""What is particular to ADNI's exports. OASIS-2 needs nothing beyond its column names."""

from pathlib import Path

import pandas as pd

from ....preprocessing import Modality
from ...errors import RefusalError
from ..findings import ROW, Findings, first_few
from ..parse.columns import DATES, NUMBERS, Choices, describe, interpret, key, read_with, recognise
from ..parse.missing import missing_codes
from ..parse.values import stated
from ..time.codes import without_time_codes
from ..time.units import require_units
from .names import is_other_contrast

_ADNIMERGE = {"yearsbl", "examdatebl", "dxbl", "monthbl"}
_IDA_COLLECTION = {"imagedataid", "acqdate", "modality", "description"}
_IDA_SEARCH = {"imageid", "studydate", "modality", "description"}
_LONI_CODES = ("-4", "-1", "-4.0", "-1.0")
_MONTH_FIRST = r"(0?[1-9]|1[0-2])/\d\d?/(\d\d){1,2}"


def read_layout(
    path: Path, choices: Choices, findings: Findings, sheet: str | None = None, prefix: str = ""
) -> pd.DataFrame:
    """Return a table of subjects with its roles interpreted, as its layout means them."""
    text = read_with("subject", path, choices, findings, sheet, prefix)
    taken, names = recognise(text, choices, path), {key(name): name for name in text}
    if _ADNIMERGE & set(names) and "age" not in choices.columns and _has_baseline_age(text, taken):
        taken.setdefault("baseline_age", taken.pop("age"))
        findings.notes.append(f"{path.name} is laid out as ADNIMERGE, whose AGE is the age at baseline.")
    elif any(layout <= set(names) for layout in (_IDA_COLLECTION, _IDA_SEARCH)):
        findings.notes.append(f"{path.name} is laid out as an export of the IDA, which holds ADNI.")
        text = _of_modality(text, names, choices.modality, findings)
        # The IDA writes the month first, but a spreadsheet may have saved the file again in its own way.
        if "date" in taken and stated(text[taken["date"]]).str.fullmatch(_MONTH_FIRST).all():
            choices = choices._replace(date_order=choices.date_order or "mdy")
    if "subject" not in taken:
        raise RefusalError(f"{path} needs a column of subjects. Give {choices.option}column subject=NAME.")
    findings.notes.append(f"Columns of {path.name}: {describe(taken)}.")
    require_units(text, taken, {}, path.name, findings)
    if {"rid", "ptid"} & set(names) and {"viscode", "viscode2"} & set(names):
        times = [name for role, name in taken.items() if role in (*NUMBERS, *DATES)]
        text = _without_loni_codes(text, text.columns.difference([*times, taken["subject"], ROW]), findings)
    table = without_time_codes(interpret(text, taken, choices, findings), findings)
    if "imagingprotocol" in names and "field_strength" not in table:
        strength = table[names["imagingprotocol"]].str.extract(r"Field Strength=([\d.]+)")[0]
        table["field_strength"] = strength.fillna("")
    return table


def _without_loni_codes(text: pd.DataFrame, names: pd.Index, findings: Findings) -> pd.DataFrame:
    """ADNI and AIBL define -4 and -1 as missing, but their composite scores may truly be either."""
    for name in names:
        if (coded := text[name].isin(_LONI_CODES)).any():
            values = pd.to_numeric(text[name], errors="coerce").astype(float)
            coded &= missing_codes(values) | values[~coded].isna().all()
            findings.note_codes(name, text[ROW][coded], text[name][coded], is_time=False)
            text = text.assign(**{name: text[name].mask(coded, "")})
    return text


def _has_baseline_age(text: pd.DataFrame, taken: dict[str, str]) -> bool:
    """Tell ADNIMERGE's own AGE from one that lne or its user has already brought up to each visit."""
    if "years" in text or "subject" not in taken or key(taken.get("age", "")) != "age":
        return False
    ages = stated(text[taken["age"]])
    return bool((ages[~ages.isin(_LONI_CODES)].groupby(text[taken["subject"]]).nunique() <= 1).all())


def _of_modality(
    text: pd.DataFrame, names: dict[str, str], wanted: Modality, findings: Findings
) -> pd.DataFrame:
    """Leave out PET, other sequences and masks, which would pass for repeats of the wanted scan."""
    modality, description = text[names["modality"]].str.upper(), text[names["description"]]
    named_otherwise = description.map(lambda name: is_other_contrast(name, wanted)).astype(bool)
    other = ~modality.isin(["", *wanted.ida_modalities]) | named_otherwise
    if other.any():
        kinds = first_few(map(repr, description[other].unique()))
        findings.notes.append(f"{other.sum()} rows are no {wanted.adjective} MRI and are left out: {kinds}.")
    return text[~other].reset_index(drop=True)

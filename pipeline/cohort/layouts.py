"""What is particular to ADNI's exports. OASIS-2 needs nothing beyond its column names."""

from pathlib import Path

import pandas as pd

from ..errors import RefusalError
from .cells import present
from .columns import Choices, describe, interpret, key, read_with, recognise
from .findings import Findings, some
from .scans import NAMES, is_other_contrast

_ADNIMERGE = {"yearsbl", "examdatebl", "dxbl", "monthbl"}
_IDA_COLLECTION = {"imagedataid", "acqdate", "modality", "description"}
_IDA_SEARCH = {"imageid", "studydate", "modality", "description"}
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
        if "date" in taken and present(text[taken["date"]]).str.fullmatch(_MONTH_FIRST).all():
            choices = choices._replace(date_order=choices.date_order or "mdy")
    if "subject" not in taken:
        raise RefusalError(f"{path} needs a column of subjects. Give {choices.option}column subject=NAME.")
    findings.notes.append(f"Columns of {path.name}: {describe(taken)}.")
    table = interpret(text, taken, choices, findings)
    if "imagingprotocol" in names and "field_strength" not in table:
        strength = table[names["imagingprotocol"]].str.extract(r"Field Strength=([\d.]+)")[0]
        table["field_strength"] = strength.fillna("")
    return table


def _has_baseline_age(text: pd.DataFrame, taken: dict[str, str]) -> bool:
    """Tell ADNIMERGE's own AGE from one that lne or its user has already brought up to each visit."""
    if "years" in text or "subject" not in taken or key(taken.get("age", "")) != "age":
        return False
    return bool((present(text[taken["age"]]).groupby(text[taken["subject"]]).nunique() <= 1).all())


def _of_modality(text: pd.DataFrame, names: dict[str, str], wanted: str, findings: Findings) -> pd.DataFrame:
    """Leave out PET, other sequences and masks, which would pass for repeats of the wanted scan."""
    modality, description = text[names["modality"]].str.upper(), text[names["description"]]
    named_otherwise = description.map(lambda name: is_other_contrast(name, wanted)).astype(bool)
    other = ~modality.isin(("MRI", "MR", "") if wanted == "t1w" else ("DTI", "MR", "")) | named_otherwise
    if other.any():
        kinds = some(map(repr, description[other].unique()))
        findings.notes.append(f"{other.sum()} rows are no {NAMES[wanted]} MRI and are left out: {kinds}.")
    return text[~other].reset_index(drop=True)

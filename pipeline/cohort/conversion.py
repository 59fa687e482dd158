"""Stable and progressive MCI, from the diagnosis at each visit."""

import pandas as pd

from .columns import key, set_aside
from .findings import Findings
from .source import HORIZON_YEARS, Source
from .timing import DAYS_PER_YEAR

COLUMN = "conversion"
NORMAL, MCI, DEMENTIA = 0, 1, 2
_STAGES = {
    **dict.fromkeys(("cn", "nc", "nl", "hc", "smc", "normal", "control"), NORMAL),
    **dict.fromkeys(("mci", "emci", "lmci"), MCI),
    **dict.fromkeys(("ad", "dementia", "demented"), DEMENTIA),
}


def _stages(diagnoses: pd.Series) -> pd.Series:
    """Older ADNI tables write a change as `MCI to Dementia`."""
    known = {each: _STAGES.get(key(each.rpartition(" to ")[2])) for each in diagnoses.unique()}
    return diagnoses.map(known).astype(float)


def with_conversion(
    scans: pd.DataFrame, history: pd.DataFrame, clock: str, source: Source, findings: Findings
) -> pd.DataFrame:
    """Label the scans taken during MCI as sMCI or pMCI, counting from the first visit with that diagnosis.

    Args:
        history: `subject`, `diagnosis` and `clock` for every visit, with or without a scan.
        clock: a time column of both tables.
    """
    unit = 1 if clock == "years" else DAYS_PER_YEAR
    visits = (
        history[["subject"]].assign(stage=_stages(history.diagnosis), when=history[clock] / unit).dropna()
    )
    # A diagnosis that never changes in anyone is the group at enrolment, which tells nothing of stability.
    if not (visits.stage == MCI).any() or not (visits.groupby("subject").stage.nunique() > 1).any():
        return scans
    horizon, slack = source.horizon or HORIZON_YEARS, source.label_window / DAYS_PER_YEAR

    def when(stage: int, which: str) -> pd.Series:
        return scans.subject.map(visits[visits.stage == stage].groupby("subject").when.agg(which)).astype(
            float
        )

    start, last_mci, converted = when(MCI, "min"), when(MCI, "max"), when(DEMENTIA, "min")
    reverted = (when(NORMAL, "max") > start) | (last_mci >= converted)
    progressive = converted - start <= horizon + slack
    stable = converted.isna() & (last_mci - start >= horizon - slack)
    own, now = _stages(scans.diagnosis), scans[clock] / unit
    during = ((own == MCI) | (own.isna() & now.between(start, last_mci))) & ~(now >= converted) & ~reverted
    label = (
        pd.Series("", scans.index, dtype=str).mask(during & progressive, "pMCI").mask(during & stable, "sMCI")
    )

    count = scans.subject.groupby(label).nunique()
    rest = scans.subject[start.notna()].nunique() - count.get("pMCI", 0) - count.get("sMCI", 0)
    findings.notes.append(
        f"{COLUMN}, with a horizon of {horizon:g} years: {count.get('pMCI', 0)} subjects are pMCI and "
        f"{count.get('sMCI', 0)} sMCI. {rest} others with MCI have no label: they were followed too briefly, "
        "converted later, reverted, or have no scan during MCI. Nor has a scan after conversion."
    )
    return set_aside(scans, [COLUMN]).assign(**{COLUMN: label})

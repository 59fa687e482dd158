"""Stable and progressive MCI, from the diagnosis at each visit."""

import numpy as np
import pandas as pd

from ..findings import ROW, Findings, first_few
from ..parse.columns import set_aside
from ..source import HORIZON_YEARS, Source
from ..time.timing import DAYS_PER_YEAR
from .diagnoses import DEMENTIA, MCI, NORMAL, NOT_UNDERSTOOD, stages

CONVERSION = "conversion"


def with_conversion(
    scans: pd.DataFrame, history: pd.DataFrame, clock: str, source: Source, findings: Findings
) -> pd.DataFrame:
    """Label the scans taken during MCI as sMCI or pMCI, counting from the first visit with that diagnosis.

    Args:
        history: `subject`, `diagnosis`, `ROW` and, if known, `clock` for every visit, with or without a scan.
        clock: a time column of both tables.
    """
    unit = 1 if clock == "years" else DAYS_PER_YEAR
    diagnosed = history.assign(stage=stages(history.diagnosis), when=history[clock] / unit).dropna(
        subset="stage"
    )
    unclear = _not_understood(diagnosed, findings)
    visits = diagnosed[diagnosed.stage != NOT_UNDERSTOOD]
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
    # A visit without a time may have been the one at which the subject converted or recovered.
    undated = visits.subject[visits.when.isna() & (visits.stage != MCI)]
    stable = converted.isna() & (last_mci - start >= horizon - slack) & ~scans.subject.isin(undated)
    first_unclear = scans.subject.map(unclear.when.fillna(-np.inf).groupby(unclear.subject).min()).astype(
        float
    )
    understood = first_unclear.isna() | (first_unclear >= converted)
    own, now = stages(scans.diagnosis), scans[clock] / unit
    during = ((own == MCI) | (own.isna() & now.between(start, last_mci))) & ~(now >= converted)
    during &= ~reverted & understood
    label = (
        pd.Series("", scans.index, dtype=str).mask(during & progressive, "pMCI").mask(during & stable, "sMCI")
    )

    count = scans.subject.groupby(label).nunique()
    rest = scans.subject[start.notna()].nunique() - count.get("pMCI", 0) - count.get("sMCI", 0)
    findings.notes.append(
        f"{CONVERSION}, with a horizon of {horizon:g} years: {count.get('pMCI', 0)} subjects are pMCI and "
        f"{count.get('sMCI', 0)} sMCI. {rest} others with MCI have no label: they were followed too briefly, "
        "converted later, reverted, have a diagnosis that is undated or not understood, or have no scan "
        "during MCI. Nor has a scan after conversion."
    )
    return set_aside(scans, [CONVERSION]).assign(**{CONVERSION: label})


def _not_understood(visits: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Return the visits whose diagnosis is not understood, and name those that interrupt a known course."""
    unclear = visits.stage == NOT_UNDERSTOOD
    named = visits[unclear & visits.subject.isin(visits.subject[~unclear])]
    if len(named):
        first = named.drop_duplicates("diagnosis")
        words = first_few(
            (f"{word!r} ({row})" for word, row in zip(first.diagnosis, first[ROW], strict=True)), 12
        )
        findings.warnings.append(
            f"These diagnoses are not understood: {words}. Their {named.subject.nunique()} subjects get no "
            f"{CONVERSION} label, unless they had converted before. Write CN, MCI or dementia, or empty the cell."
        )
    return visits[unclear]

"""The last word on each scan: its distance from the cohort, and what the user has overruled."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from ..cohort import Source
from ..cohort.findings import ROW, Findings
from ..cohort.reading import table_path
from ..cohort.table import NoHeaderError, read_table, write_table
from ..errors import RefusalError
from ..folder import MANIFEST
from .volumes import read_volume

OVERRIDES = "overrides.csv"
STATUSES = ("ok", "flagged", "failed")
MIN_SUBJECTS = 10
REFERENCE_SUBJECTS = 100
FAR_RATIO = 1.5
FAR_DEVIATIONS = 6


def flag_outliers(qc: pd.DataFrame, volumes: pd.Series) -> pd.DataFrame:
    """Add each volume's RMS distance from the cohort's median volume, in units of the median distance.

    A far scan is only flagged: it may be the most atrophied brain, and a cohort that grows must not change
    which of its earlier scans are used.
    """
    firsts = volumes[~qc.subject[volumes.index].duplicated()]
    if len(firsts) < MIN_SUBJECTS:
        return qc
    chosen = firsts.iloc[:: -(-len(firsts) // REFERENCE_SUBJECTS)]
    reference = np.median([read_volume(path).numpy() for path in chosen], axis=0)
    distance = volumes.map(lambda path: float(np.sqrt(np.mean((read_volume(path).numpy() - reference) ** 2))))
    distance /= max(distance.median(), 1e-3)
    limit = max(FAR_RATIO, 1 + FAR_DEVIATIONS * median_abs_deviation(distance, scale="normal"))
    qc = qc.assign(cohort_distance=distance)
    for row in qc.index[(qc.cohort_distance > limit) & (qc.status != "failed")]:
        reason = (
            f"it is unlike the rest of the cohort: look at its picture (cohort_distance {distance[row]:.2f})"
        )
        qc.loc[row, ["status", "reason"]] = "flagged", "; ".join(filter(None, [qc.reason[row], reason]))
    return qc


def verdicts_of(source: Source, cohort: pd.DataFrame) -> pd.DataFrame:
    """Return the `cohort`'s scans, with the status and reason that a `qc.csv` beside its table gives them."""
    scans, table = cohort[["subject", "session"]], table_path(source)
    if table is None or not (table.with_name("qc.csv").is_file() and table.with_name(MANIFEST).is_file()):
        return scans
    qc = read_table(table.with_name("qc.csv"), lambda row: "status" in row, Findings())
    return scans.merge(qc[[*scans, "status", "reason"]], how="left").fillna("")


def read_overrides(out: Path, cohort: pd.DataFrame) -> pd.DataFrame:
    """Return `status` and `reason` for the rows of `cohort` that the user has overruled."""
    path, columns = out / OVERRIDES, ["subject", "session", "status", "reason"]
    if not path.exists():
        write_table(pd.DataFrame(columns=columns), path)
    findings = Findings()
    try:
        table = read_table(path, lambda row: {c.strip().lower() for c in row} >= set(columns[:3]), findings)
    except NoHeaderError as error:
        raise RefusalError(f"{path} lacks its header. Make the first row {','.join(columns)}.") from error
    table = table.rename(columns=str.lower)
    if table.columns.has_duplicates:
        raise RefusalError(f"{path} has two columns of one name. Delete one.")
    table = table.reindex(columns=[ROW, *columns], fill_value="")
    rows_of, problems = cohort.groupby("subject").groups, findings.problems
    given: dict[int, tuple[str, str]] = {}
    for line, subject, session, status, reason in table.itertuples(index=False):
        rows = [row for row in rows_of.get(subject, []) if session in ("", cohort.session[row])]
        status = status.lower()
        if status not in STATUSES:
            problems.append(f"{line}: the status is {status!r}. Write ok, flagged or failed.")
        elif not rows:
            problems.append(f"{line}: no scan has subject {subject!r} and session {session!r}. See qc.csv.")
        elif any(row in given and given[row][0] != status for row in rows):
            problems.append(f"{line}: an earlier row gives this scan another status. Keep one.")
        given |= dict.fromkeys(rows, (status, reason))
    findings.refuse_problems(path)
    return pd.DataFrame(list(given.values()), list(given), ["status", "reason"])


def overrule(qc: pd.DataFrame, overrides: pd.DataFrame, has_volume: pd.Series) -> pd.DataFrame:
    """Put the user's verdicts in place of ours. Each reason still says what ours was."""
    qc = qc.copy()
    for row, status, why in overrides.itertuples():
        ours = f"; judged {qc.status[row]}" + (f": {qc.reason[row]}" if qc.reason[row] else "")
        theirs = f"overruled in {OVERRIDES}" + (f": {why}" if why else "")
        if status == "failed":
            verdict = status, theirs
        elif has_volume[row]:
            verdict = status, theirs + ours
        else:
            verdict = "failed", f"{qc.reason[row]}; it has no volume, so {OVERRIDES} cannot keep it"
        qc.loc[row, ["status", "reason"]] = verdict
    return qc

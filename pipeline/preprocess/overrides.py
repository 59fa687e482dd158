"""The user's verdicts in `overrides.csv`, each of which holds for the scan that it judged."""

from pathlib import Path

import pandas as pd

from ..cohort import ROW, Findings, NoHeaderError, read_table, write_table
from ..errors import RefusalError
from ..store import digest

OVERRIDES = "overrides.csv"
STATUSES = ("ok", "flagged", "failed")
_COLUMNS = ["subject", "session", "status", "reason"]


def read_overrides(out: Path, cohort: pd.DataFrame) -> pd.DataFrame:
    """Return each row of the user's file once for each `scan` that it names, which is a row of `cohort`."""
    path = out / OVERRIDES
    if not path.exists():
        write_table(pd.DataFrame(columns=_COLUMNS), path)
    findings = Findings()
    try:
        table = read_table(path, lambda row: {c.strip().lower() for c in row} >= set(_COLUMNS[:3]), findings)
    except NoHeaderError as error:
        raise RefusalError(f"{path} lacks its header. Make the first row {','.join(_COLUMNS)}.") from error
    table = table.rename(columns=str.lower)
    if table.columns.has_duplicates:
        raise RefusalError(f"{path} has two columns of one name. Delete one.")
    table = table.reindex(columns=[ROW, *_COLUMNS], fill_value="")
    rows_of, problems = cohort.groupby("subject").groups, findings.problems
    statuses: dict[int, str] = {}
    verdicts = []
    for line, subject, session, status, reason in table.itertuples(index=False):
        rows = [row for row in rows_of.get(subject, []) if session in ("", cohort.session[row])]
        status = status.lower()
        if status not in STATUSES:
            problems.append(f"{line}: the status is {status!r}. Write ok, flagged or failed.")
        elif not rows:
            problems.append(f"{line}: no scan has subject {subject!r} and session {session!r}. See qc.csv.")
        elif any(statuses.get(row, status) != status for row in rows):
            problems.append(f"{line}: an earlier row gives this scan another status. Keep one.")
        statuses |= dict.fromkeys(rows, status)
        verdicts += [(row, line, digest([subject, session, status, reason]), status, reason) for row in rows]
    findings.refuse_problems(path)
    return pd.DataFrame(verdicts, columns=["scan", "line", "key", "status", "reason"])


def bind_overrides(
    overrides: pd.DataFrame, scans: pd.DataFrame, reported: dict[str, str], bound: dict[str, dict[str, str]]
) -> tuple[pd.DataFrame, dict[str, dict[str, str]]]:
    """Tell whether each override still `holds`, as it does until its scan is replaced. Keep one a scan.

    A new row judges the scans that the user last saw. A row that fails a whole subject also fails visits that
    are added later, but none keeps a scan that nobody has seen.

    Args:
        scans: the cohort's `stem`, `image_digest` and `file_digest`.
        reported: a digest of each stem's scan in the last report.
        bound: for the key of each row that an earlier run met, a digest of each stem's scan that it judged.

    Returns:
        That table, indexed by the cohort's row, and `bound` for the rows that the file has now.
    """
    holds, now_bound = [], {key: dict(bound.get(key, {})) for key in overrides.key}
    for row, key, status in zip(overrides.scan, overrides.key, overrides.status, strict=True):
        stem, voxels, stored = scans.loc[row, ["stem", "image_digest", "file_digest"]]
        judged = now_bound[key]
        if key not in bound:
            judged[stem] = reported.get(stem) or voxels
        elif status == "failed" and not judged.get(stem):
            judged[stem] = voxels
        holds.append(not stored or judged.get(stem) in (voxels, stored))
    table = overrides.assign(holds=pd.Series(holds, dtype=bool)).sort_values("holds", kind="stable")
    return table.drop_duplicates("scan", keep="last").set_index("scan").sort_index(), now_bound


def lapse_note(line: str) -> str:
    """Return the explanation for an override that no longer applies."""
    return (
        f"{line} of {OVERRIDES} was written before this scan came, so it does not apply; to overrule this "
        "scan too, change that row's reason and run the command again"
    )


def overrule(qc: pd.DataFrame, overrides: pd.DataFrame, has_volume: pd.Series) -> pd.DataFrame:
    """Put the user's verdicts in place of the automatic ones, which each reason still quotes."""
    qc = qc.copy()
    for row, line, status, why, holds in overrides[["line", "status", "reason", "holds"]].itertuples():
        automatic = f"; judged {qc.status[row]}" + (f": {qc.reason[row]}" if qc.reason[row] else "")
        by_user = f"overruled in {OVERRIDES}" + (f": {why}" if why else "")
        if not holds:
            verdict = qc.status[row], "; ".join(filter(None, [qc.reason[row], lapse_note(line)]))
        elif status == "failed":
            verdict = status, by_user
        elif has_volume[row]:
            verdict = status, by_user + automatic
        else:
            verdict = "failed", f"{qc.reason[row]}; it has no volume, so {OVERRIDES} cannot keep it"
        qc.loc[row, ["status", "reason"]] = verdict
    return qc

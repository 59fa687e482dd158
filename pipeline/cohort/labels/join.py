"""Joining a second table, of diagnoses or scores, to the scans."""

from pathlib import Path

import pandas as pd

from ...errors import RefusalError
from ..findings import ROW, Findings, first_few
from ..layouts.adni import read_layout
from ..pairs import REPEAT_OF
from ..parse.columns import DATES, ROLES, Choices, set_aside
from ..parse.values import iso_dates, non_missing
from ..scanners import DEVICE_COLUMNS, device_name
from ..source import Source
from ..time.timing import DAYS_PER_YEAR
from .conversion import with_conversion


def with_labels(scans: pd.DataFrame, path: Path, source: Source, findings: Findings) -> pd.DataFrame:
    """Add the columns of `path`, by subject and, if it has visits, by the nearest within the window."""
    choices = Choices(source.label_columns, source.label_date_order, "--label-", encoding=source.encoding)
    choices.check()
    labels = read_layout(path, choices, findings, prefix=f"{path.name} ")
    if findings.problems:
        return scans
    labels = _of_same_subjects(labels, scans.subject, path)
    on = _shared_time(scans, labels, choices, path)
    keys = ["subject", on] if on else ["subject"]
    history, labels = labels, _one_row_each(labels.dropna(subset=keys), keys, path, findings)
    if on in ("date", "days"):
        joined = _nearest(scans, labels, on, source.label_window)
        if "diagnosis" in labels:
            diagnosed = labels.loc[non_missing(labels.diagnosis).index]
            joined["diagnosis"] = _nearest(scans, diagnosed, on, source.label_window).diagnosis
        rule = f"by subject and the nearest {on} within {source.label_window} days"
    else:
        own = scans[["subject"]].assign(session=scans[REPEAT_OF].where(scans[REPEAT_OF] != "", scans.session))
        joined = own[keys].merge(labels, how="left", on=keys).set_axis(scans.index)
        rule = f"by {' and '.join(keys)}"
    unmatched = scans[ROW][joined[ROW].isna()]
    findings.notes.append(f"{path.name} is joined {rule}, to {len(scans) - len(unmatched)} scans.")
    if len(unmatched):
        findings.warnings.append(
            f"{len(unmatched)} scans have no row in {path.name}: {first_few(unmatched)}."
        )

    if "age" not in scans or scans.age.isna().all():
        scans = _with_age(scans, labels, joined, on)
    scans = set_aside(scans, {"diagnosis"} & set(labels))
    joined = joined.drop(columns=["subject", ROW]).apply(_as_text)
    lent = [role for role in ("scanner", "field_strength") if on and role in joined and role not in scans]
    findings.notes += [f"The {role} is that of the joined visit in {path.name}." for role in lent]
    if on:
        scans = _with_scanner_gaps_filled(scans, joined.drop(columns=[*source.columns], errors="ignore"))
    clashing = [n for n in joined if n in scans or (n in ROLES and n not in ("diagnosis", *lent))]
    joined = set_aside(joined, clashing, "labels_")
    scans = pd.concat([set_aside(scans, joined), joined], axis=1)
    if on in ("date", "days") and "diagnosis" in labels:
        scans = with_conversion(scans, history, on, source, findings)
    elif on and "diagnosis" in labels:
        times = scans[["subject", "session", "years"]]
        history = history[["subject", "session", "diagnosis", ROW]].merge(times, how="left", on=keys)
        scans = with_conversion(scans, history, "years", source, findings)
    return scans


def _with_scanner_gaps_filled(scans: pd.DataFrame, joined: pd.DataFrame) -> pd.DataFrame:
    """Take the scanner and the field strength from the labels where the scans' own table has none."""
    devices = device_name(scans.reindex(columns=DEVICE_COLUMNS, fill_value=""))
    for role in scans.filter(["scanner", "field_strength"]).columns.intersection(joined.columns):
        # Labels may tell two scanners of one model apart, which sidecars without a serial number cannot.
        changes = joined[role].mask(joined[role] == "").groupby(scans.subject).transform("nunique") > 1
        gap = (scans[role] == "") | ((scans[role] == devices) & changes & (joined[role] != ""))
        scans = scans.assign(**{role: scans[role].mask(gap, joined[role])})
    return scans


def _of_same_subjects(labels: pd.DataFrame, subjects: pd.Series, path: Path) -> pd.DataFrame:
    """Keep the rows of the scans' subjects. They may lack BIDS's `sub-`, or be ADNI's RID."""
    ids = subjects.drop_duplicates()
    bare = ids.str.removeprefix("sub-")
    rids = bare.str.extract(r"^\d{3}_S_0*(\d+)$")[0]
    for spelled in (ids, bare, "sub-" + bare, rids):
        known = spelled.notna()
        if spelled[known].is_unique and labels.subject.isin(spelled[known]).any():
            theirs = labels.subject.map(dict(zip(spelled[known], ids[known], strict=True)))
            return labels.assign(subject=theirs).dropna(subset="subject").astype({"subject": str})
    raise RefusalError(
        f"No subject of {path} ({first_few(map(repr, labels.subject.unique()), 2)}) is one of the scans' "
        f"({first_few(map(repr, ids), 2)}). Name the column that has them with --label-column subject=NAME."
    )


def _shared_time(scans: pd.DataFrame, labels: pd.DataFrame, choices: Choices, path: Path) -> str | None:
    """Return the column that matches a scan to a row of labels, or None if those hold for every visit."""
    if choices.columns.get("session"):
        return "session"
    timed = [name for name in ("date", "days") if name in labels and labels[name].notna().any()]
    for name in timed:
        if name in scans and scans[name].notna().any():
            return name
    several = labels.drop(columns=ROW).drop_duplicates().subject.duplicated()
    if timed or several.any():
        row = labels[ROW][several.idxmax()]
        raise RefusalError(
            f"{row}: {path} has visits, but it and the scans do not both have dates. Name them with "
            "--column date=NAME and --label-column date=NAME. If both use the same visit codes, give "
            "--label-column session=NAME; if one row holds for every visit, --label-column date=."
        )
    return None


def _one_row_each(labels: pd.DataFrame, keys: list[str], path: Path, findings: Findings) -> pd.DataFrame:
    """Merge the rows of one visit. A cell on which they differ is left empty."""
    again = labels.duplicated(keys, keep=False)
    if not again.any():
        return labels
    groups = labels[again].replace("", None).groupby(keys)
    differs = (groups.nunique() > 1).assign(**{ROW: False})
    if differs.any(axis=None):
        findings.warnings.append(
            f"{path.name} has rows of one visit that differ in {first_few(differs.columns[differs.any()])}. "
            f"Those cells are left empty: {first_few(groups[ROW].first()[differs.any(axis=1)])}."
        )
    merged = pd.concat([labels[~again], groups.first().mask(differs).reset_index()], ignore_index=True)
    return merged.fillna(dict.fromkeys(labels.select_dtypes(exclude="number"), "")).astype(labels.dtypes)


def _nearest(scans: pd.DataFrame, labels: pd.DataFrame, on: str, window: int) -> pd.DataFrame:
    """Return each scan's row of `labels`; of two that are equally near, the earlier."""
    left = scans[["subject"]].assign(_when=scans[on]).dropna().sort_values("_when")
    right = labels.assign(_when=labels[on]).sort_values("_when")
    joined = pd.merge_asof(
        left, right, on="_when", by="subject", direction="nearest", tolerance=float(window)
    )
    return joined.set_axis(left.index).reindex(scans.index).drop(columns="_when")


def _with_age(
    scans: pd.DataFrame, labels: pd.DataFrame, joined: pd.DataFrame, on: str | None
) -> pd.DataFrame:
    """Give the scans the ages that the labels imply, if those have a known time."""
    known = labels.reindex(columns=["age", "baseline_age", "baseline_date", "years", "date", "days"])
    if on in ("date", "days"):
        since = ((known.date - known.baseline_date) / DAYS_PER_YEAR).fillna(known.years)
        born = known[on] / DAYS_PER_YEAR - known.age.fillna(known.baseline_age + since)
        age = (scans[on] / DAYS_PER_YEAR - scans.subject.map(born.groupby(labels.subject).median())).round(4)
    else:
        one_visit = (scans[REPEAT_OF] == "").groupby(scans.subject).transform("sum") == 1
        age = joined.reindex(columns=["age"]).age.where(one_visit)
    return scans.assign(age=age) if age.notna().any() else scans


def _as_text(column: pd.Series) -> pd.Series:
    return iso_dates(column) if column.name in DATES else column.astype(object).fillna("").astype(str)

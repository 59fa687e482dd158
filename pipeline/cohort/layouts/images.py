"""Finding each row's scan in a folder, for a table that has IDs but no paths."""

import re
from bisect import bisect_left
from collections import defaultdict
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ....preprocessing import Modality
from ...errors import RefusalError
from ..findings import ROW, Findings, first_few
from ..parse.values import day_of, iso_dates
from ..source import Source
from ..time.timing import DAYS_PER_YEAR
from .names import ADNI_PATH, BIDS_NAME, find_scans, is_other_contrast, stem

MAX_WORDS_IN_ID = 8
_WORD = re.compile(r"[^\W_]+")
_RUN = re.compile(r"(?<![a-z])(run|mpr)-\d+", re.IGNORECASE)
_DATE = re.compile(r"(?<!\d)(19|20)\d\d-?[01]\d-?[0-3]\d(?!\d)")
_ADVICE = "Say how scans are named with --pattern, such as '{subject}/{session}/T1.nii.gz'."


class Named(NamedTuple):
    """A scan's path, and each run of whole words in it beside its subject's ID."""

    path: str
    phrases: set[str]


def with_images(table: pd.DataFrame, source: Source, findings: Findings) -> pd.DataFrame:
    """Add `image`, relative to the source's `images` and empty if there is none. A repeat adds a row."""
    folder, pattern = Path(source.images or ""), source.pattern
    scans = find_scans(folder, source.scan_kind)
    if not scans:
        raise RefusalError(f"{folder} holds no NIfTI, hdr/img or MGZ file and no DICOM folder.")
    text = table.assign(date=iso_dates(table.date)) if "date" in table else table
    matches = (
        _by_pattern(text, scans, pattern) if pattern else _by_ids(text, scans, source.scan_kind, findings)
    )
    for row, paths in zip(table[ROW], matches, strict=True):
        if len({_RUN.sub("", stem(path)) for path in paths}) > 1:
            findings.problems.append(
                f"{row}: {len(paths)} scans fit this row: {first_few(paths, 3)}. {_ADVICE}"
            )
            del paths[1:]
    used = {path for paths in matches for path in paths}
    if not used and not findings.problems:
        raise RefusalError(f"No scan in {folder}, such as {scans[0]}, fits a row of the table. {_ADVICE}")
    if unused := [scan for scan in scans if scan not in used]:
        findings.notes.append(f"{len(unused)} scans in {folder} fit no row: {first_few(unused, 2)}.")
    table = table.assign(image=[paths or [""] for paths in matches]).explode("image", ignore_index=True)
    table["image"] = table.image.astype(str)
    return _dated_by_tree(table, source.label_window, findings) if "date" in table else table


def _phrases(path: str) -> list[tuple[str, int, int]]:
    """Return each run of whole words within one part of a path, with where it starts and ends."""
    words = [word.span() for word in _WORD.finditer(path)]
    return [
        (path[start:end], start, end)
        for index, (start, _) in enumerate(words)
        for _, end in words[index : index + MAX_WORDS_IN_ID]
        if "/" not in path[start:end]
    ]


def _owners(path: str, phrases: list[tuple[str, int, int]], subjects: set[str]) -> set[str]:
    """Return the subjects whose ID is in a path, other than as part of a longer subject's ID."""
    if bids := BIDS_NAME.fullmatch(stem(path.rpartition("/")[2])):
        return {bids["subject"], f"sub-{bids['subject']}"} & subjects
    if adni := ADNI_PATH.search(path):
        return {adni["subject"]} & subjects
    found = [each for each in phrases if each[0] in subjects]
    return {
        name
        for name, start, end in found
        if not any(a <= start and end <= b and o != name for o, a, b in found)
    }


def _by_ids(table: pd.DataFrame, scans: list[str], modality: Modality, findings: Findings) -> list[list[str]]:
    """Among a subject's scans take those with the row's scan ID, or else its session or date, in the path."""
    subjects, theirs, by_scan_id = set(table.subject), defaultdict(list), defaultdict(list)
    scan_ids = set(table.get("scan_id", ()))
    for path in scans:
        phrases = _phrases(stem(path))
        owners = _owners(path, phrases, subjects)
        if len(owners) > 1:
            findings.problems.append(
                f"{path} names the subjects {first_few(map(repr, sorted(owners)))}. {_ADVICE}"
            )
            continue
        for each in scan_ids & {form for phrase, *_ in phrases for form in _as_scan_ids(phrase)}:
            by_scan_id[each].append((path, owners))
        for owner in owners:
            spans = [(start, end) for phrase, start, end in phrases if phrase == owner]
            spans += [run.span() for run in _RUN.finditer(path)]
            rest = {
                p.lower() for p, start, end in phrases if not any(start < b and a < end for a, b in spans)
            }
            theirs[owner].append(Named(path, rest))
    rows = table.reindex(columns=["subject", "scan_id", "session", "date"], fill_value="")
    rows["alone"] = ~table.subject.duplicated(keep=False)
    matches = []
    for subject, scan_id, session, date, alone in rows.itertuples(index=False):
        if scan_id:
            paths = [path for path, owners in by_scan_id[scan_id] if owners <= {subject}]
            paths = [path for path in paths if _may_be(path, subject, session, modality)]
        elif any(scan_ids):
            paths = []
        else:
            own = [scan for scan in theirs[subject] if _may_be(scan.path, subject, session, modality)]
            paths = _of_visit(own, session.lower(), date, alone)
        matches.append(paths)
    return matches


def _may_be(path: str, subject: str, session: str, modality: Modality) -> bool:
    """Folders above the subject's do not count, nor do IDs: PD may be a group, and T2 a time point."""
    if not is_other_contrast(path, modality):
        return True
    below = path[path.rfind("/", 0, max(path.find(subject), 0)) + 1 :]
    ids = "|".join(re.escape(each) for each in (subject, session) if each)
    return not is_other_contrast(re.sub(rf"(?<![^\W_])({ids})(?![^\W_])", "", below), modality)


def _as_scan_ids(phrase: str) -> tuple[str, ...]:
    """ADNI's files have an I before an image's number, and its tables may not."""
    return (phrase, phrase[1:]) if re.fullmatch(r"I\d+", phrase) else (phrase,)


def _of_visit(scans: list[Named], session: str, date: str, alone: bool) -> list[str]:
    label = session.removeprefix("ses-")
    paths = [s.path for s in scans if (f"ses-{label}" if "ses" in s.phrases else session) in s.phrases]
    paths = paths or [scan.path for scan in scans if {date, date.replace("-", "")} & scan.phrases]
    if not paths and alone and not session:
        return [scan.path for scan in scans if not (date and _DATE.search(scan.path))]
    return paths


def _by_pattern(table: pd.DataFrame, scans: list[str], pattern: str) -> list[list[str]]:
    matches = []
    for row in table.to_dict("records"):
        try:
            wanted = pattern.format_map({name: escape(str(cell)) for name, cell in row.items()})
        except (KeyError, ValueError, IndexError, AttributeError) as error:
            raise RefusalError(
                f"--pattern {pattern!r} cannot be filled in ({error}). In braces, name a column or a role."
            ) from error
        # The scans are sorted, so those that start like the pattern lie together.
        start = re.split(r"[*?[]", wanted)[0]
        near = scans[bisect_left(scans, start) : bisect_left(scans, start + "\U0010ffff")]
        matches.append([scan for scan in near if fnmatchcase(scan, wanted)])
    return matches


def _dated_by_tree(table: pd.DataFrame, window: int, findings: Findings) -> pd.DataFrame:
    """ADNI's folders hold the day of the scan, and ADNIMERGE that of the examination some weeks away."""
    shift = (
        table.image.str.extract(ADNI_PATH)["date"].map(day_of, na_action="ignore").astype(float) - table.date
    )
    far = shift.abs() > window
    findings.problems += [
        f"{row}: the date is {abs(days):.0f} days from that of its scan's folder, {path}. "
        "Check it and --date-order, or widen --label-window."
        for row, days, path in zip(table[ROW][far], shift[far], table.image[far], strict=True)
    ]
    shift = shift.mask(far).fillna(0)
    if not shift.any():
        return table
    findings.notes.append(f"{(shift != 0).sum()} scans take the date of their folder instead of the table's.")
    units = {"date": 1, "days": 1, "years": DAYS_PER_YEAR}
    return table.assign(**{name: table[name] + shift / unit for name, unit in units.items() if name in table})

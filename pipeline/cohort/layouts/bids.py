"""What a BIDS folder says of its scans: `scans.tsv`, `sessions.tsv` and `participants.tsv`."""

from os.path import basename
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import RefusalError
from ..findings import ROW, Findings, first_few
from ..parse.columns import DATES, Choices, describe, interpret, key, read_with, recognise
from ..parse.values import dates, parse_numbers
from ..parse.wide import role_columns, wide_columns
from ..scanners import known, without_serials
from ..time.codes import without_time_codes
from ..time.timing import CLOCKS, has_time
from ..time.units import require_unit, require_units
from ..time.visit_names import named_times
from .names import stem
from .sidecars import read_json


class BidsFolder:
    """The tables of one dataset. Where two give the same thing, the one nearer to the scan counts."""

    def __init__(self, root: Path, choices: Choices, findings: Findings) -> None:
        self.root, self.choices, self.findings = root, choices, findings
        self.unused = {role for role, name in choices.columns.items() if name}
        self.sessions = self._table("session", "sub-*/sub-*_sessions.tsv")

    def describe(self, scans: pd.DataFrame) -> pd.DataFrame:
        """Add what is known to `scans`: their `subject`, `session` and `image` relative to the root."""
        files = self._table("image", "sub-*/sub-*_scans.tsv", "sub-*/ses-*/sub-*_scans.tsv")
        if len(files):
            files["_name"] = [stem(name.replace("\\", "/").rpartition("/")[2]) for name in files.pop("image")]
            scans = scans.assign(_name=[stem(path.rpartition("/")[2]) for path in scans.image])
            scans = self._filled(scans, files, ["subject", "_name"]).drop(columns="_name")
        if len(self.sessions):
            scans = self._filled(scans, self.sessions, ["subject", "session"])
        if (self.root / "participants.tsv").is_file():
            scans = self._with_participants(scans)
        if self.unused:
            role = min(self.unused)
            raise RefusalError(f"No table of {self.root} has a column {self.choices.columns[role]!r}.")
        scans = without_time_codes(scans, self.findings)
        if "baseline_age" in scans and "date" in self.sessions and "baseline_date" not in scans:
            # The first session may have had no T1-weighted scan.
            first = pd.concat([self.sessions, scans]).groupby("subject").date.min()
            scans["baseline_date"] = scans.subject.map(first)
            scans["baseline_age"] = scans.baseline_age.mask(scans.subject.isin(self._first_undated(scans)))
        return scans

    def _first_undated(self, scans: pd.DataFrame) -> pd.Series:
        """Return the subjects whose first session, going by its name, has no time to count ages from."""
        visits = pd.concat([self.sessions, scans], ignore_index=True)
        timed = has_time(visits).groupby([visits.subject, visits.session]).transform("any")
        rank = named_times(visits.session)["rank"]
        return visits.subject[rank < visits.subject.map(rank[timed].groupby(visits.subject).min())]

    def _about(self, *tables: Path) -> dict[str, Any]:
        """Return what the JSON files of tables, and the one that they inherit, say of each column."""
        inherited = self.root / tables[0].name.rpartition("_")[2]
        paths = dict.fromkeys(path.with_suffix(".json") for path in (inherited, *tables))
        return {name: each for path in paths for name, each in read_json(path, self.findings).items()}

    def _interpreted(
        self, text: pd.DataFrame, name: str, fixed: dict[str, str], about: dict[str, Any]
    ) -> pd.DataFrame:
        keys = {key(each) for each in text} | {""}
        columns = {r: n for r, n in self.choices.columns.items() if key(n) in keys and "*" not in n}
        self.unused -= set(columns)
        taken = recognise(text, self.choices._replace(columns=columns | fixed), name)
        self.findings.notes.append(f"Columns of {name}: {describe(taken)}.")
        require_units(text, taken, about, name, self.findings)
        return interpret(text, taken, self.choices, self.findings)

    def _text(self, role: str, path: Path) -> pd.DataFrame:
        prefix = f"{path.relative_to(self.root).as_posix()} "
        return read_with(role, path, self.choices, self.findings, prefix=prefix)

    def _table(self, role: str, *patterns: str) -> pd.DataFrame:
        """Return all subjects' tables of one kind as one."""
        paths = sorted(path for pattern in patterns for path in self.root.glob(pattern))
        if not paths:
            return pd.DataFrame()
        texts = [self._text(role, path) for path in paths]
        text = pd.concat(texts, ignore_index=True).fillna("")
        fixed = {"subject": "", "image" if role == "session" else "session": ""}
        table = self._interpreted(text, patterns[0].rpartition("_")[2], fixed, self._about(*paths))
        table["subject"] = text[ROW].str.replace("/.*", "", regex=True)
        if "session" in table:
            table["session"] = table.session.str.removeprefix("ses-")
        return without_time_codes(table, self.findings)

    def _filled(self, scans: pd.DataFrame, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
        """Fill the gaps of `scans` from the row of `table` that has the same `keys`."""
        table = table[~table.drop(columns=ROW).duplicated()]
        again = table.duplicated(keys)
        self.findings.problems += [
            f"{row}: a repeated row, which differs from an earlier one. Keep one."
            for row in table[ROW][again]
        ]
        found = scans[keys].merge(table[~again], how="left", on=keys).set_axis(scans.index)
        timed = has_time(found) & ~has_time(scans)
        rows = scans[ROW].mask(
            timed & (scans.image != ""), scans.image.map(basename) + " (" + found[ROW] + ")"
        )
        shared = [name for name in found if name in scans]
        filled = {
            name: scans[name].replace("", None).fillna(found[name]).fillna(scans[name]) for name in shared
        }
        return pd.concat([scans.assign(**filled | {ROW: rows}), found.drop(columns=shared)], axis=1)

    def _with_participants(self, scans: pd.DataFrame) -> pd.DataFrame:
        text = self._text("subject", self.root / "participants.tsv")
        about = self._about(self.root / "participants.tsv")
        people = self._interpreted(text, "participants.tsv", {"image": ""}, about)
        people["subject"] = "sub-" + people.subject.str.removeprefix("sub-")
        if "session" in people:
            people["session"] = people.session.str.removeprefix("ses-")
            if people.subject.duplicated().any():
                return self._filled(scans, people, ["subject", "session"])
            people = people.drop(columns="session")
        people = people.drop(columns=["years", "days"], errors="ignore")
        for role in CLOCKS:
            scans = self._with_wide(scans, text, people, role, about)
        scans = self._with_wide_scanners(scans, text, people)
        for role in ("age", "date"):
            if role in people:
                people[f"baseline_{role}"] = people.get(f"baseline_{role}", people.pop(role))
        if "baseline_age" in people:
            self.findings.notes.append(
                "A plain age in participants.tsv is taken as that at the first session."
            )
        scans = self._filled(scans, people, ["subject"])
        visits = scans[["subject", "session"]].drop_duplicates()
        if "baseline_age" in scans and visits.subject.duplicated().any():
            # An undated scan may be a follow-up whose first visit is not here.
            doubtful = ~has_time(scans) & (scans.session != visits.session.mode()[0])
            scans["baseline_age"] = scans.baseline_age.mask(doubtful)
        return scans

    def _with_wide(
        self, scans: pd.DataFrame, text: pd.DataFrame, people: pd.DataFrame, role: str, about: dict[str, Any]
    ) -> pd.DataFrame:
        """Take a role from a column for each session. A plain `age` that this uses up leaves `people`."""
        pattern, sessions = self.choices.columns.get(role), sorted(set(scans.session))
        if not ("*" in pattern if pattern is not None else role == "age"):
            return scans
        columns = wide_columns([name for name in text if name != ROW], sessions, role, pattern)
        self.unused.discard(role)
        if not columns:
            return scans
        for name in columns.values():
            require_unit(role, name, about.get(name), "participants.tsv", self.findings)
        values = {
            session: dates(text[name], text[ROW], self.findings, self.choices.date_order, "--date-order")
            if role in DATES
            else parse_numbers(text[name], role, text[ROW], self.findings)
            for session, name in columns.items()
        }
        rest, names = (
            [each for each in sessions if each not in columns],
            {s: repr(n) for s, n in columns.items()},
        )
        if len(rest) == 1 and role in people:
            values[rest[0]], names[rest[0]] = people.pop(role), f"plain {role}"
        elif len(rest) == 1 and role in ("years", "days"):
            values[rest[0]], names[rest[0]] = pd.Series(0.0, people.index), "zero"
        taken = first_few((f"{names[session]} for ses-{session}" for session in sorted(names)), 12)
        self.findings.notes.append(f"{role} from participants.tsv: {taken}.")
        long = [people[["subject", ROW]].assign(session=s, **{role: each}) for s, each in values.items()]
        return self._filled(scans, pd.concat(long, ignore_index=True), ["subject", "session"])

    def _with_wide_scanners(
        self, scans: pd.DataFrame, text: pd.DataFrame, people: pd.DataFrame
    ) -> pd.DataFrame:
        """Take the scanner and the field strength from columns such as `scanner_ses02`."""
        for role, read in (("scanner", without_serials), ("field_strength", known)):
            columns = role_columns(list(text), set(scans.session), self.choices.roles[role])
            if columns and role not in self.choices.columns:
                rows = people[["subject", ROW]]
                long = [rows.assign(session=s, **{role: read(text[name])}) for s, name in columns.items()]
                scans = self._filled(scans, pd.concat(long, ignore_index=True), ["subject", "session"])
        return scans

"""What a BIDS folder says of its scans: `scans.tsv`, `sessions.tsv`, `participants.tsv` and sidecars."""

import json
from functools import cache
from os.path import basename
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import RefusalError
from .cells import dates, numbers
from .columns import DATES, Choices, describe, interpret, key, read_with, recognise
from .findings import ROW, Findings, some
from .scans import stem
from .timing import CLOCKS, has_time
from .wide import wide_columns

_SCANNER = ("Manufacturer", "ManufacturersModelName", "DeviceSerialNumber")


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
        if "baseline_age" in scans and "date" in self.sessions and "baseline_date" not in scans:
            # The first session may have had no T1-weighted scan.
            scans["baseline_date"] = scans.subject.map(self.sessions.groupby("subject").date.min())
        return self._with_sidecars(scans)

    def _interpreted(self, text: pd.DataFrame, name: str, fixed: dict[str, str]) -> pd.DataFrame:
        keys = {key(each) for each in text} | {""}
        columns = {r: n for r, n in self.choices.columns.items() if key(n) in keys and "*" not in n}
        self.unused -= set(columns)
        taken = recognise(text, self.choices._replace(columns=columns | fixed), name)
        self.findings.notes.append(f"Columns of {name}: {describe(taken)}.")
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
        table = self._interpreted(text, patterns[0].rpartition("_")[2], fixed)
        table["subject"] = text[ROW].str.replace("/.*", "", regex=True)
        return table.assign(session=table.session.str.removeprefix("ses-")) if "session" in table else table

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
        people = self._interpreted(text, "participants.tsv", {"image": ""})
        people["subject"] = "sub-" + people.subject.str.removeprefix("sub-")
        self._require_years(text)
        if "session" in people:
            people["session"] = people.session.str.removeprefix("ses-")
            if people.subject.duplicated().any():
                return self._filled(scans, people, ["subject", "session"])
            people = people.drop(columns="session")
        people = people.drop(columns=["years", "days"], errors="ignore")
        for role in CLOCKS:
            scans = self._with_wide(scans, text, people, role)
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
        self, scans: pd.DataFrame, text: pd.DataFrame, people: pd.DataFrame, role: str
    ) -> pd.DataFrame:
        """Take a role from a column for each session. A plain `age` that this uses up leaves `people`."""
        pattern, sessions = self.choices.columns.get(role), sorted(set(scans.session))
        if not ("*" in pattern if pattern is not None else role == "age"):
            return scans
        columns = wide_columns([name for name in text if name != ROW], sessions, role, pattern)
        self.unused.discard(role)
        if not columns:
            return scans
        values = {
            session: dates(text[name], text[ROW], self.findings, self.choices.date_order, "--date-order")
            if role in DATES
            else numbers(text[name], role, text[ROW], self.findings)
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
        taken = some((f"{names[session]} for ses-{session}" for session in sorted(names)), 12)
        self.findings.notes.append(f"{role} from participants.tsv: {taken}.")
        long = [people[["subject", ROW]].assign(session=s, **{role: each}) for s, each in values.items()]
        return self._filled(scans, pd.concat(long, ignore_index=True), ["subject", "session"])

    def _require_years(self, text: pd.DataFrame) -> None:
        for name, about in self._json(self.root / "participants.json").items():
            unit = str(about.get("Units", "years")) if isinstance(about, dict) else "years"
            in_use = name in text and key(name).startswith("age") and self.choices.columns.get("age") != ""
            if in_use and unit.lower().startswith(("month", "week", "day")):
                self.findings.problems.append(
                    f"participants.json gives {name} in {unit}. Convert it to years, or give --column age=."
                )

    def _json(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (ValueError, TypeError):
            self.findings.warnings.append(f"{path} is no JSON object, so what it says is not used.")
            return {}

    def _with_sidecars(self, scans: pd.DataFrame) -> pd.DataFrame:
        """Take the scanner from each scan's sidecars, which it inherits from the folders above it too."""

        @cache
        def sidecars(folder: Path) -> list[tuple[set[str], dict[str, Any]]]:
            suffix = {"t1w": "T1w", "fa": "", "dwi": "dwi"}[self.choices.modality]
            paths = sorted((self.root / folder).glob(f"*{suffix}.json"), key=lambda path: len(path.name))
            return [(set(path.stem.split("_")), self._json(path)) for path in paths]

        found: dict[str, list[str]] = {"scanner": [], "field_strength": []}
        for image in map(Path, scans.image):
            entities = set(stem(image.name).split("_"))
            fields: dict[str, Any] = {}
            for needs, content in (each for folder in reversed(image.parents) for each in sidecars(folder)):
                fields |= content if needs <= entities else {}
            found["scanner"].append(" ".join(str(fields[name]) for name in _SCANNER if fields.get(name)))
            found["field_strength"].append(str(fields.get("MagneticFieldStrength") or ""))
        wanted = [role for role in found if role not in scans and role not in self.choices.columns]
        return scans.assign(**{role: found[role] for role in wanted if any(found[role])})

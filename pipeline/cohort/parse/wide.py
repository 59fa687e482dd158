"""Columns that stand side by side, one for each session, such as `AgeMRI_W1` or `age_ses02`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from ...errors import RefusalError
from ..findings import first_few
from .columns import key

_AGE = re.compile(r"(^|[\W_]|mri|scan)age", re.IGNORECASE)
_OF_THE_SCAN = re.compile("mr|scan|t1")
_VISIT_WORD = re.compile("(ses|session|w|wave|v|visit|t|tp)$")


def _ending(text: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(.*?)(\d{0,9})", text)
    return (found[1], int(found[2])) if found and found[2] else (text, None)


def families(names: Iterable[str], sessions: Iterable[str]) -> dict[str, dict[str, str]]:
    """Group columns that end in a session's label or number, as `{start: {session: name}}`."""
    labels = {session: key(session) for session in sessions}
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        start, number = _ending(key(name))
        fitting = [
            s for s, label in labels.items() if label and not label.isdigit() and key(name).endswith(label)
        ]
        if fitting:
            session = max(fitting, key=len)
            found[key(name).removesuffix(labels[session])][session] = name
        elif number is not None:
            fitting = [s for s, label in labels.items() if _ending(label)[1] == number]
            if len(fitting) == 1:
                found[start][fitting[0]] = name
    return found


def role_columns(names: list[str], sessions: Iterable[str], usual: list[set[str]]) -> dict[str, str]:
    """Return each session's column whose name starts with one of a role's `usual` names, the best first."""
    found = {_VISIT_WORD.sub("", start): each for start, each in families(names, sessions).items()}
    return next((found[name] for group in usual for name in sorted(group) if name in found), {})


def wide_columns(names: list[str], sessions: Iterable[str], role: str, pattern: str | None) -> dict[str, str]:
    """Return each session's column for a role: those that fit `pattern` or, without one, the scan's age."""
    if pattern:
        found = families([name for name in names if fnmatchcase(name.lower(), pattern.lower())], sessions)
        if not found:
            raise RefusalError(
                f"No column of participants.tsv fits {pattern!r} and ends in a session's label or number."
            )
    else:
        found = families([name for name in names if _AGE.search(name)], sessions)
        of_scans = {start: each for start, each in found.items() if _OF_THE_SCAN.search(start)}
        found = of_scans or found
    if len(found) > 1:
        examples = [next(iter(each.values())) for each in found.values()]
        raise RefusalError(
            f"participants.tsv has several kinds of {role} for a session: {first_few(examples)}. Say which is the "
            f"scan's, as in --column '{role}={_ending(examples[0])[0]}*'."
        )
    return next(iter(found.values()), {})

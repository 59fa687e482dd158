"""Columns that stand side by side, one for each session, such as `AgeMRI_W1` or `age_ses02`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from ...errors import RefusalError
from ..findings import first_few
from .values import key

_AGE = re.compile(r"(^|[\W_]|mri|scan)age", re.IGNORECASE)
_OF_THE_SCAN = re.compile("mr|scan|t1")
_VISIT_WORD = re.compile("(ses|session|w|wave|v|visit|t|tp)$")


def _split_number(text: str) -> tuple[str, int | None]:
    """Return a text's start and the number that it ends in, if any."""
    match = re.fullmatch(r"(.*?)(\d{1,9})", text)
    return (match[1], int(match[2])) if match else (text, None)


def _families(names: Iterable[str], sessions: Iterable[str]) -> dict[str, dict[str, str]]:
    """Group columns that end in a session's label or number, as `{start: {session: name}}`."""
    labels = {session: key(session) for session in sessions}
    worded = [session for session, label in labels.items() if label and not label.isdigit()]
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        start, number = _split_number(key(name))
        if by_label := [session for session in worded if key(name).endswith(labels[session])]:
            session = max(by_label, key=len)
            families[key(name).removesuffix(labels[session])][session] = name
        elif number is not None:
            by_number = [session for session, label in labels.items() if _split_number(label)[1] == number]
            if len(by_number) == 1:
                families[start][by_number[0]] = name
    return families


def usual_columns(names: Iterable[str], sessions: Iterable[str], usual: list[set[str]]) -> dict[str, str]:
    """Return each session's column whose name starts with one of a role's `usual` names, the best first."""
    families = {_VISIT_WORD.sub("", start): family for start, family in _families(names, sessions).items()}
    return next((families[name] for rank in usual for name in sorted(rank) if name in families), {})


def wide_columns(
    names: Iterable[str], sessions: Iterable[str], role: str, pattern: str | None
) -> dict[str, str]:
    """Return each session's column for a role: those that fit `pattern` or, without one, the scan's age."""
    if pattern:
        families = _families([name for name in names if fnmatchcase(name.lower(), pattern.lower())], sessions)
        if not families:
            raise RefusalError(
                f"No column of participants.tsv fits {pattern!r} and ends in a session's label or number."
            )
    else:
        families = _families([name for name in names if _AGE.search(name)], sessions)
        of_scans = {start: family for start, family in families.items() if _OF_THE_SCAN.search(start)}
        families = of_scans or families
    if len(families) > 1:
        examples = [next(iter(family.values())) for family in families.values()]
        raise RefusalError(
            f"participants.tsv has several kinds of {role} for a session: {first_few(examples)}. "
            f"Say which is the scan's, as in --column '{role}={_split_number(examples[0])[0]}*'."
        )
    return next(iter(families.values()), {})

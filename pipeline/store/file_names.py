"""IDs as parts of file names."""

import re
from collections import Counter
from collections.abc import Iterable

from .files import digest

MAX_LENGTH = 40


def file_labels(ids: Iterable[str]) -> dict[str, str]:
    """Map each ID to a BIDS label of letters and digits that is unique whatever the letter case.

    An ID that is not one already, or that differs from another only in case, gains a hash.
    """
    plain = {each: re.sub("[^A-Za-z0-9]", "", each.removeprefix("sub-"))[:MAX_LENGTH] for each in ids}
    hashed = {each: f"{label}x{digest(each)[:8]}" for each, label in plain.items()}
    uses = Counter(label.lower() for label in [*plain.values(), *hashed.values()])
    return {
        each: label
        if label and label == each.removeprefix("sub-") and uses[label.lower()] == 1
        else hashed[each]
        for each, label in plain.items()
    }

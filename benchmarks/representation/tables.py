"""The bench's scores as Markdown tables."""

import re

import numpy as np
from scores import Score

RESAMPLES = 2000
Found = dict[str, list[dict[str, Score]]]
"""For each row of a table and each of its seeds, the scores by name. The first row is the lead."""


def _table(columns: list[str], rows: dict[str, list[str]]) -> str:
    lines = [["", *columns], ["---"] * (len(columns) + 1), *([name, *cells] for name, cells in rows.items())]
    return re.sub(r"-(?=\d)", "−", "\n".join(f"| {' | '.join(line)} |" for line in lines))


def means(found: Found, subjects: int) -> str:
    """Give the mean over seeds, and their standard deviation where there are several."""

    def cell(seeds: list[dict[str, Score]], column: str) -> str:
        values = [each[column](np.arange(subjects)) for each in seeds if column in each]
        return (
            f"{np.mean(values):.3f}" + f" ± {np.std(values, ddof=len(values) > 1):.3f}" * (len(values) > 1)
            if values
            else ""
        )

    columns = list(next(iter(found.values()))[0])
    return _table(columns, {name: [cell(seeds, each) for each in columns] for name, seeds in found.items()})


def differences(found: Found, subjects: int) -> str:
    """Give the lead less each other row, with a 95 % interval from resampling the same subjects for both."""
    draws = [np.arange(subjects), *np.random.default_rng(0).integers(subjects, size=(RESAMPLES, subjects))]
    ours, *others = (
        {column: np.mean([[each[column](who) for who in draws] for each in seeds], 0) for column in seeds[0]}
        for seeds in found.values()
    )

    def cell(gaps: np.ndarray) -> str:
        low, high = np.percentile(gaps[1:], [2.5, 97.5])
        return f"{gaps[0]:+.2f} ({low:.2f}, {high:.2f})"

    cells = (
        [cell(ours[each] - theirs[each]) if each in theirs else "" for each in ours] for theirs in others
    )
    return _table(list(ours), dict(zip(list(found)[1:], cells, strict=True)))

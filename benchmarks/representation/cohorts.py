"""The bench's subjects and their simulated scans.

A subject's `series` is three visits, which pretraining and the probes learn from. A test subject has
`trials`: two scans of the unchanged head, and several separate futures.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from follow_up import SETTINGS, Scanner
from heads import clean_head, read_head

from lne.pipeline.cohort import read_source
from lne.pipeline.dataset import write_on_grid
from lne.pipeline.runtime import run_all
from lne.pipeline.simulate.rates import PACE_SPREAD
from lne.pipeline.store import digest

FUTURES = 6
"""For each test subject, half of them fast."""
YEARS_LATER = 2
"""For each test subject, scans after one year at the typical pace."""


def subjects(source: Path) -> pd.DataFrame:
    """Deal the heads by age: a third is `aside`, a third of the others `check`, and the rest `train`."""
    heads = read_source(source).sort_values(["age", "subject"], ignore_index=True)
    parts = ["train", "aside", "check", "train", "aside", "train", "check", "aside", "train"]
    heads["part"] = np.resize(parts, len(heads))
    heads["fast"] = np.random.default_rng(0).permutation(len(heads)) % 2
    return heads


def _scans(person: Any, name: str, kind: str, work: Path) -> list[dict[str, Any]]:
    setting, rows = SETTINGS[name], []
    rng = np.random.default_rng(int(digest([person["subject"], name, kind]), 16))
    head, kept = read_head(work / "heads" / f"{person['subject']}.npy")
    scanner, ageing = Scanner(head, kept, setting), setting.ageing(head, rng)

    def pace_of(fast: int) -> float:
        return setting.fast**fast * rng.lognormal(0, PACE_SPREAD)

    if kind == "series":
        pace, years = pace_of(person["fast"]), np.cumsum([0, *rng.uniform(1, 3, 2)])
        visits = [("visit", each, pace, person["fast"]) for each in years]
    else:
        visits = (
            [("baseline", 0, 1, 0)] * 2 + [("undisturbed year", 1, 1, 0)] + [("year", 1, 1, 0)] * YEARS_LATER
        )
        visits += [("future", rng.uniform(1, 3), pace_of(each % 2), each % 2) for each in range(FUTURES)]
    seeds = rng.integers(2**31, size=len(visits))
    for session, (role, years, pace, fast) in enumerate(visits):
        # With the first scan's own noise and distortion, what differs from it is the year alone.
        luck = np.random.default_rng(seeds[0 if role == "undisturbed year" else session])
        image, changes = (
            f"{person['subject']}-{session}.nii.gz",
            setting.log_changes(person["age"], years, pace),
        )
        volume, ventricles = scanner.volume(ageing, changes, luck)
        write_on_grid(volume, work / name / kind / image, "lne bench")
        truth = {
            "role": role,
            "fast": fast,
            "rate": changes[0] / years if years else 0,
            "ventricles": ventricles,
        }
        rows.append(
            {"subject": person["subject"], "image": image, "years": years, "age": person["age"] + years}
            | truth
        )
    return rows


def simulated(people: pd.DataFrame, name: str, kind: str, work: Path) -> pd.DataFrame:
    """Return these people's `series` or `trials` in a setting. They are made once, and kept in `work`."""
    folder = work / name / kind
    tables = {subject: folder / f"{subject}.csv" for subject in people.subject}
    new = people[[not path.exists() for path in tables.values()]].to_dict("records")
    if new:
        heads = [(each["image"], work / "heads" / f"{each['subject']}.npy") for each in new]
        list(run_all(clean_head, heads, None, "Cleaning heads"))
        tasks = [(each, name, kind, work) for each in new]
        for each, rows in zip(new, run_all(_scans, tasks, None, "Simulating"), strict=True):
            pd.DataFrame(rows).to_csv(tables[each["subject"]], index=False)
    table = pd.concat(map(pd.read_csv, tables.values()), ignore_index=True)
    return table.assign(image=[str(folder.absolute() / image) for image in table.image])

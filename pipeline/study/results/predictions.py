"""Each method's predictions for the subjects that its fold never saw."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...model import read_tensors
from ..plan.design import Design
from ..plan.folder import COVARIATES, FINETUNED, FROZEN, RANDOM, UNTRAINED, VOXELS, stored_methods
from ..plan.splits import TEST, sides_of
from ..plan.targets import SUBJECT_LABEL, VISIT_LABEL, Task
from ..run.controls import covariates

AGE_BAND = 0.25
"""In standard deviations of the ages: the most by which matched visits differ."""


def stored_as(method: str) -> str:
    return UNTRAINED if method == RANDOM else method


def age_matched(y: pd.Series, age: pd.Series, fold: pd.Series, seed: int) -> pd.Series:
    """Choose, in each fold and narrow band of age, as many rows of one class as of the other."""
    band = (age - age.min()) // (AGE_BAND * age.std() or 1)
    table = pd.DataFrame({"y": y, "band": band, "fold": fold}).sample(frac=1, random_state=seed)
    cells = table.groupby(["fold", "band"]).y
    fewer = np.minimum(cells.transform("sum"), cells.transform("size") - cells.transform("sum"))
    return (table.groupby(["fold", "band", "y"]).cumcount() < fewer).reindex(y.index)


def predictions_of(task: Task, design: Design) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield each method and encoder that every fold has finished, and the controls.

    A table has a row for each scan, or for each subject if the label is the subject's: the task's columns,
    `fold`, `predicted` (a logit for a label), and whether the row is `scored`.
    """
    sides = {fold: sides_of(task, design.split, fold) for fold in design.folds}
    tested = pd.concat([task.examples[sides[fold] == TEST].assign(fold=fold) for fold in design.folds])
    tested["scored"] = tested.counts
    if task.target.kind == VISIT_LABEL:
        age = design.cohort.age[tested["first"]].set_axis(tested.index)
        tested["scored"] = age_matched(tested.y, age, tested.fold, design.settings["seed"])

    def table(parts: list[np.ndarray]) -> pd.DataFrame:
        rows = tested.assign(predicted=np.concatenate(parts)).sort_index()
        if task.target.kind == SUBJECT_LABEL:
            rows["predicted"] = rows.groupby("subject").predicted.transform("mean")
            rows = rows.drop_duplicates("subject")
        return rows.reset_index(drop=True)

    methods = stored_methods(design.out)
    trained = [(m, kind) for m in methods for kind in (FROZEN, FINETUNED) if (m, kind) != (UNTRAINED, FROZEN)]
    for method, encoder in [*trained, (RANDOM, FROZEN), (VOXELS, FROZEN)]:
        paths = [design.place(fold, stored_as(method)).head(task, encoder) for fold in design.folds]
        if all(path.exists() for path in paths):
            yield method, encoder, table([read_tensors(path)["predicted"].numpy() for path in paths])
    yield COVARIATES, FROZEN, table([covariates(task, sides[fold], design.cohort) for fold in design.folds])

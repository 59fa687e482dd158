"""Print the split of the study in docs/results.md: two folds and validation, alike in diagnosis and age.

python benchmarks/balanced_split.py DATA > split.csv
"""

import sys

import numpy as np

from lne.pipeline.cohort import as_csv, read_source
from lne.pipeline.study.plan.splits import VALIDATION, assign_to_folds

if __name__ == "__main__":
    people = read_source(sys.argv[1]).groupby("subject").agg({"diagnosis": "first", "age": "mean"})
    people = people.assign(
        ill=people.diagnosis == "AD",
        quartile=np.ceil(4 * people.age.rank(pct=True)),
        chance=np.random.default_rng(0).random(len(people)),
        count=1,
        fold=VALIDATION,
    ).sort_values(["ill", "quartile", "chance"])
    tested = assign_to_folds(people["count"], [0.9, 0.1]) == 0
    people.loc[tested, "fold"] = (1 + assign_to_folds(people["count"][tested], [0.5, 0.5])).astype(str)
    print(as_csv(people.fold.sort_index().reset_index()), end="")

"""From z to the rows of `predictions.csv`."""

import numpy as np
import pandas as pd

from .heads import Heads, Label
from .pace import faults_of

FAR = "far from the training data"
AGE_SLACK = 2.0


def pair_inputs(z: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    first, second = z[pairs["first"]].astype(float), z[pairs.second]
    return np.hstack([first, (second - first) / pairs.interval.to_numpy()[:, None]])


def _probability(label: Label, cohort: pd.DataFrame, pairs: pd.DataFrame, z: np.ndarray) -> np.ndarray:
    """A subject's label comes from the mean logit of their pairs or, if they have none, from each scan."""
    logit = pd.Series(label.of_scan(z))
    if label.of_pair is not None:
        owners = cohort.subject.to_numpy()[pairs["first"]]
        own = pd.Series(label.of_pair(pair_inputs(z, pairs))).groupby(owners).mean()
        logit = cohort.subject.map(own).astype(float).fillna(logit)
    return label.probability(logit.to_numpy())


def predictions(
    heads: Heads, cohort: pd.DataFrame, z: np.ndarray, pairs: pd.DataFrame, paces: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each scan of the canonical table.

    `cautions` lists the reasons to doubt a row's numbers, and `withheld` those for its empty cells.
    """
    table = cohort.reindex(columns=["subject", "session", "years", "age"])
    pairs = pairs[faults_of(cohort, pairs) == ""]
    for name, number in heads.numbers.items():
        column, value = "brain_age" if name == "age" else f"predicted_{name}", number.linear(z)
        table[[column, f"{column}_low", f"{column}_high"]] = value[:, None] + [
            0,
            -number.margin,
            number.margin,
        ]
        if name == "age":
            table["age_gap"] = value - (number.intercept + number.slope * table.age)
    for name, label in heads.labels.items():
        probability = _probability(label, cohort, pairs, z)
        table[f"probability_{name}_{label.classes[0]}"] = 1 - probability
        table[f"probability_{name}_{label.classes[1]}"] = probability
    table = table.merge(paces, "left", on="subject")
    withheld = [[f"no pace: {reason}"] if reason else [] for reason in table.pop("reason")]
    table["distance"] = heads.spread.distance(z)
    table["out_of_distribution"] = table.distance > heads.spread.limit

    marks = {FAR: table.out_of_distribution}
    if heads.age:
        low, high = heads.age.span
        outside = (table.age < low - AGE_SLACK) | (table.age > high + AGE_SLACK)
        marks[f"the model knows ages from {low:.0f} to {high:.0f}"] = outside
        for row in table.index[table.age.isna()]:
            withheld[row].append("no age gap: the true age is not given")
    cautions = [[why for why in marks if marks[why][row]] for row in table.index]
    return table.assign(cautions=cautions, withheld=withheld)

"""From z to the rows of `predictions.csv`."""

import numpy as np
import pandas as pd
from scipy.special import expit

from ..cohort.pairs import pairs_of
from ..cohort.timing import CAUTION
from ..embed.writer import paces
from .heads import Heads, Label

FAR = "far from the training data"
AGE_SLACK = 2.0


def pair_inputs(z: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    first, second = z[pairs["first"]].astype(float), z[pairs.second]
    return np.hstack([first, (second - first) / pairs.interval.to_numpy()[:, None]])


def _probability(label: Label, cohort: pd.DataFrame, pairs: pd.DataFrame, z: np.ndarray) -> pd.Series:
    """A subject's label comes from the mean logit of their pairs or, if they have none, from each scan."""
    logit = pd.Series(label.of_scan(z))
    if label.of_pair is not None:
        owners = cohort.subject.to_numpy()[pairs["first"]]
        own = pd.Series(label.of_pair(pair_inputs(z, pairs))).groupby(owners).mean()
        logit = cohort.subject.map(own).astype(float).fillna(logit)
    return logit.map(expit)


def predictions(heads: Heads, cohort: pd.DataFrame, z: np.ndarray) -> pd.DataFrame:
    """Return a row for each scan of the canonical table, with `cautions` as lists."""
    table = cohort.reindex(columns=["subject", "session", "years", "age"])
    pairs = pairs_of(cohort).query("left_out == ''")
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
    position = z[:, 0] / heads.year if heads.year else table.get("brain_age")
    if position is not None:
        table = table.merge(paces(cohort, pairs, np.asarray(position)), "left", on="subject")
    table["distance"] = heads.spread.distance(z)
    table["out_of_distribution"] = table.distance > heads.spread.limit

    marks = {FAR: table.out_of_distribution}
    if heads.age:
        low, high = heads.age.span
        outside = (table.age < low - AGE_SLACK) | (table.age > high + AGE_SLACK)
        marks[f"the model knows ages from {low:.0f} to {high:.0f}"] = outside
    timing = cohort.get(CAUTION, pd.Series("", cohort.index))
    marks |= {f"time: {why}": timing == why for why in timing.unique() if why}
    return table.assign(cautions=[[why for why in marks if marks[why][row]] for row in table.index])

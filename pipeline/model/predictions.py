"""From a model's heads and some embeddings to the rows of `predictions.csv`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..dataset import modality_of
from .embeddings import Embeddings, pair_inputs
from .heads import Heads, Label, Number
from .pace import sound_pairs
from .scanner import appearances

CHANGES = [f"{region}_change{end}" for region in ("brain", "ventricle") for end in ("", "_low", "_high")]
NOTABLY_WIDER = 1.15


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model says of each scan.

    Attributes:
        table: the rows of `predictions.csv`, failed scans too.
        places: for each row, its point (2,) in the plane of the heads' `field`, or NaN if it failed.
    """

    heads: Heads
    table: pd.DataFrame
    places: pd.Series

    @staticmethod
    def of(heads: Heads, embeddings: Embeddings) -> "Predictions":
        """Apply the heads."""
        scans, z = embeddings.volumes.scans, embeddings.z.astype(float)
        subjects = embeddings.paces
        if not modality_of(embeddings.volumes.recipe).is_fa:
            subjects = subjects.merge(embeddings.subject_changes.reindex(columns=["subject", *CHANGES]))
        table = estimates(heads, scans, z, embeddings.pairs, subjects, appearances(embeddings.volumes))
        table = _with_verdicts(table.assign(place=list(heads.field.place(z))), embeddings.qc)
        return Predictions(heads, table.drop(columns="place"), table.place)


def estimates(
    heads: Heads,
    scans: pd.DataFrame,
    z: np.ndarray,
    pairs: pd.DataFrame,
    paces: pd.DataFrame,
    appearance: np.ndarray,
) -> pd.DataFrame:
    """Return the numbers for each row of a canonical table. What the model cannot know is left empty.

    `cautions` lists the reasons that flag a row, and `notes` those that do not.
    """
    table = scans.reindex(columns=["subject", "session", "age"])
    distance = heads.spread.distance(z)
    doubts, notes = {"far from the training data": distance > heads.spread.limit}, {}
    for name, number in heads.numbers.items():
        column, value = "brain_age" if name == "age" else f"predicted_{name}", number.linear(z)
        margin = number.margins(appearance)
        table[[column, f"{column}_low", f"{column}_high"]] = np.c_[value, value - margin, value + margin]
        is_wider = margin > NOTABLY_WIDER * number.margin
        notes["the interval is widened for another scanner"] = is_wider
        if name == "age":
            table["age_gap"] = value - (number.intercept + number.slope * table.age)
            doubts |= _age_doubts(number, table.age, z)
            doubts["too unlike the model's scanners"] = is_wider & (2 * margin > np.ptp(number.span))
            notes["no age gap: the true age is not given"] = table.age.isna()
    for name, label in heads.labels.items():
        probability = _probability(label, scans, sound_pairs(scans, pairs), z)
        table[[f"probability_{name}_{each}" for each in label.classes]] = probability
    is_unknown = np.any([*doubts.values()], 0)
    table.loc[is_unknown, table.columns[3:]] = np.nan

    table = table.merge(paces, "left", on="subject")
    no_pace = [[f"no pace: {reason}"] if reason else [] for reason in table.pop("reason")]
    notes = {why: applies & ~is_unknown for why, applies in notes.items()}
    return table.assign(
        distance=distance,
        out_of_distribution=distance > heads.spread.limit,
        cautions=[[f"no estimate: {why}" for why in doubts if doubts[why][row]] for row in table.index],
        notes=[no_pace[row] + [why for why in notes if notes[why][row]] for row in table.index],
    )


def _age_doubts(head: Number, ages: pd.Series, z: np.ndarray) -> dict[str, pd.Series]:
    """Return the reasons why an age is, or may be, outside those that the head knows."""
    knows = f"the model knows ages from {head.span[0]:.0f} to {head.span[1]:.0f}"
    return {
        knows: head.is_outside(ages),
        f"{knows}, and this may be less: give the age": head.may_be_younger(ages, z),
    }


def _probability(label: Label, scans: pd.DataFrame, pairs: pd.DataFrame, z: np.ndarray) -> np.ndarray:
    """A subject's label comes from the mean logit of their pairs or, if they have none, from each scan."""
    logit = pd.DataFrame(label.of_scan(z))
    if label.of_pair is not None:
        own = pd.DataFrame(label.of_pair(pair_inputs(z, pairs))).groupby(pairs.subject.to_numpy()).mean()
        logit = own.reindex(scans.subject).set_axis(logit.index).fillna(logit)
    return label.probability(logit.squeeze(axis=1).to_numpy())


def _with_verdicts(table: pd.DataFrame, qc: pd.DataFrame) -> pd.DataFrame:
    """Give every scan a row, in which one that failed has no number, with its `status` and `reason`."""
    qc = qc.reindex(columns=["subject", "session", "status", "reason", "used_for"], fill_value="")
    table, statuses, reasons = qc.merge(table, "left", on=["subject", "session"]), [], []
    for row in table.itertuples():
        doubts, notes = [row.reason], []
        if row.status != "failed":
            doubts += [*row.cautions, "the model was fitted to this scan" if row.used_for else ""]
            notes = row.notes
        status = row.status or "ok"
        statuses.append("flagged" if status == "ok" and any(doubts) else status)
        reasons.append("; ".join(filter(None, [*doubts, *notes])))
    table = table.drop(columns=["status", "reason", "used_for", "cautions", "notes"])
    return table.assign(status=statuses, reason=reasons)

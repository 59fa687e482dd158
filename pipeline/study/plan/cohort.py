"""The scans of a study: one for each visit, their pairs, and which subjects are one person."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from monai.data import Dataset

from ...cohort import (
    DIGEST_COLUMNS,
    FORECAST_IMAGE,
    AnyCohort,
    column_named,
    is_repeat,
    left_out_phrase,
    non_missing,
    pairs_of,
)
from ...dataset import LoadVolumed, VolumeSet, fingerprint, people_of, read_volume
from ...errors import RefusalError
from ...runtime import logger
from ...store import digest

SEX = ("sex", "gender", "ptgender", "m/f")


@dataclass(frozen=True)
class StudyCohort:
    """A study's scans and pairs, in the order of the IDs, so that the order of a table changes nothing.

    Attributes:
        scans: the canonical table without repeat scans, numbered from 0.
        pairs: `first` and `second`, as rows of `scans`, and `interval`. Those that training uses.
        people: `people_of` every scan, repeats too.
        person: each subject's number. The IDs of one person share it.
        repeats: the rows of the canonical table that `scans` leaves out.
    """

    scans: pd.DataFrame
    pairs: pd.DataFrame
    people: pd.DataFrame
    person: pd.Series
    recipe: str
    repeats: pd.DataFrame | None = None

    @property
    def forecast_images(self) -> pd.Series:
        """The paths of the volumes that a forecast reads in place of `image`, by row of `scans`."""
        paths = self.scans.reindex(columns=[FORECAST_IMAGE], fill_value="")[FORECAST_IMAGE]
        return paths[paths != ""]

    @cached_property
    def forecast_digest(self) -> str:
        """A hash of the `forecast_images`, which is empty if there are none."""
        prints = [(row, fingerprint(read_volume(path))) for row, path in self.forecast_images.items()]
        return digest(prints)[:12] if prints else ""

    @property
    def age(self) -> pd.Series:
        """Each scan's age in years, or NaN."""
        return self.scans.reindex(columns=["age"]).age.astype(float)

    @property
    def paired_subjects(self) -> set[str]:
        """The subjects who have a usable pair of visits."""
        return set(self.scans.subject[self.pairs["first"]])

    @property
    def is_simulated(self) -> bool:
        """Whether any scan is simulated."""
        return bool((plain(self.spelled_if_any("simulated")) == "yes").any())

    def labels(self, name: str) -> pd.Series:
        """Return a column as text without letter case or spacing, and with 1.0 as 1. Missing is NaN."""
        cells = self._cells(name)
        return plain(non_missing(cells)).reindex(cells.index)

    def spelled(self, name: str) -> pd.Series:
        """Return `labels`, each as the table first spells it."""
        labels = self.labels(name)
        return labels.map(self._cells(name).groupby(labels).first()).astype(labels.dtype)

    def spelled_if_any(self, *names: str) -> pd.Series:
        """Return the first of these columns that the cohort has, `spelled`, or else all NaN."""
        columns = [column for name in names for column in self.scans if column.casefold() == name]
        return self.spelled(columns[0]) if columns else pd.Series(None, self.scans.index, dtype=str)

    def _cells(self, name: str) -> pd.Series:
        return self.scans[column_named(self.scans, name)].astype(object).fillna("").astype(str)

    def identity(self) -> dict[str, object]:
        """Return the entries of `lne.json` that must stay the same for a study to go on."""
        return {
            "recipe": self.recipe,
            "the number of scans": len(self.people),
            "the digest of the volumes": digest(self.people.fingerprint.tolist())[:12],
            "the digest of the subjects and their pairs": digest(
                [self.scans.subject.tolist(), self.pairs.round(6).to_numpy().tolist()]
            )[:12],
        }


def plain(cells: pd.Series) -> pd.Series:
    """Return text without letter case or spaces, and with 1.0 as 1, so that it can be compared."""
    text = cells.str.normalize("NFC").str.casefold().str.replace(r"\s", "", regex=True)
    return text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def read_cohort(source: AnyCohort, min_interval_days: float, across_scanners: bool) -> StudyCohort:
    """Read a preprocessed cohort, pair its visits by these rules, and find the IDs that are one person."""
    volumes = VolumeSet.of(source)
    table, recipe = volumes.scans.sort_values("subject", kind="stable", ignore_index=True), volumes.recipe
    scans = table[~is_repeat(table)].reset_index(drop=True)
    pairs = pairs_of(scans, min_interval_days, across_scanners)
    if (pairs.left_out != "").any():
        logger.info(f"Left out: {left_out_phrase(pairs, min_interval_days)}.")
    pairs = pairs[pairs.left_out == ""].drop(columns="left_out").reset_index(drop=True)
    if pairs.empty:
        raise RefusalError(f"No subject in {source} has a usable pair of visits, which pretraining needs.")
    items = table.filter(["subject", "image", *DIGEST_COLUMNS]).to_dict("records")
    people = people_of(Dataset(items, LoadVolumed("image")))
    person = people.groupby("subject").person.first()
    return StudyCohort(scans, pairs, people, person, recipe, table[is_repeat(table)])

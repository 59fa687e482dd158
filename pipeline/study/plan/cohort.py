"""The scans of a study: one for each visit, their pairs, and which subjects are one person."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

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
from ...dataset import VolumeSet, fingerprint, people_in, read_volume
from ...errors import RefusalError
from ...runtime import logger
from ...store import digest

SEX = ("sex", "gender", "ptgender", "m/f")
SCANS_IDENTITY = (
    "the number of scans",
    "the digest of the volumes",
    "the digest of the subjects and their pairs",
)
"""The entries of `lne.json` that a new wave of visits changes."""


@dataclass(frozen=True)
class StudyCohort:
    """A study's scans and pairs, in the order of the IDs, so that the order of a table changes nothing.

    Attributes:
        scans: the canonical table without repeat scans, numbered from 0.
        pairs: `first` and `second`, as rows of `scans`, and `interval`. Those that training uses.
        people: `people_of` every scan, repeats too, with `is_repeat`.
        person: each subject's number. The IDs of one person share it.
        change: as `VolumeSet.change`.
        repeats: the rows of the canonical table that `scans` leaves out.
        covariates, harmonised: the columns that `--covariate` and `--harmonise` name.
    """

    scans: pd.DataFrame
    pairs: pd.DataFrame
    people: pd.DataFrame
    person: pd.Series
    recipe: str
    change: pd.DataFrame
    repeats: pd.DataFrame | None = None
    covariates: Sequence[str] = ()
    harmonised: str = ""

    @cached_property
    def fingerprints(self) -> list[str]:
        """A hash of the volume of each of the `scans`."""
        return self.people.fingerprint[~self.people.is_repeat].tolist()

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
    def sex_column(self) -> str:
        """The name of the column of sexes, which the cohort may lack."""
        return self._column_among(*SEX) or "sex"

    @property
    def site_column(self) -> str:
        """The name of the column of sites, which the cohort may lack: the `harmonised` one, or `site`."""
        return self.harmonised or self._column_among("site") or "site"

    @cached_property
    def sex(self) -> pd.Series:
        """Each scan's sex, or NaN."""
        return self.spelled_if_any(*SEX)

    @cached_property
    def site(self) -> pd.Series:
        """Each scan's site, or NaN."""
        return self.spelled(self.harmonised) if self.harmonised else self.spelled_if_any("site")

    @cached_property
    def harmonisation_digest(self) -> str:
        """A hash of all that harmonising reads beside z, which is empty if nothing is `harmonised`."""
        read = pd.concat([self.site, self.age, self.sex], axis=1)
        return digest(read.to_numpy().tolist())[:12] if self.harmonised else ""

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
        column = self._column_among(*names)
        return self.spelled(column) if column else pd.Series(None, self.scans.index, dtype=str)

    def _column_among(self, *names: str) -> str:
        return next((column for name in names for column in self.scans if column.casefold() == name), "")

    def _cells(self, name: str) -> pd.Series:
        return self.scans[column_named(self.scans, name)].astype(object).fillna("").astype(str)

    def identity(self) -> dict[str, object]:
        """Return the entries of `lne.json` that must stay the same for a study to go on."""
        volumes = self.people.fingerprint.tolist()
        pairs = [self.scans.subject.tolist(), self.pairs.round(6).to_numpy().tolist()]
        values = len(volumes), digest(volumes)[:12], digest(pairs)[:12]
        return {"recipe": self.recipe} | dict(zip(SCANS_IDENTITY, values, strict=True))


def plain(cells: pd.Series) -> pd.Series:
    """Return text without letter case or spaces, and with 1.0 as 1, so that it can be compared."""
    text = cells.str.normalize("NFC").str.casefold().str.replace(r"\s", "", regex=True)
    return text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def read_cohort(
    source: AnyCohort,
    min_interval_days: float,
    across_scanners: bool,
    covariates: Sequence[str] = (),
    harmonise: str | None = None,
) -> StudyCohort:
    """Read a preprocessed cohort, pair its visits by these rules, and find the IDs that are one person."""
    volumes = VolumeSet.of(source)
    table, recipe = volumes.scans.sort_values("subject", kind="stable", ignore_index=True), volumes.recipe
    scans = table[~is_repeat(table)].reset_index(drop=True)
    covariates = list(dict.fromkeys(column_named(scans, name) for name in covariates))
    harmonised = "" if harmonise is None else column_named(scans, harmonise)
    pairs = pairs_of(scans, min_interval_days, across_scanners)
    if (pairs.left_out != "").any():
        logger.info(f"Left out: {left_out_phrase(pairs, min_interval_days)}.")
    pairs = pairs[pairs.left_out == ""].drop(columns="left_out").reset_index(drop=True)
    if pairs.empty:
        raise RefusalError(f"No subject in {source} has a usable pair of visits, which pretraining needs.")
    items = table.filter(["subject", "image", *DIGEST_COLUMNS]).to_dict("records")
    people = people_in(items).assign(is_repeat=is_repeat(table))
    person = people.groupby("subject").person.first()
    return StudyCohort(
        scans, pairs, people, person, recipe, volumes.change, table[is_repeat(table)], covariates, harmonised
    )

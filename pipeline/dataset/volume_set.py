"""A cohort whose scans are preprocessed volumes: what training, embedding and studies read."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pandas as pd
import torch

from ..cohort import ALIGNMENT, UNLIKE_MARK, AnyCohort, Cohort, Findings, read_table, table_path
from ..errors import RefusalError
from ..store import MANIFEST
from .recipes import aligns_visits
from .volumes import mark_of_mask_beside, read_header, read_volume


@dataclass(frozen=True, eq=False, repr=False)
class VolumeSet:
    """Volumes that were all made by one recipe.

    Attributes:
        scans: the canonical table of the usable scans, with `ALIGNMENT`.
        recipe: the name in their headers, such as `lne t1w v2 fast subject`.
        qc: `subject` and `session` of every scan, with `status` and `reason` as far as they are known.
    """

    scans: pd.DataFrame
    recipe: str
    qc: pd.DataFrame

    @staticmethod
    def of(source: "AnyCohort | VolumeSet") -> "VolumeSet":
        """Return the volumes of a preprocessed folder, or of a table that lists some. Refuse raw scans."""
        volumes = source if isinstance(source, VolumeSet) else VolumeSet.among(Cohort.of(source))
        if volumes is None:
            raise RefusalError(f"{source} holds no preprocessed volumes. Run `lne preprocess` on it first.")
        return volumes

    @staticmethod
    def among(cohort: Cohort) -> "VolumeSet | None":
        """Return a cohort's volumes, or None if all its scans are raw. Refuse a mixture."""
        headers = {path: read_header(path) for path in cohort.scans.image}
        examples = {header and header.recipe: path for path, header in headers.items()}
        if None in examples and len(examples) > 1:
            raise RefusalError(f"{examples[None]} is missing, damaged or raw, among preprocessed volumes.")
        if len(examples) > 1:
            found = " and ".join(f"{path} ({recipe})" for recipe, path in examples.items())
            raise RefusalError(f"The volumes were made in different ways: {found}. Preprocess them together.")
        if (recipe := next(iter(examples))) is None:
            return None
        marks = {
            path: header.alignment or mark_of_mask_beside(path)
            for path, header in headers.items()
            if header and (aligns_visits(recipe) or header.alignment.endswith(UNLIKE_MARK))
        }
        scans = cohort.scans.assign(**{ALIGNMENT: [marks.get(path, "") for path in cohort.scans.image]})
        return VolumeSet(scans, recipe, _verdicts(cohort))

    def read(self, rows: Iterable[int]) -> torch.Tensor:
        """Return the volumes at these positions in `scans` as (N, 1, 64, 64, 64), unzipped on every core."""
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return torch.stack(list(pool.map(read_volume, self.scans.image.iloc[list(rows)])))


def _verdicts(cohort: Cohort) -> pd.DataFrame:
    """Return the cohort's scans, with the status and reason that a `qc.csv` beside its table gives them."""
    scans, table = cohort.scans[["subject", "session"]], table_path(cohort.source)
    if table is None or not (table.with_name("qc.csv").is_file() and table.with_name(MANIFEST).is_file()):
        return scans
    qc = read_table(table.with_name("qc.csv"), lambda row: "status" in row, Findings())
    return scans.merge(qc[[*scans, "status", "reason"]], how="left").fillna("")

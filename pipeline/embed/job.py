"""`lne embed`: from any source to volumes that suit a model, and from those to its tables."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..cohort import AnyCohort, Cohort, as_csv, source_digest
from ..dataset import VolumeSet
from ..errors import RefusalError
from ..model import NO_AXIS, Embeddings, Model
from ..preprocess import preprocess
from ..runtime import logger
from ..store import claim, claimed, write_files

KIND = "embeddings"
PREPROCESSED = "preprocessed"


def embed(
    model: str | Path | Model, source: AnyCohort, out: str | Path, *, workers: int | None = None
) -> pd.DataFrame:
    """Write z for each scan, the speed of each pair and the pace of each subject to the folder `out`.

    Args:
        model: a training run, a study's model, or `"starter"`.
        source: raw scans, which are preprocessed into `out` first, or preprocessed volumes.
        workers: processes for preprocessing. By default one a core.

    Returns:
        The rows of `qc.csv`.
    """
    return EmbeddingJob(Model.load(model), source, Path(out)).run(workers).qc


class EmbeddingJob:
    """One model, one cohort and the folder for their tables. `lne predict` and the bundle use it too."""

    def __init__(self, model: Model, source: AnyCohort, out: Path) -> None:
        self.model, self.out = model, out
        self.cohort = source if isinstance(source, Cohort) else Cohort.of(model.in_own_modality(source))
        self.settings = {
            "the digest of the model": model.digest[:12],
            "the digest of the source's path and options": source_digest(self.cohort.source)[:12],
        }

    def run(self, workers: int | None) -> Embeddings:
        """Preprocess if need be, embed, and write the tables."""
        volumes = self.require_usable(self.volumes(workers))
        self.require_own_folder()
        embeddings = self.model.embed_volumes(volumes)
        self.write(embeddings)
        return embeddings

    def require_own_folder(self) -> None:
        """Refuse a folder that holds another run's results, before any work is spent."""
        claim(self.out, KIND, self.settings, results=("embeddings.csv",)).release()

    def volumes(self, workers: int | None) -> VolumeSet:
        """Return the cohort's volumes. Raw scans get the model's preprocessing, and may all fail."""
        if (volumes := VolumeSet.among(self.cohort)) is not None:
            self.model.require_recipe(volumes.recipe)
            return volumes
        settings = self.model.preprocessing()
        folder, recipe = self.out / PREPROCESSED, settings.recipe.tools
        with claimed(self.out, KIND, self.settings, results=("embeddings.csv",)):
            qc = preprocess(
                self.cohort,
                folder,
                recipe=recipe,
                alignment=settings.alignment,
                size=settings.size,
                workers=workers,
                device=None if self.model.device is None else str(self.model.device),
            )
        if (qc.status != "failed").any():
            return replace(VolumeSet.of(folder), qc=qc)
        if (self.out / "embeddings.csv").exists():
            raise RefusalError(
                f"No scan can be used now, so the results in {self.out} stay as they are. "
                f"The first: {qc.reason[0]}."
            )
        return VolumeSet(self.cohort.scans[:0], self.model.recipe, qc)

    def require_usable(self, volumes: VolumeSet) -> VolumeSet:
        """Return `volumes`, unless every scan has failed."""
        if volumes.scans.empty:
            path = self.out / PREPROCESSED / "qc.csv"
            raise RefusalError(f"No scan can be used; see {path}. The first: {volumes.qc.reason[0]}.")
        return volumes

    def write(self, embeddings: Embeddings, others: Mapping[str, pd.DataFrame] | None = None) -> None:
        """Write the tables and any `others`, by their names, and say which numbers are withheld."""
        tables = {**(others or {}), **embeddings.tables()}
        with claimed(self.out, KIND, self.settings, results=("embeddings.csv",)):
            write_files(self.out, {name: as_csv(table).encode() for name, table in tables.items()})
        if len(faults := tables["cautions.csv"].caution.value_counts()):
            counts = ", ".join(f"{why} {count}" for why, count in faults.items())
            logger.info(f"cautions.csv lists the pairs that have no speed, and count in no pace: {counts}.")
        if len(embeddings.pairs) and self.model.year is None:
            logger.info(f"There is no pace: {NO_AXIS}.")
        elif len(embeddings.pairs) and self.model.is_simulated:
            logger.info("The model learned from simulated follow-up.")

"""From any source to volumes that were made as the model's training data was."""

from pathlib import Path

import pandas as pd

from ..cohort import AnySource, Source, read_source, source_digest
from ..dataset import common_recipe, repeatable_settings, with_alignment
from ..errors import RefusalError
from ..model import TrainedModel
from ..preprocess import preprocess, verdicts_of
from ..store import claimed, file_digest

KIND = "embeddings"
PREPROCESSED = "preprocessed"


class NothingUsableError(RefusalError):
    """Every scan failed. `qc` has the verdicts."""

    def __init__(self, qc: pd.DataFrame, path: Path) -> None:
        super().__init__(f"No scan can be used; see {path}. The first: {qc.reason[0]}.")
        self.qc = qc


class VolumesFor:
    """The volumes of `source` for a model. Raw scans are preprocessed into `output_dir` first.

    Attributes:
        cohort: the canonical table of the usable scans.
        qc: every scan's verdict, as far as it is known.
    """

    def __init__(
        self, *, model: TrainedModel, source: AnySource | None, output_dir: str | Path, workers: int | None
    ) -> None:
        if source is None:
            raise RefusalError(
                "Give dataset_dir: a cohort table, a folder of NIfTI, or a preprocessed folder."
            )
        source = model.reading(source if isinstance(source, Source) else Source(str(source)))
        self.out = Path(str(output_dir))
        self.cohort = read_source(source)
        self.settings = {
            "the digest of the model": file_digest(model.weights)[:12],
            "the digest of the source's path and options": source_digest(source)[:12],
        }
        if (recipe := common_recipe(list(self.cohort.image))) is not None:
            model.require_recipe(recipe)
            self.qc = verdicts_of(source, self.cohort)
        else:
            self.qc = self._preprocess(model, source, workers)
            self.cohort = read_source(self.out / PREPROCESSED)
        self.cohort = with_alignment(self.cohort, model.recipe)
        self.items = [{"image": image} for image in self.cohort.image]

    def _preprocess(self, model: TrainedModel, source: Source, workers: int | None) -> pd.DataFrame:
        if (settings := repeatable_settings(model.recipe)) is None:
            raise RefusalError(
                f"The model was trained on volumes of the recipe {model.recipe!r}, which this lne cannot "
                "repeat on raw scans. Give it volumes from `lne preprocess` of the same version and options."
            )
        with claimed(self.out, KIND, self.settings, results=("embeddings.csv",)):
            qc = preprocess(
                source,
                self.out / PREPROCESSED,
                recipe=settings.recipe.tools,
                alignment=settings.alignment,
                workers=workers,
            )
        if (qc.status == "failed").all():
            if (self.out / "embeddings.csv").exists():
                raise RefusalError(
                    f"No scan can be used now, so the results in {self.out} stay as they are. "
                    f"The first: {qc.reason[0]}."
                )
            raise NothingUsableError(qc, self.out / PREPROCESSED / "qc.csv")
        return qc

"""The first stage of a long run: the encoder learns to measure tissue, whatever the scanner."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from filelock import FileLock

from ...models import NEW_HEADS, Anatomy, Method, anatomy_of, learn_anatomy
from ...preprocessing import GRID_SIZE, Modality
from ..dataset import HASHES, modality_of, people_in, read_volume, size_of
from ..errors import RefusalError
from ..model import read_tensors, write_tensors
from ..runtime import tracked
from ..store import digest, shareable_logger
from .scans import PairedScans
from .split import Split


def can_learn_anatomy(modality: Modality, size: int) -> bool:
    """Tell whether the simulated scanners suit volumes of this kind and edge."""
    return not modality.is_fa and size == GRID_SIZE


def checked_steps(steps: Any) -> int:
    """Return the setting `anatomy_steps`, or refuse it."""
    if type(steps) is not int or steps < 0:
        raise RefusalError(f"The setting anatomy_steps is {steps!r}; it must be a whole number from 0 up.")
    return steps


class AnatomyStage:
    """Learning an encoder's first weights from one scan of each subject who does not validate.

    It takes the histogram start's place. Subjects with a single scan take part.

    Args:
        steps: 0 for none. There are none either for a method without that start, or with `init`.
        cache: a folder in which runs on the same scans share the result.
    """

    def __init__(
        self,
        *,
        method: Method,
        cohort: PairedScans,
        split: Split,
        steps: int,
        seed: int,
        cache: str | Path | None = None,
    ) -> None:
        self.cohort, self.split, self.seed, self.cache = cohort, split, seed, cache
        is_wanted = method.may_learn_start and can_learn_anatomy(
            modality_of(cohort.recipe), size_of(cohort.recipe)
        )
        self.steps = checked_steps(steps) if is_wanted else 0

    def scans(self) -> pd.DataFrame:
        """Return the `image` and the `HASHES` of each scan to learn from. Nobody who validates is in it."""
        training, validation = self.split.training, self.split.validation
        items = [
            *self.cohort.first_scans,
            *(item for item in self.cohort.items if item["subject"] in validation),
        ]
        table = people_in(items).assign(image=[item["image"] for item in items])
        is_marked = pd.Series([bool(item.get("held_out")) for item in items])
        held_out = table.person[is_marked | table.subject.isin(validation)]
        return table[table.subject.isin(training) | ~table.person.isin(held_out)]

    def run(self, device: torch.device) -> dict[str, Any]:
        """Return a `TissueNetwork`'s `weights`, and the `hashes` of the scans that they were learned from."""
        scans = self.scans().sort_values("fingerprint")
        hashes = sorted(set(scans[HASHES].to_numpy().flat) - {""})
        if self.cache is None:
            return {"weights": self._learn(scans.image.to_numpy(), device), "hashes": hashes}
        path = Path(self.cache) / f"{digest([hashes, self.steps, self.seed])[:16]}.pt"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                write_tensors(self._learn(scans.image.to_numpy(), device), path)
        return {"weights": read_tensors(path), "hashes": hashes}

    def _learn(self, images: np.ndarray, device: torch.device) -> dict[str, torch.Tensor]:
        def draw_heads(rng: np.random.Generator) -> Anatomy:
            volumes = [read_volume(image) for image in rng.choice(images, NEW_HEADS)]
            return anatomy_of(torch.cat(volumes).to(device))

        shareable_logger.info(
            f"First the encoder learns to ignore the scanner, from {len(images)} subjects. "
            "The setting anatomy_steps=0 leaves that out."
        )
        progress = partial(tracked, total=self.steps, description="Learning anatomy")
        return learn_anatomy(draw_heads, self.steps, self.seed, device, progress).state_dict()

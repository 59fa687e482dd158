"""What the transforms that do the whole recipe share: the command's options, its verdicts, and labels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.utils import ensure_tuple, ensure_tuple_rep

from ..algorithms.template_grid import onto_grid
from ..custom_template import place_template
from ..errors import UnusableScanError
from ..io.reading import read_scan
from ..modality import Modality
from ..recipe import Recipe
from ..scan import TO_TEMPLATE, affine_of, voxels_of, with_voxels
from ..template import Grid, Mode, spline_order
from ..verdicts import JudgedScan, finish_visits, judge_scan
from .base import InvertibleEachKey, Spatial

ALIGNMENTS = ("subject", "scan")


class Preprocess(Spatial):
    """Turn raw scans into volumes in the template's space, and judge them as `lne preprocess` does.

    A volume's `meta` has its `status` (ok or flagged), the `reason` for it, the `metrics` of `qc.csv`, and a
    `group` that it shares with the visits that it was aligned with. A scan that would fail raises
    `UnusableScanError`.

    Args:
        modality: `t1w`, which is z-scored, or `fa` for fractional anisotropy, which ends as 8 · FA − 0.5.
        alignment: as the model's training data had, since `subject` keeps a margin of CSF and `scan` none.
        skip: what the scans have had already, of `denoise`, `bias`, `strip` and `register`.
        template: a scan or its path, to register to in place of ICBM152.
        spacing, spatial_size, mode: the grid, as for `ResampleToTemplate`. By default 64³ voxels of 3 mm.
        keep_failed: return a failed scan's volume, with that status, if it gives one at all.
    """

    def __init__(
        self,
        *,
        modality: str = "t1w",
        alignment: str = "subject",
        skip: str | Sequence[str] = (),
        template: str | Path | torch.Tensor | None = None,
        spacing: float | Sequence[float] | None = None,
        spatial_size: int | Sequence[int] | None = None,
        mode: Mode = "cubic",
        keep_failed: bool = False,
    ) -> None:
        if alignment not in ALIGNMENTS:
            raise ValueError(f"alignment must be one of {ALIGNMENTS}, got {alignment!r}")
        self.alignment, self.keep_failed = alignment, keep_failed
        grid, kind = Grid.of(spacing, spatial_size, mode), Modality.of(modality)
        self.recipe = Recipe(skip=frozenset(ensure_tuple(skip)), modality=kind, grid=grid)
        if template is not None:
            image = template if isinstance(template, torch.Tensor) else read_scan(template)
            self.recipe = replace(self.recipe, template=place_template(image, self.recipe)[0])

    def together(
        self, images: Sequence[torch.Tensor], masks: Sequence[torch.Tensor | None]
    ) -> list[MetaTensor]:
        """Return the volumes of one subject's scans. Each may have a brain mask, on any grid in its space."""
        alone = [judge_scan(image, self.recipe, mask) for image, mask in zip(images, masks, strict=True)]
        self._require_usable(alone)
        scans = [*finish_visits(dict(enumerate(alone)), self.recipe, self.alignment).values()]
        self._require_usable(scans)
        return [self._result(image, scan) for image, scan in zip(images, scans, strict=True)]

    def _require_usable(self, scans: list[JudgedScan]) -> None:
        for number, (verdict, *_) in enumerate(scans, 1):
            if verdict.status == "failed" and not self.keep_failed:
                raise UnusableScanError(
                    f"visit {number}: {verdict.reason}" if len(scans) > 1 else verdict.reason
                )

    def _result(self, image: torch.Tensor, scan: JudgedScan) -> MetaTensor:
        """Return the volume with its verdict, the metadata of the raw `image`, and the way back to that."""
        result = with_voxels(image, scan.volume.image.as_tensor()[0])
        result.meta |= scan.volume.image.meta
        result.meta |= {
            name: getattr(scan.verdict, name) for name in ("status", "reason", "metrics", "group")
        }
        return self.traced(image, result, scan.volume.to_template)

    def carry(self, image: torch.Tensor, volume: MetaTensor, mode: Mode) -> MetaTensor:
        """Put labels, or any other image in a raw scan's space, where that scan's `volume` is."""
        to_template, grid = (
            np.asarray(volume.meta[TO_TEMPLATE]),
            self.recipe.grid._replace(order=spline_order(mode)),
        )
        result = with_voxels(
            image, onto_grid(voxels_of(image), to_template @ affine_of(image), grid), grid.affine
        )
        result.meta[TO_TEMPLATE] = volume.meta[TO_TEMPLATE]
        return self.traced(image, result, to_template, grid.order)


class Preprocessd(InvertibleEachKey):
    """The dictionary form of a `Preprocess`. Other keywords go to that.

    Args:
        source_key: the scan that each key is moved with: one for all, or one for each. A key that is its own
            source is preprocessed. By default all are, but for those whose `mode` is `nearest`.
        mode: one for all keys, or one for each. `nearest` keeps labels as they are.
        mask_key: the brain mask of all scans, or of each. An entry of None means that it has none.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        source_key: KeysCollection | None = None,
        mode: Mode | Sequence[Mode] = "cubic",
        mask_key: KeysCollection | None = None,
        **settings: Any,
    ) -> None:
        keys = ensure_tuple(keys)
        self.modes = dict(zip(keys, ensure_tuple_rep(mode, len(keys)), strict=True))
        if source_key is None:
            scans = [key for key in keys if spline_order(self.modes[key])]
            if len(scans) not in (1, len(keys)):
                raise ValueError("give source_key, to say which scan the labels under each key belong to")
            source_key = scans
        self.sources = dict(zip(keys, ensure_tuple_rep(_one_or_all(source_key), len(keys)), strict=True))
        scans = [key for key in keys if self.sources[key] == key]
        if not {*self.sources.values()} <= {*scans}:
            raise ValueError(f"each source_key must be among the keys, as its own source, got {source_key}")
        if len({spline_order(self.modes[key]) for key in scans}) > 1:
            raise ValueError(f"the scans {scans} need one mode, got {mode}")
        if "mask" in settings:
            raise ValueError("a dictionary transform takes its masks from mask_key")
        self.masks = dict(zip(scans, ensure_tuple_rep(mask_key, len(scans)), strict=True))
        super().__init__(keys, mode=self.modes[scans[0]], **settings)

    def subjects(self, scans: list[Hashable]) -> list[list[Hashable]]:
        """Return the keys of the scans, in the groups that are aligned together."""
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        keys, volumes = list(self.key_iterator(data)), dict[Hashable, MetaTensor]()
        for scans in self.subjects([key for key in keys if key in self.masks]):
            masks = [None if self.masks[key] is None else data[self.masks[key]] for key in scans]
            volumes |= zip(scans, self.transform.together([data[key] for key in scans], masks), strict=True)
        others = [key for key in keys if key not in volumes]
        carried = {
            key: self.transform.carry(data[key], volumes[self.sources[key]], self.modes[key])
            for key in others
        }
        return {**data, **volumes, **carried}


def _one_or_all(keys: KeysCollection) -> Any:
    keys = ensure_tuple(keys)
    return keys[0] if len(keys) == 1 else keys

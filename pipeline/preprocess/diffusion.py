"""A diffusion series' part in the job: the files that it is read from, and the maps that are kept of it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from monai.data import MetaTensor

from ...preprocessing import (
    DEFAULT,
    NativeMaps,
    Recipe,
    UnusableScanError,
    Visit,
    as_nifti,
    finish_alone,
    judge,
    mask_on,
    measure,
    read_dwi,
    read_scan,
)
from ..cohort import DIFFUSION_COLUMNS
from ..store import replacing, write_json


class Companions(NamedTuple):
    """The cohort's columns of these names, and whether `t1w` is the visit's own."""

    bval: str
    bvec: str
    t1w: str
    phase_encoding: str
    has_own_t1w: bool

    @property
    def files(self) -> dict[str, str]:
        return {"bval": self.bval, "bvec": self.bvec, "t1w": self.t1w}


def companions_of(cohort: pd.DataFrame) -> list[Companions]:
    """A visit without a T1w takes a neighbour's: a correction of some visits only would pass for change."""
    own = cohort.t1w.mask(cohort.t1w == "")
    t1w = own.groupby(cohort.subject).ffill().groupby(cohort.subject).bfill()
    table = cohort.assign(t1w=t1w.fillna(""))[list(DIFFUSION_COLUMNS)].assign(has_own_t1w=own.notna())
    return [*map(Companions._make, table.to_numpy())]


def _anatomy(path: str) -> Visit:
    try:
        visit = DEFAULT.prepare(read_scan(path))
        status, reason = judge(measure(visit, finish_alone(visit)))
        if status == "failed":
            raise UnusableScanError(reason)
    except UnusableScanError as error:
        raise UnusableScanError(f"its T1w cannot be used: {error}") from error
    return visit


def fa_of(
    path: str, files: Companions, mask: MetaTensor | None, recipe: Recipe
) -> tuple[MetaTensor, NativeMaps]:
    """Return a series' FA as a scan, and its maps."""
    from ...preprocessing import fit_series

    series = read_dwi(path, files.bval, files.bvec, files.phase_encoding)
    brain = None if mask is None else mask_on(mask, series.volumes.shape[1:], series.affine)
    t1w = _anatomy(files.t1w) if files.t1w else None
    maps = fit_series(series, t1w, brain, denoising="denoise" not in recipe.skip)
    image = MetaTensor(torch.from_numpy(maps.fa)[None], affine=torch.from_numpy(maps.affine))
    image.meta["notes"] = "; ".join(series.notes)
    return image, maps


def write_maps(maps: NativeMaps, fa: Path, direction: Path, sidecar: Path) -> None:
    for voxels, path in ((maps.fa, fa), (maps.direction, direction)):
        with replacing(path) as partial:
            as_nifti(np.asarray(voxels), maps.affine, "scanner").to_filename(partial)
    content = {
        "Model": "A tensor, by weighted least squares",
        "DirectionAxes": "The scanner's RAS, not the voxels'",
        "DroppedVolumes": maps.dropped,
        "MotionMillimetres": maps.motion,
        "PhaseEncodingAxis": "ijk"[maps.phase_axis],
        "SusceptibilityCorrected": maps.distortion is not None,
    }
    write_json(sidecar, content)

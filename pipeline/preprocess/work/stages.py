"""What a worker does: a scan as far as it goes alone, then a subject's scans together. It writes no file."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from monai.data import MetaTensor

from ....preprocessing import (
    RAS_TO_LPS,
    JudgedScan,
    NativeMaps,
    Recipe,
    UnusableScanError,
    Volume,
    affine_of,
    as_scan,
    finish_visits,
    judge_scan,
    prepare_template,
    read_dwi,
    read_scan,
    resample_mask,
    to_itk_world,
    usable_visit,
)
from ...dataset import VolumeSettings
from ...report import diffusion_picture, scan_picture, template_outline
from ..folder.records import Outcome
from ..scans import Companions


class Prepared(NamedTuple):
    """A scan judged alone. `to_itk` maps its RAS millimetres to where ITK places its file."""

    scan: JudgedScan
    maps: NativeMaps | None
    to_itk: np.ndarray


class Finished(NamedTuple):
    """A scan judged with its subject's others, and its pictures by role. Only a usable one has a volume.

    Attributes:
        jacobian: as a `JudgedScan`'s.
    """

    outcome: Outcome
    volume: Volume | None
    pictures: dict[str, bytes]
    maps: NativeMaps | None
    jacobian: np.ndarray | None
    to_itk: np.ndarray


def get_ready() -> None:
    """Prepare the default template on another thread, while a worker's first scan is read and stripped."""

    def prepare() -> None:
        prepare_template(Recipe())
        template_outline(Recipe())

    threading.Thread(target=prepare).start()


def prepare_scan(
    path: str, mask_path: str, recipe: Recipe, companions: Companions | None, axes: str = ""
) -> Prepared:
    """Read a scan, do the steps that need no other visit, and judge it."""
    try:
        mask = read_scan(mask_path, axes) if mask_path else None
    except UnusableScanError as error:
        raise UnusableScanError(f"its mask cannot be used: {error}") from error
    if companions is None:
        image = read_scan(path, axes)
        return Prepared(judge_scan(image, recipe, mask), None, to_itk_world(Path(path), affine_of(image)))
    image, maps = _fit_tensors(path, companions, mask, recipe)
    scan = judge_scan(image, recipe, mask, maps.metrics())
    metrics = scan.verdict.metrics | {"dropped_volumes": " ".join(map(str, maps.dropped))}
    return Prepared(scan._replace(verdict=replace(scan.verdict, metrics=metrics)), maps, RAS_TO_LPS)


def _fit_tensors(
    path: str, companions: Companions, mask: MetaTensor | None, recipe: Recipe
) -> tuple[MetaTensor, NativeMaps]:
    """Return a diffusion series' FA as a scan, and its maps."""
    from ....preprocessing import fit_series  # It needs dipy, which is an extra.

    series = read_dwi(path, companions.bval, companions.bvec, companions.phase_encoding)
    brain = None if mask is None else resample_mask(mask, series.volumes.shape[1:], series.affine)
    try:
        t1w = usable_visit(read_scan(companions.t1w)) if companions.t1w else None
    except UnusableScanError as error:
        raise UnusableScanError(f"its T1w cannot be used: {error}") from error
    maps = fit_series(series, t1w, brain, denoising="denoise" not in recipe.skip)
    return as_scan(maps.fa, maps.affine, notes="; ".join(series.notes)), maps


def finish_subject(
    scans: dict[str, Prepared], overruled: dict[str, str], settings: VolumeSettings
) -> dict[str, Finished]:
    """Judge a subject's scans together, and make their volumes and pictures."""
    alone, recipe = {stem: each.scan for stem, each in scans.items()}, settings.recipe
    judged = finish_visits(alone, recipe, settings.alignment, overruled, with_change=not settings.forecast)
    kept, finished = [stem for stem, scan in judged.items() if scan.is_kept], {}
    for stem, (verdict, visit, volume, is_kept, jacobian) in judged.items():
        (_, maps, to_itk), other = scans[stem], _to_compare(stem, list(scans), kept)
        pictures = {"picture": scan_picture(visit, volume, judged[other].volume if other else None, recipe)}
        if maps:
            pictures["colour_picture"] = diffusion_picture(maps, volume.to_template)
        outcome = Outcome(**vars(verdict), compared_with=other)
        finished[stem] = Finished(outcome, volume if is_kept else None, pictures, maps, jacobian, to_itk)
    return finished


def _to_compare(stem: str, stems: list[str], kept: list[str]) -> str:
    """Choose the last usable scan before this one. A scan that is left out takes any other, if it must."""
    earlier = stems[: stems.index(stem)]
    choices = [each for each in reversed(earlier) if each in kept]
    if stem not in kept:
        choices += [*kept, *reversed(earlier)]
    return choices[0] if choices else ""

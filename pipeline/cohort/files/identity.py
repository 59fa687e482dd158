"""Telling scans apart by their bytes and their voxels, and finding copies in a cohort."""

import hashlib
import math
import re
import statistics
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from os.path import exists
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
import pandas as pd
from nibabel.orientations import apply_orientation, axcodes2ornt, ornt_transform

from ...store import digest, file_digest
from ..findings import repeated_rows

DIGEST_COLUMNS = ["image_digest", "file_digest"]
"""A preprocessed cohort's hashes of each raw scan: of its voxels, and of the bytes that store it."""
_HDR_OR_IMG = re.compile(r"\.(hdr|img)(?=(\.gz)?$)", re.IGNORECASE)
_SWAP_HDR_AND_IMG = str.maketrans("hdrimgHDRIMG", "imghdrIMGHDR")
DECODING_THREADS = 4
"""How many scans are decoded at once. Each thread holds several copies of its scan in memory."""
_MAX_VOXELS = 2**28
_LEADING_VOXELS = 2**19


def stored_digest(path: str | Path) -> str:
    """Return a hash of the bytes that one scan is stored in: a file, a hdr/img pair or a DICOM folder.

    Names do not count. It is empty if any of it cannot be read.
    """
    if path == "":
        return ""
    path = Path(path)
    try:
        if path.is_dir():
            files = [file for file in path.iterdir() if file.is_file() and not file.name.startswith(".")]
        elif _HDR_OR_IMG.search(path.name):
            partner = _HDR_OR_IMG.sub(lambda match: match[0].translate(_SWAP_HDR_AND_IMG), path.name)
            files = [path, path.with_name(partner)]
        else:
            return file_digest(path) if path.is_file() else ""
    except OSError:
        return ""
    digests = sorted(map(file_digest, files))
    return digest(digests) if digests and all(digests) else ""


def image_digest(path: str) -> str:
    """Return a hash of a scan's voxel values, or an empty string if they cannot be decoded.

    It is the same in every format, data type, scaling and axis order that keeps the values apart. Of a series
    of volumes, the first and their number count.
    """
    try:
        if Path(path).is_dir():
            from ....preprocessing import read_series

            return _values_digest(read_series(Path(path)).voxels)
        image = _load(path)
        return _values_digest(_first_volume(image), math.prod(image.shape[3:]))
    except Exception:  # The readers fail in many ways on a damaged file, and preprocessing it says how.
        return ""


def _load(path: str) -> Any:
    image: Any = nibabel.load(path, mmap=False)
    if len(image.shape) < 3 or math.prod(map(int, image.shape[:3])) > _MAX_VOXELS:
        raise ValueError(f"a shape of {image.shape} is no scan's")
    return image


def _first_volume(image: Any, slices: int | None = None) -> np.ndarray:
    """Read the first `slices` slices, or all, of a file's first volume."""
    first_of_each_further_axis = (0,) * (len(image.shape) - 3)
    return np.asarray(image.dataobj[:, :, :slices, *first_of_each_further_axis])


def _ranks(voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each voxel's place among the distinct values, and those values. NaN counts as 0."""
    values = np.nan_to_num(voxels.astype(np.float32, order="C"), copy=False, nan=0, posinf=0, neginf=0)
    # A scan has few distinct values, so hashing them is several times as fast as sorting its voxels.
    codes, levels = pd.factorize(values.ravel())
    order = levels.argsort()
    return order.argsort().astype("<u4")[codes].reshape(values.shape), levels[order]


def _values_digest(voxels: np.ndarray, volumes: int = 1) -> str:
    """Hash the rank of each voxel's value, which no scaling changes, with the axes in a standard order."""
    ranks, levels = _ranks(voxels.T)
    # The image itself decides the order and direction of its axes, since a header may be wrong or absent.
    profiles = []
    for axis in range(3):
        profile = ranks.sum(tuple({0, 1, 2} - {axis}), dtype=np.uint64).tolist()
        if profile[::-1] < profile:
            ranks, profile = np.flip(ranks, axis), profile[::-1]
        profiles.append(profile)
    ranks = np.ascontiguousarray(ranks.transpose(sorted(range(3), key=profiles.__getitem__)))
    constant = float(levels[0]) if len(levels) == 1 else None
    return digest([hashlib.sha256(ranks.data).hexdigest(), ranks.shape, int(volumes), constant])


class _Geometry(NamedTuple):
    """A scan's three lengths, shortest first, and the directions of its stored axes. DICOM has none."""

    lengths: tuple[int, ...]
    axes: tuple[str, ...]
    middle_slice: str = ""


def _geometry(path: str) -> _Geometry | None:
    """Read a file's header, or a DICOM series' headers and its middle slice. None if that fails."""
    try:
        if not Path(path).is_dir():
            image = _load(path)
            return _Geometry(tuple(sorted(map(int, image.shape[:3]))), nibabel.aff2axcodes(image.affine))
        import SimpleITK

        names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(path)
        middle = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(names[len(names) // 2]))
        return _Geometry(tuple(sorted([len(names), *middle.shape[1:]])), (), _values_digest(middle))
    except Exception:
        return None


def _leading_slices(path: str, axes: tuple[str, ...]) -> set[str]:
    """Hash a file's first slices as they are stored, and as they would be with these `axes`."""
    try:
        image = _load(path)
        views = [_first_volume(image, _leading_count(image.shape))]
        stored_axes = nibabel.aff2axcodes(image.affine)
        if stored_axes != axes and None not in (*stored_axes, *axes):
            turn = ornt_transform(axcodes2ornt(stored_axes), axcodes2ornt(axes))
            turned = apply_orientation(_first_volume(image), turn)
            views.append(turned[:, :, : _leading_count(turned.shape)])
        return {*map(_values_digest, views)}
    except Exception:
        return {""}


def _leading_count(shape: tuple[int, ...]) -> int:
    return math.ceil(_LEADING_VOXELS / (int(shape[0]) * int(shape[1])))


def _possible_copies(paths: list[str], pool: ThreadPoolExecutor) -> set[str]:
    """Return the scans that have another's size and share a few slices with it, and all unreadable ones."""
    geometries = dict(zip(paths, pool.map(_geometry, paths), strict=True))
    by_size: dict[tuple[int, ...], dict[str, _Geometry]] = defaultdict(dict)
    for path, geometry in geometries.items():
        if geometry is not None:
            by_size[geometry.lengths][path] = geometry
    suspects = {path for path, geometry in geometries.items() if geometry is None}
    for group in (group for group in by_size.values() if len(group) > 1):
        axes = [geometry.axes for geometry in group.values()]
        if all(axes):
            slice_hashes = list(pool.map(_leading_slices, group, [statistics.mode(axes)] * len(group)))
        elif any(axes):  # Series and files have no slice in common that is quick to read from both.
            slice_hashes = [{""}] * len(group)
        else:
            slice_hashes = [{geometry.middle_slice} for geometry in group.values()]
        shared = {one for one, count in Counter(chain(*slice_hashes)).items() if count > 1}
        suspects |= {path for path, hashes in zip(group, slice_hashes, strict=True) if hashes & shared}
    return suspects


def _content_digest(path: str) -> str:
    """Hash a scan's voxels or, if it is damaged, its bytes. An empty file has no hash."""
    is_empty = Path(path).is_file() and Path(path).stat().st_size == 0
    return "" if is_empty else image_digest(path) or stored_digest(path)


def copies(table: pd.DataFrame) -> list[str]:
    """Return a line for each row whose scan has the `image_digest` of an earlier row's. It needs `ROW`."""
    table = table[table.image.map(exists).astype(bool)].drop_duplicates("image")
    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        table = table[table.image.isin(_possible_copies(list(table.image), pool))]
        table = table.assign(_digest=list(pool.map(_content_digest, table.image)))
    lines = []
    repeated = repeated_rows(table[table._digest != ""], ["_digest"])
    for rows, first, second in repeated[["_rows", "_first_subject", "subject"]].to_numpy():
        owners = f"subject {first!r} twice" if first == second else f"subjects {first!r} and {second!r}"
        lines.append(f"{rows}: the same image by content, under the {owners}. Keep one.")
    return lines

"""Telling scans apart by what they hold."""

import hashlib
import math
import re
import statistics
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from os.path import exists
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
import pandas as pd
from nibabel.orientations import apply_orientation, axcodes2ornt, ornt_transform

from ..store import digest, file_digest
from .findings import ROW

DIGEST_COLUMNS = ["image_digest", "file_digest"]
"""A preprocessed cohort's hashes of each raw scan: of its voxels, and of the bytes that store it."""
_PAIR = re.compile(r"\.(hdr|img)(?=(\.gz)?$)", re.IGNORECASE)
_PARTNER = str.maketrans("hdrimgHDRIMG", "imghdrIMGHDR")
DECODING_THREADS = 4
"""Each holds a whole scan several times over."""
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
            files = [each for each in path.iterdir() if each.is_file() and not each.name.startswith(".")]
        elif _PAIR.search(path.name):
            files = [path, path.with_name(_PAIR.sub(lambda found: found[0].translate(_PARTNER), path.name))]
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
            from ...preprocessing import read_series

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
    return np.asarray(image.dataobj[(slice(None), slice(None), slice(slices), *[0] * (len(image.shape) - 3))])


def _ranks(voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each voxel's place among the distinct values, and those values. NaN counts as 0."""
    values = np.nan_to_num(voxels.astype(np.float32, order="C"), False, 0, 0, 0)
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


class _Layout(NamedTuple):
    """A scan's three lengths, shortest first, and the directions of its stored axes. DICOM has none."""

    lengths: tuple[int, ...]
    axes: tuple[str, ...]
    middle_slice: str = ""


def _layout(path: str) -> _Layout | None:
    """Read a file's header, or a DICOM series' headers and its middle slice. None if that fails."""
    try:
        if not Path(path).is_dir():
            image = _load(path)
            return _Layout(tuple(sorted(map(int, image.shape[:3]))), nibabel.aff2axcodes(image.affine))
        import SimpleITK

        names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(path)
        middle = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(names[len(names) // 2]))
        return _Layout(tuple(sorted([len(names), *middle.shape[1:]])), (), _values_digest(middle))
    except Exception:
        return None


def _leading_slices(path: str, axes: tuple[str, ...]) -> set[str]:
    """Hash a file's first slices as they are stored, and as they would be with these `axes`."""
    try:
        image = _load(path)
        views = [_first_volume(image, _leading_count(image.shape))]
        if (own := nibabel.aff2axcodes(image.affine)) != axes and None not in (*own, *axes):
            turn = ornt_transform(axcodes2ornt(own), axcodes2ornt(axes))
            turned = apply_orientation(_first_volume(image), turn)
            views.append(turned[:, :, : _leading_count(turned.shape)])
        return {*map(_values_digest, views)}
    except Exception:
        return {""}


def _leading_count(shape: tuple[int, ...]) -> int:
    return math.ceil(_LEADING_VOXELS / (int(shape[0]) * int(shape[1])))


def _possible_copies(paths: list[str], pool: ThreadPoolExecutor) -> set[str]:
    """Return the scans that have another's size and share a few slices with it, and all unreadable ones."""
    layouts = dict(zip(paths, pool.map(_layout, paths), strict=True))
    by_size: dict[tuple[int, ...], dict[str, _Layout]] = defaultdict(dict)
    for path, layout in layouts.items():
        if layout is not None:
            by_size[layout.lengths][path] = layout
    found = {path for path, layout in layouts.items() if layout is None}
    for group in (each for each in by_size.values() if len(each) > 1):
        axes = [layout.axes for layout in group.values()]
        if all(axes):
            parts = list(pool.map(_leading_slices, group, [statistics.mode(axes)] * len(group)))
        elif any(axes):  # Series and files have no slice in common that is quick to read from both.
            parts = [{""}] * len(group)
        else:
            parts = [{layout.middle_slice} for layout in group.values()]
        uses = Counter(part for each in parts for part in each)
        found |= {path for path, each in zip(group, parts, strict=True) if any(uses[p] > 1 for p in each)}
    return found


def _content_digest(path: str) -> str:
    """A damaged scan still has its bytes, unless the file is empty."""
    is_empty = Path(path).is_file() and Path(path).stat().st_size == 0
    return "" if is_empty else image_digest(path) or stored_digest(path)


def copies(table: pd.DataFrame) -> list[str]:
    """Name the rows whose scan has the `image_digest` of an earlier row's."""
    table = table[table.image.map(exists).astype(bool)].drop_duplicates("image")
    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        table = table[table.image.isin(_possible_copies(list(table.image), pool))]
        table = table.assign(_digest=list(pool.map(_content_digest, table.image)))
    table = table[(table._digest != "") & table._digest.duplicated(keep=False)]
    first = table.groupby("_digest")[[ROW, "subject"]].transform("first")
    return [
        f"{one} and {other}: the same image by content, under "
        + (f"the subjects {a!r} and {b!r}" if a != b else f"the subject {a!r} twice")
        + ". Keep one."
        for one, other, a, b, later in zip(
            first[ROW], table[ROW], first.subject, table.subject, table._digest.duplicated(), strict=True
        )
        if later
    ]

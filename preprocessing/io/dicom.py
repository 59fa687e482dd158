"""Reading a folder that holds one DICOM series, one slice a file."""

from pathlib import Path

import numpy as np
import SimpleITK

from ..errors import UnusableScanError
from ..scan import RAS_TO_LPS
from .geometry import NO_ORIENTATION, RawScan, check_affine, check_shape, shear_notes

POSITION, ORIENTATION, PIXEL_SPACING = "0020|0032", "0020|0037", "0028|0030"
MAX_UNEVENNESS = 0.1
"""How far a slice may lie from its place in an even stack, in slices."""


def read_series(folder: Path) -> RawScan:
    """Read a folder's one series. The slices are ordered by position, whatever the files are called."""
    series = SimpleITK.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
    if len(series) != 1:
        raise UnusableScanError(
            f"the folder holds {len(series)} DICOM series: name a folder with the files of just one"
        )
    names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series[0])
    # GDCM passes over a file that it cannot parse, and a lost end slice would leave no gap.
    if lost := {path.name for path in folder.iterdir() if _is_slice(path)} - {Path(n).name for n in names}:
        raise UnusableScanError(f"{len(lost)} of the DICOM files are truncated, damaged or no image")
    try:
        slices = [_header(name) for name in names]
        if slices[0].GetSize()[2] > 1:
            raise UnusableScanError("the series is multi-frame DICOM: convert it, for example with dcm2niix")
        shape = (*slices[0].GetSize()[:2], len(slices))
        check_shape(shape)
        affine = RAS_TO_LPS @ _affine(slices)
        check_affine(affine, shape)
        image = SimpleITK.ReadImage(names, SimpleITK.sitkFloat32, "GDCMImageIO")
    except RuntimeError as error:
        raise UnusableScanError("a file of the DICOM series is truncated or damaged") from error
    return RawScan(SimpleITK.GetArrayFromImage(image).T, affine, shear_notes(affine, "stack of slices"))


def _header(name: str) -> SimpleITK.ImageFileReader:
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(name)
    reader.ReadImageInformation()
    return reader


def _affine(slices: list[SimpleITK.ImageFileReader]) -> np.ndarray:
    """Return the map to LPS. ITK's own would spread the slices evenly over a gap, with only a warning."""
    tags = (POSITION, ORIENTATION, PIXEL_SPACING)
    if not all(each.HasMetaDataKey(tag) and each.GetMetaData(tag).strip() for each in slices for tag in tags):
        raise UnusableScanError(NO_ORIENTATION)
    planes = np.array([np.reshape(s.GetDirection(), (3, 3))[:, :2] * s.GetSpacing()[:2] for s in slices])
    if len({each.GetSize() for each in slices}) > 1 or not np.allclose(planes, planes[0], atol=1e-3):
        raise UnusableScanError("the DICOM slices differ in size or direction")
    positions = np.array([each.GetOrigin() for each in slices])
    if len(np.unique(positions.round(2), axis=0)) < len(slices):
        raise UnusableScanError("several DICOM slices share a position: the series is 4D, or holds copies")
    even, step = np.linspace(positions[0], positions[-1], len(slices), retstep=True)
    if np.linalg.norm(positions - even, axis=1).max() > MAX_UNEVENNESS * np.linalg.norm(step):
        raise UnusableScanError("the DICOM slices are unevenly spaced: a file is missing or damaged")
    return np.vstack([np.column_stack([planes[0], step, positions[0]]), [0, 0, 0, 1]])


def _is_slice(path: Path) -> bool:
    if not path.is_file() or path.name.startswith(".") or path.name.upper() == "DICOMDIR":
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in (".dcm", ".ima") or file.read(132)[128:] == b"DICM"

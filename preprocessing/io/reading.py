"""Reading a raw scan, whichever format it has."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monai.data import MetaTensor

from ..errors import UnusableScanError
from ..scan import as_scan
from .dicom import read_series
from .nifti import read_file


def read_scan(path: str | Path) -> MetaTensor:
    """Read one 3D scan as a channel-first `MetaTensor` that holds no header field but the affine.

    `path` is a NIfTI-1 or -2 file, either file of a hdr/img pair, an MGZ file, or a folder with one DICOM
    series. `meta["notes"]` says which rule placed a scan whose header is in doubt, and is otherwise empty.

    Raises:
        UnusableScanError: the file is missing or damaged, or is not one oriented 3D scan of a head's size.

    Example:
        >>> read_scan("missing.nii.gz")
        Traceback (most recent call last):
        lne.preprocessing.errors.UnusableScanError: the file does not exist
    """
    with readable(path) as path:
        voxels, affine, notes = read_series(path) if path.is_dir() else read_file(path)
    return as_scan(voxels, affine, notes="; ".join(notes))


@contextmanager
def readable(path: str | Path) -> Iterator[Path]:
    """Yield a path that exists. What the system refuses while it is read becomes an `UnusableScanError`."""
    if path == "":
        raise UnusableScanError("no scan is named or was found for this row")
    try:
        if not (Path(path).is_file() or Path(path).is_dir()):
            raise UnusableScanError("the file does not exist")
        yield Path(path)
    except OSError as error:
        raise UnusableScanError(f"the file is not readable ({error.strerror})") from error

"""MONAI transforms from one raw scan, or one subject's scans, to volumes on the template grid."""

from .chain import PreprocessScan, PreprocessSubject, t1w_subject_transform, t1w_transform
from .correct_bias import CorrectBias
from .denoise import Denoise
from .dictionary import (
    CorrectBiasd,
    Denoised,
    PreprocessScand,
    PreprocessSubjectd,
    RegisterAffined,
    ResampleToTemplated,
    StripSkulld,
    ZScored,
)
from .errors import UnusableScanError
from .reading import read_scan
from .register_affine import RegisterAffine
from .resample import ResampleToTemplate
from .strip_skull import StripSkull
from .zscore import ZScore

__all__ = [
    "CorrectBias",
    "CorrectBiasd",
    "Denoise",
    "Denoised",
    "PreprocessScan",
    "PreprocessScand",
    "PreprocessSubject",
    "PreprocessSubjectd",
    "RegisterAffine",
    "RegisterAffined",
    "ResampleToTemplate",
    "ResampleToTemplated",
    "StripSkull",
    "StripSkulld",
    "UnusableScanError",
    "ZScore",
    "ZScored",
    "read_scan",
    "t1w_subject_transform",
    "t1w_transform",
]

from .algorithms.sampling import blur, grid_points, low_pass, sample
from .diffusion.fit import fit_series
from .diffusion.maps import NativeMaps
from .diffusion.series import read_dwi
from .errors import UnusableScanError
from .io.dicom import read_series
from .io.nifti import as_nifti
from .io.reading import read_scan
from .longitudinal.alignment import AlignedVisits, finish_together
from .modality import MODALITIES, STEPS, T1W, Limit, Modality
from .own_template import place_template
from .quality import MIN_AGREEMENT, icbm_to, judge, measure, same_head
from .recipe import DEFAULT, TOOLS, Recipe, mask_on
from .scan import RAS_TO_LPS, affine_of, voxels_of
from .template import (
    GRID_CENTRE,
    GRID_SHAPE,
    GRID_SIZE,
    GRID_SPACING,
    Template,
    centred_affine,
    fa_template,
    grid_affine,
    load_template,
)
from .transforms.chain import (
    ALIGNMENTS,
    PreprocessScan,
    PreprocessSubject,
    t1w_subject_transform,
    t1w_transform,
)
from .transforms.correct_bias import CorrectBias
from .transforms.denoise import Denoise
from .transforms.dictionary import (
    CorrectBiasd,
    Denoised,
    PreprocessScand,
    PreprocessSubjectd,
    RegisterAffined,
    ResampleToTemplated,
    StripSkulld,
    ZScored,
)
from .transforms.register_affine import RegisterAffine
from .transforms.resample import ResampleToTemplate
from .transforms.strip_skull import StripSkull
from .transforms.zscore import ZScore
from .visit import Visit, Volume, finish_alone

__all__ = [
    "ALIGNMENTS",
    "DEFAULT",
    "GRID_CENTRE",
    "GRID_SHAPE",
    "GRID_SIZE",
    "GRID_SPACING",
    "MIN_AGREEMENT",
    "MODALITIES",
    "RAS_TO_LPS",
    "STEPS",
    "T1W",
    "TOOLS",
    "AlignedVisits",
    "CorrectBias",
    "CorrectBiasd",
    "Denoise",
    "Denoised",
    "Limit",
    "Modality",
    "NativeMaps",
    "PreprocessScan",
    "PreprocessScand",
    "PreprocessSubject",
    "PreprocessSubjectd",
    "Recipe",
    "RegisterAffine",
    "RegisterAffined",
    "ResampleToTemplate",
    "ResampleToTemplated",
    "StripSkull",
    "StripSkulld",
    "Template",
    "UnusableScanError",
    "Visit",
    "Volume",
    "ZScore",
    "ZScored",
    "affine_of",
    "as_nifti",
    "blur",
    "centred_affine",
    "fa_template",
    "finish_alone",
    "finish_together",
    "fit_series",
    "grid_affine",
    "grid_points",
    "icbm_to",
    "judge",
    "load_template",
    "low_pass",
    "mask_on",
    "measure",
    "place_template",
    "read_dwi",
    "read_scan",
    "read_series",
    "same_head",
    "sample",
    "t1w_subject_transform",
    "t1w_transform",
    "voxels_of",
]

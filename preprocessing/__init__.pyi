from .algorithms.device import computing_on
from .algorithms.sampling import blur, centred_affine, grid_points, low_pass, resample, sample
from .custom_template import place_template
from .diffusion.fit import fit_series
from .diffusion.maps import NativeMaps
from .diffusion.series import read_dwi
from .errors import UnusableScanError
from .fa import FA_RESCAN_ERROR, fa_as_volume, volume_as_fa
from .io.dcm2niix import multi_frame_fields
from .io.files import IMAGE_SUFFIX, NOT_FETCHED, is_dicom, is_multi_frame, is_unfetched, stored_files
from .io.geometry import axis_directions
from .io.itk import to_itk_world
from .io.nifti import as_nifti
from .io.reading import read_raw, read_scan
from .longitudinal.alignment import AlignedVisits
from .longitudinal.change import Change
from .longitudinal.comparison import Comparison
from .longitudinal.series import VisitSeries, finish_together
from .modality import MODALITIES, STEPS, T1W, Limit, Modality
from .quality import MIN_AGREEMENT, icbm_to, judge, measure, prepare_template, same_head, usable_visit
from .recipe import TOOLS, Recipe
from .regions import (
    MAP_AFFINE,
    MAP_CENTRE,
    MAP_SHAPE,
    REGIONS,
    on_map,
    region_shares,
    tissue_and_brain,
    ventricle_region,
)
from .scan import RAS_TO_LPS, affine_of, as_scan, resample_mask, voxels_of
from .template import (
    GRID_CENTRE,
    GRID_SHAPE,
    GRID_SIZE,
    GRID_SPACING,
    VOLUME_SIZES,
    Grid,
    Template,
    fa_template,
    grid_affine,
    is_stored_grid,
    load_template,
)
from .transforms.correct_bias import CorrectBias, CorrectBiasd
from .transforms.denoise import Denoise, Denoised
from .transforms.preprocess import ALIGNMENTS
from .transforms.preprocess_scan import PreprocessScan, PreprocessScand, fa_transform, t1w_transform
from .transforms.preprocess_subject import PreprocessSubject, PreprocessSubjectd, t1w_subject_transform
from .transforms.register_affine import RegisterAffine, RegisterAffined
from .transforms.resample import ResampleToTemplate, ResampleToTemplated
from .transforms.strip_skull import StripSkull, StripSkulld
from .transforms.zscore import ZScore, ZScored
from .verdicts import JudgedScan, Verdict, finish_visits, judge_scan
from .visit import Visit, Volume, finish_alone

__all__ = [
    "ALIGNMENTS",
    "FA_RESCAN_ERROR",
    "GRID_CENTRE",
    "GRID_SHAPE",
    "GRID_SIZE",
    "GRID_SPACING",
    "IMAGE_SUFFIX",
    "MAP_AFFINE",
    "MAP_CENTRE",
    "MAP_SHAPE",
    "MIN_AGREEMENT",
    "MODALITIES",
    "NOT_FETCHED",
    "RAS_TO_LPS",
    "REGIONS",
    "STEPS",
    "T1W",
    "TOOLS",
    "VOLUME_SIZES",
    "AlignedVisits",
    "Change",
    "Comparison",
    "CorrectBias",
    "CorrectBiasd",
    "Denoise",
    "Denoised",
    "Grid",
    "JudgedScan",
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
    "Verdict",
    "Visit",
    "VisitSeries",
    "Volume",
    "ZScore",
    "ZScored",
    "affine_of",
    "as_nifti",
    "as_scan",
    "axis_directions",
    "blur",
    "centred_affine",
    "computing_on",
    "fa_as_volume",
    "fa_template",
    "fa_transform",
    "finish_alone",
    "finish_together",
    "finish_visits",
    "fit_series",
    "grid_affine",
    "grid_points",
    "icbm_to",
    "is_dicom",
    "is_multi_frame",
    "is_stored_grid",
    "is_unfetched",
    "judge",
    "judge_scan",
    "load_template",
    "low_pass",
    "measure",
    "multi_frame_fields",
    "on_map",
    "place_template",
    "prepare_template",
    "read_dwi",
    "read_raw",
    "read_scan",
    "region_shares",
    "resample",
    "resample_mask",
    "same_head",
    "sample",
    "stored_files",
    "t1w_subject_transform",
    "t1w_transform",
    "tissue_and_brain",
    "to_itk_world",
    "usable_visit",
    "ventricle_region",
    "volume_as_fa",
    "voxels_of",
]

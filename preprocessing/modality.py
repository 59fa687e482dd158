"""All that differs between T1-weighted scans, FA maps and diffusion series. It imports no heavy library."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

STEPS = ("denoise", "bias", "strip", "register")


class Limit(NamedTuple):
    """The range of a quality metric that is ok, the wider one that is usable, and what leaving them means."""

    ok: tuple[float, float]
    usable: tuple[float, float]
    meaning: str


@dataclass(frozen=True, eq=False, repr=False)
class Modality:
    """A kind of scan. To add one, add an instance to `MODALITIES`.

    Attributes:
        name: as `--modality` and a volume's header spell it.
        adjective, plural: for messages, as in "T1-weighted MRI" and "T1-weighted scans".
        bids_ending: a regular expression for the end of a raw file's BIDS name.
        other_contrasts: a regular expression for words that mark a file as another modality's.
        series_names: a regular expression for words that scanners and archives name its series by.
        ida_modalities: its values of `Modality` in the exports of ADNI's archive.
        columns: the usual column names of the roles that it adds to a cohort table, or names otherwise.
            Groups that outrank the next are parted by `|`.
        is_series: the raw file is a diffusion series, to which a tensor is fitted first.
        is_fa: the image is a masked map of FA, which has no skull and no bias field, and is not z-scored.
        steps: those of `STEPS` that it goes through.
        limits: the quality metrics that it is judged by.
        bids_folder, bids_suffix: where its volumes are stored, and how their names end.
        histogram_levels: the centres of the encoder's first histogram bins, as a volume's values.
        display_range: how far above a volume's background the white of its picture is.
        recipe_version: goes up whenever a subject's only scan would give another volume, which stored models
            must refuse.

    Example:
        >>> Modality.of("fa").steps
        ('register',)
    """

    name: str
    adjective: str
    plural: str
    bids_ending: str
    other_contrasts: str
    series_names: str
    ida_modalities: tuple[str, ...]
    steps: tuple[str, ...]
    limits: Mapping[str, Limit]
    bids_folder: str
    bids_suffix: str
    histogram_levels: tuple[float, ...]
    display_range: float
    recipe_version: int
    columns: Mapping[str, str] = field(default_factory=dict)
    is_series: bool = False
    is_fa: bool = False

    @staticmethod
    def of(name: "str | Modality") -> "Modality":
        """Return the modality of this name, or raise a ValueError that lists the known ones."""
        if str(name) not in MODALITIES:
            raise ValueError(f"the modality is {name!r}; choose from {', '.join(MODALITIES)}")
        return MODALITIES[str(name)]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        # A worker process gets its own instance, so that comparing and caching by identity work there too.
        return Modality.of, (self.name,)


_FROM_TENSORS = "md|rd|adc|trace|colfa|[lv][123]|s0|mo|tensor"
_ANY_IMAGE = "imagepath imagefile path filepath filename file nifti"

T1W = Modality(
    name="t1w",
    adjective="T1-weighted",
    plural="T1-weighted scans",
    bids_ending="t1w?|unit1",
    other_contrasts=r"dwi|dti|inv.?[12](?!\d)|t1.?map",
    series_names="t1|mp2?.?r|spgr|tfe|bravo",
    ida_modalities=("MRI", "MR"),
    steps=STEPS,
    limits={
        "coverage": Limit((0.97, 1), (0.9, 1), "the field of view cuts the brain"),
        "cut_cm2": Limit((0, 2), (0, 5), "defacing or cropping has cut into the brain"),
        "template_fit": Limit(
            (0.4, 1), (0.3, 1), "it fits the template poorly: check that it is a whole T1w head"
        ),
        "contrast": Limit((1.1, inf), (1.0, inf), "white matter is too dark for a T1-weighted scan"),
        "brain_ml": Limit((950, 2050), (750, 2250), "the brain's size is implausible: check the voxel sizes"),
        "stretch": Limit(
            (1, 1.3), (1, 1.4), "the fit distorts the brain: check the voxel sizes and the mask"
        ),
        "shear": Limit((0, 8), (0, 15), "the fit skews the brain: check the header's affine and the mask"),
        "tilt": Limit(
            (0, 60), (0, inf), "the head does not lie as its header says: check left and right too"
        ),
    },
    bids_folder="anat",
    bids_suffix="T1w",
    histogram_levels=(0.0, 0.6, 1.1, 1.4, 1.6, 1.8, 2.0, 2.2),
    display_range=3.3,
    recipe_version=2,
)
FA = Modality(
    name="fa",
    adjective="FA",
    plural="FA maps",
    bids_ending="fa|(param|desc)-fa_.*",
    other_contrasts=f"t1w?|mprage|{_FROM_TENSORS}",
    series_names="fa|dti|dwi|dmri|diff",
    ida_modalities=("DTI", "MR"),
    columns={"image": f"{_ANY_IMAGE} | fa famap fapath fafile"},
    is_fa=True,
    steps=("register",),
    limits={
        **{name: limit for name, limit in T1W.limits.items() if name != "cut_cm2"},
        "coverage": T1W.limits["coverage"]._replace(ok=(0.95, 1), usable=(0.85, 1)),
        "template_fit": Limit(
            (0.3, 1), (0.2, 1), "it fits the template poorly: check that it is a whole FA map"
        ),
        "contrast": Limit(
            (1.5, inf), (1.3, inf), "white matter hardly stands out: it is noisy, or no FA map"
        ),
        "motion_mm": Limit((0, 5), (0, inf), "the head moved much during the series"),
        "dropped_share": Limit((0, 0.2), (0, 0.4), "many of its volumes are corrupted"),
        "distortion_mm": Limit(
            (0, 12), (0, inf), "the b0 had to be bent far: check its T1w and phase_encoding"
        ),
    },
    bids_folder="dwi",
    bids_suffix="FA",
    histogram_levels=(0.0, 0.6, 1.2, 1.8, 2.4, 3.1, 3.9, 5.0),
    display_range=6.0,
    recipe_version=3,
)
DWI = replace(
    FA,
    name="dwi",
    adjective="diffusion",
    plural="FA maps from diffusion series",
    bids_ending="dwi",
    other_contrasts=f"t1w?|mprage|fa|{_FROM_TENSORS}",
    columns={
        "image": f"dwi dwipath dwifile dti diffusion | {_ANY_IMAGE}",
        "bval": "bvals bvalpath bvalfile",
        "bvec": "bvecs bvecpath bvecfile",
        "t1w": "t1 t1path t1wpath anat",
        "phase_encoding": "phaseencodingdirection phaseencodingaxis pedir",
    },
    is_series=True,
    steps=("denoise", "register"),
)
MODALITIES = {each.name: each for each in (T1W, FA, DWI)}

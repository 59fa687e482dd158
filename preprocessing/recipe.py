"""Which tool does each step, which steps the data has already had, and the template."""

from dataclasses import dataclass

import numpy as np
import torch
from nibabel.orientations import io_orientation
from scipy import ndimage

from .admit import admit
from .algorithms.affine_fit import rigid_part
from .algorithms.sampling import crop, resample
from .errors import UnusableScanError
from .fa import fa_brain, require_no_fa
from .modality import STEPS, T1W, Modality
from .scan import affine_of, bounding_box, foreground, like, spacing_of, voxels_of
from .template import FA_TEMPLATE
from .transforms.correct_bias import CorrectBias
from .transforms.denoise import Denoise
from .transforms.register_affine import fit_to_template
from .transforms.strip_skull import StripSkull
from .visit import Visit

TOOLS = ("fast", "ants")
MARGIN_MM = 15


@dataclass(frozen=True)
class Recipe:
    """The steps up to registration.

    Attributes:
        tools: `fast` for this package's transforms, or `ants` for ANTs' and deepbet's defaults.
        skip: those of `STEPS` that are left out.
        template: a file that holds what `place_template` made, or None for ICBM152.
        modality: a `Modality` or its name. For `dwi`, as for `fa`, the images that it is given are FA maps.

    Raises:
        ValueError: the tools, a step or the modality is unknown.
    """

    tools: str = "fast"
    skip: frozenset[str] = frozenset()
    template: str | None = None
    modality: Modality = T1W

    def __post_init__(self) -> None:
        object.__setattr__(self, "modality", Modality.of(self.modality))
        skipped = [("a skipped step", step, STEPS) for step in self.skip]
        for name, given, known in [("the recipe", self.tools, TOOLS), *skipped]:
            if given not in known:
                raise ValueError(f"{name} is {given!r}; choose from {', '.join(known)}")

    @property
    def standard(self) -> str | None:
        """ICBM152 in this modality, as `template_at` names it."""
        return FA_TEMPLATE if self.modality.is_fa else None

    def prepare(self, image: torch.Tensor, mask: torch.Tensor | None = None) -> Visit:
        """Do the steps that need no other visit. `mask` is the brain, on any grid in the scan's space."""
        image = admit(image)
        affine, clean = affine_of(image), self._by_ants if self.tools == "ants" else self._fast
        if not self.modality.is_fa:
            require_no_fa(voxels_of(image).numpy(), affine)
        head, brain = self._fa(image, mask) if self.modality.is_fa else clean(image, mask)
        to_template = self.register(head * brain, affine)
        turned = not np.array_equal(io_orientation(to_template @ affine), io_orientation(affine))
        if turned and mask is None and not self.modality.is_fa:
            # The head does not lie as its header says, and the skull stripper knows only upright heads.
            head, brain = clean(
                like(image, voxels_of(image), rigid_part(to_template, (0, 0, 0)) @ affine), None
            )
            to_template = self.register(head * brain, affine)
        box = bounding_box(brain, margin=int(np.ceil(MARGIN_MM / spacing_of(image).min())))
        return Visit(head[box].copy(), brain[box].copy(), crop(affine, box), to_template)

    def register(self, brain: np.ndarray, affine: np.ndarray) -> np.ndarray:
        """Return the map from a stripped brain's RAS millimetres to the template's."""
        if "register" in self.skip:
            return np.eye(4)
        if self.tools == "ants":
            from .algorithms import ants_steps

            return ants_steps.fit_to_template(brain, affine, self.template or self.standard)
        return fit_to_template(brain, affine, self.template or self.standard)

    def _fa(self, image: torch.Tensor, mask: torch.Tensor | None) -> tuple[np.ndarray, np.ndarray]:
        voxels, affine = voxels_of(image).numpy(), affine_of(image)
        brain = fa_brain(voxels, affine, None if mask is None else mask_on(mask, voxels.shape, affine))
        return np.minimum(voxels, 1) * brain, brain

    def _fast(self, image: torch.Tensor, mask: torch.Tensor | None) -> tuple[np.ndarray, np.ndarray]:
        """The skull goes before N4, so that scalp fat and neck do not bend the field fitted to the brain."""
        denoised = image if "denoise" in self.skip else Denoise()(image)
        brain = self._brain(denoised, mask, StripSkull(), image)
        head = voxels_of(denoised).numpy()
        if "bias" not in self.skip:
            head /= CorrectBias().field(like(image, head * brain))
        return head, brain

    def _by_ants(self, image: torch.Tensor, mask: torch.Tensor | None) -> tuple[np.ndarray, np.ndarray]:
        from .algorithms import ants_steps

        head, affine = voxels_of(image).numpy(), affine_of(image)
        foreground(head)
        if "denoise" not in self.skip:
            head = ants_steps.denoise(head, affine)
        if "bias" not in self.skip:
            head = ants_steps.correct_bias(head, affine)
        return head, self._brain(like(image, head), mask, StripSkull(size=256), image)

    def _brain(
        self, image: torch.Tensor, mask: torch.Tensor | None, stripper: StripSkull, raw: torch.Tensor
    ) -> np.ndarray:
        if mask is not None:
            return mask_on(mask, image.shape[1:], affine_of(image))
        if "strip" in self.skip:
            # Denoising spreads a stripped brain's edge, so the outline is read off the scan as it came.
            voxels = voxels_of(raw).numpy()
            foreground(voxels)
            return ndimage.binary_fill_holes(voxels > 0)
        return stripper.mask(image)


DEFAULT = Recipe()


def mask_on(mask: torch.Tensor, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Return a user's mask on a scan's grid."""
    brain = resample((voxels_of(mask).numpy() > 0).astype(np.float32), affine_of(mask), shape, affine) > 0.5
    if not brain.any():
        raise UnusableScanError("its mask is empty or lies elsewhere: check that it is this scan's")
    return brain

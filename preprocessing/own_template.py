"""Making a user's own template fit the grid."""

import numpy as np
import torch
from nibabel.affines import apply_affine

from .algorithms.affine_fit import rigid_part
from .errors import UnusableScanError
from .modality import Modality
from .quality import judge, measure
from .recipe import Recipe
from .scan import affine_of, millilitres, voxels_of
from .template import GRID_CENTRE, Template
from .visit import finish_alone

NEAR_MM = 10.0
JUDGED_BY = ("contrast", "brain_ml", "stretch", "coverage")


def place_template(image: torch.Tensor, modality: Modality) -> tuple[Template, np.ndarray]:
    """Return a template's brain where the grid is, and the rigid map that put it there.

    A template that already lies in MNI space keeps its coordinates, so that its atlases fit the volumes.
    One that still has its skull is stripped.
    """
    voxels = voxels_of(image).clamp_(min=0).numpy()
    signal_ml = millilitres(voxels, affine_of(image))
    stripped = ["strip"] if signal_ml < modality.limits["brain_ml"].usable[1] else []
    recipe = Recipe(skip=frozenset(["denoise", "bias", *stripped]), modality=modality)
    visit = recipe.prepare(image)
    metrics = measure(visit, finish_alone(visit), recipe)
    status, reason = judge({name: metrics[name] for name in JUDGED_BY}, recipe)
    if status == "failed":
        raise UnusableScanError(reason)
    move = np.linalg.inv(rigid_part(np.linalg.inv(visit.to_template), GRID_CENTRE))
    points = apply_affine(visit.affine, np.argwhere(visit.mask)[::100])
    if np.linalg.norm(apply_affine(move, points) - points, axis=1).max() < NEAR_MM:
        move = np.eye(4)
    brain = visit.head * visit.mask
    return Template(brain / brain.max(), move @ visit.affine), move

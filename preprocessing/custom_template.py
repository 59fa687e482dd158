"""Placing a user's own template where the grid is."""

import numpy as np
import torch
from nibabel.affines import apply_affine

from .algorithms.affine_fit import rigid_part
from .algorithms.masks import millilitres
from .modality import Modality
from .quality import usable_visit
from .recipe import Recipe
from .scan import affine_of, voxels_of
from .template import GRID_CENTRE, Template

NEAR_MM = 10.0
JUDGED_BY = ("contrast", "brain_ml", "stretch", "coverage")


def place_template(image: torch.Tensor, modality: Modality) -> tuple[Template, np.ndarray]:
    """Return a template's brain where the grid is, and the rigid map that put it there.

    A template that already lies in MNI space keeps its coordinates, so that its atlases fit the volumes.
    One that still has its skull is stripped.
    """
    skip = {"denoise", "bias"}
    if millilitres(voxels_of(image) > 0, affine_of(image)) < modality.limits["brain_ml"].usable[1]:
        skip.add("strip")
    recipe = Recipe(skip=frozenset(skip), modality=modality)
    visit = usable_visit(image, recipe, JUDGED_BY)
    move = np.linalg.inv(rigid_part(np.linalg.inv(visit.to_template), GRID_CENTRE))
    points = apply_affine(visit.affine, np.argwhere(visit.mask)[::100])
    if np.linalg.norm(apply_affine(move, points) - points, axis=1).max() < NEAR_MM:
        move = np.eye(4)
    brain = visit.head * visit.mask
    return Template(brain / brain.max(), move @ visit.affine), move

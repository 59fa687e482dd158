"""Where the ventricles, the lobes and the medial temporal lobes lie in MNI space. Both sides count as one."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from .algorithms.device import cached_on_cpu
from .algorithms.sampling import blur, centred_affine, grid_points, low_pass, sample
from .template import GRID_SIZE, grid_affine, load_template

# fmt: off
LOBE_LANDMARKS = {
    "frontal": [(15, 55, -7), (16, 21, 51), (16, 50, 24), (20, -1, 42), (21, -10, 61), (23, 24, -17),
                (36, 30, 26), (39, 0, 43), (40, 40, -1), (46, 7, 12)],
    "parietal": [(14, -54, 30), (20, -60, 51), (24, -50, 59), (30, -24, 27), (45, -32, 48), (48, -56, 37),
                 (57, -22, 30)],
    "temporal": [(28, -53, 17), (36, -13, -22), (38, -39, -6), (39, 7, -36), (45, -58, 2), (56, -6, -17),
                 (57, -41, -15), (57, -32, 6)],
    "occipital": [(14, -92, -2), (14, -87, 26), (19, -73, 4), (37, -80, 23), (42, -80, -1)],
    "deep or cerebellar": [(10, -13, 6), (12, -38, -34), (13, -73, -26), (36, 6, -2), (41, -60, -38)],
}
"""A place belongs to the lobe of its nearest landmark, as (|x|, y, z). They were fitted to ten IXI heads."""
MEDIAL_TEMPORAL = [(21, -4, -21), (22, -2, -34), (23, -31, -17), (25, -36, -2), (25, -17, -27),
                   (31, -22, -15)]
"""The amygdala, the hippocampus and the cortex beneath them lie within `MEDIAL_TEMPORAL_MM` of these."""
# fmt: on
MEDIAL_TEMPORAL_MM = 10
TISSUE_REGIONS = ("medial_temporal", "frontal", "parietal", "temporal", "occipital")
REGIONS = ("brain", "ventricle", *TISSUE_REGIONS)

MAP_SHAPE, MAP_SPACING, MAP_CENTRE = (96, 120, 120), 2.0, (0.0, -15.0, -15.0)
MAP_AFFINE = centred_affine(MAP_SHAPE, MAP_SPACING, MAP_CENTRE)


def on_map(voxels: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Resample an image in MNI space to a grid of 2 mm that has room for a whole head."""
    return sample(
        *low_pass(voxels.astype(np.float32), affine, MAP_SPACING), grid_points(MAP_SHAPE, MAP_AFFINE)
    )


@cached_on_cpu
def tissue_and_brain() -> tuple[np.ndarray, np.ndarray]:
    """Return the template's share of grey or white matter, and of brain, `on_map`."""
    voxels, affine = load_template()
    tissue = np.clip(load_template("grey").voxels + load_template("white").voxels, 0, 1) * (voxels > 0)
    return on_map(tissue, affine), on_map(voxels > 0, affine)


@cached_on_cpu
def ventricle_region() -> tuple[np.ndarray, np.ndarray]:
    """Return the part of MNI space whose fluid is lateral ventricle, however wide, and its affine."""
    tissue, brain = tissue_and_brain()
    x, y, z = np.moveaxis(grid_points(MAP_SHAPE, MAP_AFFINE), -1, 0)
    fluid = (tissue < 0.5) & (brain > 0.5)
    # The box leaves out the cisterns under the splenium, which touch the ventricles at this voxel size.
    deep = ndimage.distance_transform_edt(brain > 0.5, MAP_SPACING) > 16
    labels, _ = ndimage.label(fluid & deep & (abs(x) > 2) & (z > 0) & ~((abs(x) < 14) & (y < -20) & (z < 16)))
    sizes = np.bincount(labels.ravel())[1:]
    ventricles = np.isin(labels, 1 + np.argsort(sizes)[-2:])
    to_ventricles = ndimage.distance_transform_edt(~ventricles, MAP_SPACING)
    to_others = ndimage.distance_transform_edt(~(fluid & (to_ventricles > 4)), MAP_SPACING)
    return ((to_ventricles < 12) & (to_ventricles < 2 * to_others)).astype(np.float32), MAP_AFFINE


@cached_on_cpu
def region_shares(size: int = GRID_SIZE) -> dict[str, np.ndarray]:
    """Return a weight on the grid of volumes with this edge, for each of `REGIONS`.

    They mark places, not tissue: the brain is everywhere, and the ventricles include their walls.
    The temporal lobes include the medial ones.
    """
    points = grid_points((size,) * 3, grid_affine(size))
    in_ventricles = sample(*ventricle_region(), points)
    points[..., 0] = np.abs(points[..., 0])
    names = np.array([name for name, places in LOBE_LANDMARKS.items() for _ in places])
    lobes = names[KDTree(np.vstack([*LOBE_LANDMARKS.values()])).query(points)[1]]
    medial = KDTree(MEDIAL_TEMPORAL).query(points)[0] < MEDIAL_TEMPORAL_MM
    lobes[medial] = "temporal"
    masks = {name: medial if name == "medial_temporal" else lobes == name for name in TISSUE_REGIONS}
    soft = {name: blur(mask, grid_affine(size), 2.0) for name, mask in masks.items()}
    return {"brain": np.ones((size,) * 3, np.float32), "ventricle": in_ventricles, **soft}

"""One real head as two visits that were acquired differently, in ways whose size is known."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy import ndimage

from lne.pipeline import Model
from lne.preprocessing import (
    AlignedVisits,
    Comparison,
    Recipe,
    Visit,
    VisitSeries,
    Volume,
    as_scan,
    read_scan,
)


@pytest.fixture(scope="module")
def scan(data):
    return read_scan(data / "ixi/t1/IXI013-HH-1212_T1.nii.gz")


@pytest.fixture(scope="module")
def first(scan):
    return Recipe().prepare(scan)


def again(scan, change=lambda voxels: voxels, scale=(1, 1, 1)):
    affine = np.diag([*scale, 1]) @ scan.affine.numpy()
    return Recipe().prepare(as_scan(change(scan.numpy()[0]).astype(np.float32), affine))


def compare(*visits):
    """Return the pair's metrics, and the share of its difference that matching leaves."""
    aligned = AlignedVisits(visits)
    plain = aligned.on_grid(Recipe())
    before = [Volume.of(brain, plain.mask, np.eye(4)) for brain in plain.brains]
    series = VisitSeries(aligned, Recipe())
    before, after = (float((a.image - b.image).std()) for a, b in (before, series.volumes()))
    assert series.compare().groups() == [0, 0]
    return series.compare().metrics[0, 1], after / before


def stripped(visit, iterations):
    outline = ndimage.binary_dilation(ndimage.binary_erosion(visit.mask), iterations=iterations)
    return replace(visit, head=visit.head * outline)


@pytest.mark.parametrize("scale", [(1.01, 1.01, 1.01), (1, 1, 0.985)])
def test_the_scanners_scale_is_found_and_undone(scan, first, scale):
    metrics, left = compare(first, again(scan, scale=scale))
    assert metrics["scale_percent"] == pytest.approx(100 * np.abs(np.log(scale)).max(), abs=0.1)
    assert left < 0.25


def test_blur_is_found_and_undone(scan, first):
    # This kernel's variance is a quarter of a voxel squared: 1 mm².
    metrics, left = compare(first, again(scan, lambda v: ndimage.convolve1d(v, [0.125, 0.75, 0.125], 0)))
    assert metrics["blur_mm2"] == pytest.approx(1, abs=0.3)
    # The denoiser treats the smoother noise otherwise, and that difference stays.
    assert left < 0.8


def test_another_contrast_is_undone(scan, first):
    assert compare(first, again(scan, lambda voxels: voxels**1.2))[1] < 0.5


def test_stripped_scans_are_noticed_and_neither_their_edges_nor_their_scale_is_change(scan, first):
    metrics, left = compare(stripped(first, 1), stripped(again(scan, scale=(1.01,) * 3), 2))
    assert metrics["scale_percent"] == pytest.approx(1, abs=0.2)
    assert left < 0.25


def test_a_resection_is_measured_and_parts_its_visit_from_the_others(first):
    centre = np.array(ndimage.center_of_mass(first.mask)) + np.array([0, 0, 15])
    hole = np.linalg.norm(np.indices(first.mask.shape).T - centre, axis=-1).T < 6
    operated = replace(first, head=np.where(hole, 0.2 * first.head, first.head))
    comparison = VisitSeries(AlignedVisits([first, operated, first]), Recipe()).compare()
    assert comparison.metrics[0, 1]["focal_ml"] == pytest.approx(hole.sum() * 8 / 1000, rel=0.3)
    a, b, c = comparison.groups()
    assert a == c != b
    assert "surgery" in comparison.reason(1)
    assert comparison.groups(trusted=[1]) == [0, 0, 0]


def test_the_real_visits_of_one_who_turned_over_are_alike_and_hardly_apart(data):
    names = (f"heads/position_{position}_T1w.nii.gz" for position in ("HFS", "HFP"))
    series = VisitSeries(
        AlignedVisits([Recipe().prepare(read_scan(data / name)) for name in names]), Recipe()
    )
    assert series.compare().groups() == [0, 0]
    starter = Model.load("starter")
    z = starter.encoder.eval()(torch.stack([volume.image.as_tensor() for volume in series.volumes()]))
    assert abs(z[1, 0] - z[0, 0]) < 0.6 * starter.year


def test_no_group_holds_an_unlike_pair_and_order_does_not_matter(rng):
    for _ in range(30):
        sizes = rng.uniform(1, 1.8, 6)
        visits = [Visit(np.zeros(1), np.zeros(1), np.diag([1, 1, size, 1]), np.eye(4)) for size in sizes]
        groups, backwards = (Comparison(order, None).groups() for order in (visits, visits[::-1]))
        for i, j in combinations(range(6), 2):
            assert (groups[i] == groups[j]) == (backwards[5 - i] == backwards[5 - j])
            assert groups[i] != groups[j] or max(sizes[[i, j]]) / min(sizes[[i, j]]) <= 1.25
        assert (max(groups) > 0) == (sizes.max() / sizes.min() > 1.25)

"""The filters, the simulated scanners and the loss by which an encoder learns anatomy."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from lne.models import anatomy_of, learn_anatomy
from lne.models.anatomy.cubes import Draws, displaced, places, slope, smoothed
from lne.models.anatomy.decoding import BothHemispheres
from lne.models.anatomy.drift import stripped
from lne.models.anatomy.examples import Examples, examples
from lne.models.anatomy.learning import SPREADS, anatomy_loss
from lne.models.anatomy.network import TissueCells
from lne.models.anatomy.scanners import scanned
from lne.models.anatomy.tissue import CSF, GREY, WHITE, signal_of, tissue_amounts

CPU = torch.device("cpu")
LINE = places(64, CPU)
RADIUS = (LINE[:, None, None] ** 2 + LINE[:, None] ** 2 + LINE**2).sqrt()


def phantom(ventricle=15.0, bias=0.0):
    """A z-scored ball of fluid, in white matter up to 60 mm, in grey matter up to 70."""
    inside = [((edge - RADIUS) / 3 + 0.5).clamp(0, 1) for edge in (70, 60, ventricle)]
    image = GREY * inside[0] + (WHITE - GREY) * inside[1] - (WHITE - CSF) * inside[2]
    image = image * (1 + bias * LINE / 70)
    return ((image - image.mean()) / image.std())[None]


def test_smoothing_equals_scipys_and_a_negative_one_undoes_it():
    cubes, sigmas = torch.randn(2, 32, 32, 32), torch.tensor([9.0, 15.0])
    for cube, sigma, found in zip(cubes, sigmas, smoothed(cubes, sigmas**2), strict=True):
        np.testing.assert_allclose(found, ndimage.gaussian_filter(cube, float(sigma) / 6), atol=1e-3)
    torch.testing.assert_close(smoothed(smoothed(cubes, 4.0), -4.0), cubes, atol=1e-3, rtol=0)


def test_slopes_and_displacements_are_in_millimetres_along_the_right_axes():
    ramp = (LINE[:, None, None] + 2 * LINE[:, None] - 3 * LINE)[None]
    assert slope(ramp, 9.0)[0, :, 32, 30, 34].tolist() == pytest.approx([1, 2, -3], abs=0.01)
    by = torch.tensor([1.0, 2, 4]).view(1, 3, 1, 1, 1).expand(1, 3, 64, 64, 64)
    assert float((displaced(ramp[None], by)[0] - ramp)[0, 32, 30, 34]) == pytest.approx(1 + 4 - 12, abs=1e-3)


@pytest.mark.parametrize("bias", [0, 0.15])
def test_a_phantoms_tissue_is_measured_whatever_its_bias_field(bias):
    heads = anatomy_of(phantom(bias=bias))
    ventricles, tissue = (each.sum() * 3**3 / (4 / 3 * np.pi) for each in (heads.ventricles, heads.tissue))
    assert (float(ventricles) ** (1 / 3), float(tissue) ** (1 / 3)) == pytest.approx((15, 69), abs=1.2)
    grey = tissue_amounts(heads)[0, 0]
    assert float(grey[..., :8].sum() / grey[..., 8:].sum()) == pytest.approx(1, abs=0.15)


def test_a_scanner_is_its_seed_and_keeps_the_ventricles_in_order():
    heads = [anatomy_of(phantom(radius).expand(4, -1, -1, -1)) for radius in (12, 18)]
    small, large = (scanned(each, Draws(4, 64, 1, CPU), Draws(4, 64, 2, CPU)) for each in heads)
    assert torch.equal(small, scanned(heads[0], Draws(4, 64, 1, CPU), Draws(4, 64, 2, CPU)))
    assert ((small - large)[:, RADIUS < 22].mean(1) > 0.1).all()
    assert small[:, RADIUS < 8].mean(1).std() > 0.03


def test_an_examples_change_is_the_one_that_its_volumes_show(rng, monkeypatch):
    # Thresholds cannot tell a change of contrast from one of volume.
    monkeypatch.setattr("lne.models.anatomy.examples.on_another_day", lambda signal, _: signal)
    batch = examples(anatomy_of(phantom().expand(8, -1, -1, -1)), rng)
    first, second, later = batch.volumes.unbind(1)
    shown, told = (
        (after.sum((1, 2, 3)) / before.sum((1, 2, 3))).log()
        for before, after in [
            [anatomy_of(each).ventricles for each in (first, later)],
            batch.amounts[:, :, 3].unbind(1),
        ]
    )
    assert np.corrcoef(shown, told)[0, 1] > 0.9
    assert np.polyfit(told, shown, 1)[0] == pytest.approx(1, abs=0.4)
    assert (later - first).std() < 0.5 * (second - first).std()


def test_a_mirrored_batch_has_the_mirrored_heads_amounts():
    heads = anatomy_of(phantom().roll(6, 1))
    batch = Examples(heads.signal[:, None], tissue_amounts(heads)[:, None]).mirrored()
    expected = anatomy_of(phantom().roll(6, 1).flip(1))
    torch.testing.assert_close(batch.volumes[:, 0], expected.signal, atol=1e-3, rtol=0)
    torch.testing.assert_close(batch.amounts[:, 0], tissue_amounts(expected), atol=1e-3, rtol=0)


def test_a_speck_below_the_background_leaves_the_signal_alone():
    specked = phantom()
    specked[0, 3, 30, 30] -= 1
    torch.testing.assert_close(signal_of(specked), signal_of(phantom()))


@pytest.mark.parametrize(("view", "weight"), [(0, 6), (1, 1), (2, 5)])
def test_the_loss_of_an_even_error_in_one_view(view, weight):
    amounts = torch.rand(2, 2, 4, 16, 16, 16)
    maps = amounts[:, [0, 0, 1]] + 0.01 * (torch.arange(3) == view).view(3, 1, 1, 1, 1)
    squares = {mm: (0.01 / spread) ** 2 for mm, spread in SPREADS.items()}
    expected = sum(squares.values()) / 3 + weight * squares[8] / 2
    assert float(anatomy_loss(maps, Examples(None, amounts))) == pytest.approx(expected, rel=1e-3)


def test_the_cells_read_their_places_in_both_hemispheres():
    line = places(16, CPU)
    x, y, z = torch.meshgrid(line, line, line, indexing="ij")
    cells = TissueCells()(torch.stack([x, y, z, 0.2 + 0 * x])[None])[0] / 16
    assert cells[0].abs().max() < 1e-3
    np.testing.assert_allclose(cells[1, 0, :, 0], np.linspace(-70, 70, 8), atol=0.3)
    np.testing.assert_allclose(cells[2, 0, 0], np.linspace(-44.4, 62.4, 8), atol=0.3)
    np.testing.assert_allclose(cells[3], 0.1 * np.log(0.23), atol=1e-4)


def test_a_decoder_gets_each_cell_on_both_sides():
    half = torch.zeros(1, 4, 4, 8, 8)
    half[0, 2, 3, 0, 5] = 1
    whole = BothHemispheres()(torch.cat([half, 0 * half]).flatten(1))
    assert whole.diff(dim=0).nonzero()[:, 2:].tolist() == [[0, 0, 2], [3, 0, 2]]


def test_a_short_training_already_finds_the_tissue():
    heads = anatomy_of(torch.cat([phantom(12), phantom(20)]))
    network = learn_anatomy(lambda _: heads, 25, 0, CPU)
    found = network.mapper(phantom(16)[None]).detach()
    true = tissue_amounts(anatomy_of(phantom(16)))
    assert np.corrcoef(found[0, :2].sum(0).flatten(), true[0, :2].sum(0).flatten())[0, 1] > 0.9
    move = (network(stripped(phantom(16)[None])) - network(phantom(16)[None])).flatten()
    assert torch.cosine_similarity(network.drift[0], move, 0).abs() > 0.9


def test_stripping_darkens_the_fluid_around_the_brain_and_not_that_within():
    head = phantom()
    head = torch.where((RADIUS > 69) & (RADIUS < 75), head[0, 32, 32, 32], head)
    before, after = signal_of(head)[0], signal_of(stripped(head[None])[:, 0])[0]
    inside, around = RADIUS < 55, (RADIUS > 72) & (RADIUS < 75)
    torch.testing.assert_close(after[inside], before[inside], rtol=0.05, atol=0)
    assert after[around].max() < 0.2 * before[around].min()

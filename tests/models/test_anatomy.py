"""The filters, the simulated scanners and the loss by which an encoder learns anatomy."""

import numpy as np
import pytest
import torch
from scipy import linalg, ndimage

from lne.models import anatomy_of, learn_anatomy
from lne.models.anatomy.cubes import Draws, displaced, places, slope, smoothed
from lne.models.anatomy.examples import TYPICAL_CHANGE, examples
from lne.models.anatomy.learning import AnatomyLoss
from lne.models.anatomy.scanners import scanned
from lne.models.anatomy.tissue import CSF, GREY, WHITE, log_volumes, tissue_amounts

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
    ventricles, tissue = log_volumes(anatomy_of(phantom(bias=bias))).exp()[0] * 3**3 / (4 / 3 * np.pi)
    assert (float(ventricles) ** (1 / 3), float(tissue) ** (1 / 3)) == pytest.approx((15, 69), abs=1.2)
    grey = tissue_amounts(anatomy_of(phantom(bias=bias)))[0, 0]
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
    first, second, later = batch.volumes[:, 0].chunk(3)
    shown = (log_volumes(anatomy_of(later)) - log_volumes(anatomy_of(first)))[:, 0]
    assert np.corrcoef(shown, batch.change[:, 0])[0, 1] > 0.9
    assert np.polyfit(batch.change[:, 0] * TYPICAL_CHANGE[0], shown, 1)[0] == pytest.approx(1, abs=0.4)
    assert (later - first).std() < 0.5 * (second - first).std()


def test_the_rotation_is_scipys_polar_factor():
    loss = AnatomyLoss()
    loss.products = torch.randn(50, 7)
    loss.turn()
    np.testing.assert_allclose(loss.rotation, linalg.polar(loss.products)[0], atol=1e-4)


def test_a_mirrored_volume_gives_mirrored_features_after_learning():
    heads = anatomy_of(torch.cat([phantom(12), phantom(20)]))
    encoder, history = learn_anatomy(lambda _: heads, 3, 0, CPU)
    assert len(history) == 3
    image = torch.randn(1, 1, 64, 64, 64)
    plain, mirrored = encoder.features(torch.cat([image, image.flip(2)])).view(2, 16, 4, 4, 4)
    torch.testing.assert_close(mirrored, plain.flip(1), atol=1e-5, rtol=0)
    assert (plain - plain.flip(1)).abs().max() > 1e-3

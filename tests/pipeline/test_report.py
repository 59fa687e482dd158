import numpy as np
import pytest

from lne.pipeline.report import Arrows, arrow_field


def test_arrows_are_to_scale_and_coloured_by_age(rng):
    plane = np.linalg.qr(rng.normal(size=(50, 2)))[0].T
    start, step = rng.normal(size=(8, 2)), rng.normal(size=(8, 2))
    figure = arrow_field({"": Arrows(start @ plane, (start + step) @ plane, np.linspace(40, 80, 8))})
    quiver = figure.axes[0].collections[1]
    assert np.hypot(quiver.U, quiver.V) == pytest.approx(np.hypot(*step.T))
    assert (np.diff(quiver.get_facecolor()[:, 1]) > 0).all()
    assert figure.axes[1].get_ylim() == (40, 80)


def test_without_ages_arrows_are_grey(rng):
    figure = arrow_field({"": Arrows(*rng.normal(size=(2, 3, 9)), np.full(3, np.nan))})
    assert len(figure.axes) == 1
    assert figure.axes[0].collections[1].get_facecolor().tolist() == [[0.4, 0.4, 0.4, 1]] * 3

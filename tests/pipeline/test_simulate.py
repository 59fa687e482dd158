import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad

from lne.pipeline.errors import RefusalError
from lne.pipeline.simulate import simulate
from lne.pipeline.simulate.ageing import Ageing
from lne.pipeline.simulate.deformation import displace, flow, jacobian
from lne.pipeline.simulate.rates import VENTRICLES, draw_pace, log_changes
from lne.pipeline.simulate.real_head import real_head
from lne.pipeline.simulate.template_head import template_head
from lne.pipeline.store import file_digest
from lne.preprocessing import grid_points, sample


def test_a_curve_is_the_integral_of_its_rate():
    def rate(age):
        return 0.015 + 0.025 / (1 + np.exp((65 - age) / 8))

    assert VENTRICLES.change(50, 72) == pytest.approx(quad(rate, 50, 72)[0])
    assert (abs(log_changes(80, 81)) > 1.5 * abs(log_changes(40, 41))).all()


def test_pace_differs_between_people_and_between_groups(rng):
    healthy, ill = (np.array([draw_pace(group, rng) for _ in range(500)]) for group in ("NC", "AD"))
    assert np.median(ill) / np.median(healthy) == pytest.approx(2.5, rel=0.1)
    assert np.log(healthy).std() == pytest.approx(0.25, rel=0.1)


def test_a_uniform_expansion_has_its_closed_form_jacobian():
    velocity = 0.05 * 2 * (np.indices((21, 23, 25)) - 11.0)
    np.testing.assert_allclose(jacobian(flow(velocity))[8:14, 8:14, 8:14], np.exp(0.15), 1e-3)


def test_the_truth_is_what_the_deformed_maps_hold_and_what_was_asked_for(rng):
    head = template_head(60, rng)
    ageing, asked = Ageing(head, rng), log_changes(70, 74, pace=1.5)
    velocity = ageing.velocity(asked)
    points = displace(grid_points(head.tissue.shape, head.map_affine), flow(-velocity), head.map_affine)
    maps = (head.ventricles, head.tissue)
    counted = np.log([sample(each, head.map_affine, points, order=3).sum() / each.sum() for each in maps])
    before, after = (np.array(list(ageing.volumes(v).values())) for v in (0 * velocity, velocity))
    np.testing.assert_allclose(np.log(after / before), counted, rtol=0.1)
    np.testing.assert_allclose(np.log(after / before), asked, rtol=0.15)


def test_every_visit_has_its_own_acquisition_and_an_older_brain(raw):
    truth = pd.read_csv(raw / "truth.csv")
    assert (truth[["rotation_x", "shift_z", "gain", "noise"]].nunique() == 4).all()
    change = truth.groupby("subject")[["ventricles_ml", "tissue_ml"]].diff().dropna()
    assert np.sign(change).to_numpy().tolist() == [[1, -1], [1, -1]]
    assert set(truth.diagnosis) == {"NC", "AD"}


def test_the_seed_decides_the_scans_for_any_number_of_workers(raw, tmp_path):
    simulate(tmp_path, subjects=2, visits=1, spacing=3.0, workers=1)
    for name in pd.read_csv(tmp_path / "cohort.csv").image:
        assert file_digest(tmp_path / name) == file_digest(raw / name)
    with pytest.raises(RefusalError, match="seed was 0 and is now 1"):
        simulate(tmp_path, subjects=2, visits=1, spacing=3.0, seed=1)


def test_a_real_heads_ventricles_are_where_an_independent_segmentation_has_them(data):
    head = real_head(data / "ixi/t1/IXI175-HH-1570_T1.nii.gz")
    labels = nibabel.load(data / "ixi/seg/IXI175-HH-1570_seg.nii.gz")
    lateral = np.isin(labels.get_fdata(), [51, 52]).astype(np.float32)
    truth = sample(lateral, labels.affine, grid_points(head.ventricles.shape, head.map_affine))
    assert 2 * np.minimum(truth, head.ventricles).sum() / (truth.sum() + head.ventricles.sum()) > 0.8


def test_a_real_head_is_aged_from_its_own_age_and_never_used_twice(data, tmp_path):
    with pytest.raises(RefusalError, match="leak across splits"):
        simulate(tmp_path, source=data / "ixi", subjects=122)
    assert simulate(tmp_path, source=data / "ixi", subjects=1, visits=2) == {}
    cohort, real = (
        pd.read_csv(tmp_path / "cohort.csv"),
        pd.read_csv(data / "ixi/cohort.csv", index_col="subject"),
    )
    assert (cohort.age - cohort.years).tolist() == pytest.approx([real.age[cohort.subject[0]]] * 2)


def test_a_copy_of_a_head_is_not_made_a_second_subject(raw, tmp_path):
    head = raw / pd.read_csv(raw / "cohort.csv").image[0]
    nibabel.load(head).to_filename(tmp_path / "copy.nii")
    (tmp_path / "t.csv").write_text(f"subject,image\na,{head}\nb,copy.nii\n")
    with pytest.raises(RefusalError, match="under the subjects 'a' and 'b'"):
        simulate(tmp_path / "out", source=tmp_path / "t.csv", visits=1)

"""`--modality dwi` and `fa`, from a table or BIDS to volumes, and keeping modalities apart."""

import json
import shutil
from itertools import product

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine
from tensor_phantom import OBLIQUE, write_phantom

from lne.pipeline.cohort import Source, read_source
from lne.pipeline.dataset import read_volume
from lne.pipeline.errors import RefusalError
from lne.pipeline.preprocess import preprocess
from lne.pipeline.preprocess.folder.guards import require_listed
from lne.pipeline.preprocess.folder.records import all_records
from lne.pipeline.preprocess.scans import companions_of, scans_of, stems_of
from lne.pipeline.runtime import extras
from lne.pipeline.simulate import adolescents, simulate
from lne.pipeline.simulate.population import Person
from lne.preprocessing import (
    GRID_SHAPE,
    Modality,
    Recipe,
    UnusableScanError,
    grid_affine,
    grid_points,
    load_template,
    read_scan,
)
from lne.preprocessing.algorithms.template_grid import onto_grid

GRID = grid_points(GRID_SHAPE, grid_affine())


@pytest.fixture(scope="module")
def done(data, tmp_path_factory):
    """The two real series, a phantom with two corrupted volumes, and a series without its bvec."""
    folder = tmp_path_factory.mktemp("dwi")
    phantom = write_phantom(folder, flip=True)
    image = nibabel.load(phantom.files[0])
    voxels = image.get_fdata()
    voxels[:, :, 24:27, 5] *= 0.4
    voxels[:, :, ::2, 14] *= 0.6
    nibabel.Nifti1Image(voxels.astype(np.int16), image.affine).to_filename(phantom.files[0])
    (folder / "cohort.csv").write_text(
        "Subject,DWI,T1w,bvecs\n"
        f"position,{data}/dwi/position_HFS_dwi.nii.gz,{data}/heads/position_HFS_T1w.nii.gz,\n"
        f"canon,{data}/dwi/canon_axial_dwi.nii.gz,,\nphantom,dwi.nii.gz,n/a,\nlost,lost.nii.gz,,gone.bvec\n"
    )
    for source, name in zip(phantom.files, ("lost.nii.gz", "lost.bval"), strict=False):
        shutil.copy(source, folder / name)
    return folder / "out", preprocess(folder, folder / "out", modality="dwi").set_index("subject"), phantom


def native(out, subject, ending):
    return out / f"sub-{subject}/ses-1/dwi/sub-{subject}_ses-1_desc-preproc_{ending}"


def test_a_moving_phantom_loses_exactly_its_two_corrupted_volumes_and_keeps_its_fa_and_directions(
    done, record_property
):
    out, qc, phantom = done
    fa, direction = (nibabel.load(native(out, "phantom", f"{each}.nii.gz")) for each in ("FA", "V1"))
    assert qc.dropped_volumes["phantom"] == "5 14"
    assert json.loads(native(out, "phantom", "FA.json").read_bytes())["DroppedVolumes"] == [5, 14]
    error = (fa.get_fdata() - phantom.fa)[phantom.white]
    record_property("bias and mean absolute error", (error.mean(), abs(error).mean()))
    assert abs(error.mean()) < abs(error).mean() < 0.03
    assert np.linalg.det(fa.affine) < 0
    oblique = phantom.white & (phantom.direction @ OBLIQUE > 0.9999)
    assert np.median(abs(direction.get_fdata()[oblique] @ OBLIQUE)) > np.cos(np.radians(4))
    assert 2 < qc.motion_mm["phantom"] < 5


@pytest.mark.parametrize("subject", ["canon", "position"])
def test_a_real_series_has_its_corpus_callosum_where_the_template_has_it(done, subject, record_property):
    out, qc, _ = done
    assert (qc.status[subject], qc.dropped_volumes[subject]) == ("ok", "")
    path = out / pd.read_csv(out / "cohort.csv", index_col="subject").image[subject]
    volume, (x, y, z) = read_volume(path)[0].numpy(), np.moveaxis(GRID, -1, 0)
    # Above the thalamus, the only white matter that crosses the midline.
    midline = (abs(x) < 3) & ((z > 18) | ((z > 0) & ((y > 12) | (y < -32))))
    callosum = midline & (onto_grid(*load_template("white")) > 0.6)
    brightest = midline & (volume >= np.sort(volume[midline])[-callosum.sum()])
    shifts = list(product(range(-5, 6), repeat=2))
    best = max(shifts, key=lambda shift: np.roll(volume, shift, (1, 2))[callosum].mean())
    record_property("overlap, and the best shift", ((brightest & callosum).sum() / callosum.sum(), best))
    assert (brightest & callosum).sum() > 0.5 * callosum.sum()
    assert np.abs(best).max() <= 1

    # The forceps run outwards from the genu and the splenium, which a flipped b-vector would reverse.
    to_template = np.array(
        json.loads(path.with_suffix("").with_suffix(".json").read_bytes())["ScannerToTemplateRAS"]
    )
    fa, direction = (nibabel.load(native(out, subject, f"{each}.nii.gz")) for each in ("FA", "V1"))
    strong = fa.get_fdata() > 0.5
    x, y, z = apply_affine(to_template @ fa.affine, np.argwhere(strong)).T
    across, forwards, _ = to_template[:3, :3] @ direction.get_fdata()[strong].T
    forceps = (abs(abs(x) - 11) < 5) & (abs(z - 10) < 10) & ((y > 24) | (y < -40))
    assert np.mean((across * forwards * x * y > 0)[forceps]) > 0.8


def test_a_missing_gradient_file_fails_its_scan_alone_and_a_changed_one_is_noticed(done, tmp_path):
    out, qc, _ = done
    assert "its bvec file is missing" in qc.reason["lost"]
    assert qc.distortion_mm.notna().tolist() == [False, False, False, True]
    folder = shutil.copytree(out.parent, tmp_path / "moved")
    (folder / "gone.bvec").write_text("1 0 0")
    assert "bvec file has 1 × 3 numbers" in preprocess(folder, folder / "out", modality="dwi").reason[1]


def test_a_gradient_file_or_t1w_that_is_out_of_reach_costs_no_finished_file(done, tmp_path):
    folder = shutil.copytree(done[0].parent, tmp_path / "moved")
    before = {
        path: path.read_bytes() for path in (folder / "out").rglob("[!.]*.*") if ".records" not in path.parts
    }
    (folder / "dwi.bvec").unlink()
    with pytest.raises(RefusalError, match="the bvec of sub-phantom_ses-1"):
        preprocess(folder, folder / "out", modality="dwi")
    assert {path: path.read_bytes() for path in before} == before

    # Where a folder is searched, a T1w that is gone is not named at all.
    cohort = read_source(Source(folder, modality="dwi"))
    records, stems = all_records(folder / "out").values(), stems_of(cohort)
    require_listed(folder / "out", records, scans_of(cohort, stems, Modality.of("dwi")))
    with pytest.raises(RefusalError, match=r"sub-position_ses-1 \(its T1w\)"):
        require_listed(folder / "out", records, scans_of(cohort.assign(t1w=""), stems, Modality.of("dwi")))


def test_the_report_shows_colour_fa_and_names_the_dropped_volumes(done, browser):
    browser.get((done[0] / "report.html").as_uri())
    figure = browser.find_element("css selector", "[data-subject=phantom] .colour")
    assert figure.text.endswith("5 14.")
    loaded = "const [i, done] = arguments; i.loading = 'eager'; i.decode().then(() => done(i.naturalWidth))"
    assert browser.execute_async_script(loaded, figure.find_element("tag name", "img")) > 1000


def test_bids_gives_each_series_its_gradients_phase_encoding_and_t1w(tmp_path):
    first, second = "sub-1/ses-a/dwi/sub-1_ses-a_dwi", "sub-1/ses-b/dwi/sub-1_ses-b_dwi"
    t1w, fa = "sub-1/ses-b/anat/sub-1_ses-b_T1w.nii", "sub-1/ses-a/dwi/sub-1_ses-a_param-fa_dwimap.nii"
    files = dict.fromkeys(
        [f"{first}.nii", f"{second}.nii.gz", f"{second}.bvec", "dwi.bval", "dwi.bvec", t1w, fa], ""
    )
    files |= {"dwi.json": '{"PhaseEncodingDirection": "j-"}', f"{second}.json": '{"PhaseEncodingAxis": "i"}'}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    table = read_source(Source(tmp_path, modality="dwi"))
    shown = table[["image", "bval", "bvec", "t1w", "phase_encoding"]].replace(f"{tmp_path}/", "", regex=True)
    assert shown.to_numpy().tolist() == [
        [f"{first}.nii", "dwi.bval", "dwi.bvec", "", "j-"],
        [f"{second}.nii.gz", "dwi.bval", f"{second}.bvec", t1w, "i"],
    ]
    assert [each.t1w for each in companions_of(table)] == [str(tmp_path / t1w)] * 2
    for modality, name in (("t1w", t1w), ("fa", fa)):
        assert read_source(Source(tmp_path, modality=modality)).image.tolist() == [str(tmp_path / name)]


def test_a_t1w_given_as_fa_or_the_reverse_is_caught(done, data):
    fa, stripped = (
        read_scan(native(done[0], "canon", "FA.nii.gz")),
        read_scan(next(data.glob("heads/colin27*brain*"))),
    )
    head = read_scan(data / "heads/position_HFS_T1w.nii.gz")
    for t1w in (head, head / head.max(), stripped / stripped.max()):
        with pytest.raises(UnusableScanError, match="T1-weighted"):
            Recipe(modality="fa").prepare(t1w)
    for scale in (1, 1000):
        with pytest.raises(UnusableScanError, match="looks like an FA map"):
            Recipe().prepare(scale * fa)


def test_simulated_fa_is_aligned_together_and_keeps_its_rise_and_a_t1w_model_refuses_it(lne, model, tmp_path):
    simulate(tmp_path / "raw", modality="fa", subjects=1, visits=2, spacing=3)
    assert lne("preprocess", tmp_path / "raw", tmp_path / "out", "--modality", "FA")[0] == 0
    table = read_source(tmp_path / "out")
    assert table.drinking.tolist() == ["low", "low"]
    first, second = (read_volume(path)[0].numpy() for path in table.image)
    white, truth = onto_grid(*load_template("white")) > 0.8, pd.read_csv(tmp_path / "raw/truth.csv")
    fa = [(each[white].mean() + 0.5) / 8 for each in (first, second)]
    np.testing.assert_allclose(fa, truth.white_matter_fa, rtol=0.15)
    # A session has an error of its own, so the rise to keep is that of the maps: of their brightest 300 ml.
    maps = [np.sort(read_scan(path).numpy(), None) for path in sorted(tmp_path.glob("raw/*/*/dwi/*.gz"))]
    assert 0.8 < np.log(fa[1] / fa[0]) / np.log(maps[1][-11_000:].sum() / maps[0][-11_000:].sum()) < 1.1
    assert np.corrcoef(first[white], second[white])[0, 1] > 0.95
    status, _, errors = lne("embed", model, tmp_path / "out", tmp_path / "z")
    assert (status, "is for T1-weighted scans" in errors, "these are FA maps" in errors) == (2, True, True)


def test_fa_rises_more_slowly_from_the_visit_at_which_the_label_changes(rng):
    truth = pd.DataFrame([each for *_, each in adolescents.visits(Person("a", 14), "heavy", 4, 8, rng)])
    expected = [adolescents.MATURING.change(*ages) for ages in zip(truth.age, truth.age[1:], strict=False)]
    share = np.diff(np.log(truth.white_matter_fa)) / expected / truth.pace_without_drinking[0]
    assert truth.drinking.iloc[[0, -2]].tolist() == ["low", "heavy"]
    np.testing.assert_allclose(share, truth.drinking[:-1].map({"low": 1, "heavy": 0.25}), rtol=0.06)


def test_a_missing_extra_names_the_install_line(lne, raw, tmp_path, monkeypatch):
    monkeypatch.setitem(extras.MODULES, "dwi", ("no_such_package",))
    status, _, errors = lne("preprocess", raw, tmp_path, "--modality", "dwi")
    assert (status, "pip install 'lne-mri[dwi]'" in errors) == (2, True)

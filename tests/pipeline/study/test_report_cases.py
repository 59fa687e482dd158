"""The report of stored predictions and z that each test chooses. Unless it does, they are random numbers."""

import html
import math
from dataclasses import replace
from unittest.mock import Mock

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from lne.models import Encoder
from lne.pipeline.model import NO_AXIS, write_tensors
from lne.pipeline.study.plan.design import Design
from lne.pipeline.study.plan.folder import CONTROLS
from lne.pipeline.study.plan.settings import Settings
from lne.pipeline.study.plan.splits import draw_split, units_of
from lne.pipeline.study.plan.targets import parse_targets
from lne.pipeline.study.plan.tasks import task_of
from lne.pipeline.study.results import pictures, prose, report
from lne.pipeline.study.results.brains import Brains
from lne.pipeline.study.results.methods import methods_paragraph
from lne.pipeline.study.results.neighbourhoods import neighbourhood_scores
from lne.pipeline.study.results.outcome import Outcome
from lne.pipeline.study.results.paces import Paces
from lne.pipeline.study.results.report import write_report
from lne.pipeline.study.results.subjects import subject_tables
from lne.pipeline.study.run.jobs import jobs_of
from lne.preprocessing import grid_affine

AGES = np.linspace(12, 24, 16)
CASES = {
    "no age and one fold": ({"dx": ["a", "b"] * 8}, ["dx=a,b"], [], ["ae"], 1, "frozen ae has AUC"),
    "controls alone": ({"score": AGES}, ["score"], [], [], 4, "has R²"),
    "scratch alone": ({"age": AGES}, ["age"], [], ["scratch"], 2, "fine-tuned scratch has R²"),
    "no like ages": ({"age": AGES, "dx": ["a"] * 8 + ["b"] * 8}, [], ["dx=a,b"], ["lne"], 2, "No score"),
}


@pytest.fixture
def stored(rng, tmp_path, monkeypatch):
    """Store a study's work, and return its design and tasks.

    `predict(method, y)` gives a head's outputs, `z(method, fold)` the embeddings, and `years` the typical
    year of each (method, fold) that has an ageing axis.
    """

    def store(cohort, targets, methods, *, visit=(), reference=None, folds=2, predict=None, z=None, years=()):
        tasks = [task_of(target, cohort) for target in parse_targets(targets, visit, reference)]
        split = folds
        if isinstance(folds, int):
            split = draw_split(cohort, tasks, units_of(cohort, None), folds, 0.1, 0)
        design = Design(tmp_path, cohort, split, Settings({"device": "cpu"}, None), "drawn")
        for job in jobs_of(design, tasks, methods, None, finetune=True):
            place = job.place
            for task, sides, encoder in job.missing_heads():
                tested = task.examples[sides == "test"]
                outputs = (
                    predict(place.method, tested.y.to_numpy()) if predict else rng.normal(size=len(tested))
                )
                tuned = rng.normal(size=(tested.person.nunique(), 8))
                result = {"predicted": torch.tensor(outputs), "z": torch.tensor(tuned)}
                write_tensors(result, place.head(task, encoder))
            place.embeddings.parent.mkdir(parents=True, exist_ok=True)
            np.save(
                place.embeddings,
                z(place.method, place.fold) if z else rng.normal(size=(len(cohort.scans), 8)),
            )
        monkeypatch.setattr(Design, "year", lambda _, fold, method: dict(years).get((method, fold)))
        return design, tasks

    return store


def page_of(design, tasks, final_scores=()):
    write_report(design, tasks, final_scores)
    return html.unescape((design.out / "report.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("columns", "targets", "visit", "methods", "folds", "says"), CASES.values(), ids=CASES
)
def test_the_report_says_what_there_is_and_why_a_cell_is_empty(
    make_cohort, stored, tmp_path, columns, targets, visit, methods, folds, says
):
    page = page_of(*stored(make_cohort([2] * 16, **columns), targets, methods, visit=visit, folds=folds))
    assert says in page
    assert not any(word in page for word in (" nan", ">nan", " None", "simulated"))
    assert set(pd.read_csv(tmp_path / "predictions.csv").method) == {
        *methods,
        *CONTROLS,
    }
    for path in [tmp_path / "results.csv", tmp_path / "predictions.csv", *tmp_path.glob("tables/*.csv")]:
        table = pd.read_csv(path)
        assert table.drop(columns="reason").isna().any(axis=1).equals(table.reason.notna()), path
        if path.name != "predictions.csv":
            assert all(reason in page for reason in table.reason.dropna()), path


def one_test_fold(cohort, count):
    return pd.Series(["1"] * count + ["validation"] * 2 + ["train"] * 6, cohort.person.index)


@pytest.mark.parametrize(("count", "wins"), [(7, False), (30, True)])
def test_a_perfect_control_wins_only_with_enough_subjects(make_cohort, stored, rng, count, wins):
    def predict(method, y):
        return rng.normal(0, 0.01, len(y)) + (y - 0.5) * (1 if method == "voxels" else -1)

    cohort = make_cohort([2] * (count + 8), dx=np.resize(["a", "b"], count + 8))
    design, (task,) = stored(cohort, ["dx=a,b"], ["lne"], folds=one_test_fold(cohort, count), predict=predict)
    outcome = Outcome(task, design)
    text = prose.control_verdict(outcome)
    assert ("voxels" in prose.winning_controls(outcome)) == wins
    assert ("A control wins" in text, "is significant (corrected p < 0.001)" in text) == (wins, wins)
    # Arbitrary labels come out sorted, one way or the other, this often.
    assert outcome.comparisons.p.min() == pytest.approx(2 / math.comb(count, count // 2))
    assert (outcome.results.ci_high > outcome.results.ci_low)[outcome.results.reason == ""].all()


def test_the_lead_is_said_to_be_ahead_only_of_controls_that_it_clearly_beats(make_cohort, stored, rng):
    def predict(method, y):
        return y + rng.normal(0, {"lne": 0.1, "voxels": 0.35}.get(method, 50), len(y))

    cohort = make_cohort([2] * 48, dx=["a", "b"] * 24)
    design, (task,) = stored(cohort, ["dx=a,b"], ["lne"], folds=one_test_fold(cohort, 40), predict=predict)
    outcome = Outcome(task, design)
    assert "guessing" not in prose.answer(outcome)[0]
    assert prose.control_verdict(outcome).startswith("Frozen lne is not clearly better than voxels.")


def test_pooled_folds_get_wider_intervals_and_larger_ps_than_one_fold(make_cohort, stored, tmp_path):
    cohort, found = make_cohort([2] * 48, dx=["a", "b"] * 24), []
    for first in ("1", "2"):
        split = one_test_fold(cohort, 40).where(np.arange(48) >= 20, first)
        design, (task,) = stored(
            cohort, ["dx=a,b"], ["lne"], folds=split, predict=lambda method, y: y * (method == "lne")
        )
        outcome = Outcome(task, design)
        found.append([outcome.value("lne", "frozen", "auc").ci_low, outcome.comparisons.p[0]])
        for path in tmp_path.rglob("*.pt"):
            path.unlink()
    (low, p), (pooled_low, pooled_p) = found
    assert pooled_low < low
    assert stats.norm.isf(pooled_p / 2) == pytest.approx(stats.norm.isf(p / 2) / 2**0.5)


def test_paces_are_signed_in_years_and_only_of_folds_with_an_axis(make_cohort, stored, rng):
    cohort = make_cohort([3] * 66, dx=["a", "b"] * 33, age=rng.uniform(60, 80, 66))
    years = {("lne", "1"): 0.5, ("lne", "2"): 4.0, **{("lssl", fold): 1.0 for fold in "123"}}
    is_b = (cohort.scans.dx == "b").to_numpy()

    def z(method, fold):
        # Group b ages more slowly, though its noise makes its Δz far longer.
        values = rng.normal(size=(198, 8)) * np.where(is_b, 30, 1)[:, None]
        position = cohort.scans.years * np.where(is_b, 0.6, 1) + rng.normal(0, 0.05, 198)
        values[:, 0] = position * years.get((method, fold), -100)
        return values

    design, tasks = stored(cohort, ["dx=a,b"], ["lne", "lssl", "ae"], folds=3, z=z, years=years)
    page = page_of(design, tasks)
    speeds = pd.read_csv(design.out / "tables/speeds.csv", index_col="method")
    assert speeds.difference[["lne", "lssl"]].tolist() == pytest.approx([-0.4, -0.4], abs=0.03)
    assert speeds.loc["lne", ["folds", "subjects"]].tolist() == [2, (design.split != "3").sum()]
    assert (speeds.reason[["ae", "random"]] == NO_AXIS).all()
    assert f"not compared for ae, untrained, random: {NO_AXIS}" in page
    assert (design.out / "figures/dx_speeds.svg").exists()


def test_those_who_take_up_drinking_count_as_drinkers_from_that_visit_on(make_cohort, stored, rng):
    drinks = np.tile([False, False, False, False, True, True], 20)
    cohort = make_cohort([3] * 40, drinking=np.where(drinks, "heavy", "low"), age=rng.uniform(12, 21, 40))
    # A drinker's second interval has a pace of 0.25, and all others one of 1.
    position = np.tile([0, 1.5, 3, 0, 1.5, 1.875], 20) + rng.normal(0, 0.01, 120)
    design, (task,) = stored(
        cohort,
        [],
        ["lne"],
        visit=["drinking=low,heavy"],
        z=lambda *_: position[:, None].repeat(8, 1),
        years={("lne", fold): 1.0 for fold in "12"},
    )
    speeds = Outcome(task, design).speeds.set_index("method")
    assert (speeds.subjects["lne"], speeds.difference["lne"]) == (40, pytest.approx(-0.75, abs=0.02))


def test_fa_has_paces_though_its_change_table_has_only_verdicts(make_cohort, stored, rng):
    cohort = make_cohort([2] * 16, age=AGES)
    verdicts = cohort.scans[["subject"]][::2].assign(session_from="0", session_to="1", interval=1.5)
    cohort = replace(cohort, recipe="lne fa v3 fast subject", change=verdicts.assign(status="ok"))
    z = cohort.scans.years.to_numpy()[:, None] + rng.normal(0, 0.01, (32, 8))
    design, _ = stored(cohort, ["age"], ["lne"], z=lambda *_: z, years={("lne", fold): 1 for fold in "12"})
    subjects, _ = subject_tables(Paces(design), "lne")
    np.testing.assert_allclose(subjects.pace, 1, atol=0.05)
    assert set(subjects.reason) == {"no measured change: FA maps give no volumes"}


@pytest.mark.parametrize(("healthy", "unit", "says"), [(0.5, 0.5, "average of dx=a"), (-0.5, 1, "cohort's")])
def test_a_reference_group_that_ages_has_a_pace_of_one(make_cohort, stored, rng, healthy, unit, says):
    cohort = make_cohort([2] * 30, dx=["a", "b"] * 15, age=np.arange(30.0))
    true = np.where(cohort.scans.dx == "a", healthy, 2)
    z = (true * cohort.scans.years.to_numpy())[:, None] + rng.normal(0, 0.01, (60, 8))
    years = {("lne", fold): 1.0 for fold in "12"}
    design, (age,) = stored(cohort, ["age"], ["lne"], reference="dx=a", z=lambda *_: z, years=years)
    paces = Paces(replace(design, age=age))
    np.testing.assert_allclose(paces.of("lne").pace, true[::2] / unit, atol=0.08)
    assert says in paces.typical["lne"]


def test_a_line_raises_no_methods_neighbourhood_scores(make_cohort, stored, rng):
    cohort, points = make_cohort([2] * 60, age=np.arange(60.0)), rng.normal(size=(120, 8))
    line = points * [400, 1, 1, 1, 1, 1, 1, 1]
    design, (task,) = stored(cohort, ["age"], ["lne", "ae"], z=lambda m, _: line if m == "lne" else points)
    outcome = Outcome(task, design)
    pd.testing.assert_frame_equal(outcome.neighbourhoods["lne"], outcome.neighbourhoods["ae"])
    clumps = points + 20 * rng.normal(size=(4, 8)).repeat(30, 0)
    assert neighbourhood_scores(clumps[::5])[0] > neighbourhood_scores(points[::5])[0]


def test_probability_is_for_the_cohorts_share_of_the_classes(make_cohort, stored):
    cohort = make_cohort([2] * 20, dx=["a", "a", "a", "b"] * 5)
    design, (task,) = stored(cohort, ["dx=a,b"], ["ae"], predict=lambda _, y: y * np.log(3))
    outcome = Outcome(task, design)
    rows = outcome.predictions().query("method == 'ae'").groupby("true")[["predicted", "probability"]].mean()
    # No evidence leaves the share of 1 in 4, and evidence of 3 to 1 evens those odds.
    np.testing.assert_allclose(rows, [[0.5, 0.25], [0.75, 0.5]])
    assert "25 % of subjects are b" in prose.probability_note(outcome)


@pytest.mark.parametrize(
    ("methods", "final", "lead"),
    [(["lssl", "lne"], "lssl", "lne"), (["lssl", "ae"], "lssl", "lssl"), (["lssl", "ae"], "vae", "ae")],
)
def test_tests_are_against_lne_or_the_final_model(make_cohort, stored, monkeypatch, methods, final, lead):
    design, (task,) = stored(make_cohort([2] * 16, age=AGES), ["age"], methods)
    monkeypatch.setattr(Design, "lead", property(lambda _: final))
    assert set(Outcome(task, design).comparisons.against) == {lead}


def test_no_page_or_figure_shows_a_scanners_own_name(make_cohort, stored, tmp_path):
    scanners = ["Prisma SN77001"] * 16 + ["Trio SN77002"] * 13 + ["Skyra SN77003"]
    cohort = make_cohort([2] * 30, age=np.arange(30.0) + 50, scanner=scanners)
    targets = ["age", "scanner=trio sn77002,Prisma SN77001"]
    design, tasks = stored(cohort, targets, ["ae"], reference="scanner=Prisma SN77001")
    page = page_of(design, tasks, [f"{task.target}: a score." for task in tasks])
    for text in [page, *(f"{path} {path.read_text('utf-8')}" for path in tmp_path.glob("figures/*"))]:
        assert "sn7700" not in text.casefold()
    assert "scanner=scanner 2,scanner 1: a score" in page
    assert "<th>scanner 1 (n = " in page
    key = pd.read_csv(tmp_path / "tables/by_scanner.csv").groupby("shown_as").scanner.first()
    assert key.tolist() == ["Prisma SN77001", "Trio SN77002", "Skyra SN77003"]


def test_brains_are_written_only_if_they_age_like_the_scans_and_stale_files_go_last(
    make_cohort, stored, rng, tmp_path, monkeypatch
):
    (base, ageing), ages = rng.normal(size=(2, 64, 64, 64)).astype(np.float32), np.array([14.0, 22])
    images = [str(tmp_path / f"{number}.nii") for number in range(8)]
    for image, age in zip(images, AGES[::2], strict=True):
        nibabel.Nifti1Image(base + np.float32(age / 200) * ageing, grid_affine()).to_filename(image)
    design, tasks = stored(make_cohort([2] * 8, age=AGES[::2], image=images), ["age"], ["ae"], folds=1)
    decoded = {"all": ages[:, None, None, None] * ageing}
    monkeypatch.setattr(Design, "model", lambda *_: Mock(encoder=Encoder(), anatomy_steps=0))
    monkeypatch.setattr(pictures, "synthetic_brains", lambda *_: Brains(ages, decoded))
    monkeypatch.setattr(pictures, "of_task", lambda outcome: [])
    old = [tmp_path / "brains/all_age-99.nii.gz", tmp_path / "figures/dx_speeds.svg"]
    mine = tmp_path / "figures/arrows_for_the_poster.svg"
    for path in [*old, mine]:
        path.parent.mkdir(exist_ok=True)
        path.touch()

    with monkeypatch.context() as broken:
        broken.setattr(report, "write_page", Mock(side_effect=OSError("the disk is full")))
        with pytest.raises(OSError, match="full"):
            write_report(design, tasks)
    assert all(path.exists() for path in old)

    assert "correlates at 1.00" in page_of(design, tasks)
    assert not any(path.exists() for path in old)
    assert len(list(tmp_path.glob("brains/*"))) == 4
    change = nibabel.load(tmp_path / "brains/all_less-youngest_age-22.nii.gz")
    np.testing.assert_allclose(change.affine, grid_affine())
    np.testing.assert_allclose(change.get_fdata(), 8 * ageing, atol=1e-4)

    decoded["all"] = rng.normal(size=(2, 64, 64, 64))
    assert "has not learned the anatomy" in page_of(design, tasks)
    assert not (tmp_path / "brains").exists()
    assert {path.name for path in tmp_path.glob("figures/*")} == {mine.name, "arrows.svg"}


def test_the_methods_say_what_a_forecast_was_made_from(make_cohort, stored):
    cohort = make_cohort([2] * 16, conversion=["sMCI", "pMCI"] * 8)
    design, (task,) = stored(cohort, ["conversion=sMCI,pMCI"], ["ae"])
    paragraph = methods_paragraph(design, [Outcome(task, design)])
    assert "first pair of visits during MCI, aligned with no later scan" in paragraph
    assert "were averaged" not in paragraph

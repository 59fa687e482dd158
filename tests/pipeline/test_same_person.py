import numpy as np
import pandas as pd
import pytest
import torch
from monai.data import Dataset
from scipy import ndimage

from lne.pipeline.cohort import Source, read_source
from lne.pipeline.dataset import people_of, read_volume, same_person
from lne.pipeline.errors import RefusalError
from lne.pipeline.preprocess import preprocess
from lne.pipeline.simulate import simulate
from lne.pipeline.train import hold_out


def items_of(folder):
    table = read_source(str(folder))
    return [{"subject": row.subject, "image": read_volume(row.image)} for row in table.itertuples()]


def each_under_its_own_id(items):
    return [item | {"subject": f"{item['subject']}/{number}"} for number, item in enumerate(items)]


def groups(items):
    people = people_of(Dataset(items))
    return sorted(sorted(set(own)) for _, own in people.groupby("person").subject)


def true_groups(items):
    """Subjects are named `head` or `head/anything`."""
    ids = pd.Series(sorted({item["subject"] for item in items}))
    return sorted(list(own) for _, own in ids.groupby(ids.str.split("/").str[0]))


def rescanned(item, subject, rng):
    """The same head a millimetre off, with noise and another contrast."""
    voxels = ndimage.shift(item["image"][0].numpy(), rng.choice([-0.2, 0.2], 3), order=1, mode="nearest")
    voxels = (voxels - voxels.min()) ** 1.3 + rng.normal(0, 0.1, voxels.shape)
    return {"subject": subject, "image": torch.tensor((voxels - voxels.mean()) / voxels.std()).float()[None]}


@pytest.fixture
def heads(released):
    """Two visits each of 14 simulated subjects, all made from one template."""
    return items_of(released / "data")


def test_subjects_made_from_one_template_stay_apart_and_keep_their_numbers(heads, monkeypatch, capsys):
    # Every nearest pair then reaches the volumes, which alone must tell them apart.
    monkeypatch.setattr(same_person, "MIN_COSINE", -0.99)
    assert people_of(Dataset(heads)).person.tolist() == np.repeat(range(14), 2).tolist()
    assert "one person" not in capsys.readouterr().err


def test_heads_that_are_alike_but_for_faint_detail_stay_apart(volumes, monkeypatch):
    monkeypatch.setattr(same_person, "MIN_COSINE", -0.99)
    assert len(groups(items_of(volumes))) == 6


def test_visits_under_different_ids_are_one_person_in_any_order_of_rows(heads, rng, capsys):
    items, said = each_under_its_own_id(heads), []
    for rows in (items, list(rng.permutation(items))):
        assert groups(rows) == true_groups(items)
        said.append([line for line in capsys.readouterr().err.splitlines() if "one person" in line])
    assert said[0] == said[1]
    assert len(said[0]) == 14
    assert said[0][0].startswith(
        "sim0001/0 and sim0001/1 count as one person: their scans show the same brain"
    )


@pytest.mark.parametrize(("ids", "others"), [(2, 2), (3, 3), (6, 13)])
def test_every_id_of_a_person_is_found_from_four_subjects_up(heads, rng, ids, others):
    items = [rescanned(heads[0], f"sim0001/{number}", rng) for number in range(ids)]
    items += heads[2 : 2 + 2 * others]
    assert groups(items) == true_groups(items)


def test_a_person_under_two_ids_is_never_on_both_sides(heads, rng):
    items = heads[:12:2] + [rescanned(item, f"{item['subject']}/again", rng) for item in heads[1:12:2]]
    for seed in range(3):
        validation = hold_out(Dataset(items), 0.5, seed).validation
        assert [len(validation & set(own)) for own in true_groups(items)].count(2) == 3
        assert len(validation) == 6
    marked = [item | {"held_out": item["subject"] in ("sim0001", "sim0002")} for item in items]
    with pytest.raises(RefusalError, match="one person: sim0001, sim0002, sim0001/again, sim0002/again"):
        hold_out(Dataset(marked), 0.5, 0)


def test_subjects_that_share_a_scan_are_named(heads, capsys):
    people_of(Dataset([*heads[:4], heads[0] | {"subject": "copy"}]))
    assert "copy and sim0001 count as one person: they share a scan." in capsys.readouterr().err


def test_only_candidates_and_references_are_read_again(heads):
    volumes = [item["image"] for item in heads[::2]] + [heads[1]["image"]]
    strangers = same_person.signature(volumes[0]).std() * torch.randn(500, same_person.SIGNATURE_SIZE)
    signatures, read = torch.cat([torch.stack([same_person.signature(v) for v in volumes]), strangers]), []
    signatures[15:] += signatures[:15].mean(0)
    matches = same_person.find_matches(
        signatures,
        np.arange(515),
        lambda scan: read.append(scan) or volumes[scan % 14 if scan > 14 else scan],
    )
    assert [match[:2] for match in matches] == [(0, 14)]
    assert len(read) == 2 + same_person.REFERENCE_PEOPLE


def test_the_search_in_strips_finds_what_comparing_every_pair_finds(monkeypatch, rng):
    monkeypatch.setattr(same_person, "STRIP", 7)
    vectors, person = torch.nn.functional.normalize(torch.randn(60, 12)), np.sort(rng.integers(0, 15, 60))
    pairs = [
        (float(vectors[a] @ vectors[b]), a, b) for a in range(60) for b in range(60) if person[a] < person[b]
    ]
    ends = {(end, pair[end]) for pair in pairs for end in (1, 2)}
    best = {max(pair for pair in pairs if pair[end] == row) for end, row in ends}
    expected = [(a, b) for cosine, a, b in sorted(best, reverse=True) if cosine >= same_person.MIN_COSINE]
    assert 0 < len(expected) < len(best)
    assert same_person.candidates(vectors, person) == expected


def test_hashing_finds_similar_signatures_among_a_small_share_of_all_pairs(monkeypatch):
    # A scan meets 16 of 3,000 in a round: about the share that it meets of 50,000.
    for name, value in {"EXHAUSTIVE_SCANS": 0, "STRIP": 8, "REACH": 4}.items():
        monkeypatch.setattr(same_person, name, value)
    vectors = torch.randn(3000, 256)
    vectors[-100:] = 0.8 * vectors[:100] + 0.6 * vectors[-100:]
    found = same_person.candidates(torch.nn.functional.normalize(vectors), np.arange(3000))
    assert sorted(found) == [(row, 2900 + row) for row in range(100)]


def test_the_band_pass_is_a_difference_of_gaussians(rng):
    voxels = rng.normal(size=(64, 64, 64)).astype(np.float32)
    expected = ndimage.gaussian_filter(voxels, 1) - ndimage.gaussian_filter(voxels, 2)
    np.testing.assert_allclose(same_person.band_pass(torch.from_numpy(voxels)), expected, atol=1e-5)


def test_real_visits_preprocessed_apart_are_one_person_and_strangers_are_not(data, tmp_path):
    scans = [*sorted(data.glob("ms/patient01/*T1W.nii.gz")), *sorted(data.glob("ixi/t1/*.nii.gz"))[:2]]
    table = pd.DataFrame({"subject": list("abcd"), "image": scans})
    table.to_csv(tmp_path / "scans.csv", index=False)
    preprocess(tmp_path / "scans.csv", tmp_path / "data", workers=1)
    assert groups(items_of(tmp_path / "data")) == [["a", "b"], ["c"], ["d"]]


def test_fa_maps_preprocessed_apart_are_one_person(tmp_path):
    simulate(tmp_path / "raw", modality="fa", subjects=3, visits=2, spacing=3.0, workers=1)
    table = read_source(str(tmp_path / "raw"))[["image"]].iloc[[0, 1, 2, 4]].assign(subject=list("abcd"))
    table.to_csv(tmp_path / "scans.csv", index=False)
    preprocess(Source(tmp_path / "scans.csv", modality="fa"), tmp_path / "data", workers=1)
    assert groups(items_of(tmp_path / "data")) == [["a", "b"], ["c"], ["d"]]


def test_two_ids_that_are_each_like_a_later_third_are_both_compared_with_it():
    vectors = torch.tensor([[1, 0], [0, 1], [0.8, 0.6]]).float()
    assert same_person.candidates(vectors, np.arange(3)) == [(0, 2), (1, 2)]

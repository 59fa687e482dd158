from itertools import product

import numpy as np
import pytest
import torch
from monai.data import CacheDataset, Dataset
from monai.transforms import Lambdad, RandAffine
from scipy import ndimage

from lne.pipeline.train import PairBatches, PairDataset, RandMoveTogether, even_batches

VISITS = [("a", 3.0), ("b", 0.0), ("a", 0.0), ("alone", 0.0), ("b", 0.5), ("a", 1.0)]


def augmentation(seed=0):
    return RandMoveTogether(shift=4, rotation=2, flip=0.5).set_random_state(seed)


@pytest.fixture
def scans():
    """Every scan is one pattern plus ten times its index."""
    pattern, loads = torch.rand(1, 16, 16, 16), []
    rows = [{"subject": subject, "years": years, "image": i} for i, (subject, years) in enumerate(VISITS)]
    load = Lambdad("image", lambda i: loads.append(i) or pattern + 10 * i, track_meta=False)
    dataset = CacheDataset(rows, load, progress=False)
    dataset.loads = loads
    return dataset


def which(image):
    return int(image.mean() // 10)


def test_every_pair_comes_once_earlier_first_and_each_scan_is_loaded_once(scans):
    found = [
        (p["subject"], which(p["image1"]), which(p["image2"]), p["interval"]) for p in PairDataset(scans)
    ]
    assert found == [("a", 2, 5, 1), ("a", 2, 0, 3), ("a", 5, 0, 2), ("b", 1, 4, 0.5)]
    assert sorted(scans.loads) == list(range(6))


@pytest.mark.parametrize(
    "transform", [augmentation(), RandAffine(1, 0.1, None, 3, padding_mode="border").set_random_state(0)]
)
def test_both_scans_get_the_same_augmentation_and_a_new_one_each_time(scans, transform):
    pairs = PairDataset(scans, transform)
    pair, again = pairs[0], pairs[0]
    assert (pair["image2"] - pair["image1"] - 30).abs().max() < 1e-4
    assert (pair["image1"] - scans[2]["image"]).abs().mean() > 0.1
    assert (pair["image1"] - again["image1"]).abs().mean() > 0.1


@pytest.mark.parametrize("transform", [None, augmentation(), torch.Tensor.zero_])
def test_nothing_done_to_a_pair_or_a_batch_reaches_the_cache(scans, transform):
    before = [item["image"].clone() for item in scans]
    pairs = PairDataset(scans, transform)
    for pair in pairs:
        pair["image1"].zero_()
    PairBatches(pairs)[[0, 1, 2, 3]][0].zero_()
    assert all(torch.equal(item["image"], kept) for item, kept in zip(scans, before, strict=True))


def test_a_batch_holds_each_scan_once_with_one_augmentation_a_subject(scans):
    images, pairs = PairBatches(PairDataset(scans, augmentation()))[[2, 3, 0]]
    assert len(images) == 5
    assert [which(image) for image in images[pairs.first]] == [5, 1, 2]
    assert [which(image) for image in images[pairs.second]] == [0, 4, 5]
    assert (pairs.interval.tolist(), pairs.subject.tolist()) == ([2, 0.5, 1], [0, 1, 0])
    assert pairs.number.tolist() == [2, 3, 0]
    patterns = {which(image): image - 10 * which(image) for image in images}
    for first, second, same in ((0, 2, True), (0, 5, True), (1, 4, True), (0, 1, False)):
        assert torch.allclose(patterns[first], patterns[second], atol=1e-4) == same


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("least", "across"), [(90, False), (0, True)])
def test_the_pairs_are_those_that_the_rules_allow(seed, least, across):
    rng, rows, expected = np.random.default_rng(seed), [], set()
    for subject, visit in product("abcd", range(5)):
        day, scanner = rng.choice([0, 7, 89, 90, 400, 800]), rng.choice(["", "Trio", "Prisma"])
        scan = {"subject": subject, "years": round(day / 365.25, 6), "day": day, "scanner": scanner}
        both = [{"session": f"v{visit}"}, {"session": f"v{visit}b", "repeat_of": f"v{visit}"}]
        rows += [scan | each | {"visit": visit} for each in both if rng.random() < 0.7]
    stands = {(row["subject"], row["visit"]): index for index, row in reversed(list(enumerate(rows)))}
    for i, j in product(stands.values(), repeat=2):
        one, other = rows[i], rows[j]
        changed = {one["scanner"], other["scanner"]} == {"Trio", "Prisma"} and not across
        if one["subject"] == other["subject"] and other["day"] - one["day"] >= max(least, 1) and not changed:
            expected.add((i, j))
    pairs = PairDataset(Dataset(rows), min_interval_days=least, across_scanners=across).pairs
    assert sorted(pair[:2] for pair in pairs) == sorted(expected) != []


@pytest.mark.parametrize(
    ("size", "batches"), [(2, [[0, 1], [2, 3]]), (3, [[0, 1, 2, 3]]), (9, [[0, 1, 2, 3]])]
)
def test_validation_sees_every_pair_and_none_alone(scans, size, batches):
    assert even_batches(PairDataset(scans), size) == batches


@pytest.mark.parametrize("seed", range(4))
def test_the_move_matches_scipy(seed):
    volumes, transform = torch.rand(2, 16, 16, 16), augmentation(seed)
    moved = transform(volumes)
    offset = 7.5 + transform.offset - transform.matrix @ np.full(3, 7.5)
    expected = ndimage.affine_transform(volumes[1].numpy(), transform.matrix, offset, order=1, mode="nearest")
    np.testing.assert_allclose(moved[1], expected, atol=1e-5)


def test_the_flip_is_left_to_right():
    volumes = torch.rand(1, 8, 8, 8)
    torch.testing.assert_close(RandMoveTogether(shift=0, rotation=0, flip=1)(volumes), volumes.flip(1))

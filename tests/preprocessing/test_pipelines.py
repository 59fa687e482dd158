"""The transforms in other people's pipelines."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
import torch
from monai.bundle import ConfigParser
from monai.data import CacheDataset, DataLoader, Dataset, MetaTensor, PersistentDataset, decollate_batch
from monai.transforms import Compose, Invertd, LoadImaged
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lne.preprocessing import (
    GRID_SHAPE,
    PreprocessScand,
    RegisterAffined,
    ResampleToTemplated,
    grid_affine,
    grid_points,
    load_template,
)
from lne.preprocessing.algorithms import brain_extraction

STEPS = ["Denoised", "StripSkulld", "CorrectBiasd", "RegisterAffined", "ResampleToTemplated", "ZScored"]
# In a process of its own, so that the fork does not inherit what other tests' threads have left in this one.
FORKING_SCRIPT = """
import sys, lne, torch
from monai.data import DataLoader

scans = torch.load(sys.argv[1], weights_only=False)
scans[0]  # The parent has used the chain before it forks.
torch.save([batch["image"][0] for batch in DataLoader(scans, num_workers=2, timeout=120)], sys.argv[1])
"""


@pytest.fixture(scope="module")
def chain():
    steps = [{"_target_": f"lne.preprocessing.{name}", "keys": "image"} for name in STEPS]
    load = {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True}
    return ConfigParser({"chain": {"_target_": "Compose", "transforms": [load, *steps]}}).get_parsed_content(
        "chain"
    )


@pytest.fixture(scope="module")
def items(raw):
    return [{"image": path} for path in sorted(raw.rglob("*.nii.gz"))[::2]]


@pytest.fixture
def scratch(monkeypatch):
    """The folder for temporary files. Workers put a socket there, for whose path `tmp_path` is too long."""
    with tempfile.TemporaryDirectory() as name:
        monkeypatch.setattr(tempfile, "tempdir", name)
        monkeypatch.setenv("TMPDIR", name)
        yield Path(name)


def global_state():
    numpy_state = np.random.get_bit_generator().state["state"]
    threads = torch.get_num_threads(), SimpleITK.ProcessObject.GetGlobalDefaultNumberOfThreads()
    return repr(
        (random.getstate(), numpy_state, torch.get_rng_state().tolist(), threads, torch.is_grad_enabled())
    )


def test_threads_forked_workers_and_caches_agree_and_the_process_is_left_as_it_was(
    chain, items, tmp_path, scratch
):
    brain_extraction._extractor.cache_clear()
    stored, before = PersistentDataset(items, chain, tmp_path / "cache"), global_state()
    first = stored[0]["image"]
    assert global_state() == before
    assert torch.equal(stored[0]["image"], first)

    torch.save(Dataset(items, chain), path := tmp_path / "scans.pt")
    subprocess.run([sys.executable, "-c", FORKING_SCRIPT, path], check=True)
    loaded = torch.load(path, weights_only=False)
    threaded = CacheDataset(items, chain, num_workers=2, progress=False)
    assert torch.equal(threaded[0]["image"], first)
    assert [each for each in scratch.iterdir() if not each.name.startswith("pymp-")] == []
    # A worker has one thread, and so adds in another order.
    for ours, item in zip(loaded, threaded, strict=True):
        assert (ours - item["image"]).std() < 1e-3
        np.testing.assert_allclose(ours.affine, grid_affine())
    assert (loaded[0] - loaded[1]).std() > 0.1


def test_invertd_brings_a_map_back_to_where_the_scanner_had_it():
    voxels, affine = load_template()
    voxels, affine = voxels[::2, ::2, ::3], affine @ np.diag([2.0, 2, 3, 1])
    pose = from_matvec(0.9 * Rotation.from_rotvec([10, -5, 8], degrees=True).as_matrix(), [30, -40, 15])
    image = MetaTensor(torch.tensor(voxels)[None], affine=torch.tensor(pose @ affine))
    chain = Compose([RegisterAffined("image"), ResampleToTemplated("image")])
    (item,) = decollate_batch(next(iter(DataLoader(Dataset([{"image": image}], chain)))))
    places = np.array([[31, -22, 12], [-40, 10, 30]])
    balls = [np.linalg.norm(grid_points(GRID_SHAPE, grid_affine()) - each, axis=-1) < 12 for each in places]
    item["map"] = MetaTensor(torch.tensor(np.array(balls)).float())
    for nearest in (True, False):
        back = Invertd("map", chain, "image", nearest_interp=nearest)(item)["map"]
        assert (back.shape[1:], len(back.unique()) == 2, back.applied_operations) == (
            voxels.shape,
            nearest,
            [],
        )
        np.testing.assert_allclose(back.affine, image.affine)
        centres = [ndimage.center_of_mass(each) for each in back.numpy()]
        np.testing.assert_allclose(apply_affine(affine, centres), places, atol=1)


def test_the_whole_chain_inverts_onto_the_raw_scan(items):
    load = LoadImaged("image", ensure_channel_first=True)
    chain, head = Compose([load, PreprocessScand("image")]), load(items[0])["image"]
    item = chain(items[0])
    back = Invertd("map", chain, "image", nearest_interp=False)(item | {"map": item["image"].clone()})["map"]
    np.testing.assert_allclose(back.affine, head.affine)
    back, inside = back[0].numpy(), ndimage.binary_erosion(back[0] > 0, iterations=2)
    fits = {
        (axis, shift): np.corrcoef(np.roll(back, shift, axis)[inside], head[0].numpy()[inside])[0, 1]
        for axis in range(3)
        for shift in (-1, 0, 1)
    }
    assert fits[0, 0] == max(fits.values()) > 0.8

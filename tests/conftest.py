import gc
import logging
import os
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage

from lne.pipeline.cli import commands as cli
from lne.pipeline.dataset import VolumeSettings, write_on_grid
from lne.pipeline.model import Model
from lne.pipeline.preprocess import preprocess
from lne.pipeline.runtime import workers
from lne.pipeline.simulate import simulate
from lne.pipeline.train import train
from lne.preprocessing import Grid, Recipe, read_scan, t1w_transform

ROOT = Path(__file__).parent.parent
# Two workers then have one thread each, as on a cluster, whatever the machine.
os.environ["LOKY_MAX_CPU_COUNT"] = "2"
# A worker that has imported MONAI and prepared the template serves the whole session.
workers.IDLE_SECONDS = 3600


QUICK_FILES = re.compile(
    r"test_(age_head|axis|bids|clustering|cohort|design|diagnoses|dicom|few_subjects|flow|histograms|imports"
    r"|layouts|losses|methods|missing_codes|nifti|pairs|report|sampling|scan_identity|scanners|statistics"
    r"|table_files)"
)
COSTLY_FIXTURES = {"raw", "model", "model_with_axis", "dask", "browser"}


def pytest_configure(config):
    # xdist would start the files with the fewest tests last, and those are among the longest.
    config.option.loadscopereorder = False


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if QUICK_FILES.fullmatch(item.path.stem) and COSTLY_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker("quick")


def pytest_collection_finish():
    gc.freeze()  # No collection need look at the imported libraries again.


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _logging_as_it_was():
    """MONAI's runner gives the root logger a handler for a test's own stream, which is then closed."""
    level, handlers = logging.root.level, logging.root.handlers[:]
    yield
    logging.root.setLevel(level)
    for handler in set(logging.root.handlers) - set(handlers):
        if type(handler) is logging.StreamHandler:
            logging.root.removeHandler(handler)


@pytest.fixture
def record_property(record_property):
    """As text, which is how JUnit files hold it: NumPy's numbers cannot be sent between test processes."""
    return lambda name, value: record_property(name, str(value))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """Real scans. Where LNE_TEST_DATA names them, their absence is a failure, not a skip."""
    folder = Path(os.environ.get("LNE_TEST_DATA", ROOT / "../shared/data"))
    if "LNE_TEST_DATA" not in os.environ and not folder.is_dir():
        pytest.skip("no real scans: set LNE_TEST_DATA")
    return folder.resolve(strict=True)


@pytest.fixture
def released(data, tmp_path):
    """A copy of the folders that format 1 stored, which lie in `released` beside the real scans."""
    copy = shutil.copytree(data.parent / "released/c13f147", tmp_path / "1", copy_function=shutil.copyfile)
    for folder in (copy, *copy.rglob("*/")):
        folder.chmod(0o755)
    return copy


@pytest.fixture
def lne(monkeypatch, capsys):
    """Run the command in this process, and return its exit status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["lne", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def make_volumes():
    """Write a preprocessed folder of textured balls whose hollow centre widens with age."""

    def make(folder, visits=(2, 3, 2, 2, 2, 1), seed=0, alignment="subject", size=64):
        settings = VolumeSettings(Recipe(grid=Grid.of(spatial_size=size)), alignment)
        rng, rows = np.random.default_rng(seed), []
        radius = np.linalg.norm(np.indices((size,) * 3) - (size - 1) / 2, axis=0) * (64 / size)
        for subject, count in enumerate(visits):
            texture, age = 1 + ndimage.gaussian_filter(rng.normal(size=(size,) * 3), 2), rng.uniform(40, 80)
            for visit in range(count):
                ball = texture * np.clip(26 - radius, 0, 1) * np.clip(radius - (age + 1.5 * visit) / 8, 0, 1)
                name = f"{subject}-{visit}.nii.gz"
                voxels = ((ball - ball.mean()) / ball.std()).astype(np.float32)
                write_on_grid(voxels, folder / name, settings.name)
                rows.append((f"00{subject}SECRET", f"v{visit}", name, 1.5 * visit, age + 1.5 * visit))
        table = pd.DataFrame(rows, columns=["subject", "session", "image", "years", "age"])
        table.to_csv(folder / "cohort.csv", index=False)
        return folder

    return make


@pytest.fixture(scope="session")
def volumes(make_volumes, tmp_path_factory):
    return make_volumes(tmp_path_factory.mktemp("volumes"))


@pytest.fixture(scope="session")
def model(volumes, tmp_path_factory):
    """A finished run on the CPU. Tests that write to it take a copy."""
    folder = tmp_path_factory.mktemp("model")
    train(volumes, folder, {"epochs": 3, "batch_size": 2, "device": "cpu"})
    return folder


@pytest.fixture
def out(preprocessed, tmp_path):
    """A copy of `preprocessed` that a test may write to."""
    return shutil.copytree(preprocessed, tmp_path / "out")


@pytest.fixture
def having_seen(model, tmp_path):
    """Return a copy of `model` that says it has seen other scans."""

    def copy(**fingerprints):
        replace(Model.load(model), fingerprints=fingerprints).save(tmp_path / "stranger")
        return tmp_path / "stranger"

    return copy


@pytest.fixture(scope="session")
def model_with_axis(make_volumes, tmp_path_factory):
    """A finished run with enough subjects for an ageing axis, which takes pairs from 30 days up."""
    data, folder = (
        make_volumes(tmp_path_factory.mktemp("ageing"), (2,) * 12, seed=7),
        tmp_path_factory.mktemp("axis"),
    )
    train(data, folder, {"epochs": 1, "batch_size": 5, "device": "cpu", "min_interval_days": 30})
    return folder


@pytest.fixture(scope="session")
def raw(tmp_path_factory):
    """Two simulated subjects with two visits each."""
    folder = tmp_path_factory.mktemp("raw")
    simulate(folder, subjects=2, visits=2, spacing=3.0)
    return folder


@pytest.fixture(scope="session")
def lone_head(raw):
    """The first scan of `raw`, and what the chain makes of it."""
    image = read_scan(raw / pd.read_csv(raw / "cohort.csv").image[0])
    return image, t1w_transform()(image)


@pytest.fixture(scope="session")
def preprocessed(raw, tmp_path_factory):
    folder = tmp_path_factory.mktemp("preprocessed")
    preprocess(raw, folder, workers=2)
    return folder


@pytest.fixture(scope="session")
def dask():
    """A real scheduler with two worker processes, on loopback."""
    # Imported here, as the browser is, so that the GPU's tests need none of the extras.
    from dask import config
    from distributed import LocalCluster

    # Dask would set thread counts in this process's environment, which later tests' commands inherit.
    with (
        config.set({"distributed.nanny.pre-spawn-environ": {}}),
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def browser():
    driver, chromium = shutil.which("chromedriver"), shutil.which("chromium")
    if not (driver and chromium):
        pytest.skip("no chromium and chromedriver on PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = ["disable-background-networking", "disable-component-update", "disable-sync", "disable-quic"]
    as_root = ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in ("headless", "disable-gpu", "no-first-run", "window-size=1280,1400", *quiet, *as_root):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser

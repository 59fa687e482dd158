"""Dask with two worker processes on loopback, and torchrun with two ranks."""

import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch

from lne.pipeline.model import Model
from lne.pipeline.preprocess import preprocess
from lne.pipeline.preprocess.job import KIND
from lne.pipeline.runtime import Workers, cluster
from lne.pipeline.store import claim, file_digest


def test_a_cluster_that_loses_a_worker_midway_gives_a_local_runs_volumes(dask, raw, preprocessed, tmp_path):
    killed, out = [], tmp_path / "out"

    def kill_a_busy_one():
        while not (busy := [address for address, each in dask.scheduler.workers.items() if each.processing]):
            time.sleep(0.1)
        time.sleep(2)
        psutil.Process(
            next(each.pid for each in dask.workers.values() if each.worker_address == busy[0])
        ).kill()
        killed.append((out / "cohort.csv").exists())

    threading.Thread(target=kill_a_busy_one, daemon=True).start()
    preprocess(raw, out, scheduler=dask.scheduler_address)
    assert killed == [False]
    files = [
        path.relative_to(preprocessed)
        for path in preprocessed.rglob("[!.]*.*")
        if ".records" not in path.parts
    ]
    assert len(files) > 20
    assert [file_digest(out / name) for name in files] == [file_digest(preprocessed / name) for name in files]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@pytest.mark.parametrize(
    ("on_dask", "ending"),
    [(True, "SIGINT"), (True, "SIGTERM"), (True, "SIGKILL"), (True, "error"), (False, "SIGKILL")],
)
def test_a_running_job_and_its_children_end_with_their_command(dask, tmp_path, on_dask, ending):
    script, address = (
        Path(__file__).with_name("endless_command.py"),
        dask.scheduler_address if on_dask else "",
    )
    with subprocess.Popen([sys.executable, script, tmp_path, address], stdin=subprocess.PIPE) as command:
        assert eventually((tmp_path / "pids").exists, 120)
        started = [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]
        if ending == "error":
            command.communicate(b"a fault\n")
        else:
            command.send_signal(signal.Signals[ending])
            command.wait()
    try:
        assert eventually(lambda: not living(started))
    finally:
        for process in living(started):
            process.kill()
    with cluster.Cluster(dask.scheduler_address, tmp_path, None) as pool:
        assert pool.submit(abs, -1).result() == 1


def test_a_step_after_the_stop_is_cancelled_and_so_not_recorded_as_a_failure():
    (workers := Workers(1)).stop()
    with pytest.raises(CancelledError):
        workers.submit(abs, -1)


def test_an_address_without_a_scheduler_is_refused_and_nothing_is_written(lne, raw, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    status, _, errors = lne("preprocess", raw, tmp_path / "out", "--scheduler", "inproc://nobody/1/1")
    assert (status, "No Dask scheduler answers" in errors, (tmp_path / "out").exists()) == (2, True, False)


def test_a_second_command_leaves_a_folder_that_is_being_written_alone(lne, raw, preprocessed, tmp_path):
    out = shutil.copytree(preprocessed, tmp_path / "out")
    lock = claim(out, KIND, {})
    (out / ".partial-first").write_text("in progress")
    before = {path: file_digest(path) for path in out.rglob("*")}
    status, _, errors = lne("preprocess", raw, out, "--alignment", "scan")
    assert (status, "Another command is writing" in errors) == (2, True)
    assert {path: file_digest(path) for path in out.rglob("*")} == before
    lock.release()


@pytest.fixture(scope="module")
def two_ranks(volumes, tmp_path_factory):
    out = tmp_path_factory.mktemp("ranks")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run(
        [*torchrun, "--nproc-per-node", "2", Path(__file__).with_name("two_ranks.py"), volumes, out],
        check=True,
    )
    return out


@pytest.mark.parametrize(("method", "shares"), [("lne", [4, 3]), ("simclr", [2, 2]), ("lssl", [2, 2])])
def test_a_step_on_two_ranks_has_the_loss_and_gradients_of_one_process(two_ranks, method, shares):
    for rank, share in enumerate(shares):
        steps = torch.load(two_ranks / f"steps-{rank}.pt")
        (loss, gradients, scans), (expected_loss, expected, _) = (
            steps[method, "shared"],
            steps[method, "alone"],
        )
        assert scans == share
        assert loss.item() == pytest.approx(expected_loss.item(), rel=1e-4)
        assert (gradients - expected).norm() < 1e-3 * expected.norm()


def test_averaged_batch_statistics_equal_those_of_one_process_which_ddp_does_not_give(two_ranks):
    means = torch.load(two_ranks / "means-0.pt")
    torch.testing.assert_close(means["averaged"], means["alone"])
    assert (means["ddp"] - means["alone"]).norm() > 0.5 * means["alone"].norm()


def test_ranks_resume_together_end_with_the_same_weights_and_clusters_and_only_the_first_writes(two_ranks):
    torch.testing.assert_close(*(torch.load(two_ranks / f"end-{rank}.pt") for rank in (0, 1)), rtol=0, atol=0)
    assert pd.read_csv(Model.load(two_ranks / "model-0").folder / "metrics.csv").epoch.tolist() == [1, 2]
    assert not (two_ranks / "model-1").exists()

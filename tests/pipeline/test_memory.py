"""The cache on a small GPU, and running out of memory. The GPU is a mock."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import monai
import pytest
import torch

from lne.models import Encoder
from lne.pipeline.bundle import build_parts
from lne.pipeline.errors import RefusalError
from lne.pipeline.store import file_digest
from lne.pipeline.study.run import schedule
from lne.pipeline.train import scans, train

GIB = 2**30
OPTIONS = ["--epochs", 4, "--batch-size", 2, "--set", "device=cpu"]


class Image:
    """Stands in for a tensor on a device that this machine may not have."""

    def __init__(self, number, device):
        self.number, self.device = number, str(device)

    def to(self, device):
        return Image(self.number, device)


@pytest.mark.parametrize(
    ("gpu_gb", "cache_gb", "on_gpu", "on_host"),
    [(8, None, 0, 1000), (16, None, 0, 1000), (22, None, 768, 232), (80, None, 1000, 0), (16, 0.5, 0, 512)],
)
def test_what_a_gpu_has_no_room_for_is_cached_on_the_host(monkeypatch, gpu_gb, cache_gb, on_gpu, on_host):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (gpu_gb * GIB,) * 2)
    monkeypatch.setattr(scans, "available_bytes", lambda: 32 * GIB)
    read = []

    class Load(monai.transforms.Transform):
        def __call__(self, item):
            read.append(item["image"])
            return {"image": Image(item["image"], "cuda:0")}

    cohort = SimpleNamespace(items=[{"image": number} for number in range(1000)])
    steps = {"preprocessing": monai.transforms.Compose([Load()])}
    overrides = {"cohort": cohort, "train": steps, "device": "cuda:0", "cache_gb": cache_gb}
    (cache,) = build_parts("train.json", overrides, "scans")
    assert [item["image"].device for item in cache._cache] == ["cuda:0"] * on_gpu + ["cpu"] * on_host
    assert [vars(item["image"]) for item in cache] == [{"number": n, "device": "cuda:0"} for n in range(1000)]
    assert len(read) == 1000


def gpu_is_full(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def cublas_finds_no_room(*_):
    raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")


def host_is_full(*_):
    torch.empty(2**60, dtype=torch.uint8)


def python_finds_no_room(*_):
    raise MemoryError


@pytest.mark.parametrize(("failure", "place"), [(gpu_is_full, "GPU"), (host_is_full, "machine")])
def test_training_that_runs_out_of_memory_is_refused_and_keeps_its_epochs(
    lne, model, volumes, tmp_path, monkeypatch, failure, place
):
    run = shutil.copytree(model, tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "backward", failure)
        status, _, errors = lne("train", volumes, run, *OPTIONS)
    assert status == 2
    assert f"The {place} ran out of memory" in errors
    assert "lower batch_size" in " ".join(errors.split())
    for name in ("checkpoints/last.pt", "models/model.pt"):
        assert file_digest(run / name) == file_digest(model / name)


@pytest.mark.parametrize("failure", [gpu_is_full, cublas_finds_no_room, host_is_full, python_finds_no_room])
def test_embedding_that_runs_out_of_memory_is_refused(lne, model, volumes, tmp_path, monkeypatch, failure):
    monkeypatch.setattr(Encoder, "forward", failure)
    status, _, errors = lne("embed", model, volumes, tmp_path)
    assert (status, "ran out of memory" in errors, "Run it again" in errors) == (2, True, True)


def test_a_cache_that_runs_out_of_memory_is_refused_and_other_errors_are_not(volumes, tmp_path, monkeypatch):
    monkeypatch.setattr(monai.transforms.ToDeviced, "__call__", gpu_is_full)
    with pytest.raises(RefusalError, match="lower cache_gb"):
        train(volumes, tmp_path, {"device": "cpu"})
    monkeypatch.setattr(monai.transforms.ToDeviced, "__call__", lambda *_: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError):
        train(volumes, tmp_path, {"device": "cpu"})


def test_a_studys_job_that_runs_out_of_memory_fails_alone(monkeypatch):
    places = [SimpleNamespace(method="lne", fold=fold) for fold in "12"]
    jobs = [SimpleNamespace(steps_left=lambda: 1, place=place) for place in places]
    monkeypatch.setattr(schedule, "run_job", lambda job, _: job is jobs[0] and gpu_is_full())
    with ThreadPoolExecutor(1) as pool:
        pool.size = 1
        ((name, cause),) = schedule.run_jobs(jobs, pool, SimpleNamespace(device="cuda")).items()
    assert name == "lne in fold 1"
    assert ("GPU ran out of memory" in cause, "fewer --workers" in cause) == (True, True)

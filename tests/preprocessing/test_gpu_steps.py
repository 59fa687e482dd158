"""Preprocessing on a GPU gives what it gives on the CPU. A stand-in takes the same route without one."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from lne.pipeline.preprocess.work.gpu import run_on
from lne.preprocessing import (
    Recipe,
    affine_of,
    computing_on,
    finish_visits,
    grid_points,
    judge_scan,
    low_pass,
    read_scan,
    resample,
    sample,
    voxels_of,
)
from lne.preprocessing.algorithms import brain_extraction
from lne.preprocessing.algorithms.device import cached_on_cpu, current_gpu
from lne.preprocessing.algorithms.non_local_means import denoise
from lne.preprocessing.longitudinal.smooth_fit import FieldTerm, SmoothFit

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
AFFINE = np.diag([1.0, 1.5, 2.0, 1.0])
FINE = np.diag([0.3, 0.5, 0.8, 1.0]) + 0.05 * np.eye(4, k=1) * [1, 1, 1, 0]


class Remote(torch.Tensor):
    """A tensor that, like one on a GPU, gives no array and does not mix with the host's."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            if function is torch.Tensor.cpu:
                return args[0].as_subclass(torch.Tensor)
            if isinstance(function, torch.ScriptMethod):
                return function(*(each.as_subclass(torch.Tensor) for each in args)).as_subclass(cls)
            assert function not in (torch.Tensor.numpy, torch.Tensor.__array__)
            assert not any(type(each) is torch.Tensor and each.ndim for each in tree_leaves((args, kwargs)))
        return super().__torch_function__(function, types, args, kwargs)


class StandIn(TorchFunctionMode):
    """What is sent to CUDA becomes `Remote`, but for a network's weights."""

    copies = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.to and args[1] == torch.device("cuda"):
            self.copies += 1
            return args[0].clone().as_subclass(Remote) if len(args) == 2 else args[0]
        return function(*args, **(kwargs or {}))


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=needs_gpu)])
def on_gpu(request):
    """Return what a step gives there, with TF32 and autocast on, and check that it went there."""
    stand_in = StandIn() if request.param == "stand-in" else None

    def copies():
        return stand_in.copies if stand_in else torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    def run(step):
        before = copies()
        rounding = torch.backends.flags(fp32_precision="tf32")
        with (
            stand_in or torch.autocast("cuda"),
            nullcontext() if stand_in else rounding,
            computing_on("cuda"),
        ):
            result = step()
        assert copies() > before
        return result

    yield run
    brain_extraction._extractor.cache_clear()


def smooth_fit(voxels):
    fit = SmoothFit([FieldTerm(voxels - 0.5, 0.7, 1)], [voxels**2], np.array([3.0]), voxels[::-1])
    return np.concatenate([each.ravel() for each in fit.solve(voxels[:, ::-1])])


STEPS = {
    "denoise": denoise,
    "low_pass": lambda voxels: low_pass(voxels, AFFINE, 6.0)[0],
    "sample": lambda voxels: sample(np.array([voxels, -voxels]), AFFINE, grid_points((70, 60, 50), FINE)),
    "spline": lambda voxels: sample(voxels, AFFINE, grid_points((7, 6, 5), FINE), order=3),
    "resample": lambda voxels: resample(voxels, AFFINE, (70, 60, 50), FINE),
    "smooth_fit": smooth_fit,
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_gives_the_cpus_result(name, on_gpu, rng):
    voxels = rng.random((44, 22, 18), np.float32)
    expected, found = STEPS[name](voxels), on_gpu(lambda: STEPS[name](voxels))
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, atol=1e-4 if name == "smooth_fit" else 2e-5)


def test_the_brain_mask_is_the_cpus_and_no_convolution_may_use_tf32(raw, on_gpu):
    head = read_scan(min(raw.rglob("*.nii.gz")))

    def mask():
        return brain_extraction.brain_mask(voxels_of(head), affine_of(head), 160)

    expected = mask()
    assert (on_gpu(mask) != expected).sum() <= 1e-4 * expected.sum()
    graph = brain_extraction._extractor(torch.device("cuda")).model.graph
    names = [each.name for each in torch.ops.aten._convolution.default._schema.arguments]
    convolutions = [
        dict(zip(names, n.inputs(), strict=True)) for n in graph.findAllNodes("aten::_convolution")
    ]
    assert {(c["deterministic"].toIValue(), c["allow_tf32"].toIValue()) for c in convolutions} == {(1, 0)}


@needs_gpu
def test_a_subjects_volumes_and_change_are_the_cpus_and_repeat_exactly(raw):
    heads = [read_scan(path) for path in sorted(raw.rglob("*.nii.gz"))[:2]]

    def finished(place):
        with place:
            scans = {number: judge_scan(head, Recipe()) for number, head in enumerate(heads)}
            return finish_visits(scans, Recipe(), "subject", with_change=True)[1]

    cpu, gpu, again = map(finished, [nullcontext(), computing_on("cuda"), computing_on("cuda")])
    difference = float((gpu.volume.image - cpu.volume.image).std())
    print(f"Note: a z-scored volume differs from the CPU's by {difference:.1e}, as a root mean square")
    assert difference < 2e-3
    assert gpu.verdict.volumes["brain"] == pytest.approx(cpu.verdict.volumes["brain"], abs=5e-5)
    assert torch.equal(gpu.volume.image, again.volume.image)


def test_a_worker_takes_the_gpu_if_there_is_one_and_the_cpu_when_that_is_full(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [run_on(device, current_gpu) for device in (None, "cpu")] == [torch.device("cuda"), None]
    assert run_on(None, cached_on_cpu(current_gpu)) is None

    def fails_on_gpu(message):
        if current_gpu():
            raise RuntimeError(message)
        return "done"

    assert run_on(None, fails_on_gpu, "CUDA out of memory. Tried to allocate 2 GiB") == "done"
    with pytest.raises(RuntimeError, match="illegal"):
        run_on(None, fails_on_gpu, "CUDA error: an illegal memory access was encountered")


@needs_gpu
def test_a_gpu_that_is_really_full_leaves_the_step_to_the_cpu(rng):
    voxels = rng.random((120, 120, 120), np.float32)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        np.testing.assert_array_equal(run_on("cuda", denoise, voxels), denoise(voxels))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)

"""Finding the brain in a T1-weighted head, with deepbet's networks."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import cache

import numpy as np
import torch
from deepbet import BrainExtraction
from deepbet.utils import keep_largest_connected_component, normalize
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform
from torch.nn import functional

from ..errors import UnusableScanError
from .device import current_gpu, on_device
from .masks import foreground

LOCATOR_SIZE = 128
CONVOLUTION_SWITCHES = {10: True, 12: False}
"""`deterministic` and `allow_tf32`, by their places among the arguments of `aten::_convolution`."""


def brain_mask(voxels: np.ndarray, affine: np.ndarray, size: int) -> np.ndarray:
    """Return the brain of an (X, Y, Z) head. `size` is the edge of the cube that the network sees."""
    orientation = io_orientation(affine)
    ras_voxels = torch.from_numpy(np.ascontiguousarray(apply_orientation(voxels, orientation)))
    foreground(ras_voxels.numpy())  # Refuses an empty image.
    try:
        mask = _run_networks(ras_voxels, size)
    except (AssertionError, ValueError) as error:
        raise UnusableScanError("no brain was found: check that this is a T1-weighted head") from error
    return np.ascontiguousarray(apply_orientation(mask, ornt_transform(axcodes2ornt("RAS"), orientation)))


@cache
def _extractor(gpu: torch.device | None) -> BrainExtraction:
    extractor = BrainExtraction(no_gpu=True)
    extractor.model, extractor.bbox_model = (
        _in_float32(network.to(gpu)) if gpu else torch.jit.optimize_for_inference(network)
        for network in (extractor.model, extractor.bbox_model)
    )
    return extractor


def _in_float32(network: torch.nn.Module) -> torch.nn.Module:
    """Return a network whose convolutions on a GPU are repeatable and in float32.

    deepbet's were traced with TF32 allowed. That is an argument in their graph, which no flag overrides.
    """
    frozen = torch.jit.freeze(network)
    for node in frozen.graph.findAllNodes("aten::_convolution"):
        with frozen.graph.insert_point_guard(node):
            for index, value in CONVOLUTION_SWITCHES.items():
                node.replaceInput(index, frozen.graph.insertConstant(value))
    return frozen


@contextmanager
def _as_recorded() -> Iterator[None]:
    """Run TorchScript with no autocast, and compile no kernel, which takes longer than it saves."""
    with torch.jit.optimized_execution(False), torch.autocast("cuda", enabled=False):
        yield


def _resized(voxels: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return functional.interpolate(voxels[None, None], shape, mode="nearest-exact")[0, 0]


@torch.no_grad()
def _run_networks(voxels: torch.Tensor, size: int) -> np.ndarray:
    """Run deepbet's two networks on RAS voxels: one finds the brain's box, the other its outline in there.

    deepbet's public `run_model` gives the same mask but is slower, as `benchmarks/brain_extraction.py` shows.
    It sorts the voxels twice for two quantiles, and cannot run networks that are optimised for inference.
    """
    # A run keeps its box on the extractor; with a shallow copy, threads share only weights.
    extractor, small = copy(_extractor(current_gpu())), _resized(voxels, (LOCATOR_SIZE,) * 3)
    window = np.quantile(small.numpy(), [0.005, 0.995]).tolist()

    def segment(network: torch.nn.Module, cube: torch.Tensor) -> torch.Tensor:
        with _as_recorded() if current_gpu() else nullcontext():
            return (network(normalize(on_device(cube), *window)[None, None])[0, 1] > 0.5).cpu().float()

    rough = keep_largest_connected_component(segment(extractor.bbox_model, small).numpy())
    extractor.bbox = box = extractor.get_bbox_with_margin(torch.from_numpy(rough), voxels.shape, 0.1)
    mask = np.zeros(voxels.shape, bool)
    mask[box] = _resized(
        segment(extractor.model, _resized(voxels[box], (size,) * 3)), mask[box].shape
    ).numpy()
    return extractor.postprocess(mask)

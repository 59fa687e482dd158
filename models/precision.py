"""Full float32 arithmetic, whatever autocast and TF32 settings the caller has.

Two visits' z differ by about 1 %, and a histogram's bin is a small difference of large ramps. Float16 and
TF32 keep three digits of each product, which leaves little of that difference.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import wraps
from typing import Any, ParamSpec

import torch
from torch import Tensor, backends, nn
from torch.nn import functional

P = ParamSpec("P")


def is_recording_graph() -> bool:
    """Tell whether an exporter or compiler is recording. Its graph will run under unknown settings."""
    return torch.jit.is_tracing() or torch.compiler.is_compiling()


class _IeeeFlags:
    """Hold torch's `fp32_precision` flags at "ieee" while any thread is inside. They are the process's.

    The older flags, such as `allow_tf32`, set these too, and reading them raises once the two are mixed.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._restore = threading.RLock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._set()
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if self._inside == 0:
                    self._restore.close()

    def _set(self) -> None:
        # A flag that is not set reads as its parent. Parents go first, so that such a flag stays unset.
        root: Any = backends
        cudnn, mkldnn = root.cudnn, root.mkldnn
        for flag in (root, cudnn, cudnn.conv, root.cuda.matmul, mkldnn, mkldnn.conv, mkldnn.matmul):
            if flag.fp32_precision == "ieee":
                continue
            if flag is mkldnn:  # Assigning to this one would set the root's flag.
                self._restore.enter_context(mkldnn.flags(None, None, None, "ieee"))
            else:
                self._restore.callback(setattr, flag, "fp32_precision", flag.fp32_precision)
                flag.fp32_precision = "ieee"


_FLAGS = _IeeeFlags()


def _without_autocast(device: str) -> AbstractContextManager[Any]:
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off autocast, and the use of TF32 or bfloat16 for float32, until the block ends."""
    flags = nullcontext() if is_recording_graph() else _FLAGS.held()
    with flags, _without_autocast("cpu"), _without_autocast("cuda"), _without_autocast("mps"):
        yield


def _hold_flags_until_backward_ends(_gradient: Tensor) -> None:
    # If the pass fails, torch drops the callback, and that closes the generator behind `held`.
    stack = ExitStack()
    stack.enter_context(_FLAGS.held())
    torch.autograd.Variable._execution_engine.queue_callback(stack.close)


def in_full_precision(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Run `function` under `full_precision`, and its gradient too, which reads the flags when it is taken."""

    # In quotes, because torch.compile fails on these when it evaluates them.
    @wraps(function)
    def wrapped(*arguments: "P.args", **keywords: "P.kwargs") -> Tensor:
        with full_precision():
            result = function(*arguments, **keywords)
        if not is_recording_graph() and result.grad_fn is not None:
            result.register_hook(_hold_flags_until_backward_ends)
        return result

    return wrapped


def convolve_in_float64(
    features: Tensor, weight: Tensor, bias: Tensor | None, stride: int = 1, padding: int = 1, planes: int = 8
) -> Tensor:
    """Convolve with a cubic kernel, from products that no runtime's setting can round.

    They are matrix products because ONNX Runtime has no float64 convolution on a CPU. So many `planes` are
    taken at a time, which keeps the patches small.
    """
    width, padded = weight.shape[-1], functional.pad(features, [padding] * 6)
    shape = [(length - width) // stride + 1 for length in padded.shape[2:]]
    x, y, z = [(length - 1) * stride + 1 for length in shape]
    weights = weight.double().permute(2, 0, 3, 4, 1).flatten(2)
    slabs = []
    for start in range(0, x, planes * stride):
        depth = min((planes - 1) * stride + 1, x - start)
        patches = padded.narrow(2, start, depth + width - 1).double()
        patches = torch.cat([patches[:, :, :, :, tap : tap + z : stride] for tap in range(width)], 1)
        patches = torch.cat([patches[:, :, :, tap : tap + y : stride] for tap in range(width)], 1)
        taps = [weights[tap] @ patches[:, :, tap : tap + depth : stride].flatten(2) for tap in range(width)]
        slabs.append(torch.stack(taps).sum(0).to(features.dtype))
    result = torch.cat(slabs, 2)
    return (result if bias is None else result + bias[:, None]).unflatten(2, shape)


def _is_in_graph() -> bool:
    if torch.jit.is_scripting():
        return True
    else:  # TorchScript compiles only the branch that applies.
        return is_recording_graph()


class ExactConv3d(nn.Conv3d):
    """A convolution that an exported, scripted or compiled graph does in float64."""

    def forward(self, input: Tensor) -> Tensor:
        """Convolve (B, C, X, Y, Z)."""
        if _is_in_graph():
            return convolve_in_float64(input, self.weight, self.bias, self.stride[0], int(self.padding[0]))
        return self._conv_forward(input, self.weight, self.bias)


def exact_product(left: Tensor, right: Tensor) -> Tensor:
    """Return the matrix product, which an exported, scripted or compiled graph does in float64."""
    return (left.double() @ right.double()).to(left.dtype) if _is_in_graph() else left @ right

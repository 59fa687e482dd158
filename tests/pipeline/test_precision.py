"""Autocast and TF32 reach neither z nor its gradient. A CPU stands in for a GPU by rounding as one does."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import partial

import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from torch import backends
from torch.utils._python_dispatch import TorchDispatchMode

from lne.bundles import PACKAGED
from lne.models import (
    Encoder,
    Head,
    ProgressionLoss,
    ProtoNCELoss,
    anatomy_of,
    cluster,
    learn_anatomy,
    networks,
)
from lne.models.contrastive import projector
from lne.pipeline.bundle import WEIGHTS, run_config
from lne.pipeline.dataset import read_volume
from lne.pipeline.model import export, read_encoder
from lne.pipeline.train import train

# The places of each operation's two or three factors among its arguments.
CONVOLUTIONS = {"convolution": (0, 1), "convolution_backward": (0, 1, 2)}
PRODUCTS = {"mm": (0, 1), "bmm": (0, 1), "addmm": (1, 2), "baddbmm": (1, 2), "_euclidean_dist": (0, 1)}


def to_tf32(values):
    """Round float32 to the nearest number with a mantissa of 10 bits."""
    if values.dtype != torch.float32:
        return values
    return ((values.view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)


class TF32(TorchDispatchMode):
    """Round the factors of convolutions and matrix products whenever the flags let CUDA or oneDNN do so."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        if name in CONVOLUTIONS:
            allowed = {backends.cudnn.conv.fp32_precision, backends.mkldnn.conv.fp32_precision}
        else:
            allowed = {backends.cuda.matmul.fp32_precision, backends.mkldnn.matmul.fp32_precision}
        factors = (CONVOLUTIONS | PRODUCTS).get(name, ()) if allowed & {"tf32", "bf16"} else ()
        args = [to_tf32(each) if place in factors else each for place, each in enumerate(args)]
        return operation(*args, **(kwargs or {}))


@contextmanager
def matmul_precision(name):
    """The older way to set the flags, which the newer must not be confused by."""
    torch.set_float32_matmul_precision(name)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")
        backends.cuda.matmul.fp32_precision = backends.mkldnn.matmul.fp32_precision = "none"


@contextmanager
def tf32(allowing=partial(matmul_precision, "high")):  # noqa: B008
    with allowing(), TF32():
        assert (torch.full((1, 1), 1 + 2**-12) @ torch.ones(1, 1)).item() == 1
        yield


ROUNDINGS = {
    "float16": partial(torch.autocast, "cpu", torch.float16),
    "bfloat16": partial(torch.autocast, "cpu", torch.bfloat16),
    "tf32 by the older flags": tf32,
    "tf32 by the newer flags": partial(tf32, partial(backends.flags, fp32_precision="tf32")),
    "a CPU's own flag": partial(tf32, partial(backends.mkldnn.flags, None, None, None, "bf16")),
}


@pytest.fixture(autouse=True)
def _tf32_convolutions_as_by_default(monkeypatch):
    monkeypatch.setattr(backends.cudnn, "allow_tf32", True)


def flags():
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    every = backends, cudnn, cudnn.conv, cudnn.rnn, backends.cuda.matmul, mkldnn, mkldnn.conv, mkldnn.matmul
    return [each.fp32_precision for each in every]


@pytest.fixture(scope="module", params=["the starter's tissue network", "the paper's encoder"])
def bundle(request, data):
    return PACKAGED if "starter" in request.param else data.parent / "released/c13f147/run"


@pytest.fixture(scope="module")
def visits(data, bundle):
    """Two visits of one subject, and their z under the bundle's weights in float64."""
    folder = data.parent / "released/c13f147/data"
    images = torch.stack(
        [read_volume(folder / name) for name in pd.read_csv(folder / "cohort.csv").image[:2]]
    )
    with torch.no_grad():
        return images, encoder_of(bundle).double()(images.double())


def encoder_of(bundle):
    return read_encoder(bundle / WEIGHTS).eval()


def assert_keeps_the_change(z, exact):
    assert z.dtype == torch.float32
    assert (z.diff(dim=0) - exact.diff(dim=0)).norm() < 1e-3 * exact.diff(dim=0).norm()
    assert (z - exact)[:, 0].abs().max() < 1e-3  # In years.


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("rounding", ROUNDINGS)
@torch.no_grad()
def test_the_change_between_visits_is_that_of_float64(bundle, visits, rounding, tuned, monkeypatch):
    if not tuned:
        monkeypatch.setattr(networks, "_is_tuned_for", lambda *_: False)
    images, exact = visits
    with ROUNDINGS[rounding]():
        z = encoder_of(bundle)(images)
    assert_keeps_the_change(z, exact)


def test_batch_statistics_on_the_module_route_keep_the_change(bundle, visits):
    images = visits[0]
    with torch.no_grad():
        exact = encoder_of(bundle).double().train()(images.double())
    assert_keeps_the_change(encoder_of(bundle).train()(images.clone().requires_grad_()), exact)


def results(module, inputs, forward=nullcontext, backward=nullcontext):
    """Return the output, and the gradients of the parameters and of the first input."""
    module, first = deepcopy(module), inputs[0].clone().requires_grad_()
    with forward():
        output = module(first, *inputs[1:])
    with backward():
        output.square().sum().backward()
    return [output, first.grad, *(each.grad for each in module.parameters())]


def case(name):
    z = 5 + torch.randn(6, 1024)
    if name == "encoder":
        return Encoder(), [torch.randn(1, 1, 64, 64, 64)]
    if name == "head":
        torch.nn.init.normal_((head := Head(z[:, None])).output.weight)
        return head, [z[:, None]]
    return {
        "projector": (projector(1024), [z]),
        "proto_nce": (ProtoNCELoss(), [z, [cluster(z, torch.arange(6), 3, seed=0)]]),
        "progression": (Flipped(), [torch.randn(6, 1024), z]),
    }[name]


class Flipped(ProgressionLoss):
    """Take Δz first, since z1 has no gradient."""

    def forward(self, dz, z1):
        return super().forward(z1, dz)


@pytest.mark.parametrize("name", ["encoder", "projector", "head", "proto_nce", "progression"])
def test_values_and_gradients_are_those_of_float32(name):
    module, inputs = case(name)
    expected = results(module, inputs)
    for forward, backward in ((tf32, tf32), (ROUNDINGS["bfloat16"], nullcontext)):
        torch.testing.assert_close(results(module, inputs, forward, backward), expected, rtol=0, atol=0)


def test_anatomy_is_learned_as_in_float32(volumes):
    heads = torch.cat([read_volume(volumes / f"{subject}-0.nii.gz") for subject in (0, 1)])

    def learned(rounding):
        with rounding():
            return learn_anatomy(lambda _: anatomy_of(heads), 2, 0, heads.device).state_dict()

    expected = learned(nullcontext)
    for rounding in (tf32, ROUNDINGS["bfloat16"]):
        torch.testing.assert_close(learned(rounding), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    "setting",
    [
        nullcontext,
        partial(matmul_precision, "medium"),
        partial(backends.flags, fp32_precision="tf32"),
        partial(backends.mkldnn.flags, None, None, None, "bf16"),
    ],
)
def test_the_callers_flags_stay_as_they_were_even_if_a_pass_fails(setting):
    def fail(_):
        raise ZeroDivisionError

    (module, (z,)), outside = case("projector"), flags()
    with setting():
        inside = flags()
        results(module, [z])
        with pytest.raises(RuntimeError, match="shapes"):
            module(z.T)
        z.requires_grad_().register_hook(fail)
        with pytest.raises(ZeroDivisionError):
            module(z).sum().backward()
        assert flags() == inside
    # A flag that was put back as it read, and not as it was, would no longer follow its parent.
    assert flags() == outside


def test_a_thread_that_ends_does_not_bring_tf32_back_for_another():
    (first, (z,)), (second, _) = case("projector"), case("projector")
    entered, may_end, seen = threading.Event(), threading.Event(), []

    def linger(*_):
        entered.set()
        may_end.wait()

    def outlast(*_):
        may_end.set()
        other.result()
        seen.append(backends.cudnn.conv.fp32_precision)

    first[0].register_forward_pre_hook(linger)
    second[0].register_forward_pre_hook(outlast)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(first, z)
        entered.wait()
        second(z)
    assert (seen, backends.cudnn.conv.fp32_precision) == (["ieee"], "tf32")


def test_weights_in_half_precision_are_refused():
    with pytest.raises(ValueError, match="load them in float32"):
        Encoder().bfloat16()(torch.zeros(1, 1, 64, 64, 64, dtype=torch.bfloat16))


def test_training_and_its_ageing_axis_give_the_same_model_under_tf32(make_volumes, tmp_path):
    data = make_volumes(tmp_path / "data", (2,) * 7)
    settings = {"epochs": 1, "batch_size": 4, "device": "cpu"}
    train(data, tmp_path / "plain", settings)
    with ROUNDINGS["tf32 by the newer flags"]():
        train(data, tmp_path / "tf32", settings)
    plain, rounded = (read_encoder(tmp_path / name / WEIGHTS) for name in ("plain", "tf32"))
    assert plain.axis.is_fitted
    torch.testing.assert_close(rounded.state_dict(), plain.state_dict(), rtol=0, atol=0)
    losses = [pd.read_csv(tmp_path / name / "metrics.csv").filter(like="val_") for name in ("plain", "tf32")]
    pd.testing.assert_frame_equal(*losses, check_exact=True)


def test_embedding_under_tf32_gives_float64s_z_and_leaves_the_flags(bundle, visits, released):
    table = released / "data/cohort.csv"
    pd.read_csv(table)[:2].to_csv(table, index=False)
    paths = {"bundle_root": bundle, "dataset_dir": table, "output_dir": released / "new"}
    with tf32():
        before = flags()
        run_config("inference.json", paths | {"device": "cpu"})
        assert flags() == before
    z = pd.read_csv(released / "new/embeddings.csv").filter(regex=r"^z\d").to_numpy("float32")
    assert_keeps_the_change(torch.tensor(z), visits[1])


@torch.no_grad()
def test_an_exported_program_keeps_the_change_under_any_rounding(bundle, visits, tmp_path):
    export(bundle, tmp_path / "encoder.pt2")
    program, (images, exact) = torch.export.load(tmp_path / "encoder.pt2").module(), visits
    for rounding in ("tf32 by the older flags", "bfloat16"):
        with ROUNDINGS[rounding]():
            assert_keeps_the_change(program(images), exact)


def test_a_compiled_encoder_is_one_graph_that_keeps_the_change(bundle, visits):
    with ROUNDINGS["bfloat16"]():
        z = torch.compile(encoder_of(bundle), backend="eager", fullgraph=True)(visits[0])
    assert_keeps_the_change(z, visits[1])


def test_an_onnx_file_takes_any_batch_and_has_no_path_and_no_product_that_tf32_could_round(
    lne, bundle, visits, tmp_path
):
    path, (images, exact) = tmp_path / "encoder.onnx", visits
    assert [lne("export", bundle, path)[0] for _ in range(2)] == [0, 2]
    assert str(PACKAGED.parent.parent).encode() not in path.read_bytes()
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    products = [node for node in graph.node if node.op_type in ("Conv", "MatMul", "Gemm", "Einsum")]
    assert {types[node.output[0]] for node in products} == {onnx.TensorProto.DOUBLE}
    session = onnxruntime.InferenceSession(path)
    one, three = (session.run(["pred"], {"image": images[rows].numpy()})[0] for rows in ([0], [1, 0, 1]))
    assert_keeps_the_change(torch.tensor(three[1:]), exact)
    torch.testing.assert_close(torch.tensor(one).double(), exact[:1], atol=1e-3, rtol=0)

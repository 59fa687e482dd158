"""The route that a GPU takes. What can be checked of it without one is checked under a CPU's autocast."""

from copy import deepcopy

import pandas as pd
import pytest
import torch
from monai.data import Dataset
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from lne.models import Autoencoder, Decoder, Encoder, LNELoss, ProgressionLoss, ProtoNCELoss, cluster
from lne.pipeline.bundle import run_config
from lne.pipeline.dataset import VolumeSet
from lne.pipeline.model import Model
from lne.pipeline.predict import predict
from lne.pipeline.train import PairBatches, PairDataset, RandMoveTogether, prepare_pairs

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def step_on(device):
    rows = [
        {"subject": i // 2, "years": i % 2, "image": torch.randn(1, 64, 64, 64, device=device)}
        for i in range(4)
    ]
    batches = PairBatches(PairDataset(Dataset(rows), RandMoveTogether(shift=4, rotation=2, flip=0.5)))
    network = Autoencoder(Encoder(), Decoder()).to(device)
    weights = {"lambda_proto": 1, "lambda_prog": 1, "other_subjects_only": True}
    loss = LNELoss(proto_nce=ProtoNCELoss(), progression=ProgressionLoss(), **weights)
    loss.clusterings = [cluster(torch.randn(2, 1024), torch.arange(2), 2, seed=0).to(device)]

    def step():
        images, pairs = prepare_pairs(batches[[0, 1]], device, non_blocking=True)
        with torch.autocast(device):
            encoded = network(images)
            total = loss(encoded, pairs)
        return encoded, loss.latest | {"loss": total}

    return step


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.overloadpacket.__name__)
        return operation(*args, **(kwargs or {}))


def test_under_mixed_precision_z_and_the_losses_stay_float32_and_no_value_is_read_back():
    step = step_on("cpu")
    # Fake tensors have types and shapes but no values, and a CPU is slow in half precision.
    with FakeTensorMode(allow_non_fake_inputs=True), Operations() as operations:
        encoded, terms = step()
    assert {value.dtype for value in (*encoded, *terms.values())} == {torch.float32}
    assert "upsample_trilinear3d" in operations.names
    assert not operations.names & {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal"}


@needs_gpu
def test_a_step_never_waits_for_the_gpu():
    step = step_on("cuda")
    step()[1]["loss"].backward()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = step()[1]["loss"]
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@needs_gpu
@pytest.mark.parametrize("anatomy_steps", [0, 20])
def test_training_picks_the_gpu_and_its_model_embeds_alike_on_a_cpu(volumes, tmp_path, anatomy_steps):
    paths = {"dataset_dir": volumes, "bundle_root": tmp_path / "model"}
    parser = run_config("train.json", {**paths, "epochs": 2, "anatomy_steps": anatomy_steps}).parser
    assert parser.get_parsed_content("scans")[0]["image"].is_cuda
    assert parser.get_parsed_content("train::trainer").amp
    for device in ("cpu", "cuda"):
        run_config("inference.json", {**paths, "output_dir": tmp_path / device, "device": device})
    tables = [pd.read_csv(tmp_path / device / "embeddings.csv") for device in ("cpu", "cuda")]
    pd.testing.assert_frame_equal(*tables, atol=1e-3)


@needs_gpu
def test_the_change_in_z_on_a_gpu_is_that_in_float64_though_tf32_and_autocast_are_on(volumes):
    encoder, images = Model.load("starter").encoder, VolumeSet.of(volumes).read([0, 1])
    with torch.no_grad():
        exact = deepcopy(encoder).double()(images.double()).diff(dim=0)
        with torch.autocast("cuda"), torch.backends.flags(fp32_precision="tf32"):
            change = deepcopy(encoder).cuda()(images.cuda()).cpu().diff(dim=0)
    assert (change - exact).norm() < 0.01 * exact.norm()


@needs_gpu
def test_raw_scans_get_the_same_predictions_on_a_gpu(raw, tmp_path):
    cpu, gpu = (predict(Model.load("starter", each), raw, tmp_path / each) for each in ("cpu", "cuda"))
    assert gpu.status.tolist() == cpu.status.tolist() == ["ok"] * 4
    limits = pd.Series({"brain_age": 0.1, "pace": 0.05, "brain_change": 0.01, "ventricle_change": 0.1})
    differences = (gpu[limits.index] - cpu[limits.index]).abs().max(skipna=False)
    listed = ", ".join(f"{name} {value:.4f}" for name, value in differences.items())
    print(f"Note: the largest differences from the CPU's predictions are {listed}")
    assert (differences < limits).all()

"""Run by torchrun: a step on two ranks beside the same step in one process, then the multi-GPU config."""

import sys
from copy import deepcopy
from types import SimpleNamespace

import torch
from monai.bundle import ConfigWorkflow
from monai.data import Dataset
from torch.nn.parallel import DistributedDataParallel

from lne.bundles import PACKAGED
from lne.models import Encoder, build_method, cluster
from lne.pipeline.bundle import packaged_config
from lne.pipeline.dataset import LoadVolumed
from lne.pipeline.train import PairBatches, PairDataset, PairedScans, RandMoveTogether, ranks
from lne.preprocessing import T1W

data, out = sys.argv[1:]
ranks.join_ranks("cpu")
pairs = PairDataset(
    Dataset(PairedScans(data).items, LoadVolumed("image")), RandMoveTogether(shift=4, rotation=2, flip=0.5)
)
steps = {}
# The last batch has one subject, whom both ranks then hold.
for name, numbers in (("lne", [0, 1, 2, 4]), ("simclr", [0, 4]), ("lssl", [0])):
    torch.manual_seed(0)
    start = {"histogram_levels": T1W.histogram_levels, "pretrained": False}
    method = build_method(name, Encoder(), packaged_config("train.json") | start)
    # With fixed statistics, batch norm is the same on a share as on the whole.
    network, loss = method.network.eval(), method.loss
    loss.clusterings = [cluster(torch.randn(len(pairs), 1024), torch.arange(len(pairs)), 3, seed=0)]
    for kind, batches in (("shared", ranks.SharedBatches), ("alone", PairBatches)):
        pairs.transform.set_random_state(0)
        images, target = batches(pairs, together=method.moves_together)[numbers]
        network.zero_grad()
        value = loss(
            ranks.GatheringInferer()(images, network) if kind == "shared" else network(images), target
        )
        value.backward()
        if kind == "shared":
            ranks.AveragingHandler.gradients(SimpleNamespace(network=network))
        gradients = torch.cat([each.grad.flatten() for each in network.parameters() if each.grad is not None])
        steps[name, kind] = value.detach(), gradients, len(images[0] if kind == "shared" else images)
torch.save(steps, f"{out}/steps-{ranks.rank()}.pt")

# The first batch norm's running mean after a step on two scans, one on each rank.
torch.manual_seed(0)
own, images, start = (
    ranks.rank(),
    torch.randn(2, 1, 64, 64, 64) + torch.arange(2).view(2, 1, 1, 1, 1),
    Encoder(),
)
encoders = {name: deepcopy(start) for name in ("alone", "averaged", "ddp")}
with torch.no_grad():
    encoders["alone"](images)
    encoders["averaged"](images[own, None])
    ranks.AveragingHandler.statistics(SimpleNamespace(network=encoders["averaged"]))
    DistributedDataParallel(encoders["ddp"])(images[own, None])
torch.save({name: e.blocks[0].norm.running_mean for name, e in encoders.items()}, f"{out}/means-{own}.pt")

configs = [str(PACKAGED / "configs" / name) for name in ("train.json", "multi_gpu_train.json")]
# Each rank is given a folder of its own, to show that only the first writes.
settings = {"bundle_root": f"{out}/model-{own}", "dataset_dir": data, "batch_size": 2, "device": "cpu"}
for epochs in (1, 2):
    workflow = ConfigWorkflow(configs, workflow_type="train", epochs=epochs, **settings)
    workflow.initialize()
    workflow.run()
network, loss = map(workflow.parser.get_parsed_content, ("network", "loss"))
torch.save([network.state_dict(), [*map(list, loss.clusterings)]], f"{out}/end-{own}.pt")
workflow.finalize()

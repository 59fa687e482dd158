"""What defines each way of pretraining."""

import math
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import normalize

from lne.models import (
    ClusterBatchSampler,
    Encoded,
    Encoder,
    Pairs,
    RandomBatchSampler,
    build_method,
    cluster,
    describe,
    method_names,
    methods,
)
from lne.models.contrastive import Projected
from lne.models.methods.vae import Posterior
from lne.pipeline.train import method_defaults
from lne.preprocessing import T1W

# Subject 0 has the scans 0 to 2, subject 1 the scans 3 and 4, and subject 2 the scans 5 and 6.
OWNERS = [0, 0, 0, 1, 1, 2, 2]
PAIRS = Pairs(
    *map(
        torch.tensor, ([0, 0, 1, 3, 5], [1, 2, 2, 4, 6], [1.0, 2.5, 1.5, 2.0, 1.0], [0, 0, 0, 1, 2], range(5))
    )
)
BOTH_WAYS = [(int(a), int(b)) for ends in (PAIRS[:2], PAIRS[1::-1]) for a, b in zip(*ends, strict=True)]


class StandIn(nn.Linear):
    size, latent_size, latent_shape, network, measures_tissue = 64, 1024, (16, 4, 4, 4), None, False


def built(name, encoder=None, **settings):
    """A linear encoder of five numbers stands in where the volumes do not matter."""
    encoder = encoder or (Encoder() if name == "lne" else None)
    start = {"histogram_levels": T1W.histogram_levels, "pretrained": False}
    return build_method(name, encoder or StandIn(5, 1024), method_defaults() | start | settings)


def projected():
    return Projected(torch.randn(7, 1024), normalize(torch.randn(7, 128)), normalize(torch.randn(7, 128)))


def slow_info_nce(output, keys, owners, temperature):
    terms = []
    for anchor, partner in BOTH_WAYS:
        others = [key for key, owner in zip(keys, owners, strict=True) if owner != OWNERS[anchor]]
        scores = [
            math.exp(output.query[anchor] @ key / temperature) for key in (output.key[partner], *others)
        ]
        terms.append(-math.log(scores[0] / sum(scores)))
    return np.mean(terms)


@pytest.mark.parametrize(
    ("name", "terms", "by_cluster"),
    [
        ("lne-paper", {"reconstruction", "proto_nce", "progression"}, True),
        ("lne-star", {"reconstruction", "progression"}, False),
        ("lne-star-proto", {"reconstruction", "proto_nce", "progression"}, False),
        ("lne-star-sampler", {"reconstruction", "progression"}, True),
        ("ae", {"reconstruction"}, False),
        ("lssl", {"reconstruction", "direction"}, False),
    ],
)
def test_each_autoencoder_has_its_terms_and_its_sampler(name, terms, by_cluster):
    method, output = built(name), Encoded(torch.randn(7, 1024), torch.rand(7))
    method.loss.clusterings = [cluster(output.z, PAIRS.first, 2, seed=0)]
    found = method.loss.terms(output, PAIRS)
    assert found.pop("loss").item() == pytest.approx(sum(found.values()).item())
    assert set(found) == terms
    assert (method.sampler is ClusterBatchSampler) == by_cluster
    assert method.clusters == (by_cluster or "proto_nce" in terms)
    assert method.moves_together


def test_lne_is_the_papers_three_losses_and_the_anchor_on_batches_by_cluster():
    encoder, output = Encoder(), Encoded(torch.randn(7, 1024), torch.rand(7))
    ours, paper = built("lne", encoder, lambda_anchor=3), built("lne-paper")
    with torch.no_grad():
        encoder.blocks[3].conv.weight *= 1.1
    ours.loss.clusterings = paper.loss.clusterings = [cluster(output.z, PAIRS.first, 2, seed=0)]
    terms = paper.loss.terms(output, PAIRS)
    expected = terms["loss"]
    assert ours.loss(output, PAIRS).item() == pytest.approx(expected.item() + 3 * 0.1**2)
    assert (ours.sampler, ours.ageing_axis) == (ClusterBatchSampler, True)
    assert (paper.sampler, paper.ageing_axis) == (ClusterBatchSampler, False)


@pytest.mark.parametrize("name", ["ae", "simclr", "moco", "scratch"])
def test_a_plus_gives_any_method_the_start_the_anchor_and_the_axis_of_lne(name):
    methods = []
    for each in ("lne", f"{name}+"):
        torch.manual_seed(0)
        methods.append(built(each, Encoder(), lambda_anchor=3))
    ours, theirs = methods
    torch.testing.assert_close(theirs.network.encoder.state_dict(), ours.network.encoder.state_dict())
    assert (theirs.ageing_axis, built(name).ageing_axis) == (True, False)
    with torch.no_grad():
        theirs.network.encoder.blocks[3].conv.weight *= 1.1
    # Weight decay would move an untrained encoder that the anchor gave a gradient.
    loss = theirs.loss.anchored({"loss": torch.ones(())})["loss"]
    assert loss.item() == pytest.approx(1 + 0.03 * (name != "scratch"))


def test_the_papers_model_takes_neighbours_from_a_pairs_own_subject():
    # Each subject moves along its own axis, and is far from the others.
    z = 100 * torch.eye(3)[OWNERS] + torch.eye(3)[OWNERS] * torch.arange(7.0)[:, None]
    output, terms = Encoded(z, torch.zeros(7)), {}
    for name in ("lne", "lne-paper"):
        terms[name] = built(name, neighbours=1, lambda_proto=0, other_subjects_only=True).loss.terms(
            output, PAIRS
        )["progression"]
    assert terms == pytest.approx({"lne": 1, "lne-paper": 2 / 5})


def test_lssl_has_one_direction_for_all_and_learns_it():
    method = built("lssl")
    direction = dict(method.network.named_parameters())["direction"]
    true = normalize(torch.randn(1, 1024))
    output = Encoded(torch.randn(3, 1024)[OWNERS] + torch.arange(7.0)[:, None] * true, torch.zeros(7))
    assert method.loss(output, PAIRS).item() == pytest.approx(
        1 - (normalize(direction[None]) @ true.T).item(), abs=1e-5
    )
    optimizer = torch.optim.Adam(method.network.parameters(), 5e-4)
    for _ in range(30):
        optimizer.zero_grad()
        method.loss(output, PAIRS).backward()
        optimizer.step()
    assert method.loss(output, PAIRS) < 0.1
    assert method.loss(output._replace(z=-output.z), PAIRS) > 1.9


def test_the_vaes_divergence_is_torchs():
    output = Posterior(torch.randn(7, 1024), torch.randn(7, 1024), torch.rand(7))
    each = kl_divergence(Normal(output.z, (output.log_variance / 2).exp()), Normal(0, 1)).sum(1) / 64**3
    expected = np.mean([2 * (output.error + 3 * each)[scan] for scan, _ in BOTH_WAYS])
    assert built("vae", kl_weight=3).loss(output, PAIRS).item() == pytest.approx(expected)


def test_the_vae_decodes_a_draw_in_training_and_the_mean_otherwise():
    network, codes = built("vae", Encoder()).network, []
    network.decoder.register_forward_pre_hook(lambda _, inputs: codes.append(inputs[0].detach()))
    images = torch.randn(2, 1, 64, 64, 64)
    with torch.no_grad():
        output = network(images)
        assert ((codes[0] - output.z) / (output.log_variance / 2).exp()).std() == pytest.approx(1, abs=0.05)
        assert torch.equal(network.eval()(images).z, codes[1])


def test_simclr_contrasts_a_partner_with_other_subjects_only():
    output, method = projected(), built("simclr", temperature=0.3)
    assert method.loss(output, PAIRS).item() == pytest.approx(slow_info_nce(output, output.key, OWNERS, 0.3))
    own = method.network(torch.randn(7, 5))
    assert own.key.requires_grad
    assert torch.equal(own.key, own.query)


def test_mocos_queue_holds_the_latest_keys_as_further_negatives():
    method, keys, owners = built("moco", queue_size=10), [], []
    for _ in range(4):
        output = projected()
        expected = slow_info_nce(output, [*output.key, *keys], OWNERS + owners, 0.2)
        unmasked = slow_info_nce(output, [*output.key, *keys], OWNERS + [None] * len(keys), 0.2)
        assert method.loss.terms(output, PAIRS, held_out=True)["loss"].item() == pytest.approx(unmasked)
        assert method.loss(output, PAIRS).item() == pytest.approx(expected)
        keys, owners = [*output.key, *keys][:10], (OWNERS + owners)[:10]
    assert torch.equal(method.network.state_dict()["queue.keys"], torch.stack(keys))


def test_byol_is_two_less_twice_the_cosine_to_the_partners_target():
    output = projected()
    expected = np.mean([2 - 2 * output.query[a] @ output.key[b] for a, b in BOTH_WAYS])
    assert built("byol").loss(output, PAIRS).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["moco", "byol"])
def test_the_target_gets_no_gradient_and_trails_the_encoder(name):
    method, scans = built(name, momentum=0.9), torch.randn(7, 5)
    network, target = method.network, method.network.target.copy[0]
    output = network(scans)
    assert not output.key.requires_grad
    method.loss(output, PAIRS).backward()
    for key, each in network.named_parameters():
        assert (each.grad is None) == key.startswith("target."), key
    before = deepcopy(target.weight)
    torch.optim.SGD(network.parameters(), 1.0).step()
    assert not torch.equal(network.encoder.weight, before)
    network.eval()(scans)
    assert torch.equal(target.weight, before)
    network.train()(scans)
    torch.testing.assert_close(target.weight, 0.9 * before + 0.1 * network.encoder.weight)


@pytest.mark.parametrize("name", ["simclr", "moco", "byol"])
def test_a_contrastive_method_learns_to_know_a_subject_again(name):
    # Three numbers tell the subjects apart, and two larger ones are each scan's own.
    method = built(name, momentum=0.9)
    optimizer = torch.optim.Adam(method.network.parameters(), 5e-4, fused=True)
    for _ in range(60):
        optimizer.zero_grad()
        method.loss(method.network(torch.cat([torch.eye(3)[OWNERS], torch.randn(7, 2)], 1)), PAIRS).backward()
        optimizer.step()
    output = method.network(torch.cat([torch.eye(3)[OWNERS], torch.randn(7, 2)], 1))
    similarity = (output.query @ output.key.T).fill_diagonal_(-1)
    assert [OWNERS[scan] for scan in similarity.argmax(1)] == OWNERS
    assert not method.moves_together


def test_random_batches_repeat_no_pair_and_follow_the_seed():
    sampler, epochs = RandomBatchSampler(23, 5), []
    for seed in (1, 1, 2):
        sampler.update([], seed)
        epochs.append(list(sampler))
    assert epochs[0] == epochs[1] != epochs[2]
    assert np.shape(epochs[0]) == (len(ClusterBatchSampler(23, 5)), 5)
    assert len(np.unique(epochs[0])) == 20


def test_a_new_file_is_a_new_method(tmp_path, monkeypatch):
    source = '"""Mine."""\nfrom . import lssl\ndef build(encoder, *, lambda_prog, own=2):\n'
    (tmp_path / "my_own.py").write_text(
        source + "    return lssl.build(encoder, lambda_direction=own * lambda_prog)"
    )
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    assert "my-own" in method_names()
    assert describe("my-own") == "Mine."
    assert built("my-own", lambda_prog=3).loss.lambda_direction == 6

from copy import deepcopy

import pytest
import torch
from monai.data import MetaTensor
from plain import plain_decoder, plain_encoder
from torch import nn
from torch.nn import functional

from lne.models import Decoder, Encoder
from lne.models.tuned.patches import patch_moments


def twins():
    """Our networks and the plain ones with the same weights, some of whose norms have negative scales."""
    ours, plain = nn.Sequential(Encoder(), Decoder()), nn.Sequential(plain_encoder(), plain_decoder())
    for module in ours.modules():
        if isinstance(module, nn.BatchNorm3d):
            for tensor in (module.weight, module.bias, module.running_mean):
                nn.init.normal_(tensor, std=0.7)
            nn.init.uniform_(module.running_var, 0.5, 2)
    weights = [each for name, each in ours.state_dict().items() if ".axis." not in name]
    plain.load_state_dict(dict(zip(plain.state_dict(), weights, strict=True)))
    return ours, plain


def heads(count):
    """Smooth, with the constant background that makes ties in the pooling, and one side cut by the edge."""
    images = functional.interpolate(torch.randn(count, 1, 16, 16, 16), scale_factor=4, mode="trilinear")
    images[:, :, :12] = images[:, :, :, 50:] = -0.6
    return images


def results(network, images):
    z = network[0](images)
    decoded = network[1](z)
    ((decoded - images).square().mean() + z.square().mean()).backward()
    statistics = [each for name, each in network.named_buffers() if ".axis." not in name]
    return [z, decoded, *statistics], [parameter.grad for parameter in network.parameters()]


def assert_near(ours, plain, relative, floor):
    for index, (a, b) in enumerate(zip(ours, plain, strict=True)):
        assert (a - b).double().norm() <= relative * b.double().norm() + floor, index


def test_the_size_is_the_papers():
    assert sum(p.numel() for part in (Encoder(), Decoder()) for p in part.parameters()) == 202_081


@pytest.mark.parametrize(("count", "training"), [(1, True), (5, True), (2, False)])
def test_float32_outputs_statistics_and_gradients_match_the_plain_network(count, training):
    images = heads(count)
    (values, gradients), (plain_values, plain_gradients) = (
        results(n.train(training), images) for n in twins()
    )
    assert values[0].shape == (count, 1024)
    assert_near(values, plain_values, 1e-5, 0)
    # Rounding can pick the other of two near-equal maxima. The floor is for the biases that a norm cancels.
    assert_near(gradients, plain_gradients, 1e-2, 1e-4 * max(g.norm() for g in plain_gradients))


@pytest.mark.parametrize(("count", "training"), [(1, False), (3, False), (2, True)])
@torch.no_grad()
def test_without_gradients_z_matches_the_plain_network(count, training):
    images = heads(count)
    ours, plain = (network[0].train(training)(images) for network in twins())
    assert_near(ours, plain, 1e-5, 0)


def test_in_float64_the_rearrangement_is_exact():
    images = heads(2).double()
    (values, gradients), (plain_values, plain_gradients) = (results(n.double(), images) for n in twins())
    assert_near(values + gradients, plain_values + plain_gradients, 1e-9, 1e-11)


def test_the_module_route_gives_the_same_z_and_a_gradient_for_saliency():
    (encoder, _), (plain, _) = (network.eval() for network in twins())
    images, again = heads(1).add(0.01 * torch.randn(1, 1, 64, 64, 64)).expand(2, -1, -1, -1, -1, -1)
    images, again = images.clone().requires_grad_(), again.clone().requires_grad_()
    z, expected = encoder(images), plain(again)
    (z.sum() + expected.sum()).backward()
    assert_near([z, images.grad], [expected, again.grad], 1e-2, 0)


def test_a_cumulative_average_of_statistics_matches():
    ours, plain = (network[0] for network in twins())
    batches = [heads(2), heads(2) + 1]
    for encoder in (ours, plain):
        torch.optim.swa_utils.update_bn(batches, encoder)
    assert_near(list(ours.blocks.buffers()), list(plain.buffers()), 1e-5, 0)


@torch.no_grad()
def test_a_scans_z_does_not_depend_on_its_batch():
    encoder, images = Encoder().eval(), heads(3)
    torch.testing.assert_close(encoder(images[2:]), encoder(images)[2:])


@torch.no_grad()
def test_a_meta_tensor_gives_a_plain_z():
    encoder, images = Encoder().eval(), heads(2)
    z = encoder(MetaTensor(images))
    assert type(z) is torch.Tensor
    assert torch.equal(z, encoder(images))


@torch.no_grad()
def test_the_encoder_exports():
    encoder, images = Encoder().eval(), heads(2)
    exported = torch.export.export(deepcopy(encoder), (images,)).module()
    torch.testing.assert_close(exported(images), encoder(images))


def test_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"\(B, 1, 64, 64, 64\), got \(2, 1, 32, 32, 32\)"):
        Encoder()(torch.zeros(2, 1, 32, 32, 32))


@pytest.mark.parametrize("shape", [(4, 6, 5), (7, 3, 8)])
def test_patch_moments_match_the_patches_written_out(shape):
    images = torch.randn(3, 1, *shape, dtype=torch.float64) + 2
    patches = functional.pad(images, (1,) * 6).unfold(2, 3, 1).unfold(3, 3, 1).unfold(4, 3, 1).reshape(-1, 27)
    mean, covariance = patch_moments(images)
    torch.testing.assert_close(mean, patches.mean(0))
    torch.testing.assert_close(covariance, patches.T.cov(correction=0))

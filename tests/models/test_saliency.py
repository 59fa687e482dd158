"""Hooks, and the tools that are built on them, see what they see in a plain PyTorch network."""

from copy import deepcopy

import pytest
import torch
from captum.attr import DeepLift, LayerGradCam
from monai.visualize import GradCAM
from plain import plain_encoder
from torch import nn

from lne.models import Decoder, Encoder
from lne.pipeline import Model


@pytest.fixture
def twins():
    ours, plain = Encoder().eval(), nn.Sequential(*map(deepcopy, plain_encoder())).eval()
    plain.load_state_dict(dict(zip(plain.state_dict(), ours.blocks.state_dict().values(), strict=True)))
    for module in plain.modules():
        module.inplace = False
    return ours, plain


@pytest.fixture
def image():
    return nn.functional.interpolate(torch.randn(1, 1, 16, 16, 16), scale_factor=4, mode="trilinear")


def third_norm(network):
    return [each for each in network.named_modules() if isinstance(each[1], nn.BatchNorm3d)][2]


def assert_alike(ours, plain):
    assert plain.std() > 0
    assert (ours - plain).norm() < 1e-2 * plain.norm()


def test_monais_grad_cam_gives_the_plain_networks_map(twins, image):
    assert_alike(*(GradCAM(each, third_norm(each)[0])(image, class_idx=341) for each in twins))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_captum_gives_the_plain_networks_maps(twins, image):
    assert_alike(*(LayerGradCam(each, third_norm(each)[1]).attribute(image, target=341) for each in twins))
    assert_alike(*(DeepLift(each).attribute(image, target=341).detach() for each in twins))


@torch.no_grad()
def test_a_hook_keeps_the_output_that_it_saw_and_may_replace_it(twins, image):
    seen = []
    for network in twins:
        third_norm(network)[1].register_forward_hook(lambda _, __, output: seen.append(output) or -output)
    assert_alike(*(network(image) for network in twins))
    assert_alike(*seen)


@torch.no_grad()
def test_a_hook_on_all_modules_sees_every_convolution(image):
    called, network = [], nn.Sequential(Encoder(), Decoder()).eval()
    with nn.modules.module.register_module_forward_pre_hook(lambda module, _: called.append(module)):
        network(image)
    assert sum(isinstance(module, nn.Conv3d) for module in called) == 9


def test_the_starters_layers_give_maps_and_its_gradient_tells_a_small_change(image):
    encoder = Model.load("starter").encoder.double()
    image, change = image.double().requires_grad_(), 1e-7 * image.flip(2).double()
    assert GradCAM(encoder, "network.mapper.cells")(image.detach(), class_idx=0).std() > 0
    (gradient,) = torch.autograd.grad(encoder(image)[0, 0], image)
    moved = encoder(image + change)[0, 0] - encoder(image)[0, 0]
    assert (gradient * change).sum().item() == pytest.approx(moved.item(), rel=1e-3)

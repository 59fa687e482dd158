"""The paper's encoder and decoder. The encoder can also hold any other network.

The modules say what is computed. On a CPU, `forward` gets the same numbers by the faster route in `tuned`,
unless a layer has a hook: that route does not call the layers.
"""

import math
from itertools import pairwise
from typing import Any

import torch
from monai.networks.utils import eval_mode
from torch import Tensor, nn

from .ageing.axis import AgeingAxis
from .anatomy.decoding import WHOLE_SHAPE, BothHemispheres, Detail
from .anatomy.network import TissueNetwork
from .precision import convolve_in_float64, in_full_precision, is_recording_graph
from .tuned.decoder import tuned_decoder
from .tuned.encoder import tuned_encoder

VOLUME_SHAPE = (1, 64, 64, 64)
LATENT_SHAPE = (16, 4, 4, 4)
LATENT_SIZE = 1024
"""Those of the paper's encoder on the default volumes. An `Encoder` has its own."""
TISSUE_WEIGHTS = "network.mapper."
"""How the names of a `TissueNetwork`'s weights begin in an encoder's state."""
FULL_TYPES = (torch.float32, torch.float64)


class Block(nn.Sequential):
    """A 3³ convolution, batch norm, LeakyReLU(0.2) and a resize by 2."""

    def __init__(self, channels_in: int, channels_out: int, resize: nn.Module) -> None:
        super().__init__()
        self.conv = nn.Conv3d(channels_in, channels_out, 3, padding=1)
        self.norm = nn.BatchNorm3d(channels_out)
        self.activation = nn.LeakyReLU(0.2)
        self.resize = resize

    def in_float64(self, features: Tensor) -> Tensor:
        """Return the block's output, with its convolution in float64."""
        convolved = convolve_in_float64(features, self.conv.weight, self.conv.bias)
        return self.resize(self.activation(self.norm(convolved)))


def _has_hooks(layers: nn.Module) -> bool:
    """Tell whether calling any of these modules would run a hook. torch has no public way to ask."""
    kinds = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")
    return any(getattr(nn.modules.module, f"_global_{kind}") for kind in kinds) or any(
        getattr(module, f"_{kind}") for module in layers.modules() for kind in kinds
    )


def _is_tuned_for(batch: Tensor, *layers: nn.Module) -> bool:
    """Tell whether `tuned` can take this batch. Hooks, exporters, autocast and GPUs get the plain modules."""
    on_cpu = batch.device.type == "cpu" and not torch.is_autocast_enabled("cpu")
    is_plain_call = on_cpu and not is_recording_graph() and not any(map(_has_hooks, layers))
    return is_plain_call and batch.dtype in FULL_TYPES and len(batch) > 0


def _checked_tensor(batch: Tensor, shape: list[int]) -> Tensor:
    """Return `batch` without MONAI's metadata, or raise a ValueError unless it is (B, *shape)."""
    if list(batch.shape[1:]) != shape:
        wanted, given = [", ".join([str(size) for size in each]) for each in [shape, list(batch.shape)]]
        raise ValueError(f"expected a batch of shape (B, {wanted}), got ({given})")
    # A MetaTensor would copy its metadata at every operation, and describe a grid that z is not on.
    if not torch.jit.is_scripting():
        batch = batch.as_tensor() if hasattr(batch, "as_tensor") else batch
    return batch


def _latent_shape(size: int) -> list[int]:
    """Return what the paper's four blocks make of cubes of this edge."""
    if size < 16 or size % 16:
        raise ValueError(f"size must be a multiple of 16, got {size}")
    return [16, *[size // 16] * 3]


@in_full_precision
def _plain_encoder(blocks: Any, images: Tensor) -> Tensor:
    # With channels last, a CPU's batch norm adds up too coarsely for the histograms.
    features = images.contiguous()
    for block in blocks:
        features = block.in_float64(features) if is_recording_graph() else block(features)
    return features


class Encoder(nn.Module):
    """Volumes (B, 1, 64, 64, 64) to latent vectors z (B, 1024).

    `blocks` are the paper's. `axis` learns nothing by gradient, and is the identity until training fits it.
    Autocast and TF32 reach neither z nor its gradient. In an exported, scripted or compiled graph, which
    cannot turn them off, the blocks' convolutions are in float64.

    Args:
        size: the edge of the volumes. At 96 the blocks give 3456 numbers, and at 128 they give 8192.
        network: takes the blocks' place. z is its output, flattened. Of a tuple, as a ViT returns, that is
            the first item, and of a list of feature maps the last.

    Attributes:
        latent_shape: z as a feature map (C, X, Y, Z). Another network's counts as (D, 1, 1, 1).

    Example:
        >>> Encoder()(torch.randn(2, 1, 64, 64, 64)).shape
        torch.Size([2, 1024])
        >>> Encoder(size=96, network=nn.Conv3d(1, 5, 48, stride=48)).latent_size
        40
    """

    def __init__(self, size: int = 64, network: nn.Module | None = None) -> None:
        super().__init__()
        self.size, self.volume_shape, self.latent_shape = size, [1, size, size, size], _latent_shape(size)
        channels = (1, 16, 32, 64, 16) if network is None else ()
        self.blocks = nn.ModuleList(Block(*pair, nn.MaxPool3d(2)) for pair in pairwise(channels))
        self.network = network
        if network is not None:
            self.latent_shape = [self._output_size(network), 1, 1, 1]
        self.latent_size = math.prod(self.latent_shape)
        self.axis = AgeingAxis(self.latent_size)

    @torch.jit.unused  # type: ignore[prop-decorator]
    @property
    def measures_tissue(self) -> bool:
        """Whether its network is a `TissueNetwork`. An `Encoder()` gets one when it loads such weights."""
        return isinstance(self.network, TissueNetwork)

    def take_tissue_network(self) -> None:
        """Put an untrained `TissueNetwork` in the place of the paper's blocks, if it has those, for 64³."""
        if self.network is None and self.latent_size == LATENT_SIZE:
            with torch.random.fork_rng([]):
                self.network = TissueNetwork().to(self.axis.weight).train(self.training)
            self.blocks, self.latent_shape = nn.ModuleList(), [LATENT_SIZE, 1, 1, 1]

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        if any(name.startswith(prefix + TISSUE_WEIGHTS) for name in state):
            self.take_tissue_network()
        elif self._would_take_only_an_axis(state, prefix):
            raise ValueError(
                "these weights are another network's, such as a tissue network's, and only their ageing axis "
                "fits. Load them with lne.pipeline.Model.load, or give them whole to load_state_dict"
            )
        super()._load_from_state_dict(state, prefix, *arguments)

    def _would_take_only_an_axis(self, state: dict[str, Any], prefix: str) -> bool:
        """MONAI's `copy_model_state` hands an encoder back its own tensors wherever a file has none."""
        own = self.state_dict(prefix=prefix)
        new = [name for name in own if name not in state or own[name].data_ptr() != state[name].data_ptr()]
        return bool(new) and all(name.startswith(f"{prefix}axis.") and name in state for name in new)

    def _output_size(self, network: nn.Module) -> int:
        if (weight := next(network.parameters(), None)) is None:
            raise ValueError("the network has no weights to train")
        try:
            with eval_mode(network):
                return self._network_features(weight.new_zeros(1, *self.volume_shape)).shape[1]
        except (RuntimeError, AttributeError) as error:
            raise ValueError(
                f"the network gives no tensor for a volume {self.volume_shape}: {error}"
            ) from error

    def forward(self, images: Tensor) -> Tensor:
        """Return z (B, D) of z-scored volumes (B, 1, size, size, size)."""
        images = _checked_tensor(images, self.volume_shape)
        return self.axis(self.features(images), images)

    def features(self, images: Tensor) -> Tensor:
        """Return the last block's output (B, D), which is z without the ageing axis."""
        if not torch.jit.is_scripting():
            return self._features_in_python(images)
        features = images.to(self.axis.weight.dtype).contiguous()
        for block in self.blocks:
            features = block.in_float64(features)  # type: ignore[operator]
        return self._network_features(features)

    def _network_features(self, images: Tensor) -> Tensor:
        if self.network is None:
            return images.flatten(1)
        else:  # TorchScript compiles only the branch that applies.
            output = self.network(images)
            if isinstance(output, tuple):
                return output[0].flatten(1)
            elif isinstance(output, list):
                return output[-1].flatten(1)
            else:
                return output.flatten(1)

    def _features_in_python(self, images: Tensor) -> Tensor:
        if (dtype := next(self.parameters()).dtype) not in FULL_TYPES:
            raise ValueError(f"weights in {dtype} lose the change between visits; load them in float32")
        images = _checked_tensor(images, self.volume_shape).to(dtype)
        if self.network is not None:
            return in_full_precision(self._network_features)(images)
        is_tuned = _is_tuned_for(images, self.blocks) and not images.requires_grad
        return (tuned_encoder if is_tuned else _plain_encoder)(self.blocks, images).flatten(1)


class Decoder(nn.Module):
    """Latent vectors z (B, 1024) to volumes (B, 1, 64, 64, 64). It follows the caller's autocast.

    Args:
        encoder: the one to undo, if it has another size or network. A linear layer then takes another
            network's z to the shape that the paper's has. A `TissueNetwork`'s has a shape of its own.

    Example:
        >>> Decoder()(torch.randn(2, 1024)).shape
        torch.Size([2, 1, 64, 64, 64])
    """

    def __init__(self, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.latent_shape = list(LATENT_SHAPE) if encoder is None else _latent_shape(encoder.size)
        self.latent_size = LATENT_SIZE if encoder is None else encoder.latent_size
        self.input: nn.Module = nn.Identity()
        self.detail: nn.Module = nn.Identity()
        if encoder is not None and encoder.measures_tissue:
            self.input, self.latent_shape, self.detail = BothHemispheres(), [*WHOLE_SHAPE], Detail()
        elif encoder is not None and encoder.network is not None:
            self.input = nn.Linear(self.latent_size, math.prod(self.latent_shape))
        self.blocks = nn.ModuleList(
            Block(*pair, nn.Upsample(scale_factor=2, mode="trilinear", align_corners=True))
            for pair in pairwise((self.latent_shape[0], 64, 32, 16, 16))
        )
        self.output = nn.Conv3d(16, 1, 3, padding=1)

    def forward(self, z: Tensor) -> Tensor:
        """Return the volumes (B, 1, size, size, size) that z (B, D) decode to."""
        features = self.input(_checked_tensor(z, [self.latent_size])).reshape(-1, *self.latent_shape)
        features = features.contiguous(memory_format=torch.channels_last_3d)
        if _is_tuned_for(features, self.blocks, self.output):
            return self.detail(tuned_decoder(self.blocks, self.output, features))
        for block in self.blocks:
            features = block(features)
        return self.detail(self.output(features))

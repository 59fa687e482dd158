"""Training the paper's head, on a frozen encoder's z or together with the encoder."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
import torch
from monai.networks.utils import eval_mode
from torch import Tensor, nn
from torch.nn import functional

from ....models import Encoder, Head, head_input
from ...errors import RefusalError
from ..plan.splits import TEST, TRAINING, VALIDATION
from ..plan.targets import Task

FROZEN_SCHEDULE = {"epochs": 300, "patience": 30, "batch_size": 64}
FINETUNE_SCHEDULE = {"patience": 5, "batch_size": 16}
FROZEN_RATE, WEIGHT_DECAY = 3e-4, 1e-5
FINETUNE_RATE = 2e-5
"""Brains differ by a small part of z, and a longer step shifts every z by more than that."""
SCHEDULES = [FROZEN_SCHEDULE, FROZEN_RATE, FINETUNE_SCHEDULE, FINETUNE_RATE, WEIGHT_DECAY]
"""Stored with a study, so that heads which were trained in different ways never share a table."""
EXAMPLES_AT_ONCE = 32

Embed = Callable[[np.ndarray], Tensor]
"""From rows of the cohort's scans to their z."""


def example_weights(examples: pd.DataFrame, is_label: bool) -> np.ndarray:
    """Return weights with a mean of 1 under which each class weighs the same, and within it each subject."""
    kind = examples.y if is_label else pd.Series(0, examples.index)
    weights = 1 / examples.groupby([kind, examples.person]).y.transform("size")
    weights /= weights.groupby(kind).transform("sum")
    return (weights / weights.mean()).to_numpy()


def inputs_of(examples: pd.DataFrame, embed: Embed) -> Tensor:
    """Return the head's input for these examples, embedding each of their scans once."""
    scans, places = np.unique(examples.filter(["first", "second"]).to_numpy(), return_inverse=True)
    z = embed(scans)
    ends = [z.index_select(0, end) for end in torch.tensor(places.reshape(len(examples), -1).T).to(z.device)]
    if "second" not in examples:
        return head_input(*ends)
    return head_input(ends[0], ends[1], z.new_tensor(examples.interval.to_numpy()))


class Fitting:
    """One task in one fold. The test examples are touched by `result` alone."""

    def __init__(self, task: Task, sides: pd.Series, seed: int) -> None:
        self.is_label = task.is_label
        self.seed = seed
        self.test = task.examples[sides == TEST]
        training, validation = (task.examples[sides == side] for side in (TRAINING, VALIDATION))
        self.mean = 0.0 if task.is_label else float(training.y.mean())
        self.spread = 1.0 if task.is_label else float(training.y.std()) or 1.0
        self.training, self.validation = (
            side.assign(weight=example_weights(side, task.is_label), goal=(side.y - self.mean) / self.spread)
            for side in (training, validation)
        )

    def frozen(self, z: Tensor) -> dict[str, Any]:
        """Train a head on the z of every scan of the cohort."""
        torch.manual_seed(self.seed)

        def embed(scans: np.ndarray) -> Tensor:
            return z[scans]

        head = Head(inputs_of(self.training, embed))
        epochs = self._fit(head, head, embed, FROZEN_RATE, **FROZEN_SCHEDULE)
        return self._result(head, embed, epochs)

    def finetuned(
        self, encoder: Encoder, frozen: dict[str, Any], read: Callable[[np.ndarray], Tensor], epochs: int
    ) -> dict[str, Any]:
        """Go on from a `frozen` result, training the encoder too. `read` gives the volumes of scans.

        The batch norms keep their statistics, so that a scan's z never depends on its batch.
        """
        device = next(encoder.parameters()).device
        head = Head(frozen["head"]["centre"][None])
        head.load_state_dict(frozen["head"])
        both = nn.ModuleList([encoder, head.to(device)]).eval()

        def embed(scans: np.ndarray) -> Tensor:
            return encoder(read(scans).to(device))

        epochs = self._fit(both, head, embed, FINETUNE_RATE, epochs=epochs, **FINETUNE_SCHEDULE)
        scans = self.test.drop_duplicates("person")["first"].to_numpy()
        with eval_mode(both):
            z = [
                embed(scans[at : at + EXAMPLES_AT_ONCE]).cpu()
                for at in range(0, len(scans), EXAMPLES_AT_ONCE)
            ]
        return self._result(head, embed, epochs) | {
            "encoder": {name: value.cpu() for name, value in encoder.state_dict().items()},
            "z": torch.cat(z) if z else torch.zeros(0),
        }

    def _fit(
        self,
        trained: nn.Module,
        head: Head,
        embed: Embed,
        rate: float,
        *,
        epochs: int,
        patience: int,
        batch_size: int,
    ) -> int:
        """Leave `trained` as it was after the epoch with the lowest validation loss. Return that epoch."""
        optimizer = torch.optim.Adam(trained.parameters(), rate, weight_decay=WEIGHT_DECAY)
        rng = np.random.default_rng(self.seed)
        best: tuple[float, int, dict[str, Tensor]] = (math.inf, 0, {})
        # A subject's pairs share scans, which are then encoded once.
        together = pd.factorize(self.training.person if "second" in self.training else self.training.index)[0]
        for epoch in range(1, epochs + 1):
            order = np.argsort(rng.permutation(len(together))[together], kind="stable")
            for rows in np.array_split(order, math.ceil(len(order) / batch_size)):
                batch = self.training.iloc[rows]
                optimizer.zero_grad()
                self._loss(head(inputs_of(batch, embed)), batch).backward()
                optimizer.step()
            loss = float(self._loss(_outputs(head, embed, self.validation), self.validation))
            if loss < best[0]:
                best = loss, epoch, deepcopy(trained.state_dict())
            elif epoch - best[1] >= patience:
                break
        if not best[1]:
            raise RefusalError("A head diverged: its loss is not finite.")
        trained.load_state_dict(best[2])
        return best[1]

    def _loss(self, outputs: Tensor, examples: pd.DataFrame) -> Tensor:
        goal, weight = (outputs.new_tensor(examples[name].to_numpy()) for name in ("goal", "weight"))
        if self.is_label:
            return functional.binary_cross_entropy_with_logits(outputs, goal, weight)
        return (weight * (outputs - goal).square()).mean()

    def _result(self, head: Head, embed: Embed, epoch: int) -> dict[str, Any]:
        """`predicted` has a value or a logit for each test example."""
        return {
            "predicted": self.mean + self.spread * _outputs(head, embed, self.test).cpu().double(),
            "head": {name: value.cpu() for name, value in head.state_dict().items()},
            "epoch": epoch,
        }


@torch.no_grad()
def _outputs(head: Head, embed: Embed, examples: pd.DataFrame) -> Tensor:
    parts = (examples[at : at + EXAMPLES_AT_ONCE] for at in range(0, len(examples), EXAMPLES_AT_ONCE))
    return torch.cat([head.spread.new_zeros(0), *(head(inputs_of(part, embed)) for part in parts)])

"""The one budget that every method of a study gets."""

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ....models import Encoder, Method, build_method, cluster_counts, method_names
from ....preprocessing import T1W
from ...bundle import build_parts, check_device, check_kinds, packaged_config
from ...errors import RefusalError
from ...train import checked_steps, method_defaults, unused_settings
from .folder import CONTROLS, DEFAULT, PAPER, RANDOM, SCRATCH, trained_as

DEFAULT_METHODS = (DEFAULT, SCRATCH)
"""With these a study of 500 subjects is a night's work for a laptop. `ALL` takes about ten times as long."""
ALL = "all"
MACHINE_SETTINGS = ("device", "amp", "cache_gb", "val_interval")
"""Settings that may change when a study goes on."""
FROZEN_SCHEDULE = {"epochs": 300, "patience": 30, "batch_size": 64}
FINETUNE_SCHEDULE = {"patience": 5, "batch_size": 16}
FROZEN_RATE, WEIGHT_DECAY = 3e-4, 1e-5
FINETUNE_RATE = 2e-5
"""Brains differ by a small part of z, and a longer step shifts every z by more than that."""
PILOT_SHARE = 10
"""A pilot run has the epochs divided by this. With fewer there is no search."""
RATE_FACTORS = (0.25, 4)
OWN_SETTINGS = {
    "lambda_prog": (0.25, 4.0),
    "lambda_direction": (0.25, 4.0),
    "kl_weight": (0.25, 4.0),
    "temperature": (0.1, 0.5),
    "momentum": (0.9, 0.999),
    "weight_decay": (0.0, 0.001),
}
"""The search tries these values of the first setting that a method has."""


def chosen_methods(names: Sequence[str]) -> list[str]:
    """Return the methods that a user typed, each once and in lne's spelling. Controls always run."""
    wanted = [name.strip().lower().replace("_", "-") for name in names if name.strip()]
    wanted = [each for name in wanted for each in (method_names() if name == ALL else [name])]
    if unknown := [name for name in wanted if name not in (*method_names(), *CONTROLS)]:
        raise RefusalError(
            f"There is no method {unknown[0]!r}. Choose from {', '.join(method_names())}, or {ALL}."
        )
    return [name for name in dict.fromkeys(wanted) if name not in CONTROLS]


class Settings:
    """The train config's plain settings, with a user's `overrides`, checked before any work starts.

    Args:
        here: the work is done on this machine, which must then have the device.
    """

    def __init__(
        self, overrides: Mapping[str, Any], finetune_epochs: int | None, *, here: bool = True
    ) -> None:
        packaged = packaged_config("train.json")
        plain = [name for name, value in packaged.items() if isinstance(value, int | float | list)]
        skipped = ("imports", "initialize", "run", *MACHINE_SETTINGS)
        self.defaults = {name: packaged[name] for name in plain if name not in skipped}
        self.defaults["anatomy_steps"] = packaged["anatomy_steps"]
        allowed = [*self.defaults, *MACHINE_SETTINGS]
        for name, value in overrides.items():
            if name not in allowed:
                close = difflib.get_close_matches(name, allowed, n=1)
                advice = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(allowed)}."
                raise RefusalError(f"A study has no setting {name!r}. {advice}")
            if isinstance(value, str) and name != "device":
                raise RefusalError(f"The setting {name} is {value!r}; it must not be text.")
        check_kinds(dict(overrides), packaged)
        self.given = set(overrides)
        self.values: dict[str, Any] = self.defaults | dict(overrides)
        lowest = {"epochs": 1, "val_interval": 1, "batch_size": 2, "seed": 0}
        if any(self.values.get(name, limit) < limit for name, limit in lowest.items()):
            raise RefusalError("epochs and val_interval start at 1, batch_size at 2 and seed at 0.")
        if not 0 < self["val_fraction"] <= 0.5:
            raise RefusalError(f"val_fraction must be above 0 and at most 0.5, got {self['val_fraction']}.")
        device, steps = build_parts("train.json", self.values, "device", "anatomy_steps")
        # As a number it holds for the short pilot runs too, of which one goes on.
        self.values["anatomy_steps"] = checked_steps(steps)
        if here or not re.fullmatch(r"cuda(:\d+)?", str(device)):
            check_device(device)
        self.device = torch.device(device)
        self.finetune_epochs = finetune_epochs or math.ceil(self["epochs"] / 2)

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def identity(self) -> dict[str, Any]:
        """Return the entries of `lne.json` that keep results of different budgets out of one table."""
        schedules = [FROZEN_SCHEDULE, FROZEN_RATE, FINETUNE_SCHEDULE, FINETUNE_RATE, WEIGHT_DECAY]
        of_heads = {"finetune_epochs": self.finetune_epochs, "the heads' schedules": schedules}
        return {name: self[name] for name in self.defaults} | of_heads

    def method(self, name: str) -> Method:
        """Build a method, to learn what it is made of."""
        values = self.values | {"histogram_levels": T1W.histogram_levels, "pretrained": False}
        try:
            cluster_counts(1, self["subjects_per_cluster"])
            with torch.random.fork_rng([]):
                return build_method(trained_as(name), Encoder(), values)
        except (TypeError, ValueError) as error:
            raise RefusalError(f"A setting cannot be used: {error}.") from error

    def for_method(self, name: str) -> dict[str, Any]:
        """Return the overrides for one method's run: all but the settings that it does not use."""
        unused = unused_settings(trained_as(name), self.method(name))
        own = {"method": trained_as(name)} | ({"histogram_start": False} if name == RANDOM else {})
        return {key: value for key, value in self.values.items() if key not in unused} | own

    def candidates(self, name: str) -> list[dict[str, Any]]:
        """Return the changes that the search tries for a method, the first being none, or else no search.

        `PAPER` keeps the paper's settings, and a setting that the user gave is kept too.
        """
        if name == PAPER or self["epochs"] < PILOT_SHARE or not self.method(name).learns:
            return []
        own = next(key for key in OWN_SETTINGS if key in self.for_method(name))
        tried = {
            "learning_rate": [self["learning_rate"] * each for each in RATE_FACTORS],
            own: OWN_SETTINGS[own],
        }
        changes = [{key: value} for key, values in tried.items() if key not in self.given for value in values]
        return [{}, *changes] if changes else []

    def check(self, methods: Sequence[str]) -> None:
        """Refuse values that a run would, so that no folder is tied to them."""
        for name in methods:
            self.method(name)
        shared = {key: value for key, value in self.values.items() if key not in method_defaults()}
        with torch.random.fork_rng([]):
            build_parts("train.json", shared | {"device": "cpu"}, "optimizer", "train::augmentation")

"""What folders of earlier formats need, to be read as today's. Stored files are never rewritten for this."""

from collections.abc import Mapping
from typing import Any

from .files import digest

MODEL_KIND = "a training run"
_LATER_OPTIONS: dict[str, Any] = {
    "modality": "t1w",
    "encoding": None,
    "filters": {},
    "prefer": {},
    "orientation": None,
}
"""Options of a source, with their defaults, that format 1 left out of its digest."""
_PAIR_RULES = ("min_interval_days", "across_scanners")


def upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a folder's `lne.json` with the entries that today's would have. `format` stays as it was."""
    if manifest["kind"] == "a study":
        manifest = manifest | {"settings": {"anatomy_steps": 0} | manifest["settings"]}
    if manifest["format"] > 1:
        return manifest
    settings = dict(manifest["settings"])
    if manifest["kind"] == "a simulated cohort":
        settings["modality"] = settings.get("modality") or "t1w"
    elif manifest["kind"] == MODEL_KIND:
        # These name lne's classes, and have no bearing on the weights.
        settings = {name: value for name, value in settings.items() if name not in ("imports", "first_model")}
        # A user's config may have had expressions here, and then the defaults stand in.
        rules = {name: settings[name] for name in _PAIR_RULES if isinstance(settings.get(name), int | float)}
        manifest = manifest | {"pair_rules": rules}
    return manifest | {"settings": settings}


def upgraded_weights(weights: dict[str, Any], untrained: Mapping[str, Any]) -> dict[str, Any]:
    """Return an encoder's state dict. If it has no ageing axis, it gets the `untrained` identity."""
    if any(name.startswith("axis.") for name in weights):
        return weights
    return weights | {name: value for name, value in untrained.items() if name.startswith("axis.")}


def options_digest(options: Mapping[str, Any]) -> str:
    """Hash the options of a source. One that format 1 lacked counts only when it is set."""
    return digest(
        {name: value for name, value in options.items() if (name, value) not in _LATER_OPTIONS.items()}
    )

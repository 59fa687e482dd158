"""The ways of pretraining the encoder. Each file here is one, named for the file, with `-` for `_`.

A file has `build(encoder, *, ...) -> Method`, whose keywords are ids of the train config. The first
line of its docstring describes it in a study's report.
"""

import inspect
import pkgutil
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from ..networks import Encoder
from ..objective import Method


def method_names() -> list[str]:
    """Return every method's name, LNE and its ablations first."""
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]
    return sorted(names, key=lambda name: (not name.startswith("lne"), name == "scratch", name))


def _module(name: str) -> ModuleType:
    if name not in method_names():
        raise ValueError(f"there is no method {name!r}; the methods are {', '.join(method_names())}")
    return import_module(f".{name.replace('-', '_')}", __name__)


def describe(name: str) -> str:
    """Return a method's description in one line."""
    return (_module(name).__doc__ or name).splitlines()[0]


def settings_of(name: str) -> list[str]:
    """Return the names of the settings that a method takes."""
    return list(inspect.signature(_module(name).build).parameters)[1:]


def build_method(name: str, encoder: Encoder, settings: Mapping[str, Any]) -> Method:
    """Build a method around `encoder`, from those of the `settings` that it takes."""
    taken = {key: settings[key] for key in settings_of(name) if key in settings}
    return _module(name).build(encoder, **taken)

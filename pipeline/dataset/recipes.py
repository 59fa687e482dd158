"""The choices that decide what volume a scan becomes, and the names that they go by."""

import re
from dataclasses import dataclass, field

import numpy as np

from ...preprocessing import (
    ALIGNMENTS,
    GRID_SIZE,
    MODALITIES,
    T1W,
    TOOLS,
    VOLUME_SIZES,
    Grid,
    Modality,
    Recipe,
)
from ..cohort import UNLIKE_MARK
from ..errors import RefusalError
from ..store import digest
from .volumes import alignment_mark, with_size


@dataclass(frozen=True)
class VolumeSettings:
    """A run's choices.

    Attributes:
        template_digest: stands for the content of a user's own template.
        forecast: whether the scans are a forecast's pair, whose files lie beside their ordinary ones.
    """

    recipe: Recipe = field(default_factory=Recipe)
    alignment: str = "subject"
    template_digest: str = ""
    forecast: bool = False

    def __post_init__(self) -> None:
        skipped = [("--skip", step, self.recipe.modality.steps) for step in self.recipe.skip]
        chosen = [("--alignment", self.alignment, ALIGNMENTS), ("--size", self.size, VOLUME_SIZES), *skipped]
        for option, given, known in chosen:
            if given not in known:
                raise RefusalError(f"{option} is {given!r}; choose from {', '.join(map(str, known))}.")

    @property
    def size(self) -> int:
        """The volumes' edge, in voxels."""
        return self.recipe.grid.shape[0]

    @property
    def name(self) -> str:
        """What a volume's header and a model call these settings. It fits NIfTI's 80 characters."""
        modality = self.recipe.modality
        words = [f"lne {modality} v{modality.recipe_version}", self.recipe.tools, self.alignment]
        if self.recipe.skip:
            words.append("skip=" + ",".join(sorted(self.recipe.skip)))
        if self.template_digest:
            words.append(f"template={self.template_digest}")
        return with_size(" ".join(words), self.size)

    @property
    def label(self) -> str:
        """The part of a file's name that keeps volumes of other settings from being overwritten."""
        if self.recipe.skip or self.template_digest:
            parts = {"X" + digest(self.name)[:8]: True}
        else:
            parts = {"Ants": self.recipe.tools == "ants", "Scan": self.alignment == "scan"}
            parts[f"Size{self.size}"] = self.size != GRID_SIZE
        parts["Forecast"] = self.forecast
        return "preproc" + "".join(part for part, applies in parts.items() if applies)

    @property
    def space(self) -> str:
        """The BIDS label of the template's space."""
        return "custom" if self.template_digest else "MNI152NLin2009aSym"

    def mark(self, mask: np.ndarray, group: int, groups: list[int]) -> str:
        """Return what a volume shares with those that it may be compared with. `groups` are its subject's."""
        if not max(groups):
            return alignment_mark(mask)
        return f"{alignment_mark(mask) if self.alignment == 'subject' else group}{UNLIKE_MARK}"


def modality_of(name: str) -> Modality:
    """Return the modality in a recipe's name. Volumes that another tool made count as T1-weighted."""
    return next((each for each in MODALITIES.values() if name.startswith(f"lne {each} ")), T1W)


def size_of(name: str) -> int:
    """Return the edge of the volumes that have this recipe."""
    return int(match[1]) if (match := re.search(r" n=(\d+)$", name)) else GRID_SIZE


def aligns_visits(name: str) -> bool:
    """Tell whether the recipe of this name aligns a subject's visits together."""
    return "subject" in name.split()


def repeatable_settings(name: str) -> VolumeSettings | None:
    """Return the settings of this name, if they do every step and need nothing but a raw scan."""
    known = (
        VolumeSettings(Recipe(tools, modality=modality_of(name), grid=Grid.of(spatial_size=size)), alignment)
        for size in VOLUME_SIZES
        for tools in TOOLS
        for alignment in ALIGNMENTS
    )
    return next((settings for settings in known if settings.name == name), None)

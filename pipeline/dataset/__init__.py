from .recipes import STEPS_OF, VolumeSettings, aligns_visits, modality_of, repeatable_settings
from .same_person import SIGNATURE_SIZE, Match, find_matches, signature
from .threaded import read_in_parallel
from .volumes import (
    LoadVolumed,
    alignment_mark,
    common_recipe,
    read_volume,
    recipe_of,
    required_recipe,
    with_alignment,
    write_on_grid,
)

__all__ = [
    "SIGNATURE_SIZE",
    "STEPS_OF",
    "LoadVolumed",
    "Match",
    "VolumeSettings",
    "alignment_mark",
    "aligns_visits",
    "common_recipe",
    "find_matches",
    "modality_of",
    "read_in_parallel",
    "read_volume",
    "recipe_of",
    "repeatable_settings",
    "required_recipe",
    "signature",
    "with_alignment",
    "write_on_grid",
]

"""Preprocessed volumes: their files and recipes, `VolumeSet`, and which of them show one person."""

from .people import HASHES, linked, people_in, people_of
from .recipes import VolumeSettings, aligns_visits, modality_of, repeatable_settings, size_of
from .same_person import SIGNATURE_SIZE, find_matches, signature
from .threaded import ThreadedDataset, read_in_parallel
from .volume_set import VolumeSet
from .volumes import (
    LoadVolumed,
    alignment_mark,
    fingerprint,
    keeps_fa_scale,
    read_header,
    read_volume,
    write_on_grid,
)

__all__ = [
    "HASHES",
    "SIGNATURE_SIZE",
    "LoadVolumed",
    "ThreadedDataset",
    "VolumeSet",
    "VolumeSettings",
    "alignment_mark",
    "aligns_visits",
    "find_matches",
    "fingerprint",
    "keeps_fa_scale",
    "linked",
    "modality_of",
    "people_in",
    "people_of",
    "read_header",
    "read_in_parallel",
    "read_volume",
    "repeatable_settings",
    "signature",
    "size_of",
    "write_on_grid",
]

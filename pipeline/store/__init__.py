"""Output folders: their manifests, locks and migrations, and files that are written whole."""

from .file_names import file_labels
from .files import as_json, copy_file, digest, file_digest, replacing, write_files, write_json
from .folder import FORMAT_VERSION, MANIFEST, claim, claimed, read_manifest, require_same
from .migrations import options_digest, upgraded_weights

__all__ = [
    "FORMAT_VERSION",
    "MANIFEST",
    "as_json",
    "claim",
    "claimed",
    "copy_file",
    "digest",
    "file_digest",
    "file_labels",
    "options_digest",
    "read_manifest",
    "replacing",
    "require_same",
    "upgraded_weights",
    "write_files",
    "write_json",
]

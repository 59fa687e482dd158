from .file_names import file_labels
from .folder import (
    FORMAT_VERSION,
    MANIFEST,
    as_json,
    claim,
    claimed,
    copy_file,
    digest,
    file_digest,
    read_manifest,
    replacing,
    require_same,
    write_files,
    write_json,
)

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
    "read_manifest",
    "replacing",
    "require_same",
    "write_files",
    "write_json",
]

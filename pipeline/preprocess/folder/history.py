"""What an output folder remembers of its raw scans from one run to the next."""

import json
from collections import ChainMap
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from ...cohort import DECODING_THREADS, Findings, image_digest, read_table
from ...errors import RefusalError
from ...runtime import tracked
from ...store import write_json
from ..scans import Scan, Subject, inputs_digest, stems_of
from .records import RECORDS, Record

HISTORY = f"{RECORDS}/history.json"


@dataclass
class History:
    """The content of `HISTORY`.

    Attributes:
        voxel_digests: the hash of each scan's voxels, by the hash of its bytes.
        reported: a digest of each stem's scan, as it was when the last report was written.
        overruled: what `bind_overrides` keeps of each row of the user's.
    """

    voxel_digests: dict[str, str] = field(default_factory=dict)
    reported: dict[str, str] = field(default_factory=dict)
    overruled: dict[str, dict[str, str]] = field(default_factory=dict)

    @staticmethod
    def read(out: Path, records: Collection[Record], subjects: list[Subject]) -> "History":
        """Return a folder's history. Where it has none, its tables and records tell what was reported."""
        try:
            return History(**json.loads((out / HISTORY).read_bytes()))
        except FileNotFoundError:
            return History(reported=_reported_in_tables(out, records, subjects))
        except (ValueError, TypeError) as error:
            raise RefusalError(f"{out / HISTORY} is damaged. Restore it, or delete it.") from error

    def write(self, out: Path) -> None:
        """Write it into the output folder."""
        write_json(out / HISTORY, asdict(self))

    def image_digests(self, paths: pd.Series, file_digests: pd.Series) -> pd.Series:
        """Return the hash of each scan's voxels, decoding only new files. A damaged one keeps its bytes'."""
        cached = self.voxel_digests
        new = {key: path for key, path in zip(file_digests, paths, strict=True) if key and key not in cached}
        with ThreadPoolExecutor(DECODING_THREADS) as threads:
            decoded = list(tracked(threads.map(image_digest, new.values()), len(new), "Identifying scans"))
        cached |= {key: voxels for key, voxels in zip(new, decoded, strict=True) if voxels}
        self.reported = {stem: cached.get(digest, digest) for stem, digest in self.reported.items()}
        return file_digests.map(lambda key: cached.get(key, key))


def _reported_in_tables(out: Path, records: Collection[Record], subjects: list[Subject]) -> dict[str, str]:
    """Return the hash of the bytes of each scan that `qc.csv` lists, or `replaced` where that is not known.

    This is for folders written before there was a history. `cohort.csv` has the hashes of the usable scans.
    A failed scan is unchanged if its hash today, together with those, gives a record's `inputs`.
    """
    if not ((out / "qc.csv").is_file() and (out / "cohort.csv").is_file()):
        return {}
    qc, usable = (
        read_table(out / name, lambda row: "subject" in row, Findings()) for name in ("qc.csv", "cohort.csv")
    )
    usable = usable.assign(stored=usable.get("file_digest", usable.get("image_digest", "")))
    qc = qc.assign(stem=stems_of(qc)).merge(usable[["subject", "session", "stored"]], how="left")
    scans = {scan.stem: scan for subject in subjects for scan in subject.scans}
    digests = {path: each for subject in subjects for path, each in subject.digests.items()} | {"": ""}
    inputs, reported = {record.inputs for record in records}, {}
    for _, rows in qc.fillna({"stored": ""}).groupby("subject"):
        listed = [scans.get(stem, Scan("", "", stem)) for stem in rows.stem]
        stored = dict(zip(rows.stem, rows.stored, strict=True))
        supposed = {scan.stem: stored[scan.stem] or digests[scan.image] for scan in listed}
        by_stem = [scan._replace(image=scan.stem) for scan in listed]
        confirmed = inputs_digest(by_stem, ChainMap(supposed, digests)) in inputs
        for stem, digest in supposed.items():
            reported[stem] = digest if confirmed or stored[stem] or not digest else "replaced"
    return reported

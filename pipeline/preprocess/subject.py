"""Preprocessing one subject: judge each scan, align the usable ones, write them."""

import json
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import SimpleITK

from ...preprocessing import UnusableScanError, read_scan
from ...preprocessing.quality import judge, measure, same_head
from ...preprocessing.subject import AlignedVisits, finish_together
from ...preprocessing.visit import Visit, Volume, finish_alone, prepare_visit
from ..folder import digest, file_digest, replacing, write_json
from .volumes import recipe_name, recipe_of, write_on_grid

RECORDS = ".records"
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_OUTPUTS = {
    "image": "_space-MNI152NLin2009aSym_desc-preproc_T1w.nii.gz",
    "mask": "_space-MNI152NLin2009aSym_desc-brain_mask.nii.gz",
    "transform": "_from-T1w_to-MNI152NLin2009aSym_mode-image_xfm.tfm",
    "sidecar": "_space-MNI152NLin2009aSym_desc-preproc_T1w.json",
}


class Scan(NamedTuple):
    """A raw file, and the start of its outputs' paths inside the output folder."""

    source: str
    stem: str


@dataclass
class Outcome:
    """What became of one scan."""

    status: str
    reason: str
    metrics: dict[str, float] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)


def inputs_digest(scans: list[Scan]) -> str:
    return digest(sorted((scan.stem, file_digest(scan.source)) for scan in scans))


def read_record(out: Path, label: str) -> dict[str, Any]:
    path = out / RECORDS / f"{label}.json"
    return json.loads(path.read_bytes()) if path.is_file() else {"inputs": None, "outcomes": {}}


def process_subject(label: str, scans: list[Scan], out: Path, alignment: str) -> list[Outcome]:
    """Return each scan's outcome, from the subject's record if inputs and outputs are as it left them."""
    inputs, record = inputs_digest(scans), read_record(out, label)
    earlier = {stem: Outcome(**outcome) for stem, outcome in record["outcomes"].items()}
    earlier_files = [out / name for outcome in earlier.values() for name in outcome.files.values()]
    if record["inputs"] == inputs and all(path.is_file() for path in earlier_files):
        return [earlier[scan.stem] for scan in scans]
    for path in [out / RECORDS / f"{label}.json", *earlier_files]:
        if path.resolve().is_relative_to(out.resolve()):
            path.unlink(missing_ok=True)

    outcomes, volumes, repeatable = _process(scans, alignment)
    for stem, volume in volumes.items():
        outcomes[stem].files = _write(volume, out, stem, alignment, len(volumes))
    stored = {stem: vars(outcome) for stem, outcome in outcomes.items()}
    write_json(
        out / RECORDS / f"{label}.json", {"inputs": inputs if repeatable else None, "outcomes": stored}
    )
    return [outcomes[scan.stem] for scan in scans]


def _process(scans: list[Scan], alignment: str) -> tuple[dict[str, Outcome], dict[str, Volume], bool]:
    """Return the outcomes and volumes by stem, and whether a second try would end the same."""
    outcomes: dict[str, Outcome] = {}
    visits: dict[str, Visit] = {}
    volumes: dict[str, Volume] = {}
    repeatable = True
    for source, stem in scans:
        try:
            if recipe_of(source):
                raise UnusableScanError("it is already a preprocessed volume")
            visit = prepare_visit(read_scan(source))
            volume = finish_alone(visit)
            metrics = measure(visit, volume)
        except UnusableScanError as error:
            outcomes[stem] = Outcome("failed", str(error))
            continue
        except Exception as error:
            # Libraries fail in many ways on odd images, and one scan must not stop a cohort.
            outcomes[stem], repeatable = Outcome("failed", _unexpected(error)), False
            continue
        outcomes[stem] = Outcome(*judge(metrics), metrics)
        if outcomes[stem].status != "failed":
            visits[stem], volumes[stem] = visit, volume
    if len(visits) > 1:
        try:
            volumes = _together(visits, volumes, outcomes, alignment)
        except Exception as error:
            volumes, repeatable = {}, False
            outcomes.update({stem: Outcome("failed", _unexpected(error)) for stem in visits})
    return outcomes, volumes, repeatable


def _unexpected(error: Exception) -> str:
    return f"preprocessing stopped with {type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _together(
    visits: dict[str, Visit], alone: dict[str, Volume], outcomes: dict[str, Outcome], alignment: str
) -> dict[str, Volume]:
    """Fail the visits that are not of the subject's head, and return the volumes of the others."""
    aligned = AlignedVisits(list(visits.values()))
    agreement = aligned.agreement()
    kept = []
    for index, (stem, trusted) in enumerate(zip(visits, same_head(agreement), strict=True)):
        score = outcomes[stem].metrics["visit_agreement"] = float(
            np.median(np.delete(agreement[index], index))
        )
        if trusted:
            kept.append(stem)
        else:
            outcomes[stem].status = "failed"
            outcomes[stem].reason = (
                "it does not match the subject's other visits: check for another person's scan "
                f"or a left-right flip (visit_agreement {score:.2f})"
            )
    if alignment == "scan":
        return {stem: alone[stem] for stem in kept}
    volumes = aligned.finish() if len(kept) == len(visits) else finish_together([visits[s] for s in kept])
    return dict(zip(kept, volumes, strict=True))


def _write(volume: Volume, out: Path, stem: str, alignment: str, visits: int) -> dict[str, str]:
    files = {role: stem + ending for role, ending in _OUTPUTS.items()}
    write_on_grid(volume.image.numpy()[0], out / files["image"], recipe_name(alignment))
    write_on_grid(volume.mask.astype(np.uint8), out / files["mask"], "brain mask")
    # ITK resamples with the map from the output's points to the input's, in LPS.
    to_scanner = _RAS_TO_LPS @ np.linalg.inv(volume.to_template) @ _RAS_TO_LPS
    transform = SimpleITK.AffineTransform(to_scanner[:3, :3].ravel().tolist(), to_scanner[:3, 3].tolist())
    with replacing(out / files["transform"]) as partial:
        SimpleITK.WriteTransform(transform, str(partial))
    sidecar = {
        "SkullStripped": True,
        "Recipe": recipe_name(alignment),
        "VisitsAlignedTogether": visits if alignment == "subject" else 1,
        "ScannerToTemplateRAS": volume.to_template.tolist(),
        "Versions": {name: version(name) for name in ("lne-mri", "deepbet", "SimpleITK", "torch")},
    }
    write_json(out / files["sidecar"], sidecar)
    return files

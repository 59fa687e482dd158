"""What a worker does: a scan as far as it goes alone, then a subject's scans together. It writes no file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...preprocessing import (
    AlignedVisits,
    NativeMaps,
    Recipe,
    UnusableScanError,
    Visit,
    Volume,
    finish_alone,
    finish_together,
    judge,
    measure,
    read_scan,
    same_head,
)
from ..dataset import VolumeSettings, read_header
from ..report import diffusion_picture, scan_picture
from .diffusion import Companions, fa_of


@dataclass(frozen=True)
class Outcome:
    """What became of one scan, before any overruling. `files` are paths inside the output folder."""

    status: str
    reason: str
    metrics: Mapping[str, float | str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    compared_with: str = ""
    """The stem of the scan that the picture's difference is taken from."""


class Prepared(NamedTuple):
    """A scan judged alone, and the volume that it makes alone."""

    outcome: Outcome
    visit: Visit
    volume: Volume
    maps: NativeMaps | None = None


class Finished(NamedTuple):
    """A scan judged with its subject's others. It has a volume only if it is to be used."""

    outcome: Outcome
    volume: Volume | None
    picture: bytes
    maps: NativeMaps | None
    colour_picture: bytes | None


def prepare_scan(path: str, mask_path: str, recipe: Recipe, companions: Companions | None) -> Prepared:
    if read_header(path):
        raise UnusableScanError("it is already a preprocessed volume")
    try:
        mask = read_scan(mask_path) if mask_path else None
    except UnusableScanError as error:
        raise UnusableScanError(f"its mask cannot be used: {error}") from error
    image, maps = fa_of(path, companions, mask, recipe) if companions else (read_scan(path), None)
    visit = recipe.prepare(image, mask)
    volume = finish_alone(visit)
    metrics = measure(visit, volume, recipe) | (maps.metrics() if maps else {})
    if "register" in recipe.skip:
        del metrics["brain_ml"]  # The scan has the template's size, not the person's.
    status, reason = judge(metrics, recipe)
    if doubt := image.meta["notes"]:
        status, reason = (
            "failed" if status == "failed" else "flagged",
            "; ".join(filter(None, [reason, doubt])),
        )
    dropped = {"dropped_volumes": " ".join(map(str, maps.dropped))} if maps else {}
    return Prepared(Outcome(status, reason, {**metrics, **dropped}), visit, volume, maps)


def finish_subject(
    scans: dict[str, Prepared], forced: set[str], settings: VolumeSettings
) -> dict[str, Finished]:
    """Compare the visits that passed alone, and make the volumes of those that agree and those `forced`."""
    outcomes = {stem: scan.outcome for stem, scan in scans.items()}
    passed = [stem for stem, outcome in outcomes.items() if outcome.status != "failed"]
    aligned = AlignedVisits([scans[stem].visit for stem in passed]) if len(passed) > 1 else None
    if aligned is not None:
        outcomes |= zip(
            passed, _compared([outcomes[stem] for stem in passed], aligned.agreement()), strict=True
        )
    kept = [stem for stem, outcome in outcomes.items() if outcome.status != "failed" or stem in forced]

    volumes = {stem: scan.volume for stem, scan in scans.items()}
    if settings.alignment == "subject":
        if aligned is not None and kept == passed:
            together = aligned.finish(settings.recipe)
        else:
            together = finish_together([scans[stem].visit for stem in kept], settings.recipe)
        volumes |= zip(kept, together, strict=True)

    finished = {}
    for stem, scan in scans.items():
        other = _to_compare(stem, list(scans), kept)
        picture = scan_picture(scan.visit, volumes[stem], volumes.get(other), settings.recipe)
        outcome = replace(outcomes[stem], compared_with=other)
        colour = scan.maps and diffusion_picture(scan.maps, volumes[stem].to_template)
        finished[stem] = Finished(
            outcome, volumes[stem] if stem in kept else None, picture, scan.maps, colour
        )
    return finished


def _compared(outcomes: list[Outcome], agreement: np.ndarray) -> list[Outcome]:
    """Fail the visits that are not of the subject's head."""
    result = []
    for index, (outcome, trusted) in enumerate(zip(outcomes, same_head(agreement), strict=True)):
        score = float(np.median(np.delete(agreement[index], index)))
        outcome = replace(outcome, metrics={**outcome.metrics, "visit_agreement": score})
        reason = (
            "it does not match the subject's other visits: check for another person's scan "
            f"or a left-right flip (visit_agreement {score:.2f})"
        )
        result.append(outcome if trusted else replace(outcome, status="failed", reason=reason))
    return result


def _to_compare(stem: str, stems: list[str], kept: list[str]) -> str:
    """Choose the last usable scan before this one. A scan that is left out takes any other, if it must."""
    earlier = stems[: stems.index(stem)]
    choices = [each for each in reversed(earlier) if each in kept]
    if stem not in kept:
        choices += [*kept, *reversed(earlier)]
    return choices[0] if choices else ""

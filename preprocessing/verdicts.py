"""A subject's raw scans to judged volumes, for the command and the transforms: each alone, then together."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from statistics import multimode
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch

from .errors import UnusableScanError
from .io.geometry import check_affine, check_shape
from .longitudinal.alignment import AlignedVisits
from .longitudinal.change import Change
from .longitudinal.comparison import Comparison
from .longitudinal.series import VisitSeries
from .quality import judge, measure, same_head
from .recipe import Recipe
from .scan import affine_of
from .template import GRID, is_stored_grid
from .visit import Visit, Volume, finish_alone

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Verdict:
    """Whether a scan is `ok`, `flagged` or `failed`, why, and what was measured.

    Attributes:
        group: the same number for those of a subject's usable scans that may form pairs.
        trusted: whether the user called the scan ok, if that bears on the groups.
        volumes: for each region, the log of its volume over the group's mean, and the standard error.
    """

    status: str
    reason: str
    metrics: dict[str, float | str] = field(default_factory=dict)
    group: int = 0
    trusted: bool | None = None
    volumes: dict[str, list[float]] = field(default_factory=dict)

    def flagged(self, reason: str) -> Self:
        """Return it with one more reason for doubt. A failed scan stays failed."""
        status = "failed" if self.status == "failed" else "flagged"
        return replace(self, status=status, reason="; ".join(filter(None, [self.reason, reason])))


class JudgedScan(NamedTuple):
    """A scan with its verdict, and its volume.

    Attributes:
        is_kept: whether `finish_visits` used it. If not, the volume is what it makes alone.
        jacobian: on the default grid, each place's volume over that at the first visit of the scan's group.
    """

    verdict: Verdict
    visit: Visit
    volume: Volume
    is_kept: bool = False
    jacobian: np.ndarray | None = None


def judge_scan(
    image: torch.Tensor,
    recipe: Recipe,
    mask: torch.Tensor | None = None,
    known_metrics: Mapping[str, float] | None = None,
) -> JudgedScan:
    """Do the steps that need no other visit, and judge the scan on the grid that the limits are for.

    Raises:
        UnusableScanError: it gives no volume to judge.
    """
    affine = affine_of(image)
    if image.ndim == 4:
        check_shape(tuple(image.shape[1:]))
        check_affine(affine, tuple(image.shape[1:]))
    if is_stored_grid(tuple(image.shape[1:]), affine):
        raise UnusableScanError("it is already a preprocessed volume")
    visit = recipe.prepare(image, mask)
    volume = finish_alone(visit, GRID, recipe.modality)
    metrics = measure(visit, volume, recipe) | dict(known_metrics or {})
    if "register" in recipe.skip:
        del metrics["brain_ml"]  # The scan has the template's size, not the person's.
    verdict = Verdict(*judge(metrics, recipe), {**metrics})
    header_notes = getattr(image, "meta", {}).get("notes")
    return JudgedScan(verdict.flagged(header_notes) if header_notes else verdict, visit, volume)


def finish_visits(
    scans: Mapping[Key, JudgedScan],
    recipe: Recipe,
    alignment: str,
    overruled: Mapping[Key, str] | None = None,
    *,
    with_change: bool = False,
) -> dict[Key, JudgedScan]:
    """Compare the visits that passed alone, and make volumes of those that agree or are `overruled`.

    Args:
        scans: in order of time.
        overruled: the status that the user gave any of them.
        with_change: measure how each region's volume changed, too.
    """
    overruled, verdicts = overruled or {}, {key: scan.verdict for key, scan in scans.items()}
    passed = [key for key, verdict in verdicts.items() if verdict.status != "failed"]
    aligned = AlignedVisits([scans[key].visit for key in passed]) if len(passed) > 1 else None
    if aligned is not None:
        verdicts |= _with_agreement({key: verdicts[key] for key in passed}, aligned.agreement())
    kept = [key for key, verdict in verdicts.items() if verdict.status != "failed" or key in overruled]

    volumes: dict[Key, Volume] = {}
    jacobians = {}
    if kept:
        if aligned is None or kept != passed:
            aligned = AlignedVisits([scans[key].visit for key in kept])
        series = VisitSeries(aligned, recipe)
        verdicts |= _with_groups({key: verdicts[key] for key in kept}, series.compare(), overruled)
        for group in {verdicts[key].group for key in kept}:
            keys = [key for key in kept if verdicts[key].group == group]
            if keys != kept:
                series = VisitSeries(AlignedVisits([scans[key].visit for key in keys]), recipe)
            if alignment == "subject":
                volumes |= zip(keys, series.volumes(), strict=True)
            if with_change and (changes := series.change()):
                for key, change in zip(keys, changes, strict=True):
                    verdicts[key] = _with_change(verdicts[key], change)
                    jacobians[key] = np.exp(change.log_jacobian - changes[0].log_jacobian)
                del jacobians[keys[0]]

    for key in scans.keys() - volumes.keys():
        visit, volume = scans[key].visit, scans[key].volume
        volumes[key] = volume if recipe.grid == GRID else finish_alone(visit, recipe.grid, recipe.modality)
    return {
        key: JudgedScan(verdicts[key], scan.visit, volumes[key], key in kept, jacobians.get(key))
        for key, scan in scans.items()
    }


def _with_change(verdict: Verdict, change: Change) -> Verdict:
    volumes = {region: [log, change.errors[region]] for region, log in change.log_volumes.items()}
    return replace(verdict, volumes=volumes)


def _with_agreement(verdicts: dict[Key, Verdict], agreement: np.ndarray) -> dict[Key, Verdict]:
    """Add each visit's agreement with the others to its metrics, and fail those that are of another head."""
    result, trusted = {}, same_head(agreement)
    for index, (key, verdict) in enumerate(verdicts.items()):
        score = float(np.median(np.delete(agreement[index], index)))
        verdict = replace(verdict, metrics={**verdict.metrics, "visit_agreement": score})
        reason = (
            "it does not match the subject's other visits: check for another person's scan "
            f"or a left-right flip (visit_agreement {score:.2f})"
        )
        result[key] = verdict if trusted[index] else replace(verdict, status="failed", reason=reason)
    return result


def _with_groups(
    verdicts: dict[Key, Verdict], comparison: Comparison, overruled: Mapping[Key, str]
) -> dict[Key, Verdict]:
    """Put visits that were acquired alike in one group, and flag those outside the largest."""
    trusted = [index for index, key in enumerate(verdicts) if overruled.get(key) == "ok"]
    judged, groups, result = comparison.groups(), comparison.groups(trusted), {}
    for index, (key, verdict) in enumerate(verdicts.items()):
        verdict = replace(verdict, group=groups[index], trusted=index in trusted if max(judged) else None)
        if multimode(judged) != [judged[index]]:
            reason = f"it forms no pair with visits that were acquired otherwise: {comparison.reason(index)}"
            verdict = verdict.flagged(reason)
        result[key] = verdict
    return result

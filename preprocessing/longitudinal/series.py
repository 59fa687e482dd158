"""One subject's visits, from aligned scans to volumes."""

from collections.abc import Sequence

import numpy as np

from ..recipe import Recipe
from ..visit import Visit, Volume
from .alignment import AlignedVisits
from .change import Change, measure_change
from .comparison import Comparison
from .fa_difference import FaDifference
from .matching import Match


class VisitSeries:
    """Aligned visits, matched to each other if there are several.

    FA is not matched: it has no skull and no bias field, and a change of its contrast is the brain's.
    """

    def __init__(self, aligned: AlignedVisits, recipe: Recipe) -> None:
        self._aligned, self._recipe = aligned, recipe
        self._match = Match(aligned) if len(aligned.visits) > 1 and not recipe.modality.is_fa else None

    def compare(self) -> Comparison:
        """Judge every pair of the visits."""
        visits = self._aligned.visits
        return Comparison(visits, self._match or (FaDifference(self._aligned) if len(visits) > 1 else None))

    def change(self) -> list[Change] | None:
        """Measure each visit's change from their mean. A lone visit and FA have none."""
        return None if self._match is None else measure_change(self._match, self._aligned.to_template)

    def volumes(self) -> list[Volume]:
        """Return the volumes, in the visits' order."""
        visits = self._aligned.on_grid(self._recipe)
        brains = visits.brains if self._match is None else self._match.apply(visits)
        maps = [visits.to_template @ np.linalg.inv(pose) for pose in self._aligned.poses]
        return [
            Volume.of(brain, visits.mask, each, visits.grid, self._recipe.modality)
            for brain, each in zip(brains, maps, strict=True)
        ]


def finish_together(visits: Sequence[Visit], recipe: Recipe) -> list[Volume]:
    """Return the volumes of one subject's visits, in their order. A lone visit is treated like any other."""
    return VisitSeries(AlignedVisits(visits), recipe).volumes() if visits else []

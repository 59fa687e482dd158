"""T1-weighted scans of adults whose brains age, and faster with Alzheimer's disease."""

from dataclasses import replace

import numpy as np

from ...preprocessing import centred_affine
from .acquisition import Acquisition
from .ageing import Ageing
from .deformation import flow
from .head import FIELD_SPACING
from .population import Person, Population, Visits
from .protocol import Protocol
from .rates import GROUP_PACE, draw_pace, log_changes
from .real_head import real_head
from .template_head import CENTRE, SHAPE, template_head

INTERVALS = (1.0, 3.0)
AGE_WHEN_UNKNOWN = 60.0
# In years: how far a made head's looks stray from its age, and how much older AD makes it at the first visit.
BRAIN_AGE_SPREAD = 4.0
BRAIN_AGE_GAP = {"NC": 0.0, "AD": 5.0}


def visits(person: Person, diagnosis: str, count: int, spacing: float, rng: np.random.Generator) -> Visits:
    """Yield each visit's scan, affine and truth. A real head keeps its own grid, whatever the `spacing`."""
    age = AGE_WHEN_UNKNOWN if np.isnan(person.age) else person.age
    if person.image is None:
        head = template_head(rng.normal(age + BRAIN_AGE_GAP[diagnosis], BRAIN_AGE_SPREAD), rng)
        shape = tuple(round(size * FIELD_SPACING / spacing) for size in SHAPE)
        affine = centred_affine(shape, spacing, CENTRE)
    else:
        head = real_head(person.image)
        shape, affine = head.voxels.shape, head.affine

    ageing, pace, years = Ageing(head, rng), draw_pace(diagnosis, rng), 0.0
    for _ in range(count):
        velocity = ageing.velocity(log_changes(age, age + years, pace))
        acquisition = replace(Acquisition.draw(rng), protocol=Protocol.draw(rng.spawn(1)[0]))
        scan = acquisition.scan(head, flow(-velocity), (shape, affine), rng)
        truth = {"diagnosis": diagnosis, "years": years, "age": person.age + years, "pace": pace}
        yield (
            scan,
            affine,
            truth | ageing.volumes(velocity) | acquisition.truth() | acquisition.protocol.truth(),
        )
        years = round(years + rng.uniform(*INTERVALS), 2)


ADULTS = Population((40.0, 85.0), tuple(GROUP_PACE), "diagnosis", visits, takes_real_heads=True)

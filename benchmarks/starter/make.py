"""Train the starter weights on IXI heads with simulated follow-up, and put them in the packaged bundle.

Usage: python benchmarks/starter.py IXI WORK

It is a study whose cohort holds each real head twice: as it is, and as three simulated visits. The two stay
in one fold. The age head is fitted to the real heads alone, since simulated scans are a little
blurred, and a typical year is that of the simulated group NC.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from lne.bundles import PACKAGED
from lne.pipeline.bundle import CARD
from lne.pipeline.cohort import DIGEST_COLUMNS, pairs_of, read_source, write_table
from lne.pipeline.model import Model, paces
from lne.pipeline.preprocess import preprocess
from lne.pipeline.simulate import simulate
from lne.pipeline.study import study
from lne.pipeline.study.plan.folder import EVERYONE, Place
from lne.pipeline.study.run.final import UNSEEN_TABLE

FOLDS = 4
# On so few subjects more steps gain nothing that the bench can measure.
SETTINGS = {"epochs": 1, "batch_size": 16}
TEXT = """# Model card: the starter weights

**For research, not for diagnosis.** They are used only when you name them:
`lne predict starter`, `lne train --init starter`.

`models/model.pt` is an encoder of the method `lne`, and `models/heads.pt` its age head. They were trained
on {count} healthy adults' T1-weighted heads from IXI, aged {youngest:.0f} to {oldest:.0f}, at 2 mm, one
scan each. **All follow-up was simulated**, so the pace is in years of the simulator's typical ageing, and
has not been checked against real ageing. `python benchmarks/starter.py IXI WORK` makes them.

| On {tested} real heads that neither the encoder nor the head had seen, in {folds} folds | |
|---|---|
| Mean absolute error | {error:.1f} years (standard error {standard_error:.1f}) |
| The same for ridge regression on the voxels | {voxels:.1f} years |
| The 90 % interval | ± {margin:.1f} years |
| Heads inside the interval that the other folds gave | {covered:.0f} % |

IXI is from three London scanners. Expect a larger error, and a shift, on other scanners, sequences, voxel
sizes and populations. Compare groups only within one protocol, and prefer a model from a study of your own
cohort.

## Credit and licence

The scans are from the IXI dataset (brain-development.org/ixi-dataset), downsampled by CBICA, University of
Pennsylvania. Like those scans, the files in `models/` are under Creative Commons Attribution-ShareAlike 3.0
(CC BY-SA 3.0): credit IXI, and share weights that you train from them under the same licence.
"""


def main(ixi: Path, work: Path) -> None:
    if not (work / "simulated/cohort.csv").exists():
        simulate(work / "raw", source=ixi)
        preprocess(work / "raw", work / "simulated")
    preprocess(ixi, work / "real")
    simulated, real = (read_source(work / name).eval("head = subject") for name in ("simulated", "real"))
    real = real.assign(subject=real.subject + "-real", diagnosis="real", simulated="")
    columns = ["subject", "session", "image", "years", "age", "diagnosis", "head", "simulated"]
    write_table(pd.concat([simulated, real])[[*columns, *DIGEST_COLUMNS]], work / "cohort.csv")
    options = {"reference": "diagnosis=real", "group": "head", "methods": ["lne"], "finetune": False}
    study(work / "cohort.csv", work / "study", ["age"], folds=FOLDS, settings=SETTINGS, **options)

    model = Model.load(work / "study/model")
    assert model.heads is not None
    # The encoder saw the real heads in their simulated visits, so no study may test it on them.
    seen = model.fingerprints
    seen = seen | {"training": sorted(seen["training"] + seen["heads"]), "heads": []}
    scans = read_source(work / "cohort.csv").sort_values("subject", kind="stable", ignore_index=True)
    subjects = paces(scans, pairs_of(scans), Place(work / "study", EVERYONE, "lne").z()[:, 0], 1.0)
    is_healthy = subjects.subject.isin(scans.subject[scans.diagnosis == "NC"])
    year = subjects.pace[is_healthy].mean() / subjects.pace.mean()
    heads = replace(model.heads, year=float(year))
    replace(model, heads=heads, fingerprints=seen).save(PACKAGED)
    tables = (pd.read_csv(work / "study" / name) for name in (UNSEEN_TABLE, "predictions.csv"))
    by_model, by_method = (table[table.subject.isin(real.subject)] for table in tables)
    errors, voxels = (
        (rows.predicted - rows.true).abs() for rows in (by_model, by_method[by_method.method == "voxels"])
    )
    card = TEXT.format(
        count=len(real),
        youngest=real.age.min(),
        oldest=real.age.max(),
        folds=FOLDS,
        tested=len(by_model),
        error=errors.mean(),
        standard_error=errors.sem(),
        voxels=voxels.mean(),
        margin=heads.numbers["age"].margin,
        covered=100 * by_model.covered.mean(),
    )
    (PACKAGED / CARD).write_text(card, encoding="utf-8")


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:]))

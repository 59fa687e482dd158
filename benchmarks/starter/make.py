"""Train the starter weights on IXI heads, and put them in the packaged bundle.

Usage: python benchmarks/starter/make.py DATA WORK [--seeds N] [--steps N ...]

The encoder learns anatomy from the 81 heads that are not set aside, and a decoder then learns to undo it.
That takes up to 70 minutes of one core. The ageing axis comes from simulated follow-up of all 121 heads, and
a typical year is that of the simulated group NC. The age head is fitted to the real heads, and ignores what
changes in copies of the 81. Its interval comes from those that were set aside. What is in WORK is kept.

--seeds adds so many encoders for score.py, of each length in --steps. By default that is a user's.
"""

import argparse
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cohorts import copies, home
from decoder import learn_decoder
from monai.data import Dataset
from ridge import drift_of_copies, examples_of, measured, stretched

from lne.bundles import PACKAGED
from lne.models import NEW_HEADS, Anatomy, Encoder, anatomy_of, learn_anatomy
from lne.pipeline.bundle import CARD, LICENCE, build_parts
from lne.pipeline.dataset import HASHES, VolumeSet, people_in
from lne.pipeline.model import (
    COVERAGE,
    Heads,
    Linear,
    Model,
    Number,
    appearances,
    as_bytes,
    paces,
    read_encoder,
    write_tensors,
)
from lne.pipeline.preprocess import LoadVolumed, preprocess
from lne.pipeline.runtime import tracked
from lne.pipeline.simulate import simulate
from lne.pipeline.stats import conformal_margin
from lne.pipeline.study.run.age import fit_age
from lne.pipeline.study.run.final import LEARNED_WIDENING, arrow_field
from lne.pipeline.study.run.linear import fit_spread
from lne.pipeline.train import PairDataset
from lne.pipeline.train.axis import with_axis

STEPS, DECODER_STEPS = 6000, 600
FOLDS = 10
TEXT = """# Model card: the starter weights

**For research, not for diagnosis.** They are used only when you name them:
`lne predict starter`, `lne train --init starter`.

`models/model.pt` is an encoder that has learned, without labels, to measure tissue on simulated scanners.
`models/heads.pt` is its age head, and `models/decoder.pt` its decoder. They come from {count} healthy adults'
T1-weighted heads from one 3 T scanner of IXI, aged {youngest:.0f} to {oldest:.0f}, at 2 mm, one scan each.
**All follow-up was simulated**, so the pace is in years of the simulator's typical ageing, and has not been
checked against real ageing. `python benchmarks/starter/make.py DATA WORK` makes them.

On the {tested} heads from which the encoder learned no anatomy, with the age head cross-validated, the mean
absolute error is {error:.1f} years (standard error {standard_error:.1f}). They give the 90 % interval of
± {margin:.1f} years, which widens on other scanners. Earlier versions of lne were scored on the same heads.

Another scanner adds a shift, which `lne calibrate` removes. The manual's page on accuracy has the errors at
two other sites. There is no estimate for someone outside the ages above.

## Credit and licence

The scans are from the IXI dataset (brain-development.org/ixi-dataset), downsampled by CBICA, University of
Pennsylvania. Like those scans, the files in `models/` are under Creative Commons Attribution-ShareAlike 3.0
(CC BY-SA 3.0): credit IXI, and share weights that you train from them under the same licence.
"""


def learned(volumes: torch.Tensor, work: Path, steps: int, seed: int) -> Encoder:
    """Return the encoder `anatomy-STEPS-SEED.pt`, which is learned from volumes (N, 64, 64, 64)."""
    if not (path := work / f"anatomy-{steps}-{seed}.pt").exists():
        maps = torch.cat([torch.stack(anatomy_of(part), 1) for part in volumes.split(8)])

        def draw(rng: np.random.Generator) -> Anatomy:
            return Anatomy(*maps[rng.integers(len(maps), size=NEW_HEADS)].unbind(1))

        network = learn_anatomy(
            draw, steps, seed, volumes.device, lambda each: tracked(each, steps, "Anatomy")
        )
        write_tensors(Encoder(network=network).state_dict(), path)
    return read_encoder(path).eval()


def with_ageing_axis(encoder: Encoder, work: Path, simulated: VolumeSet, real: VolumeSet) -> Model:
    """Return the encoder as a model. Its axis saw every head, so no study may test on one."""
    visits = Dataset(simulated.scans.to_dict("records"), LoadVolumed("image"))
    pairs = PairDataset(visits)
    encoder = with_axis(encoder, pairs, 0)
    seen = pd.concat([people_in(each.scans.to_dict("records")) for each in (simulated, real)])
    manifest = {
        "anatomy_steps": STEPS,
        "simulated": True,
        "pair_rules": pairs.rules,
        "settings": {"recipe": real.recipe, "method": "lne", "seed": 0},
    }
    return replace(
        Model(
            as_bytes(encoder.state_dict()), manifest, {"training": sorted({*seen[HASHES].to_numpy().flat})}
        ),
        licence=(PACKAGED / LICENCE).read_bytes(),
        decoder_state=(work / "decoder.pt").read_bytes(),
    )


def age_head(model: Model, real: VolumeSet, z: np.ndarray, is_aside: pd.Series) -> tuple[Number, pd.Series]:
    """Return the head, and its cross-validated errors for the heads that the encoder never saw."""
    people, examples = real.scans.subject, examples_of(real.scans)

    def fitted(is_used: pd.Series) -> Linear:
        return stretched(fit_age(z[is_used], examples[is_used], model), examples[is_used])

    folds, predicted = real.scans.age.rank(method="first") % FOLDS, np.zeros(len(z))
    for fold in range(FOLDS):
        predicted[folds == fold] = fitted(folds != fold)(z[folds == fold])
    errors = (predicted - real.scans.age)[is_aside]
    head = Number(
        fitted(folds.notna()),
        conformal_margin(errors, people[is_aside], COVERAGE),
        *np.polyfit(examples.y, predicted, 1).tolist(),
        span=examples.y.agg(["min", "max"]).round().tolist(),
        scanners=fit_spread(appearances(real), people),
        widening=LEARNED_WIDENING,
    )
    return head, errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=0)
    parser.add_argument(
        "--steps", type=int, nargs="+", default=build_parts("train.json", {}, "anatomy_steps")
    )
    data, work, seeds, lengths = vars(parser.parse_args()).values()
    real, is_aside = home(data.absolute(), work)
    known = real.scans[~is_aside]
    volumes = real.read(known.index)[:, 0].to("cuda" if torch.cuda.is_available() else "cpu")
    encoder = learned(volumes, work, STEPS, 0)
    for steps, seed in product(lengths, range(seeds)):
        learned(volumes, work, steps, seed)
    if not (path := work / "decoder.pt").exists():
        write_tensors(learn_decoder(encoder, volumes, DECODER_STEPS).state_dict(), path)
    if not (work / "simulated/cohort.csv").exists():
        simulate(work / "raw", source=data / "ixi")
        preprocess(work / "raw", work / "simulated")
        shutil.rmtree(work / "raw")
    simulated = VolumeSet.of(work / "simulated")
    copied = copies(data, work, known.subject)
    features = (
        measured(encoder.features, each) for each in (volumes[:, None].cpu(), copied.read(copied.scans.index))
    )
    encoder.network.drift = drift_of_copies(*features, known, copied.scans)
    model = with_ageing_axis(encoder, work, simulated, real)

    visits, z = model.embed_volumes(simulated), model.embed_volumes(real).z.astype(float)
    scans = simulated.scans
    subjects = paces(scans, visits.pairs, visits.z[:, 0], 1.0)
    is_healthy = subjects.subject.isin(scans.subject[scans.diagnosis == "NC"])
    age, errors = age_head(model, real, z, is_aside)
    heads = Heads(
        numbers={"age": age},
        labels={},
        spread=fit_spread(
            np.r_[visits.z, z], pd.concat([scans.subject, real.scans.subject], ignore_index=True)
        ),
        field=arrow_field(visits.z.astype(float), visits.pairs, scans.age),
        year=float(subjects.pace[is_healthy].mean() / subjects.pace.mean()),
        is_simulated=True,
        reference="diagnosis=NC",
    )
    card = TEXT.format(
        count=len(z),
        youngest=age.span[0],
        oldest=age.span[1],
        tested=len(errors),
        error=errors.abs().mean(),
        standard_error=errors.abs().sem(),
        margin=age.margin,
    )
    replace(model, heads=heads).save(PACKAGED, {CARD: card.encode()})


if __name__ == "__main__":
    main()

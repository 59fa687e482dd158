"""The `lne` command. Each job is imported when it is asked for, so that `--help` answers at once."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click
from click import FloatRange, IntRange, argument, option

from ...preprocessing import T1W
from ..errors import RefusalError
from ..runtime import logger
from . import options as shared
from .options import PATH, listed, lower_case, take_model_and_cohort, take_settings, take_source
from .running import HELP, HeavyCommand, PreprocessingCommand, counted, end, failed_scans, run, version_option


@click.group(context_settings=HELP)
@version_option
def lne() -> None:
    """Learn brain age and the pace of ageing from longitudinal MRI, without labels.

    A SOURCE is a table, a BIDS, ADNI or preprocessed folder, a folder of scans, or one scan. DATA is a folder
    that `lne preprocess` wrote. A MODEL is a folder that `lne train` wrote, a study's model, or starter.
    OUT is a new folder, or the one in which that command stopped.
    """


lne.command_class = HeavyCommand


def main() -> None:
    """Run the command line."""
    run(lne)


def _preprocess_command(source: Path, modality: str) -> list[str]:
    command = ["lne", "preprocess", str(source), "DATA"]
    return command if modality == T1W.name else [*command, "--modality", modality]


@lne.command(cls=PreprocessingCommand)
@argument("out", type=PATH)
@shared.workers
@shared.device
def demo(out: Path, **options: Any) -> None:
    """Run every stage on a small simulated cohort. Needs no data."""
    from .demo import run_demo

    qc = run_demo(out, **options)
    wrote = f"{out / 'arrows.png'} and {out / 'study/report.html'}, from simulated scans."
    end(wrote, ["lne", "preprocess", "YOUR_COHORT.csv", "DATA"], failed_scans(qc))


@lne.command()
@argument("out", type=PATH)
@option("--from", "heads", type=PATH, metavar="SOURCE", help="Age these real heads, not the template.")
@option("--subjects", type=IntRange(1, 100_000), help="By default 40, or every real head.")
@option("--visits", type=IntRange(1, 12), default=3, show_default=True, help="Scans of each subject.")
@option("--seed", type=IntRange(0), default=0, help="The same seed gives the same cohort.")
@option("--spacing", type=FloatRange(1, 4), help="Made heads' voxel in mm. By default 2.")
@shared.workers
@shared.reading
def simulate(out: Path, heads: Path | None, modality: str | None, **options: Any) -> None:
    """Write a raw longitudinal cohort with known truth."""
    from ..cohort import Source, announce
    from ..simulate import simulate

    source, modality = take_source(heads or out, options), modality or T1W.name
    if heads is None and source != Source(out):
        raise RefusalError("The options that say how to read a cohort need --from.")
    failures = simulate(
        out, source=announce(source, raw=True) if heads else None, modality=modality, **options
    )
    end(f"simulated scans, cohort.csv and truth.csv to {out}.", _preprocess_command(out, modality), failures)


@lne.command(cls=click.Command)
@argument("path", metavar="SOURCE", type=PATH)
@option("--output", "-o", type=PATH, metavar="FILE", help="Write the table here, not to stdout.")
@option("--no-images", is_flag=True, help="Check the table alone.")
@shared.reading
def cohort(path: Path, output: Path | None, no_images: bool, **options: Any) -> None:
    """Check a cohort, and print its canonical table."""
    from ..cohort import as_csv, check, save

    source = take_source(path, options)
    table, missing = check(source, images=not no_images)
    if output is None:
        click.echo(as_csv(table).encode(), nl=False)
    else:
        save(table, output, source)
        logger.info(f"Wrote {output}")
        if (table.image != "").any():
            logger.info(f"Next: {shlex.join(_preprocess_command(output, source.modality))}")
    sys.exit(1 if missing else 0)


@lne.command(cls=PreprocessingCommand)
@argument("path", metavar="SOURCE", type=PATH)
@argument("out", type=PATH)
@shared.preprocessing
@shared.workers
@shared.scheduler
@shared.reading
def preprocess(path: Path, out: Path, skip: tuple[str, ...], **options: Any) -> None:
    """Turn raw T1-weighted scans, FA maps or diffusion series into volumes, and judge each."""
    from ..cohort import announce
    from ..preprocess import preprocess

    cohort = announce(take_source(path, options), raw=True)
    qc = preprocess(cohort, out, skip=listed(skip), **options)
    wrote = f"volumes, cohort.csv, qc.csv and report.html to {out}: {counted(qc)}."
    end(wrote, ["lne", "train", out, "MODEL"], failed_scans(qc))


@lne.command()
@argument("data", type=PATH)
@argument("out", type=PATH)
@option(
    "--method", type=lower_case, metavar="NAME", help="lne, or a baseline or ablation such as ae or lssl."
)
@option("--epochs", type=IntRange(1), help="How many in all; raise it to train a run further.")
@option("--init", type=PATH, metavar="MODEL", help="Start from this encoder, or from starter.")
@shared.training
def train(data: Path, out: Path, **options: Any) -> None:
    """Train on pairs of visits. OUT becomes a MONAI bundle; the defaults are its train config's."""
    from ..train import train

    train(data, out, take_settings(options, "method", "epochs", "init"))
    end(f"the model and report.html to {out}.", ["lne", "embed", out, data, "EMBEDDINGS"])


@lne.command()
@shared.model_and_scans
def embed(out: Path, **options: Any) -> None:
    """Write z for each scan, raw or preprocessed, and the speed of each pair."""
    from ..embed import embed

    model, cohort = take_model_and_cohort(options)
    qc = embed(model, cohort, out, **options)
    pace = "" if model.year is None else "pace.csv, "
    wrote = f"embeddings.csv, trajectories.csv, {pace}cautions.csv and qc.csv to {out}."
    end(wrote, failures=failed_scans(qc))


@lne.command()
@argument("data", type=PATH)
@argument("out", type=PATH)
@option(
    "--target",
    "targets",
    multiple=True,
    help="A scan's number, as in age, a label, as in diagnosis=NC,MCI,AD, or years_to_conversion.",
)
@option("--visit-target", "visit_targets", multiple=True, help="A visit's label, as in drinking=low,heavy.")
@option("--reference", help="Fit age on these subjects only, as in diagnosis=NC.")
@option(
    "--covariate",
    "covariates",
    multiple=True,
    metavar="COLUMN",
    help="Test pace against it, and adjust for it as for age, sex and site.",
)
@option(
    "--harmonise", metavar="COLUMN", help="Take each site's shift out of z, as training subjects show it."
)
@option(
    "--methods",
    multiple=True,
    help="As in lne,ae, or all. The first gives the final model. By default lne,scratch.",
)
@option(
    "--pretrained", type=PATH, metavar="MODEL", help="Evaluate this model, which never saw the test subjects."
)
@option("--folds", type=IntRange(1, 100), help="By default 5. With 1, a fifth is tested.")
@option("--group", metavar="COLUMN", help="Keep each family or site together.")
@option("--splits", type=PATH, metavar="FILE", help="Your own table of subject and fold.")
@option("--epochs", type=IntRange(1), help="Of pretraining.")
@option("--finetune/--frozen-only", default=True, help="Train the encoders further, as by default.")
@option("--finetune-epochs", type=IntRange(1), help="At most. By default half of --epochs.")
@shared.training
@shared.workers
@shared.scheduler
@shared.reading
def study(data: Path, out: Path, methods: tuple[str, ...], **options: Any) -> None:
    """Give each subject a pace, compare groups, and cross-validate LNE against baselines and controls.

    --target, --visit-target and --covariate may be repeated. A visit's label is scored at matched ages.
    When DATA gains a wave of visits, run the same command again.
    """
    from ..cohort import announce
    from ..study import study

    cohort, settings = announce(take_source(data, options)), take_settings(options, "epochs")
    failures = study(cohort, out, methods=listed(methods) or None, settings=settings, **options)
    then: list[object] = []
    if (out / "model").exists():
        then = ["lne", "predict", out / "model", "SCANS", "PREDICTIONS"]
    elif not failures:
        logger.info("There is no final model: that needs a method that learns, or --pretrained.")
    end(
        f"subjects.csv, results.csv, figures and tables to {out}. Open {out / 'report.html'}.", then, failures
    )


@lne.command(cls=PreprocessingCommand)
@option("--age", type=float, help="One person's true age, at their first visit.")
@shared.model_and_scans
def predict(out: Path, **options: Any) -> None:
    """Give new scans a brain age, class probabilities and a pace of ageing. For research only."""
    from ..predict import predict

    model, cohort = take_model_and_cohort(options)
    table = predict(model, cohort, out, **options)
    if flagged := (table.status == "flagged").sum():
        logger.info(f"{flagged} of {len(table)} scans are flagged: read their reason before their numbers.")
    wrote = f"predictions.csv and a page for each subject to {out}. Open {out / 'report.html'}."
    end(wrote, failures=failed_scans(table))


@lne.command(cls=PreprocessingCommand)
@argument("folder", metavar="MODEL", type=PATH)
@argument("path", metavar="SOURCE", type=PATH)
@argument("out", type=PATH)
@shared.device
@shared.workers
@shared.reading
def calibrate(path: Path, out: Path, **options: Any) -> None:
    """Fit a model's brain age to a new site, from ten or more of its healthy people of known age."""
    from ..predict import calibrate

    options |= {"paths": [path], "dates": ()}
    model, cohort = take_model_and_cohort(options)
    figures = calibrate(model, cohort, out, **options)
    logger.info(
        "Brain age is shifted by {shift:+.1f} years. Cross-validated on these {people} people, its mean "
        "absolute error is {error:.1f} years, against {error_before:.1f} before.".format(**figures)
    )
    end(f"the site's model to {out}.", ["lne", "predict", out, "SCANS", "PREDICTIONS"])


@lne.command()
@argument("folder", metavar="MODEL", type=PATH)
@argument("file", type=PATH)
def export(folder: Path, file: Path) -> None:
    """Write a model's encoder as a FILE that runs without lne: .onnx, or .pt2 for torch.export."""
    from ..model import export

    export(folder, file)
    end(f"{file}.")


@lne.command()
@argument("out", type=PATH)
def bundle(out: Path) -> None:
    """Copy the MONAI bundle out, to edit or to run with MONAI's runner."""
    from ..bundle import copy_bundle

    copy_bundle(out)
    runner = ["python", "-m", "monai.bundle", "run", "--config_file", out / "configs/train.json"]
    end(f"the bundle to {out}.", [*runner, "--bundle_root", out, "--dataset_dir", "DATA"])

"""The `lne` command. Each job is imported when it is asked for, so that `--help` answers at once."""

import json
import shlex
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ...preprocessing import T1W
from ..errors import RefusalError
from ..runtime import logger, refusing_out_of_memory
from .source_options import reads_source

FAILURES_SHOWN = 10

app = typer.Typer(
    help="Learn brain age and the pace of ageing from longitudinal MRI, without labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SourcePath = Annotated[
    Path, Argument(help="A table, a BIDS, ADNI or preprocessed folder, a folder of scans, or one scan.")
]
Out = Annotated[Path, Argument(help="A new folder, or the one in which this command stopped.")]
Workers = Annotated[
    int | None, Option(min=1, help="Processes to use. By default one a core, memory allowing.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")]
ModelPath = Annotated[Path, Argument(help="A folder that `lne train` wrote, a study's model, or starter.")]
BatchSize = Annotated[int | None, Option(min=2, help="Pairs in a step.")]
Seed = Annotated[int | None, Option(min=0, help="Decides the split, the weights and the batches.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="ID=VALUE", help="Any other setting of the train config.")
]


def _end(wrote: str, then: Iterable[object] = (), failures: dict[str, str] | None = None) -> None:
    """Name what failed, what was written and the next command. Exit with 1 if anything failed."""
    failures = failures or {}
    for name, reason in list(failures.items())[:FAILURES_SHOWN]:
        logger.warning(f"Failed: {name}: {reason}")
    if len(failures) > FAILURES_SHOWN:
        logger.warning(f"Failed: {len(failures) - FAILURES_SHOWN} more")
    logger.info(f"Wrote {wrote}")
    if then:
        logger.info(f"Next: {shlex.join(map(str, then))}")
    raise typer.Exit(1 if failures else 0)


def _as_option(modality: str) -> list[str]:
    return [] if modality == T1W.name else ["--modality", modality]


def _failures(qc: Any) -> dict[str, str]:
    failed = qc[qc.status == "failed"] if "status" in qc else qc[:0]
    return {f"{row.subject!r} session {row.session!r}": row.reason for row in failed.itertuples()}


@app.command()
def demo(out: Out, workers: Workers = None) -> None:
    """Run every stage on a small simulated cohort. Needs no data."""
    from .demo import demo

    qc = demo(out, workers=workers)
    wrote = f"{out / 'arrows.png'} and {out / 'study/report.html'}, from simulated scans."
    _end(wrote, ["lne", "preprocess", "YOUR_COHORT.csv", "DATA"], _failures(qc))


@app.command()
@reads_source
def simulate(
    out: Out,
    source: Annotated[Path | None, Option("--from", help="Age these real heads, not the template.")] = None,
    subjects: Annotated[
        int | None, Option(min=1, max=100_000, help="By default 40, or every real head.")
    ] = None,
    visits: Annotated[int, Option(min=1, max=12, help="Scans of each subject.")] = 3,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same cohort.")] = 0,
    spacing: Annotated[
        float | None, Option(min=1, max=4, help="Made heads' voxel in mm. By default 2.")
    ] = None,
    workers: Workers = None,
    modality: str = T1W.name,
) -> None:
    """Write a raw longitudinal cohort with known truth."""
    from ..cohort import announce
    from ..simulate import simulate

    heads = source and announce(source, raw=True)
    settings: dict[str, Any] = {"subjects": subjects, "visits": visits, "seed": seed, "spacing": spacing}
    failures = simulate(out, source=heads, modality=modality, workers=workers, **settings)
    _end(
        f"simulated scans, cohort.csv and truth.csv to {out}.",
        ["lne", "preprocess", out, "DATA", *_as_option(modality)],
        failures,
    )


@app.command()
@reads_source
def cohort(
    source: SourcePath,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the table here, not to stdout.")
    ] = None,
    no_images: Annotated[bool, Option("--no-images", help="Check the table alone.")] = False,
) -> None:
    """Check a cohort, and print its canonical table."""
    from ..cohort import Source, as_csv, check, save

    table, missing = check(source, images=not no_images)
    if output is None:
        typer.echo(as_csv(table).encode(), nl=False)
    else:
        save(table, output, source)
        logger.info(f"Wrote {output}")
        if (table.image != "").any():
            then = ["lne", "preprocess", str(output), "DATA", *_as_option(Source.of(source).modality)]
            logger.info(f"Next: {shlex.join(then)}")
    raise typer.Exit(1 if missing else 0)


@app.command()
@reads_source
def preprocess(
    source: SourcePath,
    out: Out,
    workers: Workers = None,
    scheduler: Scheduler = None,
    alignment: Annotated[
        str, Option(help="subject: align a subject's visits together. scan: each alone, as in the paper.")
    ] = "subject",
    recipe: Annotated[
        str, Option(help="fast, or ants: each tool's defaults at full resolution, to match other studies.")
    ] = "fast",
    skip: Annotated[
        list[str] | None,
        Option(metavar="STEPS", help="What the scans have already had: denoise, bias, strip, register."),
    ] = None,
    template: Annotated[Path | None, Option(help="Register to this image, not to ICBM152.")] = None,
    timeout: Annotated[
        float | None, Option(min=0.01, metavar="MINUTES", help="For one scan. By default 10, or 90 for ants.")
    ] = None,
) -> None:
    """Turn raw T1-weighted scans, FA maps or diffusion series into 64³ volumes, and judge each."""
    from ..cohort import announce
    from ..preprocess import preprocess

    steps = [step.strip().lower() for given in skip or [] for step in given.split(",")]
    qc = preprocess(
        announce(source, raw=True),
        out,
        recipe=recipe,
        alignment=alignment,
        skip=steps,
        template=template,
        workers=workers,
        scheduler=scheduler,
        timeout=timeout,
    )
    counts = ", ".join(f"{(qc.status == status).sum()} {status}" for status in ("ok", "flagged", "failed"))
    _end(
        f"volumes, cohort.csv, qc.csv and report.html to {out}: {counts}.",
        ["lne", "train", out, "MODEL"],
        _failures(qc),
    )


def _override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise RefusalError(f"--set {text} has no value. Write it as --set learning_rate=1e-4.")
    try:
        return key, json.loads(value.lower())
    except ValueError:
        return key, value


def _settings(overrides: list[str] | None, **options: Any) -> dict[str, Any]:
    return dict(map(_override, overrides or [])) | {k: v for k, v in options.items() if v is not None}


@app.command()
def train(
    data: Annotated[Path, Argument(help="A folder that `lne preprocess` wrote.")],
    out: Out,
    method: Annotated[str | None, Option(help="lne, or a baseline or ablation such as ae or lssl.")] = None,
    epochs: Annotated[
        int | None, Option(min=1, help="How many in all; raise it to train a run further.")
    ] = None,
    batch_size: BatchSize = None,
    seed: Seed = None,
    init: Annotated[
        Path | None, Option(metavar="MODEL", help="Start from this encoder, or from starter.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Train on pairs of visits. OUT becomes a MONAI bundle; the defaults are its train config's."""
    from ..train import train

    method = method and method.strip().lower()
    train(
        data,
        out,
        _settings(overrides, method=method, init=init, epochs=epochs, batch_size=batch_size, seed=seed),
    )
    _end(f"the model and report.html to {out}.", ["lne", "embed", out, data, "EMBEDDINGS"])


@app.command()
@reads_source
def embed(
    model: ModelPath,
    source: SourcePath,
    out: Out,
    workers: Workers = None,
) -> None:
    """Write z for each scan, raw or preprocessed, and the speed of each pair."""
    from ..cohort import announce
    from ..embed import embed
    from ..model import Model

    loaded = Model.load(model)
    qc = embed(loaded, announce(loaded.in_own_modality(source)), out, workers=workers)
    pace = "" if loaded.year is None else "pace.csv, "
    _end(f"embeddings.csv, trajectories.csv, {pace}cautions.csv and qc.csv to {out}.", failures=_failures(qc))


@app.command()
@reads_source
def study(
    source: Annotated[Path, Argument(metavar="DATA", help="A folder that `lne preprocess` wrote.")],
    out: Out,
    target: Annotated[
        list[str] | None,
        Option(
            help="A scan's number, as in age, or a subject's label, as in diagnosis=NC,AD. May be repeated."
        ),
    ] = None,
    visit_target: Annotated[
        list[str] | None, Option(help="A visit's label, matched for age, as in drinking=low,heavy.")
    ] = None,
    reference: Annotated[
        str | None, Option(help="Fit age on these subjects only, as in diagnosis=NC.")
    ] = None,
    methods: Annotated[
        list[str] | None, Option(help="As in lne,ae. The first gives the final model. By default all.")
    ] = None,
    pretrained: Annotated[
        Path | None, Option(metavar="MODEL", help="Evaluate this model, which never saw the test subjects.")
    ] = None,
    folds: Annotated[
        int | None, Option(min=1, max=100, help="By default 5. With 1, a fifth is tested.")
    ] = None,
    group: Annotated[str | None, Option(metavar="COLUMN", help="Keep each family or site together.")] = None,
    splits: Annotated[Path | None, Option(metavar="FILE", help="Your own table of subject and fold.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="Of pretraining.")] = None,
    finetune: Annotated[bool, Option("--finetune/--frozen-only", help="Train the encoders further.")] = True,
    finetune_epochs: Annotated[
        int | None, Option(min=1, help="At most. By default half of --epochs.")
    ] = None,
    batch_size: BatchSize = None,
    seed: Seed = None,
    overrides: Overrides = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Cross-validate LNE against baselines and controls, and write the tables and figures."""
    from ..cohort import announce
    from ..study import study

    failures = study(
        announce(source),
        out,
        target or [],
        visit_targets=visit_target or [],
        reference=reference,
        methods=[name for given in methods for name in given.split(",")] if methods else None,
        pretrained=pretrained,
        folds=folds,
        group=group,
        splits=splits,
        finetune=finetune,
        finetune_epochs=finetune_epochs,
        settings=_settings(overrides, epochs=epochs, batch_size=batch_size, seed=seed),
        workers=workers,
        scheduler=scheduler,
    )
    then: list[object] = []
    if (out / "model").exists():
        then = ["lne", "predict", out / "model", "SCANS", "PREDICTIONS"]
    elif not failures:
        logger.info("There is no final model: that needs a method that learns, or --pretrained.")
    _end(f"results.csv, figures and tables to {out}. Open {out / 'report.html'}.", then, failures)


@app.command()
@reads_source
def predict(
    model: Annotated[Path, Argument(help="A study's folder `model`, or starter.")],
    source: SourcePath,
    out: Out,
    age: Annotated[float | None, Option(help="The true age, if SOURCE is one scan.")] = None,
    workers: Workers = None,
) -> None:
    """Give new scans a brain age, class probabilities and a pace of ageing. For research only."""
    from ..cohort import announce
    from ..model import Model
    from ..predict import predict

    loaded = Model.load(model)
    table = predict(loaded, announce(loaded.in_own_modality(source)), out, age=age, workers=workers)
    if flagged := (table.status == "flagged").sum():
        logger.info(f"{flagged} of {len(table)} scans are flagged: read their reason before their numbers.")
    _end(
        f"predictions.csv and a page for each subject to {out}. Open {out / 'report.html'}.",
        failures=_failures(table),
    )


@app.command()
def export(
    model: ModelPath, file: Annotated[Path, Argument(help="Ends in .onnx, or .pt2 for torch.export.")]
) -> None:
    """Write a model's encoder as a file that runs without lne."""
    from ..model import export

    export(model, file)
    _end(f"{file}.")


@app.command()
def bundle(out: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Copy the MONAI bundle out, to edit or to run with MONAI's runner."""
    from ..bundle import copy_bundle

    copy_bundle(out)
    runner = ["python", "-m", "monai.bundle", "run", "--config_file", out / "configs/train.json"]
    _end(f"the bundle to {out}.", [*runner, "--bundle_root", out, "--dataset_dir", "DATA"])


def main() -> None:
    # loky replaces a worker that a job's cache has grown, which loses nothing and is no leak.
    warnings.filterwarnings("ignore", "A worker was restarted")
    if sys.argv[1:2] == ["predict"] and "--help" not in sys.argv:
        from ..runtime import warm_up

        warm_up("lne.pipeline.preprocess")
    try:
        with refusing_out_of_memory("Run it again with more free memory."):
            app()
    except RefusalError as error:
        logger.error(f"lne: {error}")
        sys.exit(2)
    except OSError as error:
        logger.error(f"lne: {error}. Finished work is kept: put that right and run the command again.")
        sys.exit(2)

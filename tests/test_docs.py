"""The manual's links lead somewhere, its commands are lne's, and its Python examples run."""

import json
import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import click
import dask_jobqueue
import pandas as pd
import pytest

from lne.models import method_names
from lne.pipeline.cli.bids_app import lne_bids
from lne.pipeline.cli.commands import lne
from lne.pipeline.cli.options import listed

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", ROOT / "bundles/lne/docs/README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
PROGRAMS = {"lne": lne, "lne-bids": lne_bids}
OPTIONS = {
    name
    for command in (*PROGRAMS.values(), *lne.commands.values())
    for option in command.params
    for name in (*option.opts, *option.secondary_opts)
    if name.startswith("--")
}


def text(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(f"```{language}\n(.+?)```", text(page), re.DOTALL)


def commands_in(page):
    """Yield the words of each call of lne in a page's shell examples, from the program's name on."""
    for block in blocks(page, "sh"):
        for name, value in re.findall(r'^(\w+)="(.+?)"', block, re.DOTALL | re.MULTILINE):
            block = block.replace(f"${name}", " ".join(value.split()))
        lines = block.replace("\\\n", "").replace(" && ", "\n")
        for call in re.findall(r"(?:^|bin/|\.sif )(lne(?:-bids)? .+)", lines, re.MULTILINE):
            yield shlex.split(call, comments=True)


def parsed(program, *words):
    command = PROGRAMS[program]
    if isinstance(command, click.Group):
        command, words = command.commands[words[0]], words[1:]
    return command.make_context(program, list(words)).params


def test_every_link_leads_to_a_file_and_its_heading():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\((?!https)(.+?)\)", text(p))]
    assert links
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.is_file(), (page.name, link)
        if anchor:
            headings = re.findall(r"^#+ (.+)", text(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, (page.name, link)


def test_every_page_and_script_that_is_named_exists():
    sources = [p for folder in ("models", "pipeline", "preprocessing") for p in (ROOT / folder).rglob("*.py")]
    named = {
        path
        for file in (*PAGES, *sources, *(ROOT / "benchmarks").rglob("*.py"), ROOT / "Dockerfile")
        for path in re.findall(r"(?<![\w/])(?:docs|benchmarks|tests)/[\w/]+\.(?:md|py)", text(file))
    }
    # A model's folder has a `docs` of its own.
    assert {path for path in named if not (ROOT / path).exists()} == {"docs/model_card.md"}


def test_every_command_parses_and_names_settings_and_methods_that_exist():
    settings = json.loads(text(ROOT / "bundles/lne/configs/train.json"))
    calls = [words for page in PAGES for words in commands_in(page)]
    assert {words[1] for words in calls if words[0] == "lne"} == set(lne.commands)
    for words in calls:
        options = parsed(*words)
        assert {each.partition("=")[0] for each in options.get("overrides", ())} <= set(settings), words
        methods = listed([*options.get("methods", ()), options.get("method") or "lne"])
        assert {name.removesuffix("+") for name in methods} <= set(method_names()), words


def test_the_manual_has_every_option_and_its_prose_invents_none():
    assert set(re.findall(r"--[\w-]+", "".join(map(text, MANUAL)))) >= OPTIONS
    prose = "".join(text(page) for page in PAGES if "bundles" not in page.relative_to(ROOT).parts)
    spans = re.findall(r"`((?:--|lne[ -]).+?)`", prose)
    assert {name for span in spans for name in re.findall(r"--[\w-]+", span)} - OPTIONS == {"--help"}


def test_the_python_examples_run_in_order(raw, volumes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, scan in enumerate(sorted(raw.rglob("*.nii.gz"))[:2], 1):
        shutil.copy(scan, f"visit{number}.nii.gz")
    given = pd.read_csv(shutil.copytree(volumes, tmp_path / "data") / "cohort.csv")
    given.rename(columns={"subject": "Code"}).to_excel("visits.xlsx", index=False)
    exec("".join(blocks(ROOT / "docs/python.md", "python")), names := {})

    assert names["predictions"][["brain_age", "pace"]].notna().all(axis=None)
    assert names["z"][0, 0].item() == pytest.approx(names["embeddings"].z0[0], abs=0.01)
    for volume in (names["second"], names["pair"]["image2"]):
        assert (volume.shape, volume.std() > 0) == ((1, 64, 64, 64), True)
    assert names["moved"]["labels"].unique().tolist() == [0, 1]
    assert (names["native"].shape, names["native"].any()) == (names["visits"][0].shape, True)
    first, *_, last = names["history"]
    assert last["reconstruction"] < 0.8 * first["reconstruction"]
    assert last["loss"] < first["loss"]
    assert names["table"].subject.tolist() == given.subject.tolist()


def test_no_python_example_goes_unrun():
    # The demo's test runs the tutorial's.
    assert {page.stem for page in PAGES if blocks(page, "python")} == {"python", "clusters", "tutorial"}


def test_the_slurm_example_makes_a_job_script(monkeypatch):
    (example,) = blocks(ROOT / "docs/clusters.md", "python")
    loopback = {"scheduler_options": {"host": "127.0.0.1", "dashboard_address": None}}
    monkeypatch.setattr(dask_jobqueue.SLURMCluster, "scale", lambda *_, **__: None)
    monkeypatch.setattr(dask_jobqueue, "SLURMCluster", partial(dask_jobqueue.SLURMCluster, **loopback))
    exec(example, names := {"input": print})
    with names["cluster"] as cluster:
        assert "--nthreads 4" in cluster.job_script()

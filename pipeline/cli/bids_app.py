"""`lne-bids`: preprocessing as a BIDS App."""

from pathlib import Path
from typing import Any

import click
from click import argument, option

from . import options as shared
from .options import PATH, listed, take_source
from .running import HELP, PreprocessingCommand, counted, end, failed_scans, run, version_option

LABEL_OPTIONS = ("--participant-label", "--participant_label")


class _BidsApp(PreprocessingCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let one `--participant-label` take several labels, as BIDS Apps do. click's options take one."""
        expanded, in_labels = list[str](), False
        for word in args:
            if word.startswith("-"):
                in_labels = word.partition("=")[0] in LABEL_OPTIONS
            elif in_labels and expanded[-1] not in LABEL_OPTIONS:
                expanded.append(LABEL_OPTIONS[0])
            expanded.append(word)
        return super().parse_args(ctx, expanded)


@click.command(cls=_BidsApp, context_settings=HELP)
@argument("path", metavar="BIDS_DIR", type=PATH)
@argument("out", type=PATH)
@argument("level", type=click.Choice(["participant", "group"]))
@option(*LABEL_OPTIONS, "participants", multiple=True, metavar="LABEL ...", help="By default every subject.")
@version_option
@shared.preprocessing
@shared.workers
@shared.reading
def lne_bids(
    path: Path, out: Path, level: str, participants: tuple[str, ...], skip: tuple[str, ...], **options: Any
) -> None:
    """Preprocess a BIDS dataset into the derivative OUT, as `lne preprocess` does.

    Any number of participant tasks may write to OUT at once. The group step then does what they left
    undone, and writes the tables. Give every step the same options.
    """
    from ..cohort import announce
    from ..preprocess import preprocess

    tables = level == "group" or not participants
    cohort = announce(take_source(path, options), raw=tables)
    qc = preprocess(cohort, out, skip=listed(skip), participants=participants, tables=tables, **options)
    if tables:
        end(
            f"volumes and their tables to {out}: {counted(qc)}.",
            ["lne", "predict", "starter", out, "PREDICTIONS"],
            failed_scans(qc),
        )
    end(
        f"volumes to {out}: {counted(qc)}. Run the group step when all tasks have ended.",
        (),
        failed_scans(qc),
    )


def main() -> None:
    """Run the BIDS App."""
    run(lne_bids)

"""How every command starts and ends: its log, its last message and its exit status."""

import shlex
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import click

from ..errors import RefusalError
from ..runtime import logger, preload, refusing_out_of_memory, warm_up
from ..store import keeping_log

FAILURES_SHOWN = 10
HELP = {"help_option_names": ["-h", "--help"]}
version_option = click.version_option(package_name="lne-mri", message="lne %(version)s")


class HeavyCommand(click.Command):
    """A command that needs torch and MONAI. They are imported once its options have been read."""

    def invoke(self, ctx: click.Context) -> Any:
        """Import them, and run the command."""
        preload("monai")
        return super().invoke(ctx)


class PreprocessingCommand(HeavyCommand):
    """One that usually needs a worker too, which then does its own imports at the same time."""

    def invoke(self, ctx: click.Context) -> Any:
        """Start the worker, and run the command."""
        if not ctx.params.get("scheduler"):
            warm_up("lne.pipeline.preprocess:get_ready")
        return super().invoke(ctx)


def run(command: click.Command) -> None:
    """Run a command line. A refusal or a full disk ends it with a message and the exit status 2."""
    with keeping_log([str(command.name), *sys.argv[1:]]):
        try:
            with refusing_out_of_memory("Run it again with more free memory."):
                command(prog_name=command.name)
        except RefusalError as error:
            logger.error(f"lne: {error}")
        except OSError as error:
            logger.error(f"lne: {error}. Finished work is kept: put that right and run the command again.")
    sys.exit(2)


def end(wrote: str, then: Iterable[object] = (), failures: Mapping[str, str] | None = None) -> None:
    """Name what failed, what was written and the next command. Exit with 1 if anything failed."""
    lines = [f"{name}: {reason}" for name, reason in (failures or {}).items()]
    if len(lines) > FAILURES_SHOWN:
        lines[FAILURES_SHOWN:] = [f"{len(lines) - FAILURES_SHOWN} more"]
    for line in lines:
        logger.warning(f"Failed: {line}")
    logger.info(f"Wrote {wrote}")
    if then:
        logger.info(f"Next: {shlex.join(map(str, then))}")
    sys.exit(1 if lines else 0)


def failed_scans(qc: Any) -> dict[str, str]:
    """Return the reason for each failed scan of a table of verdicts, by the scan's name."""
    failed = qc[qc.status == "failed"] if "status" in qc else qc[:0]
    return {f"{row.subject!r} session {row.session!r}": row.reason for row in failed.itertuples()}


def counted(qc: Any) -> str:
    """Count a table's verdicts, as part of a sentence."""
    return ", ".join(f"{(qc.status == status).sum()} {status}" for status in ("ok", "flagged", "failed"))

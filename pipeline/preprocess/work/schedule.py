"""Spreading the subjects that are not finished over the workers."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...cohort import first_few
from ...dataset import VolumeSettings
from ...errors import RefusalError
from ...runtime import Cluster, WorkerLostError, Workers, logger, tracked
from ..folder.records import Record, reusable_record
from ..overrides import OVERRIDES
from ..scans import Scan, Subject
from .subject import UnfinishedError, process_subject


class Schedule(NamedTuple):
    """Where a run writes, who does its work, how long one scan may take, and on which device."""

    out: Path
    workers: Workers | Cluster
    seconds_per_scan: float
    device: str | None

    def process(self, subjects: list[Subject], settings: VolumeSettings) -> list[Record]:
        """Return a record for each subject, and preprocess the subjects that have none yet."""
        with ThreadPoolExecutor() as threads:
            earlier = list(threads.map(partial(reusable_record, self.out, settings), subjects))
        records = [record for record in earlier if record]
        missing = [subject for subject, record in zip(subjects, earlier, strict=True) if not record]
        to_do, done = sum(len(each.wanted) for each in missing), sum(len(each.outcomes) for each in records)
        scans = "scans of forecast pairs" if settings.forecast else "scans"
        logger.info(f"{to_do} {scans} to do on {self.workers.size} workers, {done} done earlier.")

        job = partial(process_subject, self.out, settings, self.seconds_per_scan, self.device)
        try:
            futures = {self.workers.lead(partial(job, subject)): subject for subject in missing}
            for _ in tracked(_finished_scans(futures), to_do, "Preprocessing"):
                pass
        except BaseException as error:
            self.workers.stop()  # Now, while the folder is still locked.
            if isinstance(error, WorkerLostError):
                raise RefusalError(
                    f"A subject was lost: {error}. Give the workers more memory, and run it again."
                ) from error
            raise
        unfinished = filter(None, (future.exception() for future in futures))
        if failures := [line for error in unfinished for line in error.args]:
            raise RefusalError(
                f"{len(failures)} scans that were preprocessed earlier failed this time: "
                f"{first_few(failures, 3)}. Their subjects' files and the tables are as they were, and the "
                "other work is kept. Put that right and run it again, or give such a scan the status failed "
                f"in {self.out / OVERRIDES}."
            )
        return records + [future.result() for future in futures]


def _finished_scans(futures: dict[Future[Record], Subject]) -> Iterator[Scan]:
    """Yield a subject's scans when it ends. One that is unfinished does not stop the others."""
    for future in as_completed(futures):
        with suppress(UnfinishedError):
            future.result()
        yield from futures[future].wanted

"""How well one person under two IDs is told from two people, and what the search costs.

python benchmarks/same_person.py scores DATA WORK   # real scans, preprocessed into WORK
python benchmarks/same_person.py growth             # synthetic signatures
"""

import itertools
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from monai.data import Dataset
from stand_in import write_cohort

from lne.pipeline.cohort import Source, read_source
from lne.pipeline.dataset import LoadVolumed, fingerprint, people_of, read_volume, same_person
from lne.pipeline.preprocess import preprocess
from lne.pipeline.simulate import simulate

REPEATED = {
    "colin27": ["heads/colin27_T1w", "heads/colin27_brain"],
    "patient01": ["ms/patient01/study1_T1W", "ms/patient01/study2_T1W"],
    "patient03": ["ms/patient03/study2_T1W"],
    "myconnectome": ["heads/myconnectome_ses006_T1w"],
    "allineate": ["heads/allineate_2mm_T1w"],
}
CHOSEN_ON = {"ixi": slice(30), "sites": slice(None, None, 4)}
"""The rows of each table on which the method and its threshold were chosen. They are not scored."""
AGED_HEADS = 4
PLANTED = 500


def first_and_last(folder: Path) -> pd.DataFrame:
    visits = read_source(str(folder)).sort_values("years").groupby("subject")
    return pd.concat([visits.head(1), visits.tail(1)])[["subject", "image"]]


def apart(scans: pd.DataFrame, folder: Path, modality: str = "t1w") -> pd.DataFrame:
    """Preprocess each scan under an ID of its own. Return the volumes, with the true subject as `head`."""
    ids = scans.subject + "x" + scans.groupby("subject").cumcount().astype(str)
    scans.assign(subject=ids)[["subject", "image"]].to_csv(table := folder.with_suffix(".csv"), index=False)
    preprocess(Source(table, modality=modality), folder)
    volumes = read_source(str(folder))[["subject", "image"]]
    return volumes.assign(head=volumes.subject.str.rsplit("x", n=1).str[0])


def report(name: str, scans: pd.DataFrame) -> None:
    """Print the score and the signatures' cosine over all pairs, and whether `people_of` is right."""
    volumes = [read_volume(path) for path in scans.image]
    head, ids = scans["head"].to_numpy(), np.arange(len(scans))
    person = people_of(Dataset(scans.to_dict("records"), LoadVolumed("image"))).person
    is_right = (pd.factorize(person)[0] == pd.factorize(head)[0]).all()
    vectors = same_person.standardised(torch.stack([same_person.signature(v) for v in volumes]), ids)
    # As in `people_of`, the volumes' hashes choose the reference people.
    ranks = pd.factorize(pd.Series([fingerprint(volume) for volume in volumes]), sort=True)[0]
    score = same_person.scorer(ranks, volumes.__getitem__)
    pairs = pd.DataFrame(
        [
            (head[a] if head[a] == head[b] else "two people", score(a, b), float(vectors[a] @ vectors[b]))
            for a, b in itertools.combinations(ids, 2)
        ],
        columns=["who", "score", "cosine"],
    )
    print(f"{name}: {len(scans)} scans of {len(set(head))} people, grouped rightly: {is_right}")
    print(pairs.groupby("who").agg(["count", "min", "mean", "std", "max"]).round(3).to_string())
    print(
        "Highest scores of two people:", pairs.score[pairs.who == "two people"].nlargest(3).round(2).tolist()
    )


def scores(data: Path, work: Path) -> None:
    work.mkdir(exist_ok=True)
    tables = [read_source(str(data / name / "cohort.csv")) for name in CHOSEN_ON]
    real = pd.concat(t.drop(t.index[rows]) for t, rows in zip(tables, CHOSEN_ON.values(), strict=True))
    real[["subject", "image", "age"]][:AGED_HEADS].to_csv(work / "heads.csv", index=False)
    simulate(work / "aged", source=work / "heads.csv", visits=6)
    repeated = [(who, data / f"{name}.nii.gz") for who, names in REPEATED.items() for name in names]
    scans = [real, pd.DataFrame(repeated, columns=["subject", "image"]), first_and_last(work / "aged")]
    report("Real heads", apart(pd.concat(scans, ignore_index=True), work / "real"))
    for modality in ("t1w", "fa"):
        simulate(
            raw := work / f"raw_{modality}", subjects=12, visits=3, seed=1, spacing=3.0, modality=modality
        )
        report(f"Simulated {modality}", apart(first_and_last(raw), work / modality, modality))


def processor_seconds(work: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(work, timer=time.process_time, number=10, repeat=20)) / 10


def growth() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        write_cohort(Path(folder), 4)
        volume = read_volume(path := next(Path(folder).rglob("*.nii.gz")))
        reading = processor_seconds(lambda: fingerprint(read_volume(path)))
        signing = processor_seconds(lambda: same_person.signature(volume))
        detailing = processor_seconds(lambda: same_person.detail(volume))
    print(f"A scan: read and hash {reading:.5f} s, signature {signing:.5f} s, detail {detailing:.5f} s")
    torch.manual_seed(0)
    for count in (3_000, 10_000, 30_000, 100_000):
        signatures, person = torch.randn(count, same_person.SIGNATURE_SIZE), np.arange(count)
        cosines = torch.tensor([0.6, 0.7, 0.8]).repeat_interleave(PLANTED)[:, None]
        copies = len(cosines)
        signatures[-copies:] = cosines * signatures[:copies] + (1 - cosines**2).sqrt() * signatures[-copies:]
        start = time.process_time()
        found = same_person.candidates(same_person.standardised(signatures, person), person)
        seconds = time.process_time() - start
        planted = [earlier // PLANTED for earlier, later in found if later - earlier == count - copies]
        print(
            f"{count} scans: {seconds:.2f} s, {seconds / (count * reading):.1%} of reading. "
            f"Of {PLANTED} pairs each at cosines 0.6, 0.7 and 0.8, found {np.bincount(planted)}. "
            f"Other candidates: {len(found) - len(planted)}"
        )


if __name__ == "__main__":
    if sys.argv[1] == "growth":
        growth()
    else:
        scores(*(Path(each).resolve() for each in sys.argv[2:]))

"""A change of scanner: wherever it is stated, and only where it is."""

import json

import pandas as pd
import pytest

from lne.pipeline.cohort import Source, as_csv, pairs_of, read_source, write_table

SCANS = [f"bids/sub-01/ses-{each}/anat/sub-01_ses-{each}_T1w" for each in (1, 2)]
GE = {"Manufacturer": "GE", "ManufacturersModelName": "Signa HDxt", "MagneticFieldStrength": 1.5}
PRISMA = {"Manufacturer": "Siemens", "ManufacturersModelName": "Prisma", "MagneticFieldStrength": 3}
SERIAL = {"DeviceSerialNumber": "167021"}
SESSIONS = "bids/sub-01/sub-01_sessions.tsv"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(
            json.dumps(content) if isinstance(content, dict) else content.replace(" ", "\t")
        )


def sidecars(*fields):
    return {f"{scan}.json": each for scan, each in zip(SCANS, fields, strict=True) if each}


@pytest.fixture(params=["bids", "visits.csv"])
def source(request, tmp_path):
    """One subject's two scans, as a BIDS folder or as a table of them."""
    table = f"subject,days,image\nS,0,{SCANS[0]}.nii\nS,700,{SCANS[1]}.nii"
    write(tmp_path, {f"{scan}.nii": "" for scan in SCANS})
    write(tmp_path, {SESSIONS: "session_id days\nses-1 0\nses-2 700", "visits.csv": table})
    return tmp_path / request.param


def changed(table):
    (left_out,) = pairs_of(table).left_out
    return {"": False, "scanner change": True}[left_out]


@pytest.mark.parametrize(
    ("files", "change"),
    [
        (sidecars(GE, PRISMA), True),
        (sidecars(PRISMA | SERIAL, PRISMA | {"DeviceSerialNumber": 167022}), True),
        (sidecars(None, PRISMA) | {"bids/T1w.json": GE}, True),
        (
            sidecars(None, {"Manufacturer": "Siemens"})
            | {"bids/participants.tsv": "participant_id scanner\nsub-01 GE"},
            True,
        ),
        (
            {"bids/participants.tsv": "participant_id session_id scanner\nsub-01 ses-1 A\nsub-01 ses-2 B"},
            True,
        ),
        ({"bids/participants.tsv": "participant_id scanner_ses1 scanner_ses2\nsub-01 A B"}, True),
        ({SESSIONS: "session_id days DeviceSerialNumber\nses-1 0 167021\nses-2 700 167022"}, True),
        (sidecars(PRISMA, PRISMA) | {SESSIONS: "session_id days scanner\nses-1 0 A\nses-2 700 B"}, True),
        (sidecars(PRISMA | SERIAL, PRISMA), False),
        (sidecars(PRISMA | SERIAL, {"Manufacturer": "SIEMENS Healthineers"} | SERIAL), False),
        (
            sidecars(PRISMA, PRISMA) | {SESSIONS: "session_id days scanner\nses-1 0 Basement\nses-2 700 n/a"},
            False,
        ),
    ],
)
def test_a_change_is_seen_wherever_it_is_stated_and_no_serial_is_written(source, tmp_path, files, change):
    write(tmp_path, files)
    table = read_source(source)
    assert changed(table) == change
    assert "16702" not in as_csv(table.drop(columns="image"))
    write_table(table.assign(image=["1.nii", "2.nii"]), tmp_path / "preprocessed.csv")
    assert changed(read_source(tmp_path / "preprocessed.csv")) == change


@pytest.mark.parametrize(
    "files",
    [
        {"bids/participants.tsv": "participant_id scanner field_strength\nsub-01 GE 1.5"},
        {SESSIONS: "session_id days scanner field_strength\nses-1 0 GE 1.5\nses-2 700 n/a n/a"},
    ],
)
def test_a_scans_own_sidecar_overrules_the_tables(source, tmp_path, files):
    write(tmp_path, sidecars(GE, PRISMA) | files)
    table = read_source(source)
    assert (table.field_strength.tolist(), table.scanner[1]) == (["1.5", "3"], "Siemens Prisma")


def test_sidecars_count_beside_any_name_unless_the_role_is_declined(tmp_path):
    write(
        tmp_path, {"t.csv": "subject,days,image\na,0,x.nii.gz\na,700,y.mgz", "x.json": GE, "y.json": PRISMA}
    )
    assert changed(read_source(tmp_path / "t.csv"))
    assert not changed(read_source(Source(tmp_path / "t.csv", columns={"scanner": "", "field_strength": ""})))


@pytest.mark.parametrize(
    ("column", "cells", "change"),
    [
        ("scanner", ["Siemens Prisma 167021", "Siemens Prisma 167022"], True),
        ("scanner", ["Siemens Prisma 167021", "Siemens Prisma_fit 167021"], True),
        ("scanner", ["GE Discovery MR750", "GE Discovery MR450"], True),
        ("scanner", ["Site 16001", "Site 16002"], True),
        ("scanner", ["Siemens Prisma 167021", "SIEMENS Prisma"], False),
        ("scanner", ["Siemens Prisma 167021", "Siemens 167021"], False),
        ("scanner", ["Trio", "unknown"], False),
        ("field_strength", ["3", "-4"], False),
    ],
)
def test_scanners_named_as_stored_folders_name_them(tmp_path, column, cells, change):
    stored = pd.DataFrame(
        {"subject": "a", "session": ["1", "2"], "image": ["1", "2"], "years": [0, 1.5], column: cells}
    )
    write_table(stored, tmp_path / "cohort.csv")
    table = read_source(tmp_path)
    assert changed(stored) == changed(table) == change
    assert "16702" not in as_csv(table.drop(columns="image"))


def test_a_preprocessed_folders_own_sidecars_add_nothing(released):
    stored = pd.read_csv(released / "data/cohort.csv")
    assert list(read_source(released / "data")) == list(stored)

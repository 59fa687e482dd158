"""Gathering each scan's scanner and field strength from all that states them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import RefusalError
from ..findings import ROW, Findings
from ..parse.columns import Choices, key
from ..scanners import DEVICE_COLUMNS, SERIAL_NAMES, device_name, known, maker_in, serial_hash
from .bids import BidsFolder
from .sidecars import Sidecars, bids_place

SCANNER_ROLES = ["scanner", "field_strength"]
FIELDS = {
    "Manufacturer": "device_maker",
    "ManufacturersModelName": "device_model",
    "DeviceSerialNumber": "device_hash",
    "MagneticFieldStrength": "field_strength",
}
"""The column for each field of a sidecar."""


def with_scanners(
    table: pd.DataFrame, headers: Mapping[Any, Mapping[str, str]], choices: Choices, findings: Findings
) -> pd.DataFrame:
    """Take the scanner from the source nearest to each scan, unless the user chose a column for it.

    That is its own sidecar or header, then the table, then the sidecars that it inherits.

    Args:
        headers: the DICOM header of each row that has one, with the names of `FIELDS`.
    """
    sidecars, images = Sidecars(findings), table.image[table.image != ""]
    own = _columns(
        {row: {**headers.get(row, {}), **sidecars.own(i)} for row, i in images.items()}, table.index
    )
    inherited = _columns({row: sidecars.inherited(image) for row, image in images.items()}, table.index)
    listed = table.reindex(columns=[*SCANNER_ROLES, *DEVICE_COLUMNS]).astype(object).fillna("").astype(str)
    found = _filled(_filled(own, listed), inherited)
    if choices.columns.get("field_strength"):
        found["field_strength"] = listed.field_strength
    found["scanner"] = _names(listed.scanner, found, table.subject, keep="scanner" in choices.columns)
    found = found[[*SCANNER_ROLES, *DEVICE_COLUMNS]]
    if choices.columns.get("scanner") == "":
        found = found[["field_strength"]]
    declined = [role for role, name in choices.columns.items() if not name]
    return table.assign(**{name: found[name] for name in found if name not in declined and found[name].any()})


def _columns(fields: Mapping[Any, Mapping[str, Any]], rows: pd.Index) -> pd.DataFrame:
    cells = [[str(each.get(name) or "").strip() for name in FIELDS] for each in fields.values()]
    table = pd.DataFrame(cells, list(fields), list(FIELDS.values()), dtype=str).reindex(rows, fill_value="")
    table = table.apply(known)
    return table.assign(device_hash=table.device_hash.map(serial_hash).astype(str))


def _filled(nearer: pd.DataFrame, farther: pd.DataFrame) -> pd.DataFrame:
    """Fill the empty cells of `nearer`."""
    return nearer.where(nearer != "", farther.reindex(columns=nearer.columns, fill_value=""))


def _names(listed: pd.Series, devices: pd.DataFrame, subjects: pd.Series, *, keep: bool) -> pd.Series:
    """Return the table's name for each scanner, or the device's where that is missing or cannot be right."""
    if keep:
        return listed
    device = device_name(devices)

    def varies(names: pd.Series) -> pd.Series:
        return names.mask(names == "").groupby(subjects).transform("nunique") > 1

    makers = maker_in(listed), maker_in(device)
    other_maker = (makers[0] != makers[1]) & (makers[0] != "") & (makers[1] != "")
    outdated = (listed == "") | other_maker | (varies(device) & ~varies(listed))
    return listed.mask(outdated & (device != ""), device)


def with_listed_serials(table: pd.DataFrame) -> pd.DataFrame:
    """Give `device_hash` from a table's own column of serial numbers, which were hashed as it was read."""
    names = [name for name in table if key(name) in SERIAL_NAMES]
    return table.assign(device_hash=table[names[0]]) if names and "device_hash" not in table else table


def with_datasets_scanners(table: pd.DataFrame, choices: Choices, findings: Findings) -> pd.DataFrame:
    """Fill `scanner` and `field_strength` from the tables of the BIDS folders that the scans lie in."""
    places = {row: (*place, image) for row, image in table.image.items() if (place := bids_place(image))}
    scans = pd.DataFrame(
        list(places.values()), list(places), ["root", "subject", "session", "image"], dtype=str
    )
    wanted = [name for name in (*SCANNER_ROLES, "device_hash") if name not in choices.columns]
    unwanted = {
        role: "" for role in choices.roles if role not in ("subject", "session", "image", *SCANNER_ROLES)
    }
    for root, own in scans.groupby("root"):
        own = own.drop(columns="root").assign(**{ROW: table[ROW]})
        try:
            # What else is wrong with those tables is of no concern to a cohort that has its own.
            dataset = BidsFolder(Path(str(root)), choices._replace(columns=unwanted), Findings())
            found = (
                with_listed_serials(dataset.describe(own))
                .filter(wanted)
                .astype(object)
                .fillna("")
                .astype(str)
            )
        except RefusalError as error:
            findings.warnings.append(f"The tables of {root} are not searched for the scanner: {error}")
            continue
        listed = table.reindex(columns=found.columns, fill_value="")
        table = table.assign(**_filled(listed, found.reindex(table.index, fill_value="")))
    return table

"""Each subject's measured change of volume, over the same pairs as their pace."""

import pandas as pd

from .pace import sound_pairs
from .slopes import HALF_WIDTH, slopes


def sound_changes(scans: pd.DataFrame, pairs: pd.DataFrame, change: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs without a fault that were measured, each with its row of `change`.

    Args:
        scans: the canonical table.
        pairs: `pairs_of` it. Their intervals hold, if the table's times were changed since.
        change: as `VolumeSet.change`.
    """
    sound, sessions = sound_pairs(scans, pairs), scans.session.to_numpy()
    sound = sound.assign(session_from=sessions[sound["first"]], session_to=sessions[sound.second])
    sound = sound.merge(change.rename(columns={"interval": "stated"}))
    rates = sound.filter(like="_change").mul(sound.stated / sound.interval, axis=0)
    # FA's table has the pairs' verdicts and no rate.
    is_measured = rates.notna().all(axis=1) & (not rates.empty)
    return sound.assign(**rates)[is_measured].drop(columns="stated")


def subject_changes(scans: pd.DataFrame, pairs: pd.DataFrame, change: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each `subject`, with every `*_change` and its interval, over their `sound_changes`."""
    own = sound_changes(scans, pairs, change)
    table = pd.DataFrame(index=pd.Index(scans.subject.unique(), name="subject"))
    for name in change.filter(regex="_change$"):
        variance = ((own[f"{name}_high"] - own[name]) * own.interval / HALF_WIDTH) ** 2
        of_scans = pd.concat([variance.set_axis(own[end]) for end in ("first", "second")]) / 2
        noise = of_scans.groupby(level=0).mean().reindex(range(len(scans))).to_numpy(float) ** 0.5
        table = table.join(slopes(name, own, (own[name] * own.interval).to_numpy(), noise))
    return table.reset_index()

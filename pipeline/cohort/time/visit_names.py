"""What the names of visits, such as `bl`, `m12` or `wave2`, say of their time. They only check a clock."""

import re

import numpy as np
import pandas as pd

_BASELINE = re.compile(r"bl|base(line)?(arm\d)?|sc|scmri|screen(ing)?|pre")
_UNITS_PER_YEAR = {"m|mo|mos|months?": 12, "y|yr|yrs|years?": 1, "wk|wks|weeks?": 52.18, "days?": 365.25}
_NUMBERED = re.compile(r"([a-z]*)(\d{1,5})([a-z]*?)(?:followup|fu)?(?:arm\d)?")


def named_times(sessions: pd.Series) -> pd.DataFrame:
    """Return for each session the `years` since baseline that its name states, and its `rank` in time.

    Either is NaN where the name does not tell. Ranks compare only within one `series`, such as `wave`.
    """
    names = {
        session: re.sub(r"^ses-|-repeat\d+$|[\W_]", "", session.lower()) for session in sessions.unique()
    }
    numbered = {session: match for session, name in names.items() if (match := _NUMBERED.fullmatch(name))}
    rows = [(match[1] + match[3], float(match[2])) for match in numbered.values()]
    times = pd.DataFrame(rows, list(numbered), ["series", "rank"]).astype({"series": str, "rank": float})
    per_year = {
        series: units
        for series, numbers in times.groupby("series")["rank"]
        for words, units in _UNITS_PER_YEAR.items()
        # M1, M2 and M3 may as well count measurements as months.
        if re.fullmatch(words, str(series)) and (units == 1 or numbers.max() > numbers.nunique() + 1)
    }
    times["years"] = times["rank"] / times.series.map(per_year).astype(float)
    times = times.reindex(list(names))
    baselines = [session for session, name in names.items() if _BASELINE.fullmatch(name)]
    times.loc[baselines, ["rank", "years"]] = -np.inf, 0.0
    return times.reindex(sessions).set_axis(sessions.index)

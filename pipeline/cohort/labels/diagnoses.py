"""The stage that a diagnosis names: normal, MCI or dementia."""

import re

import pandas as pd

from ..parse.values import key, non_missing

NOT_UNDERSTOOD, NORMAL, MCI, DEMENTIA = -1, 0, 1, 2
_ALZHEIMER = "(ad|alzheimers?(disease)?)"
_DUE_TO_ALZHEIMER = f"(dueto|of(the)?)(probable|possible)?{_ALZHEIMER}(type)?"
# Each is matched against the whole of a diagnosis, without its letter case, spaces and punctuation.
_SPELLINGS = {
    NORMAL: "cn|nc|nl|hc|cu|smc|scd|subjective(memory(concern|complaint)s?|cognitivedecline)"
    "|(cognitively)?(normal|healthy|unimpaired)(cognition|controls?)?|controls?",
    MCI: f"(early|late|(non)?amnestic|e|l|a|na)?(mci|mildcognitiveimpairment)({_DUE_TO_ALZHEIMER})?"
    f"|prodromal{_ALZHEIMER}",
    DEMENTIA: "(verymild|mild|moderate|severe)?(probable|possible|prob|poss)?"
    f"({_ALZHEIMER}(dementia|probable|possible)?|dementia({_ALZHEIMER}|{_DUE_TO_ALZHEIMER})?|demented|dat"
    "|(vascular|mixed|frontotemporal|lewybody)dementia|dementiawithlewybodies|vad|ftd|dlb)",
}
_CHANGE = re.compile(r"(?:(?:stable|conversion|reversion):)?(?:(?P<before>.+)(?<!due) to )?(?P<now>.*)", re.S)


def stages(diagnoses: pd.Series) -> pd.Series:
    """Return each diagnosis's stage, `NOT_UNDERSTOOD` for other words, and NaN where there is none."""
    return diagnoses.map({word: _stage(word) for word in non_missing(diagnoses).unique()}).astype(float)


def _stage(diagnosis: str) -> int:
    """Return one diagnosis's stage. Of a change, such as `Conversion: MCI to Dementia`, the last counts."""
    change = _CHANGE.match(diagnosis.casefold())
    if not change or "?" in diagnosis or (change["before"] and _stage(change["before"]) == NOT_UNDERSTOOD):
        return NOT_UNDERSTOOD
    now = key(change["now"])
    return next((stage for stage, words in _SPELLINGS.items() if re.fullmatch(words, now)), NOT_UNDERSTOOD)

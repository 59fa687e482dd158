"""Each value of the flow is made once, and messages go through logging."""

import logging
from unittest.mock import patch

import pytest

from lne.pipeline.cohort import Source, source_digest
from lne.pipeline.embed import embed
from lne.pipeline.model import Model
from lne.pipeline.store import digest


def test_a_prediction_reads_its_table_once_and_its_weights_and_heads_once(lne, volumes, tmp_path):
    read_bytes, files = type(tmp_path).read_bytes, []

    def recorded(path):
        files.append(path.name)
        return read_bytes(path)

    with patch.object(type(tmp_path), "read_bytes", recorded):
        assert lne("predict", "starter", volumes, tmp_path)[0] == 0
    assert [files.count(name) for name in ("cohort.csv", "model.pt", "heads.pt")] == [1, 1, 1]


def test_a_saved_model_loads_as_the_same_model(tmp_path):
    starter = Model.load("starter")
    starter.save(tmp_path)
    again = Model.load(tmp_path)
    for name in ("state", "fingerprints", "licence", "year", "settings", "is_simulated"):
        assert getattr(again, name) == getattr(starter, name)
    assert again.heads.age.margin == starter.heads.age.margin


@pytest.mark.parametrize(("level", "is_shown"), [("INFO", True), ("WARNING", False)])
def test_the_loggers_level_decides_what_is_said(volumes, tmp_path, capsys, caplog, level, is_shown):
    with caplog.at_level(getattr(logging, level), "lne"):
        embed("starter", volumes, tmp_path)
    assert ("simulated follow-up" in capsys.readouterr().err) == is_shown


def test_a_sources_digest_is_the_one_that_format_1_stored(tmp_path):
    options = dict.fromkeys(
        ["images", "pattern", "date_order", "sheet", "labels", "label_date_order", "horizon"]
    )
    options |= {"path": str(tmp_path.resolve()), "columns": {}, "label_columns": {}, "label_window": 90}
    assert source_digest(tmp_path) == digest(options)
    assert source_digest(Source(tmp_path, modality="fa")) == digest(options | {"modality": "fa"})

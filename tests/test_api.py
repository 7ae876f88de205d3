import math
import pickle
from collections import Counter

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

from stream_eval import InputError, RequirementError, Result, Settings, evaluate
from stream_eval.api import chosen
from tests.conftest import ROOT

SAMPLE = ROOT / "recordings" / "simulated-sit-stand_v1.0.0_cyton.zip"


def test_the_span_and_the_epoch_go_into_the_settings():
    settings = chosen(Settings(epoch_s=8), {"from_s": 0, "to_s": 90, "epoch_s": None}, ["strap"])
    assert (settings.from_s, settings.to_s, settings.epoch_s) == (0, 90, 8)


@pytest.mark.parametrize(
    ("choices", "option"),
    [
        ({"epoch_s": 0.5}, "--epoch"),
        ({"epoch_s": 601}, "--epoch"),
        ({"epoch_s": math.nan}, "--epoch"),
        ({"from_s": -1}, "--from"),
        ({"to_s": math.inf}, "--to"),
        ({"to_s": 0}, "--to"),
        ({"from_s": 60, "to_s": 60}, "--to"),
    ],
)
def test_an_impossible_span_or_epoch_is_refused(choices, option):
    with pytest.raises(InputError, match=f"^{option}"):
        chosen(Settings(), choices, ["strap"])


def steady(window):
    return {"hr": 70.0}


@pytest.fixture(scope="module")
def result():
    seconds = np.arange(180.0)
    frames = {
        "from pandas": pd.DataFrame({"hr": 71.0}, index=seconds),
        "from polars": pl.DataFrame({"time": seconds, "hr": 71.0}),
    }
    return evaluate(SAMPLE, algorithms={"first": steady, "second": steady}, predictions=frames)


def test_algorithms_and_frames_are_scored_under_their_names(result):
    (pairing,) = result.pairings
    scores = {each.name: each.scores["hr"] for each in pairing.algorithms}
    assert scores.keys() == {"device", "first", "second", "from pandas", "from polars"}
    assert pairing.scores["hr"].scored == "first"
    assert scores["from pandas"].mae == scores["from polars"].mae
    for name, value in (("second", 70), ("from pandas", 71)):
        epochs = next(each.epochs["hr"] for each in pairing.algorithms if each.name == name)
        assert np.nanmean(np.array(epochs.device, float)) == pytest.approx(value)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"algorithms": {"device": steady}}, "cannot name an algorithm"),
        ({"algorithms": [steady], "predictions": {"steady": "a.csv"}}, "both named 'steady'"),
        ({"predictions": [np.arange(3)]}, "not ndarray"),
        ({"predictions": pd.DataFrame({"hr": [70, 71, 72]})}, "The data frame"),
    ],
)
def test_names_and_frames_that_cannot_be_used_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        evaluate(SAMPLE, **options)


def test_a_result_shows_itself_in_a_notebook(result):
    assert "<table>" in result._repr_html_() and len(result._repr_html_()) < 10_000
    assert "heart rate from first differed from cyton" in " ".join(str(result).split())
    axes = result.plot(ax=Figure().add_subplot())
    assert [text.get_text() for text in axes.get_legend().get_texts()][:3] == ["cyton", "first", "emotibit"]
    with pytest.raises(InputError, match="hr against cyton"):
        result.plot("spo2")


def test_a_result_is_still_its_json(result):
    assert msgspec.json.decode(result.to_json(), type=Result) == result == pickle.loads(pickle.dumps(result))


def test_a_missed_requirement_is_raised_after_the_files_are_written(tmp_path):
    with pytest.raises(RequirementError, match=r"Not met: hr\.mae<0\.01") as raised:
        evaluate(SAMPLE, require="hr.mae<0.01", out=tmp_path, record=True)
    assert (tmp_path / "result.json").read_text("utf-8") == raised.value.result.to_json()
    assert len(list(tmp_path.glob("*/*.zip"))) == 1


def test_the_timeline_holds_what_was_scored_and_what_an_algorithm_returned(tmp_path):
    result = evaluate(SAMPLE, algorithms=lambda window: {"hr": 70.0, "quality": 0.5}, out=tmp_path)
    assert {"ecg", "ppg_ir", "hr", "motion", "quality"} <= {
        curve.signal for curve in result.timelines[0].curves
    }
    beats = result.pairings[0].scores["beats"]
    matches = Counter(pl.read_csv(tmp_path / "beats.csv")["match"])
    assert (matches["matched"], matches["missed"], matches["false"]) == (beats.tp, beats.fn, beats.fp)
    assert not evaluate(SAMPLE, timeline=False).timelines

import numpy as np
import pytest

from stream_eval import evaluate
from stream_eval.signals import SIGNALS, Kind, Signal
from tests.formats.reading import T0, lines, read, saved


@pytest.mark.parametrize(("header", "scale"), [("RR", 1), ("Breathing rate (Hz)", 60), ("RR [1/min]", 1)])
def test_respiration_rate_is_read_and_scored_from_its_row_alone(tmp_path, header, scale):
    t, rates = T0 + np.arange(300), 15 + 3 * np.sin(np.arange(300) / 40)
    saved(tmp_path, lines(f"time,{header}", zip(t, (rates + 1) / scale, strict=True)), "watch.csv")
    saved(tmp_path, lines("time,respiratory_rate", zip(t, rates, strict=True)), "belt.csv")
    score = evaluate(tmp_path, device="watch", align="none").pairings[0].scores["resp_rate"]
    assert score.bias == pytest.approx(1, abs=0.01)


def test_a_new_row_is_known_by_its_own_name_and_its_others(tmp_path, monkeypatch):
    row = Signal("step_rate", Kind.READING, "step rate", "1/min", names="cadence")
    monkeypatch.setitem(SIGNALS, row.name, row)
    for header, answers in (("Step rate", {}), ("Cadence", {}), ("legs", {"legs": "step_rate"})):
        assert read(saved(tmp_path, f"time,{header}\n0,100\n1,101\n"), answers).signals == {"step_rate"}


@pytest.mark.parametrize("per_ms", [1e-3, 1, 1e3])
def test_intervals_show_their_unit_by_their_size(tmp_path, per_ms):
    intervals = [812, 790, 845]
    got = read(saved(tmp_path, lines("rr", [[each * per_ms] for each in intervals])))
    assert got["ibi"].v[:, 0].tolist() == intervals

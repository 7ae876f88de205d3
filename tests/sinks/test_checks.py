import numpy as np
import pytest

from stream_eval.results import StreamSummary
from stream_eval.sinks.base import Status
from stream_eval.sinks.checks import to_fix
from tests.sinks import shown

T = np.arange(100) / 25


@pytest.mark.parametrize(
    ("signal", "change", "words"),
    [
        ("ecg", {"trace": (T, 0 * T + 187500), "quality": 0.0}, "cyton's ECG is flat. Check the electrodes"),
        ("ppg_ir", {"quality": 0.5}, "emotibit's PPG is poor: 50%"),
        ("eda", {"trace": (T, 0.03 + T / 1000)}, "skin conductance is near zero"),
        ("ecg", {"stalled": True, "quality": 0.0}, "cyton has gone silent"),
        (
            "ecg",
            {"summary": StreamSummary(device="cyton", signal="ecg", samples=9, lost=1)},
            "10% of cyton's",
        ),
    ],
)
def test_each_fault_gives_one_line(signal, change, words):
    (line,) = to_fix(Status(), shown.changed(shown.snapshot(), signal, **change))
    assert words in line


def test_good_signals_and_a_steady_skin_need_no_fixing():
    assert not list(to_fix(Status(), shown.changed(shown.snapshot(), "eda", trace=(T, 0 * T + 2))))

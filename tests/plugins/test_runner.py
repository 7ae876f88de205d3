import math
from pathlib import Path

import numpy as np
import pytest

from stream_eval import Stream, algorithm, chunk
from stream_eval.events import Chunk, Notice, Settings
from stream_eval.plugins.hosts import start
from stream_eval.plugins.loader import load, names, ranked
from stream_eval.plugins.runner import Runner
from stream_eval.plugins.window import Window, WindowSignal
from tests.pieces import pieces

T = np.concatenate([np.arange(0, 40, 0.04), np.arange(1e5, 1e5 + 20, 0.04)])
PPG = chunk(Stream("watch", "ppg_ir", rate_hz=25), T, np.sin(T))


def outputs(function, how="whole", before=()):
    runner = Runner(load(function, "mine"))
    runner.begin("watch", math.inf)
    batches = [[*before, PPG]] if before else [[piece] for piece in pieces(PPG, how)]
    events = [event for batch in batches for event in runner.push(batch)] + runner.flush()
    found = {}
    for event in events:
        if isinstance(event, Chunk):
            found.setdefault(event.stream.signal, []).extend(zip(event.t, event.v[:, 0], strict=True))
    return found, [event for event in events if isinstance(event, Notice)]


@pytest.mark.parametrize("how", range(4))
def test_chunking_changes_no_output(how):
    @algorithm(window_s=3, step_s=0.5)
    def mean(window):
        return {"level": window["ppg_ir"].v.sum(), "beats": window["ppg_ir"].t[::20]}

    assert outputs(mean, how) == outputs(mean)


def test_every_quantity_can_be_returned_and_an_event_found_again_counts_once():
    def everything(window):
        peaks = np.array([t + window.end % 2 / 10 for t in (12, 25) if window.start < t < window.end - 1])
        timed = (peaks, np.full(len(peaks), 0.3))
        return {"rmssd": 40, "SDNN": np.float32(50), "eda": 2.0, "temperature": 33, "scr": timed,
                "ibi": timed, "moving": True}  # fmt: skip

    found, notices = outputs(everything)
    assert found.keys() == {"rmssd", "sdnn", "eda", "temperature", "scr", "ibi", "moving"} and not notices
    assert [round(t) for t, _ in found["scr"]] == [round(t) for t, _ in found["ibi"]] == [12, 25]
    assert found["sdnn"][:2] == [(10, 50), (11, 50)]


def test_a_value_of_its_own_that_is_no_number_is_no_failure():
    found, (notice,) = outputs(lambda window: {"hr": 70, "spectrum": np.ones(9)})
    assert found.keys() == {"hr"} and (notice.code, notice.level) == ("algorithm-value-left-out", "warning")


def test_a_response_without_its_time_is_refused():
    assert "times of the peaks" in outputs(lambda window: {"scr": 0.3})[1][0].text


@pytest.mark.parametrize("signals", [None, ["ppg"]])
def test_ppg_is_infrared_unless_that_is_flat(signals):
    green = chunk(Stream("watch", "ppg_green", rate_hz=25), T, 100 + np.sin(T))
    level = algorithm(signals=signals)(lambda window: {"level": window["ppg"].v.mean()})
    assert all(abs(value) < 1 for _, value in outputs(level, before=[green])[0]["level"])
    cut = {"ppg_ir": lambda *_: WindowSignal(T, 0 * T, 25), "ppg_red": lambda *_: WindowSignal(T, T, 25)}
    assert Window(0, 1, cut)["ppg"].v is T and "ppg" not in Window(0, 1, {})


def test_one_that_looks_for_a_missing_signal_is_not_called_again():
    calls = []
    _, (notice,) = outputs(lambda window: calls.append(window) or window["ppg_red"])
    assert len(calls) == 1 and 'watch has no ppg_red. There is: ppg_ir. Ask for "ppg"' in notice.text


@pytest.mark.parametrize(
    ("message", "told"),
    [
        (OSError(2, "No file", "/home/Jo Smith/my models/a.pkl"), "No file: '…/a.pkl'"),
        (OSError(2, "No file", r"C:\Users\Jo Smith\a.pkl"), "No file: '…/a.pkl'"),
        (r"\\lab\jo\a.pkl is locked", "…/a.pkl is locked"),
        (f"nothing in {Path.home()}", "nothing in ~"),
        ("1/2 of 3 / 4 in m/s/s", "1/2 of 3 / 4 in m/s/s"),
    ],
)
def test_an_error_holds_no_path_of_the_users_computer(message, told):
    def failing(window):
        raise ValueError(str(message))

    assert outputs(failing)[1][0].text.endswith(told)


@pytest.mark.parametrize("back_s", [0, 4])
def test_an_output_says_how_far_it_looked_ahead(back_s):
    runner = Runner(load(algorithm(window_s=8)(lambda window: {"hr": ([window.end - back_s], [70])}), "mine"))
    runner.begin("watch", math.inf)
    (made,) = [event for event in runner.push([PPG]) if isinstance(event, Chunk)]
    assert set(made.lookahead_s) == {back_s} and made.stream.window_s == 8
    assert Chunk(Stream("watch", "hr", algorithm="table"), made.t, made.v, made.raw_t).lookahead_s is None


def test_built_in_loads_nothing_and_no_other_takes_its_name():
    specs = ["Built-in", "a.py:device", "a.py:f", "b.py:f", "pkg:built-in"]
    assert names(specs) == ["built-in", "device-2", "f", "f-2", "my-built-in"]
    assert start(specs[:1], names(specs)) == []


def test_new_algorithms_rank_ahead_of_recorded_ones():
    assert ranked(Settings(algorithms=("old", "b")), ["b", "a"]).algorithms == ("b", "a", "old")

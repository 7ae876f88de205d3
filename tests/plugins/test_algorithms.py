import asyncio
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import stream_eval
from stream_eval import InputError, algorithm
from stream_eval.engine import Engine
from stream_eval.events import Notice, Settings
from stream_eval.recording.recorder import Recorder
from stream_eval.requirements import parse_requirement
from stream_eval.results import RunInfo
from stream_eval.sinks.base import Sink
from stream_eval.sources.simulated import Scenario, simulate
from tests.conftest import ROOT
from tests.pieces import pieces, said, simulated

EXAMPLES = ROOT / "examples" / "algorithms" / "heart_rate.py"


def evaluate(*algorithms, **knobs):
    return stream_eval.evaluate(simulate(Scenario(**knobs)).dataset(), algorithms=algorithms)


def test_the_examples_run_side_by_side_and_feed_each_other():
    (pairing,) = evaluate(*(f"{EXAMPLES}:{name}" for name in ("spectral", "steepest", "Smoothed"))).pairings
    device, spectral, steepest, smoothed = pairing.algorithms
    assert pairing.scores["hr"] == spectral.scores["hr"] and pairing.scores["beats"].scored == "steepest"
    assert spectral.scores["hr"].mape < 6 and steepest.scores["beats"].f1 > 0.95
    assert smoothed.scores["hr"].latency_s > spectral.scores["hr"].latency_s
    gain = steepest.differences["hr"]
    assert gain.mae == pytest.approx(steepest.scores["hr"].mae - device.scores["hr"].mae, abs=0.15)
    assert gain.ci[0] < gain.mae < gain.ci[1] and spectral.compute_s > 0


def test_the_variability_that_it_returns_is_scored_beside_the_built_in():
    simulation = simulate(Scenario(duration_s=200, offset_s=0))

    def all_of_them(window):
        beats = simulation.truth.beats
        inside = np.flatnonzero((beats > window.start) & (beats <= window.end))[1:]
        intervals = (beats[inside], 1000 * (beats[inside] - beats[inside - 1]))
        return {"ibi": intervals, "rmssd": 40, "sdnn": 50, "confidence": 0.5}

    result = stream_eval.evaluate(simulation.dataset(), algorithms=[all_of_them, "built-in"])
    rows = {row.name: row for row in result.pairings[0].algorithms}
    assert rows.keys() == {"device", "all_of_them", "built-in"} and rows["built-in"].scores["hr"].mape < 5
    assert {"ibi", "rmssd", "sdnn"} <= rows["all_of_them"].scores.keys()
    assert not list(parse_requirement("ibi.mae<=10").misses(result))


def test_an_error_after_many_notices_still_fails_the_gate():
    dataset = simulate(Scenario(duration_s=80, other_sensors=False)).dataset()
    chatter = tuple(Notice(f"Notice {number}.", "warning") for number in range(600))
    result = stream_eval.evaluate(replace(dataset, notices=(*chatter, Notice("It broke.", "error"))))
    assert any("It broke" in miss for miss in parse_requirement("hr.mape<=10").misses(result))


@pytest.mark.parametrize("with_eeg", ["watch", "strap"])
def test_one_that_names_no_signals_gets_all_of_the_devices_and_no_more_is_read(tmp_path, with_eeg):
    for device in ("watch", "strap"):
        column = "eeg" if device == with_eeg else "gyro_x"
        (tmp_path / f"{device}-data").mkdir()
        rows = "".join(f"{1.7e9 + k / 50},{70 + k % 3},{k % 7}\n" for k in range(1500))
        (tmp_path / f"{device}-data" / "log.csv").write_text(f"time,hr,{column}\n{rows}")
    seen = set()
    result = stream_eval.evaluate(tmp_path, device="watch", align="none", algorithms=[seen.update])
    assert seen == {"hr", "eeg" if with_eeg == "watch" else "gyro"}
    assert ("eeg" in [stream.signal for stream in result.streams]) == (with_eeg == "watch")


@pytest.fixture
def green_only(tmp_path):
    beat = 2 * np.pi * 1.2 * (t := np.arange(0, 80, 0.02))
    for name, columns in {
        "watch": {"ppg_green": np.sin(beat), "gyro_x": t},
        "strap": {"hr": 72 + 0 * t},
    }.items():
        (tmp_path / f"{name}-data").mkdir()
        table, header = np.column_stack([1.7e9 + t, *columns.values()]), ",".join(["time", *columns])
        np.savetxt(tmp_path / f"{name}-data" / "log.csv", table, "%.3f", ",", header=header, comments="")
    return partial(stream_eval.evaluate, tmp_path, device="watch", align="none")


def test_the_example_runs_on_a_device_with_green_light_alone(green_only):
    assert green_only(algorithms=f"{EXAMPLES}:spectral").pairings[0].scores["hr"].mae < 1


def test_a_missing_signal_that_is_asked_for_stops_the_run_before_it_begins(green_only):
    calls = []
    wants_infrared = algorithm(signals=["ppg_ir"])(lambda window: calls.append(window))
    with pytest.raises(InputError, match=r'watch has no ppg_ir\. There is: gyro, ppg_green\. Ask for "ppg"'):
        green_only(algorithms=wants_infrared)
    assert not calls


def test_an_algorithm_sees_only_the_devices_past():
    seen, ahead = set(), []

    def spy(window):
        seen.update(window)
        ahead.extend(window[name].t.max(initial=0) - window.end for name in window)
        assert window["acc"].v.shape[1] == 3
        return {"hr": 70}

    assert evaluate(spy, duration_s=40, oximeter=True).pairings[0].algorithms[1].failures == 0
    assert "ppg_ir" in seen and not seen & {"ecg", "notes"} and max(ahead) <= 0


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (lambda window: 1 / 0, "ZeroDivisionError"),
        (lambda window: 72.0, "not a dict"),
        (lambda window: {"beats": [window.end + 1]}, "must lie in the window"),
        (lambda window: {"hr": np.zeros(3)}, "one value"),
        (lambda window: window["ecg"], "emotibit has no ecg. There is: acc, "),
        (algorithm(signals=["ppg"])(lambda window: window["acc"]), "acc is not among the signals"),
        (algorithm(signals=["other.hr"])(lambda window: {"hr": 1}), "has no other.hr"),
    ],
)
def test_a_broken_algorithm_is_reported_and_cannot_pass_on_the_devices_score(broken, words):
    result = evaluate(broken, duration_s=80)
    assert said(result, words) and result.pairings[0].scores["hr"].mape < 5
    assert list(parse_requirement("hr.mape<=10").misses(result))


@pytest.mark.parametrize(
    "spec", ["nowhere.py:f", f"{EXAMPLES}:nothing", str(EXAMPLES), "no.module:f", "unknown"]
)
def test_one_that_cannot_be_loaded_is_an_input_error(spec):
    with pytest.raises(InputError):
        evaluate(spec)


def test_an_installed_entry_point_is_found(tmp_path, monkeypatch):
    (tmp_path / "steady.py").write_text("def rate(window):\n    return {'hr': 70}\n")
    (info := tmp_path / "steady-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: steady\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[stream_eval.algorithms]\nseventy = steady:rate\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert evaluate("seventy", duration_s=40).pairings[0].scores["hr"].scored == "seventy"


class Quick:
    """A minute of data in a moment."""

    def __init__(self, wholes):
        self.wholes = wholes

    async def events(self):
        for batch in zip(*(pieces(whole, "whole") for whole in self.wholes), strict=True):
            yield batch
            await asyncio.sleep(0)


class Broken(Sink):
    def update(self, update):
        raise RuntimeError("no room")


async def test_live_a_crashing_algorithm_sink_and_scorer_cost_no_recording(tmp_path, monkeypatch):
    (tmp_path / "crash.py").write_text("import os\ndef hard(window):\n    os.kill(os.getpid(), 9)\n")
    wholes, _ = simulated(duration_s=60)
    algorithms = [f"{tmp_path}/crash.py:hard", f"{EXAMPLES}:spectral"]
    engine = Engine(Settings(), [Quick(wholes)], [Broken()], live=True, algorithms=algorithms)
    engine.recorder = recorder = Recorder(tmp_path, engine.settings, RunInfo())
    result = await engine.run()
    assert "algorithm-crashed" in [notice.code for notice in result.notices] and said(result, "no room")
    assert result.pairings[0].scores["hr"].scored == "spectral"
    assert stream_eval.evaluate(*recorder.pack(result)).pairings == result.pairings

    recorder = Recorder(tmp_path, Settings(), RunInfo())
    with monkeypatch.context() as patch:
        patch.setattr("stream_eval.evaluator.Evaluator.push", None)
        result = await Engine(Settings(), [Quick(wholes)], [], recorder, live=True).run()
    assert said(result, "Scoring failed")
    kept = stream_eval.evaluate(*recorder.pack(result)).streams
    assert sum(stream.samples for stream in kept) == sum(len(whole.t) for whole in wholes)


def test_a_chained_algorithm_sees_an_output_only_once_it_was_made():
    ages = []

    def slow(window):
        return {"beats": [window.end - 3]}

    @algorithm(signals=["slow.beats"])
    def after(window):
        ages.append(window.end - window["slow.beats"].t.max())

    evaluate(slow, after, duration_s=40)
    assert len(ages) > 10 and min(ages) == 3


def test_predictions_rank_as_given_and_cannot_pass_unscored(tmp_path):
    for name, column in (("z", "hr"), ("a", "hr"), ("typo", "pulse_guess")):
        (tmp_path / f"{name}.csv").write_text(
            f"time,{column}\n" + "".join(f"{t},{73 + t % 3}\n" for t in range(90))
        )
    dataset, gate = simulate(Scenario(duration_s=90)).dataset(), parse_requirement("hr.mape<=50")
    result = stream_eval.evaluate(dataset, predictions=[tmp_path / "z.csv", tmp_path / "a.csv"])
    assert result.pairings[0].scores["hr"].scored == "z" and not list(gate.misses(result))
    assert list(gate.misses(stream_eval.evaluate(dataset, predictions=[tmp_path / "typo.csv"])))


async def test_live_the_first_algorithm_given_is_the_headline_even_if_it_answers_last(tmp_path):
    (tmp_path / "pair.py").write_text(
        "def heavy(window):\n    return {'hr': 70 + 0 * sum(range(300_000))}\n"
        "def light(window):\n    return {'hr': 71}\n"
    )
    algorithms = [f"{tmp_path}/pair.py:{name}" for name in ("heavy", "light")]
    result = await Engine(
        Settings(), [Quick(simulated(duration_s=60)[0])], live=True, algorithms=algorithms
    ).run()
    assert result.pairings[0].scores["hr"].scored == "heavy"

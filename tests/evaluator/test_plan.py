import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.evaluator.plan import make_plan
from stream_eval.events import BUILT_IN, Cost, End, Settings, Stream, chunk
from tests.pieces import (
    HEART_ONLY,
    T,
    as_live,
    device,
    noticed,
    only,
    reference,
    run,
    score,
    scores,
    simulated,
)

STREAMS = [
    *(Stream("emotibit", signal) for signal in ("ppg_green", "ppg_ir", "hr", "eda", "scr_amplitude")),
    *(Stream("emotibit", "acc", part) for part in "xyz"),
    *(Stream("emotibit", "hr", algorithm=name) for name in "ab"),
    *(Stream("chest", signal) for signal in ("ecg", "ibi", "eda", "acc")),
]


def credited(streams, **settings):
    plan = make_plan(streams, Settings(**settings)).pairings["chest"]
    return {signal: each.scored for signal, each in plan.headline.items()}


@given(st.permutations(STREAMS))
def test_the_plan_does_not_depend_on_the_order_of_streams(streams):
    assert make_plan(streams, Settings()) == make_plan(STREAMS, Settings())


def test_the_order_of_algorithms_is_a_setting():
    assert [credited(STREAMS, algorithms=order)["hr"] for order in (("a", "b"), ("b", "a"))] == ["a", "b"]
    assert credited(STREAMS, algorithms=(BUILT_IN,))["hr"].startswith(BUILT_IN)
    wholes = [device("hr", T, T + k, algorithm=name) for k, name in ((60, "a"), (61, "b"))]
    result, _ = run(
        [Cost("a", 0, 0, 0), *wholes, reference("hr", T, T + 60)], align="none", algorithms=("b",)
    )
    assert result.pairings[0].scores["hr"].scored == "b"


def test_a_devices_own_responses_are_scored_beside_the_built_in_ones():
    plan = make_plan(STREAMS, Settings()).pairings["chest"]
    assert [each.algorithm for each in plan.comparisons if each.quantity == "scr"] == ["", BUILT_IN]


def test_an_algorithms_cleaned_pulse_is_scored_whichever_chunk_came_first():
    ecg, infrared, green = (
        only(simulated(duration_s=70, **HEART_ONLY)[0], s)[0] for s in ("ecg", "ppg_ir", "ppg_green")
    )
    cleaned = device("ppg_green", green.t, green.v, algorithm="clean")
    first, second = (
        score(order).pairings[0] for order in ([infrared, cleaned, ecg], [cleaned, infrared, ecg])
    )
    assert first == second and first.algorithms[1].scores["beats"].f1 > 0.98


def test_a_sensor_that_is_announced_but_silent_gives_way():
    wholes = only(simulated(duration_s=70, **HEART_ONLY)[0], "ecg", "ppg_green")
    absent = Stream("emotibit", "ppg_ir")
    for events in ([chunk(absent), *wholes, End(absent)], [chunk(absent), *as_live(wholes)]):
        assert run(events)[0].pairings[0].scores["beats"].f1 > 0.98


def test_a_sparse_list_of_intervals_does_not_displace_a_continuous_rate():
    rate, listed = 70 + 5 * np.sin(T / 20), T[(T % 60) < 8]
    got = scores(
        device("hr", T, rate), reference("hr", T, rate), reference("ibi", listed, np.full(len(listed), 1000))
    )
    assert got["hr"].coverage > 0.95 and got["hr"].mae < 0.7


def test_any_quantity_is_scored_in_any_convertible_unit():
    got = scores(device("speed", T, T / 100, unit="m/s"), reference("speed", T, T * 0.036, unit="km/h"))[
        "speed"
    ]
    assert got.mae == pytest.approx(0, abs=1e-9) and got.unit == "m/s"


@pytest.mark.parametrize(
    ("signal", "units", "words"),
    [
        ("eda", ("uS", "counts"), "cannot be converted"),
        ("eeg", ("", ""), "waveform"),
        ("load", ("W", "kg"), "W and kg"),
    ],
)
def test_a_signal_that_both_have_is_never_passed_over_in_silence(signal, units, words):
    rates = [device("hr", T, T + 60), reference("hr", T, T + 60)]
    result = score(
        [*rates, device(signal, T, T, unit=units[0]), reference(signal, T, T, unit=units[1])], align="none"
    )
    assert signal not in result.pairings[0].scores
    assert [words in notice.text for notice in result.notices if notice.code == "not-scored"] == [True]


def test_a_slow_thermometer_is_neither_silent_nor_missing():
    t = np.arange(0.0, 3000, 300)
    wholes = [
        device("temperature", t, 30 + t / 1e3),
        reference("temperature", np.arange(2700.0), np.full(2700, 31)),
    ]
    got = score(wholes, align="none").pairings[0].scores["temperature"]
    assert got.availability > 0.99 and got.pace_s == 300
    slow = [device("temperature", T[::10], T[::10] * 0 + 30), reference("temperature", T, T * 0 + 31)]
    assert not noticed(run(as_live(slow, tick_s=1), align="none")[0], "gone-silent")

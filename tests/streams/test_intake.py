import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.events import Stream, chunk
from stream_eval.streams.intake import Intake
from tests.pieces import pieces

ECG = Stream("a", "ecg", rate_hz=50)
TRUE = 1000 + np.arange(3000) / 50
VALUES = np.random.default_rng(0).normal(size=3000)


def taken(t, v=VALUES, stream=ECG, how="whole"):
    intake = Intake(stream)
    out = [*map(intake.push, pieces(chunk(stream, t, v), how)), intake.flush()]
    out = [each for each in out if len(each.t)]
    return np.concatenate([c.t for c in out]), np.concatenate([c.v[:, 0] for c in out]), intake


@given(st.floats(1.1, 1e6), st.integers(300, 2300), st.integers(0, 99))
def test_a_step_back_is_undone_and_loses_nothing(size_s, at, how):
    t, v, intake = taken(TRUE - size_s * (np.arange(3000) >= at), how=how)
    assert t == pytest.approx(TRUE, abs=1e-6) and (v == VALUES).all() and intake.late == 0
    assert [shift.total_s for shift in intake.shifts] == pytest.approx([size_s])


@given(st.sampled_from([-1e9, -3600, -40, 40, 3600, 1e12]), st.integers(1, 400), st.integers(0, 99))
def test_a_burst_of_wild_stamps_costs_a_waveform_nothing(size_s, length, how):
    wild = (np.arange(3000) >= 1000) & (np.arange(3000) < 1000 + length)
    t, _, intake = taken(TRUE + size_s * wild, how=how)
    assert t == pytest.approx(TRUE, abs=1e-6) and not intake.shifts and intake.late + intake.unusable == 0


@given(st.integers(5, 900), st.integers(0, 99))
def test_a_block_that_is_sent_again_is_no_step(length, how):
    rows = np.r_[0:1500, 1500 - length : 3000]
    t, _, intake = taken(TRUE[rows], VALUES[rows], how=how)
    assert (t == TRUE).all() and not intake.shifts and intake.late == length


def test_a_packet_that_is_overtaken_is_late():
    rows = np.r_[0:1000, 1100:1200, 1000:1100, 1200:3000]
    t, _, intake = taken(TRUE[rows], VALUES[rows])
    assert (len(t), intake.late, intake.shifts) == (2900, 100, [])


@pytest.mark.parametrize("how", ["whole", 1, 2])
@pytest.mark.parametrize("stream", [ECG, replace(ECG, stamps="arrival")])
def test_so_are_several_that_straggle_in_after_a_stall(stream, how):
    straggling = np.r_[1000:1005, 1120:1125, 1240:1245]
    rows = np.r_[np.setdiff1d(np.arange(1300), straggling), straggling, 1300:3000]
    t, _, intake = taken(TRUE[rows], VALUES[rows], stream, how)
    assert (len(t), intake.late, intake.shifts) == (2985, 15, [])


def test_the_holes_between_bursts_hide_no_step_back():
    stamps = np.repeat(TRUE[9::10], 10) - 20.1 * (np.arange(3000) >= 1500)
    t, _, intake = taken(stamps, stream=replace(ECG, stamps="arrival"))
    assert len(t) == 3000 and [shift.total_s for shift in intake.shifts] == pytest.approx([20.1], abs=0.3)


def test_a_long_run_of_tiny_chunks_is_remembered_in_little_memory():
    intake = Intake(ECG)
    tracemalloc.start()
    for piece in pieces(chunk(ECG, TRUE, VALUES), "singly"):
        intake.push(piece)
    kept_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept_bytes < 100 * len(TRUE)


def test_a_dropout_stays_a_hole_of_its_own_size():
    rows = np.r_[0:1000, 1400:3000]
    t, _, intake = taken(TRUE[rows], VALUES[rows])
    assert (t == TRUE[rows]).all() and [hole.size_s for hole in intake.holes] == pytest.approx([8])
    assert intake.summary().rate_hz == 50


def test_a_clock_that_is_set_for_the_first_time_keeps_its_samples():
    t, _, intake = taken(TRUE + 1.75e9 * (np.arange(3000) >= 700))
    assert t == pytest.approx(TRUE, abs=1e-3) and intake.unusable == 0


def test_a_list_of_intervals_is_put_back_exactly():
    ms = np.random.default_rng(1).uniform(600, 1000, 200)
    true = np.cumsum(ms) / 1e3
    t, _, _ = taken(true - 3600 * (true > 60), ms, Stream("a", "ibi"))
    assert t == pytest.approx(true, abs=1e-9)


@pytest.mark.parametrize(
    ("signal", "unit", "value", "expected"),
    [
        ("ibi", "s", 0.8, 800),
        ("eda", "nS", 3000, 3),
        ("temperature", "degF", 89.6, 32),
        ("hr", "BPM", 70, 70),
    ],
)
def test_values_come_out_in_the_signals_own_unit(signal, unit, value, expected):
    _, v, _ = taken(np.arange(20) * 0.8, np.full(20, value), Stream("a", signal, unit=unit))
    assert v == pytest.approx(np.full(20, expected))

"""A strap sends its intervals at once, and its ECG only later."""

import numpy as np
import pytest

from stream_eval.algorithms.rhythm import FilledBeats
from stream_eval.evaluator import Evaluator
from stream_eval.events import Settings, Stream, Tick, chunk
from stream_eval.streams.series import Samples
from tests.pieces import HEART_ONLY, as_live, cuts, heartbeats, run, shuffled, simulated


def strap(late_s, seed=0):
    wholes, truth = simulated(seed=seed, duration_s=90, offset_s=0, drift_ppm=0, **HEART_ONLY)
    (ecg,) = (each for each in wholes if each.stream.signal == "ecg")
    sent = np.ceil(truth.beats[1:]) + 0.05  # It notifies once a second.
    intervals = Stream(ecg.stream.device, "ibi", unit="ms", stamps="arrival")
    listed = chunk(intervals, sent, np.round(np.diff(truth.beats) * 1024) / 1.024)
    tested = [each for each in wholes if each.stream.device != ecg.stream.device]
    return [*tested, listed, ecg[ecg.t >= ecg.t[0] + late_s]]


@pytest.mark.parametrize("deliver", [as_live, lambda wholes: shuffled(wholes, 1)])
def test_the_intervals_from_before_a_late_ecg_are_scored(deliver):
    (prompt,), (late,) = (run(deliver(strap(late_s)))[0].pairings for late_s in (0, 30))
    assert late.scores["hr"].coverage > prompt.scores["hr"].coverage - 0.02 > 0.9
    assert late.scores["beats"].tp >= prompt.scores["beats"].tp - 1 and late.scores["beats"].fp == 0
    assert not late.alignment.clock_steps
    assert late.alignment.offset_s == pytest.approx(prompt.alignment.offset_s, abs=0.01)


def test_the_screen_says_why_a_lock_is_searched_for_again():
    evaluator, seen = Evaluator(Settings()), []
    for event in as_live(strap(40)):
        evaluator.push(event)
        if isinstance(event, Tick):
            seen += [(each.clock and each.clock.state, each.advice) for each in evaluator.snapshot().pairings]
    again = [k for k, (_, advice) in enumerate(seen) if "being found anew" in advice]
    assert "locked" in dict(seen[: again[0]]) and seen[-1] == ("locked", "")


def filled(ecg_t, listed_t, intervals_s, how="whole"):
    stage, given = FilledBeats(), [np.empty(0)]
    inputs = {
        "beats": Samples(ecg_t, np.column_stack([np.ones(len(ecg_t)), np.full(len(ecg_t), np.nan)])),
        "listed": Samples(listed_t, np.column_stack([np.ones(len(listed_t)), intervals_s])),
    }
    edges = cuts(200, how)
    for start, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        new = {
            n: Samples(t[(t > start) & (t <= end)], v[(t > start) & (t <= end)])
            for n, (t, v) in inputs.items()
        }
        promised = stage.frontier
        given.append(stage.push(new, end)["beats"].t)
        assert np.all(given[-1] > promised)
    return np.concatenate([*given, stage.flush()["beats"].t])


@pytest.mark.parametrize("how", ["whole", "singly", 1])
@pytest.mark.parametrize("delay_s", [-0.4, 0.1, 1.3])
def test_each_hole_is_filled_on_the_ecgs_clock(how, delay_s):
    true = heartbeats(0, 150)
    ecg_t = true[(true > 30) & ~((true > 70) & (true < 100))]
    got = filled(ecg_t, true[1:] + delay_s, np.diff(true), how)
    assert len(got) >= len(true) - 2 and np.abs(got[:, None] - true).min(axis=1).max() < 1e-6
    assert np.diff(got).min() > 0.5


def test_a_list_that_fits_no_one_shift_fills_nothing():
    true, other, steady = heartbeats(0, 150), heartbeats(1, 150), np.arange(1, 150, 0.8)
    for ecg_t, listed_t in ((true, other), (steady, steady), (true[true < 35], true)):
        late = ecg_t[ecg_t > 30]
        assert filled(late, listed_t[1:], np.diff(listed_t)).tolist() == late.tolist()


def test_no_beat_is_placed_across_an_interval_that_the_list_lacks():
    true = heartbeats(0, 150)
    got = filled(true[true > 60], np.delete(true[1:], 20), np.delete(np.diff(true), 20))
    np.testing.assert_allclose(got, true[22:])

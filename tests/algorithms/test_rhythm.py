"""Rates from beats, the judgement of a reference's beats, and the cleaning of intervals for HRV."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_eval.algorithms.hrv import CleanIntervals
from stream_eval.algorithms.rhythm import BeatRate, JudgedRate
from stream_eval.scorers.hrv import CLEAN, time_domain
from stream_eval.streams.series import Samples
from tests.pieces import cuts, heartbeats


def through(stage, t, clear=1.0, how="whole"):
    v = np.column_stack([np.broadcast_to(clear, len(t)), np.full(len(t), np.nan)])
    edges = cuts(len(t), how)
    parts = [
        stage.push({"beats": Samples(t[a:b], v[a:b])}, t[b - 1] if b else -1e9) for a, b in pairwise(edges)
    ]
    found = [each for part in [*parts, stage.flush()] for each in part.values() if len(each.t)]
    return Samples(np.concatenate([each.t for each in found]), np.concatenate([each.v for each in found]))


def beats(*odd_s):
    """Gives beats a second apart, with these intervals after the first twelve."""
    return np.cumsum([0, *[1.0] * 12, *odd_s, *[1.0] * 12])


@pytest.mark.parametrize(("long_s", "rate"), [(4.9, 60 / 4.9), (5.1, np.nan)])
def test_a_rate_is_stamped_where_its_interval_begins_and_ends_at_a_silence(long_s, rate):
    t, v = through(BeatRate(), np.cumsum([0, 0.5, long_s, 2]))
    assert t == pytest.approx([0, 0.5, 0.5 + long_s, 2.5 + long_s])
    assert v == pytest.approx([120, rate, 30, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("odd_s", "from_ecg", "bad"),
    [
        ((0.6, 1.4), False, 0),  # a premature beat and its pause
        ((0.68, 0.68), False, 0),
        ((0.67, 0.67), False, 2),  # a false beat
        ((0.5, 0.5), True, 0),  # an ECG shows that it is none
        ((1.39,), False, 0),
        ((1.41,), False, 1),  # a missed beat
        ((1.69,), True, 0),
        ((1.71,), True, 1),
        ((0.23, 1.0), True, 1),  # no heart is so quick
        ((2, 1, 1) * 3, False, 3),
        ((2, 1, 1) * 4, False, 7),  # four in thirteen spoil those between them
        ((2, 1, 1) * 4, True, 4),
    ],
)
def test_a_references_interval_is_judged_with_its_shorter_neighbour(odd_s, from_ecg, bad):
    found = np.isnan(through(JudgedRate(from_ecg), beats(*odd_s)).v[:-1]).sum()
    assert found == bad


@pytest.mark.parametrize(("off", "clear", "bad"), [(0.07, 0, 0), (0.09, 0, 2), (0.09, 1, 0), (0, -1, 2)])
def test_an_unclear_beat_is_believed_only_if_it_keeps_the_rhythm(off, clear, bad):
    t = beats(1 + off, 1 - off)
    assert np.isnan(through(JudgedRate(), t, np.where(np.arange(len(t)) == 13, clear, 1)).v[:-1]).sum() == bad


@pytest.mark.parametrize("stage", [BeatRate, JudgedRate, CleanIntervals])
@given(st.integers(0, 1000))
def test_the_pieces_change_nothing(stage, seed):
    t = heartbeats(seed, 200)
    t = t[(np.random.default_rng(seed).random(len(t)) > 0.05) & ((t < 90) | (t > 110))]
    np.testing.assert_equal(through(stage(), t, how=seed), through(stage(), t))


def dropped(t):
    return (np.flatnonzero(through(CleanIntervals(), t).v[1:, CLEAN] == 0)).tolist()


def test_cleaning_keeps_deep_breathing():
    t = [0.0]
    while t[-1] < 300:  # at six breaths a minute, the heart slows within two beats as the breath goes out
        t.append(t[-1] + 0.65 + 0.5 * (1 - t[-1] % 10 / 10) ** 2)
    intervals = through(CleanIntervals(), np.array(t)).v
    assert time_domain(intervals, 300)["rmssd"] == pytest.approx(
        time_domain(intervals, 300, False)["rmssd"], rel=0.03
    )


@pytest.mark.parametrize("missed", [1, 2, 3, 100])
def test_cleaning_works_from_the_first_interval(missed):
    assert dropped(np.delete(heartbeats(0, 120), missed)) == [missed - 1]


@pytest.mark.parametrize(("early_s", "found"), [(0.07, []), (0.2, [12, 13])])
def test_a_very_steady_heart_keeps_its_small_swings(early_s, found):
    assert dropped(beats(1 - early_s, 1 + early_s)) == found


def test_ectopic_beats_go_even_where_they_are_the_rule():
    intervals = through(CleanIntervals(), np.cumsum(np.tile([0.9, 0.9, 0.9, 0.55, 1.25], 60))).v
    assert time_domain(intervals, 60)["rmssd"] < 1


@pytest.mark.filterwarnings("ignore")
def test_cleaning_finds_what_neurokit_finds_by_the_same_rule():
    import neurokit2

    t = heartbeats(5, 600, sd_s=0.02)
    t[[50, 200, 420]] -= 0.3
    t = np.sort([*np.delete(t, [100, 300]), t[500] + 0.35])
    found = neurokit2.signal_fixpeaks(np.round(t * 1000), 1000, iterative=False, method="Kubios")[0]
    theirs = {k - 1 for kind in ("ectopic", "missed", "extra", "longshort") for k in found[kind]}
    ours = set(dropped(t))
    assert len(ours) == 10 and len(ours & theirs) >= 8 and len(theirs - ours) < 0.02 * len(t)

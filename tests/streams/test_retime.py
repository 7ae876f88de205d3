import numpy as np
import pytest

from stream_eval.events import Stream, chunk
from stream_eval.streams.timing.arrivals import Retimer
from tests.pieces import pieces

RNG = np.random.default_rng(0)


def arrivals(true, every_s, jitter_s):
    """Samples leave in a burst every so often, and each burst is delayed by itself."""
    burst = np.ceil(true / every_s).astype(int)
    return burst * every_s + np.random.default_rng(1).exponential(jitter_s, burst.max() + 1)[burst]


def retimed(stamps, rate_hz, how="whole", signal="ecg", values=None):
    whole = chunk(Stream("d", signal, rate_hz=rate_hz, stamps="arrival"), stamps, values)
    retimer = Retimer(whole.stream)
    t = np.concatenate([retimer.push(p.t, p.v)[0] for p in pieces(whole, how)] + [retimer.flush()[0]])
    assert len(t) == len(stamps) and (np.diff(t) > 0).all()
    return t


def spread(t, true):
    error = (t - true)[true > 10]
    return np.quantile(np.abs(error - np.median(error)), 0.95)


@pytest.mark.parametrize("rate_error", [0, 0.015, -0.015])
@pytest.mark.parametrize(("rate_hz", "every_s"), [(25, 0.103), (130, 73 / 130), (250, 0.04)])
def test_bursts_are_spread_out_again_at_the_true_rate(rate_hz, every_s, rate_error):
    true = np.arange(0, 120, 1 / (rate_hz * (1 + rate_error)))
    t = retimed(arrivals(true, every_s, 0.01), rate_hz)
    assert spread(t, true) < 0.015
    assert np.abs(np.diff(t) - np.diff(true))[true[1:] > 10].max() < 0.02


@pytest.mark.parametrize("declared_hz", [0, 25])
def test_a_missing_or_wrong_declared_rate_is_measured(declared_hz):
    true = np.arange(0, 60, 0.01)
    assert spread(retimed(arrivals(true, 0.103, 0.005), declared_hz), true) < 0.015


@pytest.mark.parametrize("lost_bursts", [1, 70])
def test_a_dropout_does_not_bend_the_samples_around_it(lost_bursts):
    true = np.arange(0, 60, 0.0401)
    burst = np.ceil(true / 0.103)
    kept = (burst < 300) | (burst >= 300 + lost_bursts)
    error = retimed(arrivals(true, 0.103, 0.005)[kept], 25) - true[kept]
    assert np.abs(error - np.median(error))[np.abs(true[kept] - 33) < 10].max() < 0.02


def test_a_hiccup_that_catches_up_is_no_gap():
    true = np.arange(0, 60, 0.004)
    stamps = arrivals(true, 0.04, 0.002)
    stamps[(true > 30) & (true < 31.5)] = 31.5
    assert np.abs(retimed(np.maximum.accumulate(stamps), 250) - true)[true > 10].max() < 0.015


@pytest.mark.parametrize("unit", [1, 1.024])
def test_beats_are_rebuilt_from_intervals_sent_once_a_second(unit):
    intervals = RNG.normal(0.8, 0.04, 400)
    true = np.cumsum(intervals)
    t = retimed(arrivals(true, 1.0, 0.01), 0, signal="ibi", values=intervals * 1e3 / unit)
    assert spread(t[100:], true[100:]) < 0.1


@pytest.mark.parametrize("how", ["singly", 1, 2])
def test_pieces_change_nothing(how):
    stamps = arrivals(np.arange(0, 30, 0.0395), 0.103, 0.01)
    assert np.array_equal(retimed(stamps, 25, how), retimed(stamps, 25))

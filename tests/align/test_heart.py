"""The heart's tracker, and the clock model under it."""

from itertools import groupby

import numpy as np
import pytest

from stream_eval.align.clock import Clock, Measurement
from stream_eval.align.evidence import Hearts
from stream_eval.align.heart import HeartTracker
from stream_eval.align.model import on_device_clock
from tests.pieces import heartbeats, series

TRUE = heartbeats(0, 400)


def test_noise_starts_a_search_and_no_more():
    noise = np.cumsum(np.random.default_rng(0).uniform(0.4, 1.2, 70)) + 150
    device = np.concatenate([TRUE[TRUE < 150], noise, TRUE[noise[-1] < TRUE]])
    tracker, settled = HeartTracker(Hearts(series(device), series(TRUE + 3), None)), []
    for t in range(5, 400, 5):
        tracker.advance(t, [(-30, 30)], np.inf)
        settled.append(tracker.settled)
    assert [each for each, _ in groupby(settled)] == [False, True, False, True]
    assert tracker.clock.at(400).offset_s == pytest.approx(3, abs=0.005)


def test_the_smoother_agrees_with_least_squares_through_precise_taps():
    t = np.arange(0.0, 100, 4)
    lags_s = 2 + 150e-6 * t + np.random.default_rng(0).normal(0, 0.002, len(t))
    clock = Clock(0.0, [Measurement(*pair, 0.002) for pair in zip(t, lags_s, strict=True)])
    clock.smooth()
    line, covariance = np.polyfit(t, lags_s, 1, w=np.full(len(t), 1 / 0.002), cov="unscaled")
    assert [each.offset_s for each in clock.estimates] == pytest.approx(np.polyval(line, t), abs=5e-5)
    assert clock.estimates[0].oo == pytest.approx(covariance[1, 1], rel=0.02)
    assert clock.drift_ppm() == pytest.approx(line[0] * 1e6, abs=2)


def test_the_model_is_inverted():
    model, t = [(0.0, 5.0), (100.0, 5.2), (110.0, 50.0), (200.0, 50.1)], np.linspace(-20, 220, 50)
    assert on_device_clock(t + np.interp(t, *np.array(model).T), model) == pytest.approx(t)

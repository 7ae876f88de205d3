"""How far the device trails the reference once the clocks agree. Three such delays are kept apart.

The delay of beats and that of skin responses are removed before scoring, and reported. The latency of a
smoothed reading is only reported, since it is part of the device's error.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from stream_eval.align.correlation import SKIN
from stream_eval.align.lags import beat_delay
from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.methods import readings, skin
from stream_eval.evaluator.run import Stretch
from stream_eval.evaluator.table import Timing
from stream_eval.events import Floats
from stream_eval.results import Interval
from stream_eval.streams.filters import correlate
from stream_eval.streams.series import Series

LATENCY_HZ = 4
LATENCIES_S = (-5.0, 20.0)
MAX_SKIN_LAG_S = 5.0  # sweat reaches two sites within this of each other
MIN_R = 0.3  # curves that correlate less than this have no lag to speak of
MIN_CURVE_S = 40.0
MEASURED_S = 4 * 3600.0  # only this much of a run is measured, which bounds the memory
BEAT_MARGIN_S = 5.0
PHASE_BEATS = 100  # over so many beats, two hearts at nearly one rate drift out of step
MIN_PHASE_BEATS = 30
IN_STEP = 0.5  # beats at any phase of the reference's score 0, and beats at one phase score 1


def delay_of_beats(comparison: Comparison[Series], t: Floats, until: float) -> tuple[float, float] | None:
    """Gives the delay of the device's beats at `t`, and a strength that is 1 or more if that is sure.

    Both `t` and `until`, after which the reference's beats are not looked at, are on the reference's clock.
    """
    if not len(t):
        return None
    true = comparison.reference["beats"].between(t[0] - BEAT_MARGIN_S, min(until, t[-1] + BEAT_MARGIN_S))
    return beat_delay(t, true.t)


def beats_fit_nowhere(comparison: Comparison[Series], stretches: Iterable[Stretch]) -> bool:
    """Tells whether the beats drift through the reference's, as those of one heart never do."""
    true_t, steadiness = comparison.reference["beats"].t, []
    for start, end, _, segment in stretches:
        if segment and len(true_t):
            t = segment.to_reference(comparison.device["beats"].between(start, end).t)
            counts = np.interp(t[(t > true_t[0]) & (t < true_t[-1])], true_t, np.arange(len(true_t)))
            parts = np.array_split(np.exp(2j * np.pi * counts), max(1, len(counts) // PHASE_BEATS))
            steadiness += [abs(part.mean()) for part in parts if len(part) >= MIN_PHASE_BEATS]
    return bool(steadiness) and bool(np.median(steadiness) < IN_STEP)


def delay_of_skin(comparison: Comparison[Series], stretches: Iterable[Stretch]) -> float | None:
    if not comparison.has("eda_phasic"):
        return None
    curves = _along(stretches, lambda edges, timing: skin.phasic_parts(comparison, edges, timing)[1:])
    return _best_lag(*curves, SKIN.rate_hz, (-MAX_SKIN_LAG_S, MAX_SKIN_LAG_S))


def latency(comparison: Comparison[Series], stretches: Iterable[Stretch], delay_s: float) -> float | None:
    def sampled(edges: Floats, timing: Timing) -> list[Floats]:
        timing = timing._replace(delay_s=delay_s)
        grid = timing.lined_up(np.arange(edges[0], edges[1], 1 / LATENCY_HZ))
        return [curve.at(grid) for curve in readings.curves(comparison, edges, timing)]

    return _best_lag(*_along(stretches, sampled), LATENCY_HZ, LATENCIES_S)


def _along(
    stretches: Iterable[Stretch], curves: Callable[[Floats, Timing], Sequence[Floats]]
) -> tuple[Floats, Floats]:
    """Lays each side's curves of the stretches end to end."""
    parts: list[Sequence[Floats]] = [(np.empty(0), np.empty(0))]
    left_s = MEASURED_S
    for start, end, _, segment in stretches:
        if segment and left_s > 0:
            edges = np.array([start, min(end, start + left_s)])
            parts.append(curves(edges, Timing(segment.to_reference)))
            left_s -= end - start
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _best_lag(device: Floats, reference: Floats, rate_hz: float, lags_s: Interval) -> float | None:
    """Gives the lag of best correlation. One at the edge of the range is no peak."""
    if min(np.isfinite(device).sum(), np.isfinite(reference).sum()) < MIN_CURVE_S * rate_hz:
        return None
    tested, true = (np.nan_to_num(x - np.nanmean(x)) for x in (device, reference))
    early, late = round(-lags_s[0] * rate_hz), round(lags_s[1] * rate_hz)
    curve = correlate(np.pad(tested, (early, late)), true)
    best = int(curve.argmax())
    if best in (0, len(curve) - 1) or curve[best] <= MIN_R * np.sqrt((tested @ tested) * (true @ true)):
        return None
    return (best - early) / rate_hz

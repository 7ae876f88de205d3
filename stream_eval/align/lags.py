"""The heart's lag, from its beats and its pulse together: searched for, or measured where it is known."""

import math
from collections.abc import Sequence

from stream_eval.align.clock import Measurement
from stream_eval.align.correlation import PULSE, Finding, find_peak
from stream_eval.align.evidence import Hearts
from stream_eval.align.intervals import AGREEING_SHARE, COVERED_S, MAX_BEATS, SAME_LAG_S, find_lag
from stream_eval.events import Floats
from stream_eval.results import Interval
from stream_eval.streams.series import median, nearest

DELAYS_S = (-0.4, 1.6)  # A device's beat follows the same beat in the reference by this much, at the outside.
NEIGHBOURS_S = 3.0  # The few beats that a lag is most easily mistaken for lie within this of it.
GROUP_BEATS = 4  # One measurement takes at least this many beats.
MIN_SCATTER_S = 0.004
PULSE_SD_S = 0.012  # Breathing and motion move the pulse by this much, however well it is timed.
LIKELY = 0.5  # A finding of this strength cannot lock, but can bear out a lag or put it in doubt.


def around(lags_s: Sequence[float], reach_s: float) -> list[Interval]:
    """Gives ranges of lags to search, with those that overlap made one."""
    ranges: list[Interval] = []
    for lag_s in sorted(lags_s):
        joins = ranges and lag_s - reach_s < ranges[-1][1]
        ranges.append((ranges.pop()[0] if joins else lag_s - reach_s, lag_s + reach_s))
    return ranges


def find_heart_lag(
    hearts: Hearts,
    span: Interval,
    ranges: Sequence[Interval],
    limit: float = math.inf,
    caution: float = 0.0,
    alone: bool = False,
) -> Finding | None:
    """Finds the best lag within `ranges` at the end of `span`, using the reference up to `limit`.

    The beats and the pulse each pick a lag. If they agree, their strengths add as independent errors do. If
    not, the stronger wins by the difference, since spoilt beats can favour a lag that the pulse denies.
    """
    beats = hearts.device.between(*span).t[-MAX_BEATS:]
    earliest = (beats.item(0) if len(beats) else span[1]) + min(ranges)[0] - NEIGHBOURS_S
    reference = hearts.reference.between(earliest, min(limit, span[1] + max(ranges)[1] + NEIGHBOURS_S)).t
    by_beats = find_lag(beats, reference, ranges, caution=caution, alone=alone)
    by_pulse = hearts.waveforms and find_peak(
        *hearts.waveforms, span, ranges, PULSE, limit=limit, caution=caution, alone=alone
    )
    by_pulse = by_pulse and by_pulse._replace(sd_s=PULSE_SD_S)
    if not (by_beats and by_pulse):
        return by_beats or by_pulse
    weaker, stronger = sorted((by_beats, by_pulse), key=lambda each: each.strength)
    other = max(0.0, weaker.strength)
    if abs(weaker.lag_s - stronger.lag_s) > SAME_LAG_S:
        return stronger._replace(over_rivals=stronger.strength - other)
    together = math.hypot(max(0.0, stronger.strength), other)
    return stronger._replace(over_chance=max(together, stronger.over_chance), over_rivals=together)


def pair_beats(hearts: Hearts, span: Interval, lag_s: float, limit: float) -> tuple[Floats, Floats]:
    """Gives the device's beats in `span` that have a reference beat near this lag, and the lag of each."""
    beats = hearts.device.between(*span).t
    reference = hearts.reference.between(span[0] + lag_s - 1, min(limit, span[1] + lag_s + 1)).t
    if not len(reference):
        return reference, reference
    lags_s = reference[nearest(reference, beats + lag_s)] - beats
    covered = abs(lags_s - lag_s) < COVERED_S
    return beats[covered], lags_s[covered]


def measure_beats(beats: Floats, lags_s: Floats, lag_s: float, scatter_s: float) -> Measurement | None:
    """Measures the lag from a group of beats, if most of them agree on one that is near `lag_s`."""
    if len(beats) < GROUP_BEATS:
        return None
    scatter_s = max(MIN_SCATTER_S, scatter_s)
    middle_s, within_s = median(lags_s), min(3 * (scatter_s + MIN_SCATTER_S), SAME_LAG_S)
    agreeing = [each for each in lags_s.tolist() if abs(each - middle_s) < within_s]
    count = len(agreeing)
    if count < AGREEING_SHARE * len(beats) or abs(middle_s - lag_s) > SAME_LAG_S:
        return None
    sd_s = math.hypot(scatter_s / math.sqrt(count), PULSE_SD_S)
    return Measurement(beats.item(len(beats) // 2), sum(agreeing) / count, sd_s)


def measure_pulse(hearts: Hearts, span: Interval, lag_s: float, limit: float) -> Measurement | None:
    """Measures the lag from the pulse, if that bears out `lag_s`."""
    near = around([lag_s], SAME_LAG_S)
    peak = hearts.waveforms and find_peak(*hearts.waveforms, span, near, PULSE, limit=limit, alone=True)
    if peak is None or peak.over_chance < LIKELY:
        return None
    return Measurement((span[0] + span[1]) / 2, peak.lag_s, math.hypot(peak.sd_s, PULSE_SD_S))


def beat_delay(device: Floats, reference: Floats) -> tuple[float, float] | None:
    """Gives how long after the reference's beats the device's come on one clock, and how sure that is.

    Below 1, the delay might be a whole beat out.
    """
    found = find_lag(device, reference, [(-DELAYS_S[1], -DELAYS_S[0])], alone=True)
    if found is None:
        return None
    return -median(reference[nearest(reference, device + found.lag_s)] - device), found.over_rivals

"""Skin conductance: its tonic and phasic parts, its responses, and whether it can be believed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.algorithms.stage import AveragingStage, Piece, Stage, joined
from stream_eval.events import Floats
from stream_eval.signals import SIGNALS
from stream_eval.streams.filters import hann
from stream_eval.streams.series import Samples

RATE_HZ = 4
OUTPUTS = ("eda_smooth", "eda_tonic", "eda_phasic", "eda_good", "scr", "scr_onset")

_LOW_PASS = hann(3)  # halves the amplitude at 1 Hz; responses lie below that
# The tonic level is the mean of this much time on each side. What is left is close to the usual high-pass at
# 0.05 Hz, which would need a far longer look-ahead.
TONIC_REACH_S = 4

# Responses are measured from trough to peak, with the usual limits (Boucsein et al. 2012).
MIN_AMPLITUDE_US = 0.02
RISE_S = (0.5, 5.0)
ONSET_SLOPE_SHARE = 0.1  # a rise with less of the steepest slope than this is the level drifting

# The range, the slope and the surroundings are the rules of Kleckner et al. 2018.
RANGE_US = SIGNALS["eda"].plausible  # wider than theirs, since a dry wrist lies below their floor
MAX_SLOPE_US_PER_S = 10.0
SURROUNDINGS_S = 4  # a fault can move the tonic level this far on each side of it
# Their slope is never reached at a wrist's low level, so a sudden change is also judged against the level.
MAX_RISE_SHARE, MAX_FALL_SHARE = 0.25, 0.1  # sweat dries more slowly than it comes
MIN_SUDDEN_US = 0.05  # a smaller change may be noise, whatever the level
# A response tapers off, so a jump that is over within half a second is a fault too.
MIN_JUMP_US, MIN_JUMP_SHARE = 0.2, 0.04  # it must be more than both, the second a share of the level
TAPER_SHARE = 0.1  # just before and after a fault, the level changes by less than this share of it
STILL_S = 6  # living skin never keeps one value for this long, but a railed sensor does
STILL_US = 1e-9  # averaging leaves rounding errors
# Open electrodes may read a little above zero, but then they are far steadier than skin.
OPEN_BELOW_US, OPEN_STILL_US = 0.05, 5e-4

_TONIC_REACH, _SURROUNDINGS, _STILL = (s * RATE_HZ for s in (TONIC_REACH_S, SURROUNDINGS_S, STILL_S))
_LONGEST_RISE = round(RISE_S[1] * RATE_HZ)
_AHEAD = max(_TONIC_REACH, _SURROUNDINGS)
_BEHIND = max(_AHEAD, _SURROUNDINGS + _STILL, _LONGEST_RISE + len(_LOW_PASS))


class SkinResponses(AveragingStage):
    """Gives `OUTPUTS` from `eda` in µS.

    The first four share a grid of 4 Hz, and have no values in a gap. `scr` is each response's amplitude and
    `scr_onset` the time at which it began, both stamped at its peak. No response is given in bad time.
    """

    def __init__(self) -> None:
        super().__init__(RATE_HZ, _AHEAD, history=_BEHIND - _AHEAD)

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        parts = [_analyse(piece) for piece in self._pieces(*inputs["eda"], until)]
        return {name: joined([part[name] for part in parts]) for name in OUTPUTS}


def _analyse(piece: Piece) -> dict[str, Samples]:
    raw = piece.x[0]
    count = len(raw) - _BEHIND - _AHEAD
    t = (piece.first + np.arange(count)) / RATE_HZ
    smooth = np.asarray(np.convolve(raw, _LOW_PASS, "same"), dtype=np.float64)
    level = smooth[_BEHIND:-_AHEAD]
    tonic = _sums(raw, _TONIC_REACH) / (2 * _TONIC_REACH + 1)
    good = _sums(_faults(raw, piece.measured), _SURROUNDINGS) == 0
    # A rise that a gap cuts off has no known peak.
    columns, edge = _BEHIND + np.arange(count), len(_LOW_PASS)
    inside = (columns >= piece.measured.start + edge) & (columns < piece.measured.stop - edge)
    peak_t, onset_t, amplitudes = _responses(t, smooth, good & inside)
    return {
        "eda_smooth": Samples(t, level),
        "eda_tonic": Samples(t, tonic),
        "eda_phasic": Samples(t, level - tonic),
        "eda_good": Samples(t, good.astype(np.float64)),
        "scr": Samples(peak_t, amplitudes),
        "scr_onset": Samples(peak_t, onset_t),
    }


def _sums(x: NDArray[Any], reach: int) -> Floats:
    """Gives for each of the piece's own points the sum of the values within `reach` of it."""
    sums = np.convolve(x, np.ones(2 * reach + 1), "same")
    return np.asarray(sums[_BEHIND:-_AHEAD], dtype=np.float64)


def _faults(raw: Floats, measured: slice) -> NDArray[np.bool_]:
    """The points that are out of range, end a jump, or end a stretch in which the sensor stood still."""
    faults = (raw < RANGE_US[0]) | (raw > RANGE_US[1])

    change, before = raw[1:] - raw[:-1], raw[:-1]
    size = np.abs(change)
    steep_for_level = (change > MAX_RISE_SHARE * before) | (change < -MAX_FALL_SHARE * before)
    faults[1:] |= (size > MAX_SLOPE_US_PER_S / RATE_HZ) | (steep_for_level & (size > MIN_SUDDEN_US))

    # The padding at a segment's ends is still, but the sensor may not have been.
    size[: measured.start] = size[max(0, measured.stop - 1) :] = np.inf
    jump = np.abs(raw[3:-1] - raw[1:-3])
    large = jump > np.maximum(MIN_JUMP_US, MIN_JUMP_SHARE * raw[1:-3])
    faults[4:] |= large & (np.maximum(size[:-3], size[3:]) < TAPER_SHARE * jump)

    moved = size > np.where(raw[1:] < OPEN_BELOW_US, OPEN_STILL_US, STILL_US)
    moves = np.concatenate([[0], moved.cumsum()])
    faults[_STILL:] |= moves[_STILL:] == moves[:-_STILL]
    return faults


def _responses(t: Floats, smooth: Floats, good: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
    """Gives the time of each response's peak, the time of its onset, and its amplitude."""
    slope = np.diff(smooth)  # from each point to the next
    at = np.flatnonzero(good & (slope[_BEHIND - 1 : -_AHEAD] > 0) & (slope[_BEHIND:][: len(t)] <= 0))
    if not len(at):
        return t[:0], t[:0], t[:0]
    peak = at + _BEHIND
    back = np.arange(_LONGEST_RISE + 1)
    slopes = slope[peak[:, None] - 1 - back]  # going back in time from each peak
    rising = np.logical_and.accumulate(slopes > 0, axis=1)
    slopes = np.where(rising, slopes, 0)
    slow = slopes < ONSET_SLOPE_SHARE * slopes.max(axis=1, keepdims=True)
    # With no slow point in reach this is 0, so a rise that is too long is dropped with those too short.
    rise = (slow & (back > slopes.argmax(axis=1)[:, None])).argmax(axis=1)
    amplitudes = smooth[peak] - smooth[peak - rise]
    # The slope is taken to pass through zero in a straight line, which times the peak between grid points.
    shift = slope[peak - 1] / (slope[peak - 1] - slope[peak]) - 0.5
    kept = (amplitudes >= MIN_AMPLITUDE_US) & (rise >= RISE_S[0] * RATE_HZ)
    return (t[at] + shift / RATE_HZ)[kept], (t[at] - rise / RATE_HZ)[kept], amplitudes[kept]


USUAL_RISE_S = 1.5  # this stands in for a rise time that is missing
MAX_RISE_S = 10.0
SAME_RESPONSE_S = 0.2


class ReportedResponses(Stage):
    """Moves each response that an EmotiBit reports to its peak, where detected responses are stamped.

    It reports an amplitude and a rise time, both stamped at the onset.
    """

    lookahead_s = SAME_RESPONSE_S

    def __init__(self) -> None:
        self._onsets: list[tuple[float, float]] = []
        self._rises: list[tuple[float, float]] = []
        self._peaks: list[tuple[float, float]] = []

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        for name, waiting in (("scr_amplitude", self._onsets), ("scr_rise_time", self._rises)):
            if name in inputs:
                waiting.extend(zip(inputs[name].t.tolist(), inputs[name].v.tolist(), strict=True))
        until -= SAME_RESPONSE_S
        for onset, amplitude in self._onsets:
            if onset <= until:
                own = (s for t, s in self._rises if abs(t - onset) < SAME_RESPONSE_S and 0 < s < MAX_RISE_S)
                self._peaks.append((onset + next(own, USUAL_RISE_S), amplitude))
        self._onsets = [each for each in self._onsets if each[0] > until]
        self._rises = [each for each in self._rises if each[0] > until - SAME_RESPONSE_S]
        due = sorted(each for each in self._peaks if each[0] <= until)
        self._peaks, self.frontier = [each for each in self._peaks if each[0] > until], until
        return {"scr": Samples(*np.array(due).reshape(-1, 2).T)}

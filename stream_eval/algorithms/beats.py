"""Streaming beat detection in an ECG or a PPG.

Filters turn each heartbeat into one hump. In an ECG, the hump is the energy of the QRS complex. In a PPG, it
is the fall of the light as blood arrives. A wide filter times that fall best, but it lets much of a sensor's
noise through. So the fainter the pulse has lately been, the more a narrow filter takes over, and a hump that
noise alone could make is left out.

A hump is a beat if it is high enough against the last few beats, or if it is the best one where a beat is
due. The other rules tell beats from the waves that follow them, and from noise between them.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import repeat, takewhile

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from stream_eval.algorithms.stage import ROUNDING, Grid, Piece, Stage
from stream_eval.events import Floats
from stream_eval.streams.filters import band_pass, hann, peaks
from stream_eval.streams.series import Samples

LOOK_S = 1.18  # a hump is judged once the next beat has had time to come
GRID_WAIT_S = 0.1  # a grid point waits for the sample after it
FORGET_S = 3.0  # after this long with no beat, the signal has changed and its height is learnt anew
MEMORY = 9  # the typical height and the usual interval are medians over this many beats
MIN_INTERVALS = 3  # fewer show no rhythm

# These heights are shares of a typical beat's.
FLOOR = 0.12  # nothing lower is a beat, however well it fits the rhythm
FIRST_BEAT = 0.6  # with no typical height yet, this is a share of the highest hump ahead
EXTRA_BEAT = (0.8, 1.25)  # between two beats that keep the rhythm, only a hump like them is a third
DOUBTFUL_NEIGHBOUR = 0.7  # unless the later of the two is lower than this
SMALL_BEAT = 0.18  # in a pause, half the ECG's threshold is enough, as in Pan and Tompkins's search back
SKIPPED_PULSE = 0.45  # a hump this high that halves an interval may be a pulse, and no dicrotic wave

# These times since the last beat are shares of the usual interval.
ON_TIME = 0.2  # a beat this close to when it is due keeps the rhythm
DUE = (0.7, 1.4)  # a low hump is a beat if it is the highest in this span
RIVAL_S = 0.3  # or, if it comes late, the highest until this long after it
MIDWAY = 0.08  # a hump this close to the middle of an interval halves it
PAUSE = 1.25  # an interval longer than this may hide an early beat

# Sharpness is the share of a hump that comes from fast changes. Most QRS complexes have 0.3 to 0.7, wide
# ventricular ones 0.1 to 0.3, and T waves less.
T_WAVE_SHARPNESS = 0.15
T_WAVE_SHARPNESS_SHARE = 0.3  # it is this much less sharp than its beat, unlike a run of wide beats
QRS_SHARPNESS = 0.25  # a small hump must have this to be taken for a beat that is not due


CLEAR, DOUBTFUL, UNUSABLE = 1.0, 0.0, -1.0
"""How far a beat can be trusted. A doubtful beat gives a reference's rate only where it keeps the rhythm."""
TRUST, STATED = 0, 1
"""Each beat has two values: its trust, and the interval in seconds that its source stated for it, or NaN. A
list's stamps may be too coarse to show its intervals."""


def as_beats(t: Floats, trust: Floats | float, stated_s: Floats | float) -> Samples:
    v = np.empty((len(t), 2))
    v[:, TRUST], v[:, STATED] = trust, stated_s
    return Samples(t, v)


@dataclass(slots=True)
class Hump:
    t: float
    height: float
    trust: float
    signal: Floats
    at: int
    """The hump's index in `signal`. Few humps need a closer look, so that is taken only on demand."""


ECG_HZ, ECG_REACH = 250, 45  # a hump is the highest point within this many samples
QRS_OVER_SURROUNDINGS = 2.5  # a clear QRS complex is this many times higher than the signal around it

_QRS_BAND, _QRS_SMOOTH = band_pass(7, 24, ECG_HZ, 61), hann(37)
_FAST_BAND = band_pass(18, 40, ECG_HZ, 41)
_FAST_REACH = len(_FAST_BAND) // 2 + len(_QRS_SMOOTH) // 2
ECG_PAD = len(_QRS_BAND) // 2 + len(_QRS_SMOOTH) // 2 + ECG_REACH


def qrs_humps(piece: Piece) -> list[Hump]:
    raw = piece.x[0]
    y = np.sqrt(np.convolve(np.convolve(raw, _QRS_BAND, "valid") ** 2, _QRS_SMOOTH, "valid"))
    at, shift = peaks(y, ECG_REACH)
    height = y[at + ECG_REACH]
    clear = height > QRS_OVER_SURROUNDINGS * np.minimum(y[at], y[at + 2 * ECG_REACH])
    real = height > ROUNDING * np.abs(raw[at + ECG_PAD])
    columns = (piece.first + at + shift) / ECG_HZ, height, np.where(clear, CLEAR, DOUBTFUL)
    return list(map(Hump, *(x[real].tolist() for x in columns), repeat(raw), (at[real] + ECG_PAD).tolist()))


def qrs_sharpness(hump: Hump) -> float:
    """Gives the share of a hump's height that comes from fast changes."""
    fast = np.convolve(hump.signal[hump.at - _FAST_REACH : hump.at + _FAST_REACH + 1], _FAST_BAND, "valid")
    return math.sqrt((fast * fast * _QRS_SMOOTH).sum()) / hump.height


PPG_HZ, PPG_REACH = 100, 22
FAINT_POWER = (4.0, 14.0)  # across this power over the noise, the wide filter takes over from the narrow
NOISE_HZ = (3.0, 9.0)  # between the pulse's harmonics, this band holds nothing but the sensor's noise
MIN_POWER = 3.0  # with less power over the noise than this, there is no pulse to time
MIN_HEIGHT, FAIR_HEIGHT, CLEAR_HEIGHT = 1.5, 4.0, 7.0  # these count standard deviations of the noise
BASELINE = np.arange(-76, PPG_REACH, 4)  # light drifts, so a hump is measured from these samples' mean
# Pulses are judged by whether each looks like the one before, not by rhythm, since a heart may be irregular.
OUTLINE = np.arange(-40, PPG_REACH, 4)  # the samples around a hump that are compared
ALIKE = 0.75  # equal pulses have 1, and a change of shape or of height lowers it

_WIDE = np.convolve(band_pass(0.4, 4.5, PPG_HZ, 61), [-0.5, 0, 0.5])
_NARROW = 2.5 * np.convolve(hann(61), [-0.5, 0, 0.5])  # scaled so that a pulse is about as high in both
PPG_PAD = len(_WIDE) // 2 + PPG_REACH

# The noise is measured once in each block of samples, on the last four blocks, after averaging down to 25 Hz.
_BLOCK, _AVERAGED, _WINDOW = 256, 4, 256
PPG_HISTORY = 7 * _BLOCK
_HZ = np.fft.rfftfreq(_WINDOW, _AVERAGED / PPG_HZ)
_NOISE_BINS, _PULSE_BINS = slice(*_HZ.searchsorted(NOISE_HZ)), slice(*_HZ.searchsorted([0.6, 5.0]))
_GAINS = np.fft.rfft([_WIDE, _NARROW], _AVERAGED * _WINDOW)[:, _PULSE_BINS]
_TAPER = np.hanning(_WINDOW) / math.sqrt((np.hanning(_WINDOW) ** 2).sum() * _WINDOW / 2)


def pulse_humps(piece: Piece) -> list[Hump]:
    """Each hump's `signal[at]` is the outline of its pulse."""
    lead = -BASELINE[0]  # the filters' output starts this long before the piece's first sample
    raw = piece.x[0, PPG_HISTORY + PPG_REACH - lead :]
    edges, narrow_share, noise_sd = _noise(piece)
    y = np.convolve(raw, _WIDE, "valid")
    if narrow_share.any():
        share = np.interp(np.arange(len(y)) - lead, edges, narrow_share)
        y += share * (np.convolve(raw, _NARROW, "valid") - y)
    at, shift = peaks(y[lead - PPG_REACH :], PPG_REACH)
    baseline = y[at[:, None] + lead + BASELINE].mean(axis=1)
    height, sd = y[at + lead] - baseline, noise_sd[edges.searchsorted(at, "right")]
    real = (height > MIN_HEIGHT * sd) & (height > ROUNDING * np.abs(piece.x[0, at + PPG_HISTORY + PPG_PAD]))
    trust = np.select([height > CLEAR_HEIGHT * sd, height > FAIR_HEIGHT * sd], [CLEAR, DOUBTFUL], UNUSABLE)
    columns = (piece.first + at + shift) / PPG_HZ, height, trust
    outlines = y[at[real, None] + lead + OUTLINE] - baseline[real, None]
    return list(map(Hump, *(x[real].tolist() for x in columns), repeat(outlines), range(len(outlines))))


def _noise(piece: Piece) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Gives the blocks' edges, in samples from the piece's first, and two values at each.

    They are the narrow filter's share, and the noise that passes the filters, which is infinite if no pulse
    shows. Both are measured up to the edge before, so they are known all along the block between.
    """
    origin = PPG_HISTORY + PPG_PAD
    count = piece.x.shape[1] - origin - PPG_PAD + PPG_REACH
    edges = np.arange(-(piece.first % _BLOCK) - _BLOCK, count + _BLOCK, _BLOCK)
    light = piece.x[0, origin + edges[0] - 5 * _BLOCK : origin + edges[-1] - _BLOCK]
    averaged = sum(light[k::_AVERAGED] for k in range(_AVERAGED)) / _AVERAGED
    windows = sliding_window_view(averaged, _WINDOW)[:: _BLOCK // _AVERAGED]
    power = np.abs(np.fft.rfft((windows - windows[:, :1]) * _TAPER)) ** 2
    band = np.sort(power[:, _NOISE_BINS])
    floor = band[:, band.shape[1] // 2] / math.log(2) + 1e-100  # the mean of noise's power, from its median
    ratio = power[:, _PULSE_BINS] / floor[:, None]

    def passed(gains: NDArray[np.complex128]) -> tuple[Floats, Floats]:
        """Gives the noise's standard deviation behind a filter, and all the power there over the noise's."""
        squared = np.abs(gains) ** 2
        return np.sqrt(floor * squared.sum(axis=-1)), (ratio * squared).sum(axis=1) / squared.sum(axis=-1)

    unmeasured = band[:, -1] == 0
    share = np.where(unmeasured, 0.0, np.interp(passed(_GAINS[0])[1], FAINT_POWER, (1, 0)))
    sd, over_noise = passed(_GAINS[0] + share[:, None] * (_GAINS[1] - _GAINS[0]))
    return edges, share, np.where(unmeasured | (over_noise > MIN_POWER), sd, np.inf)


def are_alike(pulses: list[Hump]) -> NDArray[np.bool_]:
    """Tells for each pulse but the first whether it looks like the one before."""
    outlines = np.array([pulse.signal[pulse.at] for pulse in pulses])
    energy = (outlines * outlines).sum(axis=1)
    return np.asarray(2 * (outlines[1:] * outlines[:-1]).sum(axis=1) > ALIKE * (energy[1:] + energy[:-1]))


@dataclass(frozen=True, slots=True, kw_only=True)
class Shape:
    """How one kind of signal is turned into humps, and what its false humps look like."""

    signal: str
    rate_hz: float
    humps: Callable[[Piece], list[Hump]]
    pad: int
    history: int = 0
    """The samples of context that `humps` needs: `pad` at each end, and `history` more at the start."""
    apart_s: float
    """Only the highest hump within this time is a candidate."""
    threshold: float
    """The share of a typical beat's height that makes a beat by itself."""
    echo_s: float
    echo_share: float
    """A hump this soon after a beat and this much lower is its T wave or dicrotic wave."""
    sharpness: Callable[[Hump], float] = lambda _: math.nan
    """NaN, which meets no threshold, for a signal in which sharpness does not tell beats from waves."""
    are_alike: Callable[[list[Hump]], NDArray[np.bool_]] | None = None
    """If this is given, a beat that does not look like the one before is unusable."""


ECG = Shape(
    signal="ecg",
    rate_hz=ECG_HZ,
    humps=qrs_humps,
    pad=ECG_PAD,
    apart_s=ECG_REACH / ECG_HZ,
    threshold=0.35,
    echo_s=0.36,
    echo_share=0.5,
    sharpness=qrs_sharpness,
)
PPG = Shape(
    signal="ppg",
    rate_hz=PPG_HZ,
    humps=pulse_humps,
    pad=PPG_PAD,
    history=PPG_HISTORY,
    apart_s=PPG_REACH / PPG_HZ,
    threshold=0.45,
    echo_s=0.45,
    echo_share=0.65,
    are_alike=are_alike,
)


class BeatDetector(Stage):
    """Gives `beats`: the time of each, and how far it can be trusted.

    A beat is not clear if it hardly stands out of the noise, or ends an interval that may hide another.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._grid = Grid(shape.rate_hz, shape.pad, shape.history)
        self._pending: deque[Hump] = deque()
        self._passed_over: list[Hump] = []  # since the last beat, and above the floor
        self._heights: deque[float] = deque(maxlen=MEMORY)
        self._intervals: deque[float] = deque(maxlen=MEMORY)
        self._last = Hump(-math.inf, 0.0, UNUSABLE, np.empty(0), 0)
        self._level = self._usual_s = 0.0
        self.lookahead_s = LOOK_S + self._grid.pad / shape.rate_hz + GRID_WAIT_S

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        beats: list[Hump] = []
        shape, pending, before = self._shape, self._pending, self._last
        t, v = inputs[shape.signal]
        for piece in self._grid.push(t, v[:, None], ends=until == math.inf):
            pending.extend(shape.humps(piece))
            seen = (piece.first + piece.x.shape[1] - shape.history - 2 * shape.pad - 1) / shape.rate_hz
            self.frontier = max(self.frontier, seen if piece.closes else seen - LOOK_S)
            ready_until = math.inf if piece.closes else seen - LOOK_S
            while pending and pending[0].t <= ready_until:
                hump = pending.popleft()
                if hump.t - self._last.t > FORGET_S:
                    is_beat = self._is_first_beat(hump)
                elif hump.height < FLOOR * self._level:
                    continue
                elif not (is_beat := self._is_next_beat(hump)):
                    self._passed_over.append(hump)
                if is_beat:
                    self._accept(hump)
                    beats.append(hump)
        trust = np.array([beat.trust for beat in beats], dtype=np.float64)
        if beats and shape.are_alike:
            trust[~shape.are_alike([before if len(before.signal) else beats[0], *beats])] = UNUSABLE
        return {"beats": as_beats(np.array([beat.t for beat in beats]), trust, math.nan)}

    def _ahead(self, hump: Hump) -> list[Hump]:
        return list(takewhile(lambda other: other.t <= hump.t + LOOK_S, self._pending))

    def _is_first_beat(self, hump: Hump) -> bool:
        self._heights.clear()
        return all(hump.height >= FIRST_BEAT * other.height for other in self._ahead(hump))

    def _is_next_beat(self, hump: Hump) -> bool:
        shape, usual_s, since_s = self._shape, self._usual_s, hump.t - self._last.t
        if since_s < shape.echo_s and self._is_echo(hump):
            return False
        if hump.height >= shape.threshold * self._level:
            no_room_for_another = since_s >= (1 + ON_TIME) * usual_s - shape.apart_s
            return no_room_for_another or not self._is_noise_between_beats(hump)
        if not usual_s:
            return False
        if since_s < DUE[0] * usual_s:
            return self._is_small_early_beat(hump)
        return self._is_highest(hump, until_s=max(DUE[1] * usual_s, since_s + RIVAL_S))

    def _is_echo(self, hump: Hump) -> bool:
        """Tells whether a hump that closely follows a beat is that beat's T wave or dicrotic wave."""
        if hump.height < self._shape.echo_share * self._last.height:
            return True
        sharpness = self._shape.sharpness(hump)
        if not sharpness < T_WAVE_SHARPNESS:
            return False
        return sharpness < T_WAVE_SHARPNESS_SHARE * self._shape.sharpness(self._last)

    def _is_noise_between_beats(self, hump: Hump) -> bool:
        level, usual_s = self._level, self._usual_s
        bar = self._shape.threshold * level
        following = next((other for other in self._ahead(hump) if other.height >= bar), None)
        if following is None or abs(following.t - self._last.t - usual_s) >= ON_TIME * usual_s:
            return False
        like_a_beat = EXTRA_BEAT[0] < hump.height / level < EXTRA_BEAT[1]
        return not like_a_beat and following.height >= DOUBTFUL_NEIGHBOUR * level

    def _is_small_early_beat(self, hump: Hump) -> bool:
        """An early beat may be conducted badly, and so be small. The pause after it gives it away."""
        since_s, pause_s = hump.t - self._last.t, PAUSE * self._usual_s
        return (
            hump.trust == CLEAR
            and hump.height >= SMALL_BEAT * self._level
            and since_s >= self._shape.echo_s
            and self._intervals[-1] >= (1 - ON_TIME) * self._usual_s  # an early beat has a pause of its own
            and since_s + LOOK_S >= pause_s  # or a beat on time could not be seen yet
            and self._shape.sharpness(hump) >= QRS_SHARPNESS
            and self._is_highest(hump, until_s=pause_s)
        )

    def _is_highest(self, hump: Hump, until_s: float) -> bool:
        """Tells whether nothing as high follows the hump, up to `until_s` after the last beat."""
        rivals = (other for other in self._ahead(hump) if other.t - self._last.t < until_s)
        return all(other.height < hump.height for other in rivals)

    def _may_be_beat(self, hump: Hump, following: Hump) -> bool:
        """Tells whether a hump that was passed over leaves the interval around it in doubt."""
        echo_s, last = self._shape.echo_s, self._last
        past_t_wave = hump.t - last.t >= echo_s
        if following.t - last.t > PAUSE * self._usual_s:
            return self._shape.sharpness(hump) >= (T_WAVE_SHARPNESS if past_t_wave else QRS_SHARPNESS)
        # An extra beat need not upset the rhythm, if the heart has time to recover before and after it.
        has_room = past_t_wave and following.t - hump.t >= echo_s
        stands_out = hump.trust == CLEAR and hump.height >= SMALL_BEAT * self._level
        return has_room and stands_out and self._shape.sharpness(hump) >= T_WAVE_SHARPNESS

    def _halves(self, hump: Hump, following: Hump) -> bool:
        """Tells whether a pulse that was passed over lies midway, as when high and low ones alternate."""
        part = (hump.t - self._last.t) / (following.t - self._last.t)
        return abs(part - 0.5) < MIDWAY and hump.height >= SKIPPED_PULSE * self._level

    def _accept(self, hump: Hump) -> None:
        intervals, heights, interval_s = self._intervals, self._heights, hump.t - self._last.t
        if self._passed_over:
            if self._usual_s and any(self._may_be_beat(other, hump) for other in self._passed_over):
                hump.trust = min(hump.trust, DOUBTFUL)
            if self._shape.are_alike and any(self._halves(other, hump) for other in self._passed_over):
                hump.trust = UNUSABLE
            self._passed_over.clear()
        if interval_s <= FORGET_S:
            intervals.append(interval_s)
            if len(intervals) >= MIN_INTERVALS:
                self._usual_s = sorted(intervals)[len(intervals) // 2]
        heights.append(hump.height)
        self._level, self._last = sorted(heights)[len(heights) // 2], hump


def detect_beats(shape: Shape, t: ArrayLike, v: ArrayLike) -> Floats:
    """Gives the beat times in a whole `ECG` or `PPG` signal."""
    whole = Samples(np.asarray(t, float), np.asarray(v, float).ravel())
    return BeatDetector(shape).push({shape.signal: whole}, math.inf)["beats"].t

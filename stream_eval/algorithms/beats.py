"""Streaming beat detection: which of the `humps` of an ECG or a PPG are heartbeats.

A hump is a beat if it is high enough against the last few beats, or if it is the best one where a beat is
due. The other rules tell beats from the waves that follow them, and from noise between them.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_eval.algorithms import humps
from stream_eval.algorithms.grid import Grid, Piece
from stream_eval.algorithms.humps import CLEAR, DOUBTFUL, UNUSABLE, Hump
from stream_eval.events import Floats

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Shape:
    """How one kind of signal is turned into humps, and what its false humps look like."""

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
    rate_hz=humps.ECG_HZ,
    humps=humps.qrs_humps,
    pad=humps.ECG_PAD,
    apart_s=humps.ECG_REACH / humps.ECG_HZ,
    threshold=0.35,
    echo_s=0.36,
    echo_share=0.5,
    sharpness=humps.qrs_sharpness,
)
PPG = Shape(
    rate_hz=humps.PPG_HZ,
    humps=humps.pulse_humps,
    pad=humps.PPG_PAD,
    history=humps.PPG_HISTORY,
    apart_s=humps.PPG_REACH / humps.PPG_HZ,
    threshold=0.45,
    echo_s=0.45,
    echo_share=0.65,
    are_alike=humps.are_alike,
)


class BeatDetector:
    """Gives the time of each beat, and how far it can be trusted.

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
        self.frontier = -math.inf

    def push(self, t: Floats, v: Floats) -> tuple[Floats, Floats]:
        return self._run(self._grid.push(t, v[:, :1]))

    def flush(self) -> tuple[Floats, Floats]:
        return self._run(self._grid.flush())

    def _run(self, pieces: Iterable[Piece]) -> tuple[Floats, Floats]:
        beats: list[Hump] = []
        shape, pending, before = self._shape, self._pending, self._last
        for piece in pieces:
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
        return np.array([beat.t for beat in beats]), trust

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
        """Whether a hump that closely follows a beat is that beat's T wave or dicrotic wave."""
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
        """Whether nothing as high follows it, up to this long after the last beat."""
        rivals = (other for other in self._ahead(hump) if other.t - self._last.t < until_s)
        return all(other.height < hump.height for other in rivals)

    def _may_be_beat(self, hump: Hump, following: Hump) -> bool:
        """Whether a hump that was passed over leaves the interval around it in doubt."""
        echo_s, last = self._shape.echo_s, self._last
        past_t_wave = hump.t - last.t >= echo_s
        if following.t - last.t > PAUSE * self._usual_s:
            return self._shape.sharpness(hump) >= (T_WAVE_SHARPNESS if past_t_wave else QRS_SHARPNESS)
        # An extra beat need not upset the rhythm, if the heart has time to recover before and after it.
        has_room = past_t_wave and following.t - hump.t >= echo_s
        stands_out = hump.trust == CLEAR and hump.height >= SMALL_BEAT * self._level
        return has_room and stands_out and self._shape.sharpness(hump) >= T_WAVE_SHARPNESS

    def _halves(self, hump: Hump, following: Hump) -> bool:
        """Whether a pulse that was passed over lies midway, as when pulses are high and low by turns."""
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
    """Beat times in a whole `ECG` or `PPG` signal."""
    detector = BeatDetector(shape)
    found, _ = detector.push(np.asarray(t, float), np.asarray(v, float).reshape(-1, 1))
    return np.concatenate([found, detector.flush()[0]])

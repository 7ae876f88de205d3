"""Heart rate from a PPG: beat by beat while its pulses are clean, and otherwise from its spectrum.

Steps make clean pulses too. So while the accelerometer shows a rhythm, the spectrum decides. Without an
accelerometer, there is no value after signs of a second rhythm.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from stream_eval.algorithms import pulse_spectrum as spectrum
from stream_eval.algorithms.beats import CLEAR, TRUST
from stream_eval.algorithms.pulse_spectrum import RATE_HZ, REACH, Doubt, RateTracker
from stream_eval.algorithms.stage import NO_SAMPLES, ROUNDING, AveragingStage, Piece, joined, since
from stream_eval.events import Floats
from stream_eval.signals import BEAT_INTERVAL_S
from stream_eval.streams.series import Samples

JUDGED_REACH_S = 3.5  # the beats this near a second decide on it
MIN_JUDGED_S = 4.0  # where there are fewer beats than fill this time, the rest counts as unclear
CLEAN_SHARE = 0.8  # beats are clean if this much of the time lies in intervals that end in a clear one
FAIR_SHARE = 0.5  # with this much, the beats are used unless they stray too far from the spectrum's rate
NEAR_RATIO = (0.6, 1.7)  # premature beats and their pauses stay inside; missed and false beats do not
IN_STEP_BPM = 12  # clean beats this near the track bear it out
FORGET_S = 10  # after a longer gap the rate may be anything

_PAD = REACH + 1  # the slope takes one more sample
_BATCH = 64  # this many windows at a time stay in the processor's cache


class PulseRate(AveragingStage):
    """Gives `hr` from `ppg`, the `beats` found in it, and any `motion`.

    There is a rate at every whole second that the PPG covers, NaN if no pulse shows. Where the beats are
    used, each also has the rate of the interval that it starts, so that a rate holds over its own interval.
    """

    def __init__(self) -> None:
        super().__init__(RATE_HZ, _PAD)
        self._beats = self._motion = NO_SAMPLES
        self._tracker: RateTracker | None = None  # there is none while clean beats give the rate
        self._last_second, self._last_bpm, self._doubt = -math.inf, math.nan, Doubt()

    def push(self, inputs: Mapping[str, Samples], until: float) -> Mapping[str, Samples]:
        self._beats = joined([self._beats, inputs.get("beats", NO_SAMPLES)])
        self._motion = joined([self._motion, inputs.get("motion", NO_SAMPLES)])
        rates = [self._rates(piece) for piece in self._pieces(*inputs["ppg"], until)]
        needed_from = self.frontier - _PAD / RATE_HZ
        self._beats, self._motion = since(self._beats, needed_from), since(self._motion, needed_from)
        return {"hr": joined(rates)}

    def _rates(self, piece: Piece) -> Samples:
        light, start = piece.x[0], piece.first - _PAD
        centres = np.arange(_PAD + -piece.first % RATE_HZ, len(light) - _PAD, RATE_HZ)
        if not len(centres):
            return NO_SAMPLES
        slope = np.zeros(len(light))
        slope[1:-1] = light[2:] - light[:-2]
        slope[np.abs(slope) < ROUNDING * np.abs(light)] = 0
        motion, seconds = self._motion_beside(piece), (start + centres) / RATE_HZ
        beats = _Beats(self._beats, piece, seconds)
        if seconds[0] - self._last_second > FORGET_S:
            self._tracker, self._last_bpm, self._doubt = None, math.nan, Doubt()
        self._last_second = float(seconds[-1])

        rates: list[tuple[float, float]] = []
        for first in range(0, len(centres), _BATCH):
            batch = centres[first : first + _BATCH]
            near = slice(batch[0] - REACH, batch[-1] + REACH + 1)
            decided = self._decide(slope[near], motion[:, near], batch - near.start, beats, first)
            for second, (bpm, by_beats) in zip(seconds[first:].tolist(), decided, strict=False):
                held = by_beats[0][1] if by_beats and by_beats[0][0] <= second else bpm
                rates += [(second, held), *(each for each in by_beats if each[0] > second)]
        return Samples(*np.array(rates).T)

    def _decide(
        self, slope: Floats, motion: Floats, centres: NDArray[np.intp], beats: "_Beats", first: int
    ) -> Iterator[tuple[float, list[tuple[float, float]]]]:
        """Gives the rate of each second from the piece's `first` on, and any intervals that replace it."""
        moves = spectrum.motion_spectra(motion, centres)
        rhythmic, felt = spectrum.is_rhythmic(moves).tolist(), (moves[:, 0] > 0).tolist()
        spectra = None  # these cost the most, so they are made only once a second needs them
        for row, k in enumerate(range(first, first + len(centres))):
            share, rival = beats.clear_share[k], False
            # Every other beat alone makes clean pulses too, so the beats must carry on from the last rate.
            by_beats = beats.rates_near(k, self._last_bpm)
            if by_beats and share >= CLEAN_SHARE and not rhythmic[row]:
                bpm, trusted, self._tracker = beats.mean_bpm[k], True, None
            else:
                spectra = spectra or spectrum.evidence(slope, motion, centres, moves)
                self._tracker = self._tracker or RateTracker(self._last_bpm)
                bpm, trusted = self._tracker.update(spectra.fit[row], spectra.power[row], rhythmic[row])
                # Motion in time with the heart takes the pulse out of the spectrum, but leaves clean beats.
                if not trusted and share >= CLEAN_SHARE and abs(beats.mean_bpm[k] - bpm) < IN_STEP_BPM:
                    bpm, trusted = beats.mean_bpm[k], True
                by_beats = beats.rates_near(k, bpm) if share >= FAIR_SHARE and not rhythmic[row] else []
                rival = not felt[row] and share < FAIR_SHARE and spectrum.has_rival(spectra.power[row], bpm)
            self._last_bpm = bpm
            if felt[row]:
                self._doubt.seconds = 0
            elif self._doubt.is_too_great(bpm if trusted else None, rival):
                trusted = False
            yield (bpm, by_beats) if trusted else (math.nan, [])

    def _motion_beside(self, piece: Piece) -> Floats:
        """Gives each axis's motion, column for column with the piece, and zero where either has no data."""
        t, v = self._motion
        if not len(t):
            return np.empty((0, piece.x.shape[1]))
        columns = np.rint(t * RATE_HZ).astype(np.int64) - (piece.first - _PAD)
        rows = slice(*columns.searchsorted([piece.measured.start, piece.measured.stop]))
        motion = np.zeros((v.shape[1], piece.x.shape[1]))
        motion[:, columns[rows]] = v[rows].T
        motion[~np.isfinite(motion)] = 0
        return motion


class _Beats:
    """The beat intervals of one piece of PPG, and what they are worth around each of its whole seconds.

    Only the beats near a second count for it, so it does not matter how far the piece reaches beyond them.
    """

    def __init__(self, beats: Samples, piece: Piece, seconds: Floats) -> None:
        measured = (np.array([piece.measured.start, piece.measured.stop]) + piece.first - _PAD) / RATE_HZ
        rows = slice(*beats.t.searchsorted(measured))
        t, trust = beats.t[rows], beats.v[rows, TRUST] if len(beats.t) else beats.t
        starts, ends, intervals_s = t[:-1], t[1:], np.diff(t)
        first = starts.searchsorted(seconds - JUDGED_REACH_S)
        last = np.maximum(first, ends.searchsorted(seconds + JUDGED_REACH_S))

        clear = (trust[1:] == CLEAR) & (intervals_s <= BEAT_INTERVAL_S[1])
        # Sums of whole microseconds are exact, wherever they start.
        micros = np.rint(intervals_s * 1e6).astype(np.int64)
        sums = np.zeros((3, len(micros) + 1), dtype=np.int64)
        np.cumsum([micros, micros * clear, clear], axis=1, out=sums[:, 1:])
        all_us, clear_us, clear_count = sums[:, last] - sums[:, first]
        self.clear_share: list[float] = (clear_us / np.maximum(all_us, MIN_JUDGED_S * 1e6)).tolist()
        self.mean_bpm: list[float] = (60e6 * clear_count / np.maximum(clear_us, 1)).tolist()

        first = np.maximum(first, ends.searchsorted(seconds, "right"))
        last = np.minimum(last, starts.searchsorted(seconds + 1))
        self._rows = list(map(slice, first.tolist(), last.tolist()))
        self._rates = list(zip(starts.tolist(), (60 / intervals_s).tolist(), strict=True))

    def rates_near(self, k: int, bpm: float) -> list[tuple[float, float]]:
        """Gives the start and rate of each interval that overlaps second `k`, if all are near `bpm`."""
        rates = self._rates[self._rows[k]]
        return rates if all(NEAR_RATIO[0] <= each / bpm <= NEAR_RATIO[1] for _, each in rates) else []

"""Follows the heart rate from one window of a PPG to the next, and says when the track cannot be trusted.

A forward filter keeps a probability for each rate. There is a track through noise too, and through a runner's
steps, so the track is a pulse only while it holds enough of the power and has no close rival.
"""

import numpy as np

from stream_eval.algorithms.pulse_spectrum import BIN_BPM, BINS, RATES_BPM, noise_power
from stream_eval.events import Floats

PEAK_BPM = 8  # half the width of a peak

# These say how the rate moves in the second from one window to the next.
CHANGE_SD_BPM = 2.0
SURGE_SD_BPM, SURGE_SHARE = 5.0, 0.04  # at times it moves faster, as when exercise starts
JUMP_SHARE = 1e-10  # any rate may follow any other, which lets a lost track be found again
KNOWN_SD_BPM = 5.0  # a rate that clean beats gave is known this well
SHARPNESS = 4  # the filter trails a changing rate, so it only picks the peak, and this window places it

MIN_PROBABILITY = 0.6  # the rates in the track's peak must together be this likely
MIN_SHARE = 0.19  # this much of all power must lie at the rate and at twice the rate
MIN_CONTRAST, NEARBY_BPM = 0.4, 35  # and this much of the power nearby, since noise may be uneven
MEMORY = 15  # the share and the contrast are averaged over this many windows
MAX_MARGIN = 2.0  # a window counts for at most this many times either, so that the end of a pulse soon shows
KEEP = (0.9, 0.6)  # a pulse that has shown is kept down to this much of either, at rest and in motion

RIVAL_POWER = 0.5  # a rival has this much of the track's power, at a rate that is no multiple of its rate
RIVAL_OVER_NOISE = 25.0  # a lower peak may be the sensor's noise beside a faint pulse
RIVAL_DOUBT_S, MAX_DOUBT_S = 6, 180  # each second with a rival adds 6 s of doubt, up to the limit
BEARABLE_DOUBT_S = 40  # one movement of the arm stays below this
JUMP_BPM = 25  # a heart seldom changes by this much at once, but the track does when steps take it over

_PEAK, _NEARBY = round(PEAK_BPM / BIN_BPM), round(NEARBY_BPM / BIN_BPM)


def _bell(x: Floats, sd: float) -> Floats:
    bell = np.exp(-0.5 * (x / sd) ** 2)
    return np.asarray(bell / bell.sum(), dtype=np.float64)


_CHANGES_BPM = np.arange(-4 * _PEAK, 4 * _PEAK + 1, dtype=np.float64) * BIN_BPM
_CHANGE = (1 - SURGE_SHARE) * _bell(_CHANGES_BPM, CHANGE_SD_BPM)
_CHANGE += SURGE_SHARE * _bell(_CHANGES_BPM, SURGE_SD_BPM)


class RateTracker:
    """Takes one window a second. It starts from the rate that clean beats gave, which may be NaN."""

    def __init__(self, known_bpm: float) -> None:
        self._belief = np.zeros(len(BINS))
        # These are averages, as multiples of their minimum. They start low, so one lucky window is no pulse.
        self._share, self._contrast, self._windows = 0.5, 0.5, 2
        self._shows_pulse = not np.isnan(known_bpm)
        if self._shows_pulse:
            self._belief = _bell(RATES_BPM - known_bpm, KNOWN_SD_BPM)
            self._share, self._contrast, self._windows = 1.0, 1.0, MEMORY

    def update(self, evidence: Floats, power: Floats, in_motion: bool) -> tuple[float, bool]:
        """The likeliest rate, and whether it can be trusted."""
        belief = (np.convolve(self._belief, _CHANGE, "same") + JUMP_SHARE / len(BINS)) * evidence
        self._belief = belief = belief / belief.sum()
        best = int(belief.argmax())
        near = slice(max(0, best - _PEAK), best + _PEAK + 1)
        weights = belief[near] * evidence[near] ** SHARPNESS
        self._shows_pulse = self._stands_out(power, best + int(BINS[0]), KEEP[in_motion])
        trusted = self._shows_pulse and belief[near].sum() >= MIN_PROBABILITY
        return float((weights * RATES_BPM[near]).sum() / weights.sum()), bool(trusted)

    def _stands_out(self, power: Floats, at: int, keep: float) -> bool:
        # White noise would fill the top of a slope's spectrum, so the power is weighed down by frequency.
        lowest = int(BINS[0]) - _PEAK
        sums = np.cumsum(power[lowest - 1 :] / np.arange(lowest - 1, len(power))).tolist()

        def around(centre: int, reach: int) -> float:
            return float(sums[centre + reach + 1 - lowest] - sums[max(0, centre - reach - lowest)])

        peak = around(at, _PEAK)
        if not peak:
            return False
        self._windows = min(self._windows + 1, MEMORY)
        share, contrast = (peak + around(2 * at, _PEAK)) / sums[-1], peak / around(at, _NEARBY)
        self._share += (min(share / MIN_SHARE, MAX_MARGIN) - self._share) / self._windows
        self._contrast += (min(contrast / MIN_CONTRAST, MAX_MARGIN) - self._contrast) / self._windows
        return min(self._share, self._contrast) >= (keep if self._shows_pulse else 1)


def has_rival(power: Floats, bpm: float) -> bool:
    """Whether a second rhythm shows beside the track, so that either of them may be steps."""
    multiple = np.maximum(np.rint(RATES_BPM / bpm), 1)
    apart = np.abs(RATES_BPM - multiple * bpm) > (1 + multiple / 2) * PEAK_BPM
    own = power[round(bpm / BIN_BPM)]
    return bool(power[BINS[apart]].max() > max(RIVAL_POWER * own, RIVAL_OVER_NOISE * noise_power(power)))


class Doubt:
    """Without an accelerometer, nothing says which of two rhythms is the heart's.

    Steps may then hide the pulse for minutes, so each sign of them adds to a doubt that wears off slowly.
    """

    def __init__(self) -> None:
        self.seconds = 0
        """How long the doubt will take to wear off."""
        self._bpm, self._followed_s = np.nan, 0

    def is_too_great(self, bpm: float | None, rival: bool) -> bool:
        """Takes one second: its rate if that seems to be a pulse's, and whether a rival showed."""
        contested_s = 0
        if bpm is not None:
            # After a jump, all the time that the old rate was followed counts as a rival's.
            contested_s = self._followed_s if abs(bpm - self._bpm) > JUMP_BPM else rival
            self._bpm, self._followed_s = bpm, self._followed_s + 1
        self.seconds = min(max(0, self.seconds + (RIVAL_DOUBT_S * contested_s or -1)), MAX_DOUBT_S)
        return self.seconds > BEARABLE_DOUBT_S

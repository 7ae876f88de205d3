"""What the spectrum of a PPG says for each heart rate, for when single pulses cannot be made out.

Whatever the accelerometer explains is taken out of each window by least squares. Power that is left at a
rate, and at twice that rate, is evidence for it.

A forward filter joins the evidence of successive windows, and keeps a probability for each rate. There is a
track through noise too, and through a runner's steps, so the track is a pulse only while it holds enough of
the power and has no close rival.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats
from stream_eval.streams.filters import hann

RATE_HZ = 25
WINDOW = 185  # about 8 s is the usual compromise between telling rates apart and following them
LAGS = (-4, -2, 0, 2, 4)  # shifted copies let the fit give each axis its own gain and phase by frequency
RIDGE = 0.01  # this share of the axes' mean power keeps an axis that hardly moves out of the fit
JOLT, JOLT_SAMPLES = 1.3, 17  # a stretch this long is turned down to this many times the window's usual size
REACH = WINDOW // 2 + max(*LAGS, JOLT_SAMPLES // 2)
"""The samples that a window needs on each side of its centre."""

RANGE_BPM = (35, 225)
RHYTHMIC_SHARE = 0.25  # steps, pedals or oars put this much of the motion's power in one peak

# These weigh the evidence of one window. Powers are shares of its highest peak.
FLOOR = 0.08  # one window without a pulse must not rule its rate out
UNCLEANED = 0.6  # the power before the fit counts too, since the fit removes a pulse in step with the feet
HARMONIC_GAIN = 6.0  # a pulse is no sine, so power at twice a rate speaks for that rate
FULL_HARMONIC = 0.6  # more than this adds nothing
MAX_HARMONIC = 3.0  # nor does more than this many times the rate's own power, or half of any rate would do
QUIET_POWER = 0.036  # a window whose mean power is above this is noisy, and counts for less in proportion
# An arm swings once in two steps. That moves the light far more than it moves the accelerometer, above all
# on a handrail, so the fit leaves much of it. Half the cadence is discounted, the more the lower it lies.
SWING_DISCOUNT, SWING_BPM, SWING_EXPONENT = 8.0, 80, 5
# A sensor's own interference makes faint, steady lines at high rates, where a real pulse is seldom faint.
FAST_BPM, FAST_OVER_NOISE = 140, 40.0

_SIZE = 1024  # padding the transform puts the rates 1.5 bpm apart
BIN_BPM = 60 * RATE_HZ / _SIZE
BINS = np.arange(math.ceil(RANGE_BPM[0] / BIN_BPM), math.floor(RANGE_BPM[1] / BIN_BPM) + 1)
RATES_BPM = BINS.astype(np.float64) * BIN_BPM
_KEPT_BINS = _SIZE // 3  # these reach past twice the highest rate
_TAPER = np.hanning(WINDOW + 2)[1:-1] ** 0.2  # a light taper keeps a pulse apart from a cadence near it
_COARSE_SIZE = 256  # this is enough for the motion's peaks, which are then three bins wide
_COARSE_BINS = slice(*(round(bpm / 60 / RATE_HZ * _COARSE_SIZE) for bpm in RANGE_BPM))
_CADENCE_BINS = np.rint(2 * BINS * _COARSE_SIZE / _SIZE).astype(np.intp)
_SWING = SWING_DISCOUNT * (SWING_BPM / RATES_BPM) ** SWING_EXPONENT
_TINY = 1e-100


def _power(windows: Floats, size: int) -> Floats:
    spectrum = np.fft.rfft(windows, size)[..., :_KEPT_BINS]
    return np.asarray(spectrum.real**2 + spectrum.imag**2, dtype=np.float64)


def _windows(x: Floats, centres: NDArray[np.intp]) -> Floats:
    """Cuts (channels, n) into (centres, channels, WINDOW)."""
    windows = np.lib.stride_tricks.sliding_window_view(x, WINDOW, axis=1).transpose(1, 0, 2)
    return np.ascontiguousarray(windows[centres - WINDOW // 2])


def _over_peak(power: Floats, bins: NDArray[np.intp] | slice = slice(None)) -> Floats:
    return np.asarray(power / (power[:, bins].max(axis=1, keepdims=True) + _TINY))


def motion_spectra(motion: Floats, centres: NDArray[np.intp]) -> Floats:
    """Gives the power of the motion around each centre, which is 0 where there is no accelerometer."""
    return np.asarray(_power(_windows(motion, centres) * _TAPER, _COARSE_SIZE).sum(axis=1))


def is_rhythmic(spectra: Floats) -> NDArray[np.bool_]:
    """Tells for each spectrum whether the motion repeats at a rate that a heart could have."""
    band = spectra[:, _COARSE_BINS]
    peak = (band[:, :-2] + band[:, 1:-1] + band[:, 2:]).max(axis=1)
    return np.asarray(peak > RHYTHMIC_SHARE * spectra.sum(axis=1))


def _pulse_spectra(slope: Floats, motion: Floats, centres: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Gives the power of the PPG's slope around each centre: as it is, and with the motion taken out."""
    size = _windows(np.sqrt(np.convolve(slope * slope, hann(JOLT_SAMPLES), "same"))[None], centres)
    usual = np.sort(size[..., ::8])[..., WINDOW // 16, None]
    gain = _TAPER * np.minimum(1, JOLT * usual / (size + _TINY))
    pulse = _windows(slope[None], centres) * gain
    uncleaned = _over_peak(_power(pulse[:, 0], _SIZE), BINS)
    if not len(motion):
        return uncleaned, uncleaned
    axes = _windows(np.concatenate([np.roll(motion, lag, axis=1) for lag in LAGS]), centres)
    axes *= gain
    products = axes @ axes.transpose(0, 2, 1)
    mean_power = products.diagonal(axis1=1, axis2=2).copy().mean(axis=1)
    products += np.where(mean_power > 0, RIDGE * mean_power, 1)[:, None, None] * np.eye(axes.shape[1])
    weights = np.linalg.solve(products, axes @ pulse.transpose(0, 2, 1))
    return uncleaned, _over_peak(_power((pulse - weights.transpose(0, 2, 1) @ axes)[:, 0], _SIZE), BINS)


def noise_power(power: Floats) -> Floats:
    """Estimates the sensor's noise in each spectrum from the low points above the highest rate."""
    above = np.sort(power[..., BINS[-1] :: 4])
    return above[..., above.shape[-1] // 3]


class Spectra(NamedTuple):
    fit: Floats
    """Each window speaks this much for each of `RATES_BPM`."""
    power: Floats
    """The power of each window with the motion taken out, in bins from 0."""


def evidence(slope: Floats, motion: Floats, centres: NDArray[np.intp], moves: Floats) -> Spectra:
    """`moves` holds the spectra of the motion around the same centres."""
    uncleaned, cleaned = _pulse_spectra(slope, motion, centres)
    rhythmic = is_rhythmic(moves)[:, None]
    cadence = _over_peak(moves)[:, _CADENCE_BINS] * rhythmic
    own = _over_peak((cleaned + UNCLEANED * uncleaned)[:, BINS] / (1 + _SWING * cadence))
    faint = uncleaned[:, BINS] < FAST_OVER_NOISE * noise_power(uncleaned)[:, None]
    own[faint & (RATES_BPM > FAST_BPM) & ~rhythmic] = 0
    harmonic = np.minimum(np.minimum(cleaned[:, 2 * BINS], MAX_HARMONIC * own) / FULL_HARMONIC, 1)
    noise = np.maximum(np.ascontiguousarray(own).mean(axis=1, keepdims=True), QUIET_POWER)
    return Spectra(((own + FLOOR) * (1 + HARMONIC_GAIN * harmonic)) ** (2 * QUIET_POWER / noise), cleaned)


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
        """Gives the likeliest rate, and whether it can be trusted."""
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
    """Tells whether a second rhythm shows beside the track, so that either of them may be footfalls."""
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
        """The doubt will take this long to wear off."""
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

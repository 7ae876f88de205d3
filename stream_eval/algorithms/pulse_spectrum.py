"""What the spectrum of a PPG says for each heart rate, for when single pulses cannot be made out.

Whatever the accelerometer explains is taken out of each window by least squares. Power that is left at a
rate, and at twice that rate, is evidence for it. `rate_tracker` joins the evidence of successive windows.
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
    """The power of the motion around each centre, which is 0 where there is no accelerometer."""
    return np.asarray(_power(_windows(motion, centres) * _TAPER, _COARSE_SIZE).sum(axis=1))


def is_rhythmic(spectra: Floats) -> NDArray[np.bool_]:
    """For each of the motion's spectra, whether the motion repeats at a rate that a heart could have."""
    band = spectra[:, _COARSE_BINS]
    peak = (band[:, :-2] + band[:, 1:-1] + band[:, 2:]).max(axis=1)
    return np.asarray(peak > RHYTHMIC_SHARE * spectra.sum(axis=1))


def _pulse_spectra(slope: Floats, motion: Floats, centres: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The power of the PPG's slope around each centre: as it is, and with the motion taken out."""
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
    """The sensor's noise in each spectrum, going by the low points above the highest rate."""
    above = np.sort(power[..., BINS[-1] :: 4])
    return above[..., above.shape[-1] // 3]


class Spectra(NamedTuple):
    fit: Floats
    """How much each window speaks for each of `RATES_BPM`."""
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

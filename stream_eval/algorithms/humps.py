"""Filters that turn each heartbeat of an ECG or a PPG into one hump. `beats` decides which humps are beats.

In an ECG, the hump is the energy of the QRS complex. In a PPG, it is the fall of the light as blood arrives.
A wide filter times that fall best, but it lets much of a sensor's noise through. So the fainter the pulse has
lately been, the more a narrow filter takes over, and a hump that noise alone could make is left out.
"""

import math
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stream_eval.algorithms.grid import ROUNDING, Piece
from stream_eval.events import Floats
from stream_eval.streams.filters import band_pass, hann, peaks

CLEAR, DOUBTFUL, UNUSABLE = 1.0, 0.0, -1.0
"""How far a beat can be trusted. A doubtful beat gives a reference's rate only where it keeps the rhythm."""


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
    """The share of a hump's height that comes from fast changes."""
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
    """The blocks' edges, in samples from the piece's first, and what holds at each.

    That is the narrow filter's share, and the noise that passes the filters, which is infinite if no pulse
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
        """The standard deviation of the noise behind a filter, and all the power there over the noise's."""
        squared = np.abs(gains) ** 2
        return np.sqrt(floor * squared.sum(axis=-1)), (ratio * squared).sum(axis=1) / squared.sum(axis=-1)

    unmeasured = band[:, -1] == 0
    share = np.where(unmeasured, 0.0, np.interp(passed(_GAINS[0])[1], FAINT_POWER, (1, 0)))
    sd, over_noise = passed(_GAINS[0] + share[:, None] * (_GAINS[1] - _GAINS[0]))
    return edges, share, np.where(unmeasured | (over_noise > MIN_POWER), sd, np.inf)


def are_alike(pulses: list[Hump]) -> NDArray[np.bool_]:
    """For each pulse but the first, whether it looks like the one before."""
    outlines = np.array([pulse.signal[pulse.at] for pulse in pulses])
    energy = (outlines * outlines).sum(axis=1)
    return np.asarray(2 * (outlines[1:] * outlines[:-1]).sum(axis=1) > ALIKE * (energy[1:] + energy[:-1]))

"""What an EmotiBit's firmware makes of its own samples. Each series is named by its EmotiBit tag."""

from itertools import pairwise

import numpy as np

from stream_eval.events import Floats
from stream_eval.sources.simulated.waves import one_pole

Series = dict[str, tuple[Floats, Floats]]

NOMINAL_PERIOD_MS = 40
HIGH_PASS_HZ, LOW_PASS_HZ = 1.0, 3.0  # the firmware's filters
SWING_COUNTS = (20, 10_000)
SWING_TOLERANCE = 2 / 3
HR_KEPT = float(np.exp(-2 * np.pi / 25))  # the share of the last HR in the next

NOMINAL_EDA_HZ = 15.0
EDA_BAND_HZ = (0.2, 1.0)
ONSET_OHM = 5000.0  # the fall in resistance that counts as a response
FREQUENCY_EVERY = 5  # EDA samples to one SF
FREQUENCY_CUT_OFF_HZ = 1 / 180


def heart_rate(t: Floats, infrared: Floats) -> Series:
    """The firmware's detector: upward zero crossings of the filtered counts, timed to a whole sample."""
    size = 2 * len(t)
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(size))
    kept = np.exp(-2 * np.pi * HIGH_PASS_HZ * NOMINAL_PERIOD_MS / 1000)
    s = (1 - delay) / (1 + delay + 1e-12) / np.tan(np.pi * LOW_PASS_HZ * NOMINAL_PERIOD_MS / 1000)
    response = kept * (1 - delay) / (1 - kept * delay) / (s * s + np.sqrt(2) * s + 1)
    wave = np.fft.irfft(np.fft.rfft(infrared - infrared[0], size) * response, size)[: len(t)]

    crossings = np.flatnonzero((wave[:-1] < 0) & (wave[1:] >= 0)) + 1
    swings = (np.maximum.reduceat(wave, crossings) - np.minimum.reduceat(wave, crossings))[:-1].tolist()
    accepted, usual = [], float(np.median(swings or [0]))
    for crossing, swing in zip(crossings[1:].tolist(), swings, strict=True):
        if SWING_COUNTS[0] < swing < SWING_COUNTS[1] and abs(swing - usual) < SWING_TOLERANCE * usual:
            accepted.append(crossing)
        usual += 0.1 * (swing - usual)

    intervals_ms = [NOMINAL_PERIOD_MS * (b - a) for a, b in pairwise(accepted)]
    rates: list[float] = []
    for interval_ms in intervals_ms:
        rate = 60_000 / interval_ms
        rates.append(HR_KEPT * rates[-1] + (1 - HR_KEPT) * rate if rates else rate)
    at = t[accepted[1:]]
    return {"BI": (at, np.array(intervals_ms, dtype=np.float64)), "HR": (at, np.round(rates, 2))}


def skin_responses(t: Floats, eda_us: Floats) -> Series:
    """A response lasts from a fall in resistance to the top of the band-passed conductance.

    That top comes while the conductance is still rising, so amplitudes and rise times are too small.
    """
    smooth = _low_pass(eda_us, EDA_BAND_HZ[1], NOMINAL_EDA_HZ)
    wave = smooth - _low_pass(smooth, EDA_BAND_HZ[0], NOMINAL_EDA_HZ)
    raised = np.flatnonzero(1e6 / (eda_us - wave) - 1e6 / eda_us > ONSET_OHM)
    falling = np.flatnonzero(np.diff(wave) < 0) + 1

    # The first raised sample after one fall starts a response, and the next fall ends it.
    onsets, ends = [], [-1]
    for onset, fall in zip(raised.tolist(), falling.searchsorted(raised, side="right").tolist(), strict=True):
        if onset > ends[-1] and fall < len(falling):
            onsets.append(onset)
            ends.append(int(falling[fall]))
    first, last = np.array(onsets, dtype=int), np.array(ends[1:], dtype=int) - 1
    rose = eda_us[last] > eda_us[first]
    first, last = first[rose], last[rose]

    reported = t[FREQUENCY_EVERY - 1 :: FREQUENCY_EVERY]
    counts = np.bincount((last + 1) // FREQUENCY_EVERY, minlength=len(reported))[: len(reported)]
    report_hz = NOMINAL_EDA_HZ / FREQUENCY_EVERY
    per_minute = 60 * report_hz * counts.astype(np.float64)
    return {
        "SA": (t[first], (eda_us[last] - eda_us[first]).round(6)),
        "SR": (t[first], ((last - first) / NOMINAL_EDA_HZ).round(6)),
        "SF": (reported, _low_pass(per_minute, FREQUENCY_CUT_OFF_HZ, report_hz).round(4)),
    }


def _low_pass(values: Floats, cut_off_hz: float, rate_hz: float) -> Floats:
    return one_pole(values, rate_hz / (2 * np.pi * cut_off_hz))

"""What an EmotiBit measures of a person, and what its firmware makes of it. Series are by tag."""

from itertools import pairwise

import numpy as np

from stream_eval.events import Floats
from stream_eval.sources.simulated.person import Person, mounting
from stream_eval.sources.simulated.scenario import Scenario
from stream_eval.sources.simulated.waves import bump, place, ramp, sample_times, wander

Series = dict[str, tuple[Floats, Floats]]

PPG_HZ, MOTION_HZ, EDA_HZ = 24.94, 24.85, 15.002  # true rates: each sensor has its own oscillator
NOMINAL_PERIOD_MS = 40
PERFUSION = 0.007  # the infrared pulse's share of the light
SPO2_AT_ZERO, SPO2_PER_RATIO = 110.0, 25.0  # the textbook line from the ratio of ratios to SpO2
HIGH_PASS_HZ, LOW_PASS_HZ = 1.0, 3.0  # the firmware's filters
SWING_COUNTS = (20, 10_000)
SWING_TOLERANCE = 2 / 3
HR_KEPT = float(np.exp(-2 * np.pi / 25))  # the share of the last HR in the next


def _pulse(x: Floats) -> Floats:
    """Blood volume: a quick rise that is steepest at 0, a slow run-off, and the reflected wave."""
    run_off = ramp(-x, -0.44, 0.32)
    shape: Floats = ramp(x, 0, 0.06) * run_off + 0.1 * bump(x, 0.38, 0.07)
    return shape


def ppg(scenario: Scenario, person: Person, rng: np.random.Generator) -> Series:
    t = sample_times(rng, scenario.duration_s, PPG_HZ)
    strength = 1 + 0.08 * person.at(person.pulses, person.breath)
    volume = place(t, person.pulses, _pulse, (-0.3, 1.6), strength)
    volume += (
        0.15 * person.at(t, person.breath) + 0.8 * wander(rng, t, 15) + 1.5 * person.at(t, person.upright)
    )
    volume += 0.4 * person.jolts(t)
    ratio = (SPO2_AT_ZERO - person.at(t, person.spo2)) / SPO2_PER_RATIO

    def counts(level: float, gain: float | Floats, noise: float) -> tuple[Floats, Floats]:
        light: Floats = level * (1 - PERFUSION * gain * volume)
        return t, (light + rng.normal(0, noise * scenario.noise, len(t))).round()

    return {"PI": counts(150_000, 1.0, 8), "PR": counts(125_000, ratio, 8), "PG": counts(8_000, 2.5, 3)}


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
    accepted, usual = [], float(np.median(swings))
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


def motion(scenario: Scenario, person: Person, rng: np.random.Generator) -> Series:
    t, axes = sample_times(rng, scenario.duration_s, MOTION_HZ), mounting(rng)
    tilt = person.tilt(t)
    turning = np.outer(np.degrees(np.gradient(tilt, t)) + 40 * person.jolts(t), (0, 1, 0))
    field = 48 * np.column_stack((np.sin(tilt + 0.4), np.full(len(t), 0.3), np.cos(tilt + 0.4)))
    sensors = {
        "A": (person.acceleration(t, axes), 0.003, 3),
        "G": (turning @ axes, 0.4, 3),
        "M": (field @ axes, 0.6, 0),
    }
    return {
        letter + axis: (t, np.round(column + rng.normal(0, noise * scenario.noise, len(t)), digits))
        for letter, (values, noise, digits) in sensors.items()
        for axis, column in zip("XYZ", values.T, strict=True)
    }


def skin(scenario: Scenario, rng: np.random.Generator) -> Series:
    """Conductance with its responses, and the two thermometers."""
    t = sample_times(rng, scenario.duration_s, EDA_HZ)
    onsets = np.cumsum(rng.uniform(4, 30, int(scenario.duration_s / 4)) * 0.8)
    onsets = onsets[onsets < scenario.duration_s - 2]
    heights = rng.uniform(0.03, 0.25, len(onsets))
    responses = place(t, onsets, lambda x: ramp(x, 0.8, 0.5) * np.exp(-x / 5), (-1, 40), heights)
    eda = 1.2 + 0.08 * wander(rng, t, 60) + responses + rng.normal(0, 0.0005 * scenario.noise, len(t))
    per_minute = place(t[::5], onsets, lambda x: 2 * np.exp(-x / 30), (0, 240))
    warmth = 32 + 0.15 * wander(rng, t[::2], 90)
    return {
        "EA": (t, eda.round(6)),
        "SA": (onsets, (0.75 * heights).round(4)),
        "SR": (onsets, rng.normal(1.5, 0.1, len(onsets)).round(3)),
        "SF": (t[::5], per_minute.round(4)),
        "T1": (t[::2], (warmth + rng.normal(0, 0.01 * scenario.noise, len(warmth))).round(3)),
        "TH": (t[::2], (warmth - 0.3 + rng.normal(0, 0.03 * scenario.noise, len(warmth))).round(3)),
    }

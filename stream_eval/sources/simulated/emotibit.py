"""What an EmotiBit measures of a person, and what its firmware makes of that. Tags name the series."""

from itertools import pairwise

import numpy as np

from stream_eval.events import Floats
from stream_eval.sources.simulated.person import GRID_HZ, Person, Skin, mounting
from stream_eval.sources.simulated.scenario import Scenario
from stream_eval.sources.simulated.waves import bump, one_pole, place, ramp, sample_times, wander

PPG_HZ, MOTION_HZ, EDA_HZ = 24.94, 24.85, 15.002  # true rates: each sensor has its own oscillator
PERFUSION = 0.007  # the infrared pulse's share of the light
COLOUR_PHASE = 1.8  # the colours are sampled in turn, so interference reaches each this many radians later
SPO2_AT_ZERO, SPO2_PER_RATIO = 110.0, 25.0  # the textbook line from the ratio of ratios to SpO2
PREMATURE_PULSE, PULSE_AFTER_PAUSE = 0.35, 1.25  # the heart has had less time to fill, and then more
RUNNING_SHORTENS = 0.5  # running shortens a pulse by this share, as it does the interval
ARTEFACT = 0.55  # the cadence then holds some 40% of the power of the PPG's slope, as on real runners' wrists
THERMOMETER_S = 15.0  # the contact thermometer's time constant; the thermopile has none to speak of

Series = dict[str, tuple[Floats, Floats]]

NOMINAL_PERIOD_MS = 40
HIGH_PASS_HZ, LOW_PASS_HZ = 1.0, 3.0  # the firmware's filters
SWING_COUNTS = (20, 10_000)
SWING_TOLERANCE = 2 / 3
HR_KEPT = float(np.exp(-2 * np.pi / 25))  # each HR keeps this share of the one before

NOMINAL_EDA_HZ = 15.0
EDA_BAND_HZ = (0.2, 1.0)
ONSET_OHM = 5000.0  # a fall in resistance of this much counts as a response
FREQUENCY_EVERY = 5  # the rate of responses (SF) is reported once in so many EDA samples
FREQUENCY_CUT_OFF_HZ = 1 / 180


def _pulse(x: Floats) -> Floats:
    """The blood volume has a quick rise that is steepest at 0, a slow run-off, and the reflected wave."""
    run_off = ramp(-x, -0.44, 0.32)
    shape: Floats = ramp(x, 0, 0.06) * run_off + 0.1 * bump(x, 0.38, 0.07)
    return shape


def ppg(scenario: Scenario, person: Person, rng: np.random.Generator) -> Series:
    t = sample_times(rng, scenario.duration_s, PPG_HZ)
    strength = 1 + 0.08 * person.at(person.pulses, person.breath)
    strength[person.premature] *= PREMATURE_PULSE
    strength[1:][person.premature[:-1]] *= PULSE_AFTER_PAUSE
    lengths = 1 - RUNNING_SHORTENS * person.at(person.pulses, person.exertion)
    volume = place(t, person.pulses, _pulse, (-0.3, 1.6), strength, lengths)
    volume += (
        0.15 * person.at(t, person.breath) + 0.8 * wander(rng, t, 15) + 1.5 * person.at(t, person.upright)
    )
    volume += 0.4 * person.jolts(t) / person.gait(t)  # even a sensor that sits well feels a little
    volume += scenario.ppg_motion * ARTEFACT * _artefact(t, person, rng.spawn(1)[0])
    ratio = (SPO2_AT_ZERO - person.at(t, person.spo2)) / SPO2_PER_RATIO
    line_hz, line_counts = scenario.interference or (0.0, 0.0)

    def counts(level: float, gain: float | Floats, noise: float, turn: int) -> tuple[Floats, Floats]:
        light: Floats = level * (1 - PERFUSION * scenario.pulse_strength * gain * volume)
        light += line_counts * np.sin(2 * np.pi * line_hz * t + turn * COLOUR_PHASE)
        return t, (light + rng.normal(0, noise * scenario.noise, len(t))).round()

    return {
        "PI": counts(150_000, 1, 8, 0),
        "PR": counts(125_000, ratio, 8, -1),
        "PG": counts(8_000, 2.5, 3, 1),
    }


def _artefact(t: Floats, person: Person, rng: np.random.Generator) -> Floats:
    """Each step and each swing of the arm moves venous blood, and the sensor slips on the skin."""
    steps, impacts = person.steps, person.impacts()
    coupling = np.exp(0.35 * np.interp(steps, t, wander(rng, t, 12))) * rng.lognormal(0, 0.15, len(steps))
    sloshing = place(t, steps, lambda x: bump(x, 0.12, 0.07), (-0.2, 0.5), 0.3 * impacts * coupling)
    swinging = place(
        t, steps[::2], lambda x: bump(x, 0.3, 0.15), (-0.3, 0.9), 0.2 * (impacts * coupling)[::2]
    )
    activity = place(t, steps, lambda x: bump(x, 0, 0.5), (-2, 2), 0.3 * impacts)
    return sloshing + swinging + activity * (0.04 * wander(rng, t, 0.2) + 0.15 * wander(rng, t, 1.5))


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


def skin_sensors(scenario: Scenario, person: Person, skin: Skin, rng: np.random.Generator) -> Series:
    """Gives the skin's conductance, and the readings of the two thermometers."""
    t = sample_times(rng, scenario.duration_s, EDA_HZ)
    contact_c = one_pole(skin.temperature_c, THERMOMETER_S * GRID_HZ) + scenario.temperature_bias_c

    def measured(t: Floats, values: Floats, noise: float, digits: int) -> tuple[Floats, Floats]:
        return t, (values + rng.normal(0, noise * scenario.noise, len(t))).round(digits)

    return {
        "EA": measured(t, skin.device.conductance_us(t), 0.0005, 6),
        "T1": measured(t[::2], person.at(t[::2], contact_c), 0.01, 3),
        "TH": measured(t[::2], person.at(t[::2], skin.temperature_c), 0.03, 3),
    }


def heart_rate(t: Floats, infrared: Floats) -> Series:
    """The firmware's detector finds upward zero crossings of the filtered counts, timed to a whole sample."""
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

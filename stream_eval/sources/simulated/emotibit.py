"""What an EmotiBit measures of a person. Each series is named by its EmotiBit tag."""

import numpy as np

from stream_eval.events import Floats
from stream_eval.sources.simulated.firmware import Series
from stream_eval.sources.simulated.person import GRID_HZ, Person, mounting
from stream_eval.sources.simulated.scenario import Scenario
from stream_eval.sources.simulated.skin import Skin
from stream_eval.sources.simulated.waves import bump, one_pole, place, ramp, sample_times, wander

PPG_HZ, MOTION_HZ, EDA_HZ = 24.94, 24.85, 15.002  # true rates: each sensor has its own oscillator
PERFUSION = 0.007  # the infrared pulse's share of the light
COLOUR_PHASE = (
    1.8  # in radians: the colours are sampled in turn, so interference reaches each this much later
)
SPO2_AT_ZERO, SPO2_PER_RATIO = 110.0, 25.0  # the textbook line from the ratio of ratios to SpO2
PREMATURE_PULSE, PULSE_AFTER_PAUSE = 0.35, 1.25  # the heart has had less time to fill, and then more
RUNNING_SHORTENS = 0.5  # a pulse, as it does the interval
ARTEFACT = 0.55  # the cadence then holds some 40% of the power of the PPG's slope, as on real runners' wrists
THERMOMETER_S = 15.0  # the contact thermometer's time constant; the thermopile has none to speak of


def _pulse(x: Floats) -> Floats:
    """Blood volume: a quick rise that is steepest at 0, a slow run-off, and the reflected wave."""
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
    """Venous blood that each step and each swing of the arm moves, and a sensor that slips on the skin."""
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

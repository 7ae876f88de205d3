"""What an OpenBCI Cyton measures of a person, stamped by a computer with a clock of its own."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Chunk, Floats, Stream, chunk
from stream_eval.formats.emotibit.lines import Ints
from stream_eval.sources.simulated.person import Person, Skin, mounting
from stream_eval.sources.simulated.scenario import REFERENCE, Scenario
from stream_eval.sources.simulated.waves import bump, place, sample_times, wander

NOMINAL_HZ, TRUE_HZ = 250.0, 250.3
ACC_EVERY = 10  # the accelerometer runs at 25 Hz; rows in between repeat its last reading
ACC_STEP_G = 0.002
LOST_TOGETHER = 10  # radio loss comes in runs
MAINS_HZ = 50.0
WAVES = ((-0.17, 0.025, 110), (-0.03, 0.008, -110), (0, 0.01, 1000), (0.03, 0.009, -220), (0.25, 0.05, 260))
"""The waves P, Q, R, S and T each have a time from the R peak, a width, and a height in microvolts."""
VENTRICULAR_WAVES = ((0, 0.028, 1000), (0.07, 0.025, -300), (0.28, 0.06, -330))
"""A ventricular beat has no P wave, a wide QRS complex, and a T wave that points the other way."""
EDA_HZ, TEMPERATURE_HZ = 16.0, 2.0
DETACHED_US = 0.001  # electrodes that touch nothing read this


@dataclass(frozen=True, slots=True, eq=False)
class CytonRows:
    """Each sample of the Cyton that arrived has a row."""

    index: Ints
    t: Floats
    ecg_uv: Floats
    acc_g: Floats


def record(scenario: Scenario, person: Person, rng: np.random.Generator) -> CytonRows:
    t = sample_times(rng, scenario.duration_s, TRUE_HZ)
    index = np.arange(len(t))
    heights = 1 + 0.05 * person.at(person.beats, person.breath)
    ecg = np.full(len(t), 7000.0)
    heights[person.premature] *= scenario.premature_height
    for waves, chosen in ((WAVES, ~person.premature), (VENTRICULAR_WAVES, person.premature)):
        beats, lengths = person.beats[chosen], person.beat_lengths()[chosen]
        for at, width, height in waves:
            wave = partial(bump, at=0, width=width)
            ecg += place(t, beats + at * lengths, wave, (-4 * width, 4 * width), height * heights[chosen])
    baseline = 60 * person.breath + 150 * wander(rng, person.t, 6) + 300 * person.upright
    hum = 15 * np.sin(2 * np.pi * MAINS_HZ * t)
    ecg += person.at(t, baseline) + scenario.noise * (hum + rng.normal(0, 12, len(t)))

    acc = person.acceleration(t[::ACC_EVERY], mounting(rng))
    acc = np.round(acc / ACC_STEP_G + rng.normal(0, 1.5 * scenario.noise, acc.shape)) * ACC_STEP_G

    burst = index // scenario.burst
    sent = t[np.minimum((burst + 1) * scenario.burst, len(t)) - 1]
    arrived = np.maximum.accumulate(sent + rng.exponential(scenario.jitter_s, burst[-1] + 1)[burst])
    kept = (rng.random(len(t) // LOST_TOGETHER + 1) >= scenario.loss)[index // LOST_TOGETHER]
    kept &= ~_within(t, scenario.dropout)
    stamps = scenario.start + arrived + scenario.offset_after(arrived)
    return CytonRows(index[kept], stamps[kept], ecg[kept].round(2), acc.round(3)[index[kept] // ACC_EVERY])


def skin_sensors(scenario: Scenario, person: Person, skin: Skin, rng: np.random.Generator) -> list[Chunk]:
    """Gives the laboratory sensors that the same computer records."""

    def measured(stream: Stream, t: Floats, values: Floats, noise: float) -> Chunk:
        values = np.abs(values + rng.normal(0, noise * scenario.noise, len(t))).round(4)
        stamps = scenario.start + t + scenario.offset_after(t)
        return chunk(stream, stamps, values)[~_within(t, scenario.dropout)]

    eda_t, temperature_t = (sample_times(rng, scenario.duration_s, hz) for hz in (EDA_HZ, TEMPERATURE_HZ))
    eda_us = np.where(_within(eda_t, scenario.detached), DETACHED_US, skin.reference.conductance_us(eda_t))
    thermometer = Stream(REFERENCE, "temperature", unit="degC", rate_hz=TEMPERATURE_HZ)
    return [
        measured(Stream(REFERENCE, "eda", unit="uS", rate_hz=EDA_HZ), eda_t, eda_us, 0.001),
        measured(thermometer, temperature_t, person.at(temperature_t, skin.temperature_c), 0.005),
    ]


def _within(t: Floats, span: tuple[float, float] | None) -> NDArray[np.bool_]:
    start, end = span or (0.0, 0.0)
    return (t >= start) & (t < end)

"""The body that both devices measure. Times are true seconds from the start."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from stream_eval.events import Floats
from stream_eval.sources.simulated.scenario import Scenario
from stream_eval.sources.simulated.waves import bump, place, ramp, wander

GRID_HZ = 10  # for whatever changes slowly
MARGIN_S = 3.0  # the heart is beating before the devices start, and after they stop
BREATH_HZ, MAYER_HZ, STEP_HZ = 0.25, 0.1, 1.8
STANDING_BPM, WALKING_BPM, STARTLE_BPM = 11.0, 14.0, 10.0
TAPS_S = (0.0, 0.9, 2.3)  # an uneven rhythm, which fits itself in one way only
EVEN_TAPS_S = (0.0, 1.0, 2.0)
FIRST_TAP_S, LAST_TAPS_S = 4.0, 8.0  # after the start; before the end
STANDING_TILT = 0.9  # radians


@dataclass(frozen=True, slots=True, eq=False)
class Person:
    beats: Floats
    pulses: Floats
    taps: Floats
    steps: Floats
    postures: list[tuple[float, str]]
    t: Floats
    """The grid of the series below."""
    breath: Floats
    upright: Floats
    spo2: Floats

    def at(self, t: Floats, series: Floats) -> Floats:
        return np.interp(t, self.t, series)

    def jolts(self, t: Floats) -> Floats:
        """Acceleration from taps and steps, in g."""
        taps = place(t, self.taps, lambda x: 1.1 * bump(x, 0, 0.03) - 0.25 * bump(x, 0.1, 0.05), (-0.2, 0.4))
        strength = 1 + 0.15 * np.sin(self.steps * 7.3)
        steps = place(
            t, self.steps, lambda x: 0.3 * bump(x, 0, 0.06) - 0.15 * bump(x, 0.2, 0.1), (-0.3, 0.6), strength
        )
        return taps + steps

    def tilt(self, t: Floats) -> Floats:
        return STANDING_TILT * self.at(t, self.upright)

    def acceleration(self, t: Floats, mounting: Floats) -> Floats:
        """In g with gravity, shape (n, 3), for a sensor whose axes are turned by `mounting`."""
        tilt = self.tilt(t)
        gravity = np.column_stack((np.sin(tilt), np.zeros(len(t)), np.cos(tilt)))
        felt: Floats = (gravity + np.outer(self.jolts(t), (0.36, 0.48, 0.8))) @ mounting
        return felt


def mounting(rng: np.random.Generator) -> Floats:
    """Some way for a sensor to be strapped on."""
    return np.linalg.qr(rng.normal(size=(3, 3))).Q.astype(np.float64)


def live(scenario: Scenario, rng: np.random.Generator) -> Person:
    t = np.arange(-MARGIN_S, scenario.duration_s + MARGIN_S, 1 / GRID_HZ, dtype=np.float64)
    slow = partial(wander, rng, t)

    def rhythm(hz: float, scale_s: float) -> Floats:
        turns = rng.random() + np.cumsum(hz * (1 + 0.15 * slow(scale_s))) / GRID_HZ
        wave: Floats = np.sin(2 * np.pi * turns) * (1 + 0.25 * slow(scale_s))
        return wave

    postures = _postures(scenario)
    changes = np.array([at for at, _ in postures[1:]])

    def follow(levels: dict[str, float], delay_s: float, width_s: float) -> Floats:
        level = np.array([levels.get(label, 0.0) for _, label in postures])
        sudden: Floats = level[changes.searchsorted(t, side="right")]
        reach = (-6 * width_s, 6 * width_s)
        return sudden + place(
            t, changes, lambda x: ramp(x, delay_s, width_s) - (x >= 0), reach, np.diff(level)
        )

    breath = rhythm(BREATH_HZ, 8)
    effort_bpm = follow({"stand": STANDING_BPM, "walk": STANDING_BPM + WALKING_BPM}, 5, 5)
    rises = np.array([at for at, label in postures if label == "stand"])
    effort_bpm += place(t, rises, lambda x: STARTLE_BPM * bump(x, 7, 3), (-5, 20))
    sway = 0.035 * breath + 0.025 * rhythm(MAYER_HZ, 20) + 0.015 * slow(1.5) + 0.02 * slow(25)
    rate_hz = (scenario.heart_rate_bpm + effort_bpm) * np.exp(scenario.variability * sway) / 60
    count = np.cumsum(rate_hz) / GRID_HZ
    beats = np.interp(np.arange(count[0] + rng.random(), count[-1]), count, t)
    beats += rng.normal(0, 0.006 * scenario.variability * 60 / scenario.heart_rate_bpm, len(beats))

    travel_s = scenario.pulse_travel_s + 0.003 * breath + 0.004 * slow(40)
    pulses = beats + np.interp(beats, t, travel_s) + rng.normal(0, 0.001, len(beats))
    dip = scenario.desaturation * bump(t, scenario.duration_s / 2, scenario.duration_s / 7)
    return Person(
        beats=beats,
        pulses=pulses,
        taps=_taps(scenario, rng),
        steps=_steps(scenario, rng),
        postures=postures,
        t=t,
        breath=breath,
        upright=follow({"stand": 1, "walk": 1}, 0, 0.8),
        spo2=np.minimum(97.5 + 0.5 * slow(30) - dip, 100),
    )


def _postures(scenario: Scenario) -> list[tuple[float, str]]:
    every_s = scenario.posture_s or scenario.duration_s
    walk_from, walk_to = scenario.walking or (0.0, 0.0)
    moments = {walk_from, walk_to, *np.arange(0.0, scenario.duration_s, every_s).tolist()}
    postures: list[tuple[float, str]] = []
    for at in sorted(moment for moment in moments if 0 <= moment < scenario.duration_s):
        label = "walk" if walk_from <= at < walk_to else "stand" if round(at / every_s, 6) % 2 >= 1 else "sit"
        if not postures or postures[-1][1] != label:
            postures.append((at, label))
    return postures


def _taps(scenario: Scenario, rng: np.random.Generator) -> Floats:
    sets = [] if scenario.taps == "none" else [FIRST_TAP_S]
    if scenario.taps == "both" and scenario.duration_s >= 2 * LAST_TAPS_S:
        sets.append(scenario.duration_s - LAST_TAPS_S)
    taps = np.add.outer(rng.uniform(0, 0.5, len(sets)) + sets, EVEN_TAPS_S if scenario.even_taps else TAPS_S)
    return np.unique(taps.ravel() + rng.normal(0, 0 if scenario.even_taps else 0.05, taps.size))


def _steps(scenario: Scenario, rng: np.random.Generator) -> Floats:
    start, end = scenario.walking or (0.0, 0.0)
    steps: Floats = start + np.cumsum(rng.normal(1 / STEP_HZ, 0.01, max(0, int((end - start) * STEP_HZ))))
    return steps

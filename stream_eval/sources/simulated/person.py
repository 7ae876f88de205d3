"""The body that both devices measure: heart, movement and skin. Times are true seconds from the start."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Floats
from stream_eval.sources.simulated.scenario import HEART_RATES_BPM, Responses, Scenario
from stream_eval.sources.simulated.waves import bump, one_pole, place, ramp, wander

GRID_HZ = 10  # whatever changes slowly is simulated at this rate
MARGIN_S = 3.0  # the heart is beating before the devices start, and after they stop
BREATH_HZ, MAYER_HZ = 0.25, 0.1
STANDING_BPM, WALKING_BPM, STARTLE_BPM = 11.0, 14.0, 10.0
RUNNING_BPM = 80.0  # running adds this to the seated rate, once the heart has caught up
EXERTION_S = 25.0  # the heart catches up with this time constant
RUNNING_STEADIES = 0.85  # the share of the heart's variability that goes with the vagal tone
RUNNING_HASTENS = 0.25  # the share by which the pulse's travel and each beat's waves get shorter
RUNNING_IMPACT = 4.0  # a running step is this many times as hard as a walking one
COUPLING = (0.58, 0.72)  # a premature beat comes after this share of the interval that was due
TAPS_S = (0.0, 0.9, 2.3)  # an uneven rhythm, which fits itself in one way only
EVEN_TAPS_S = (0.0, 1.0, 2.0)
FIRST_TAP_S, LAST_TAPS_S = 4.0, 8.0  # the taps come this long after the start, and before the end
STANDING_TILT = 0.9  # radians

REFERENCE_LEVEL_US, DEVICE_LEVEL_US = 5.0, 1.2  # gel electrodes on a palm; small dry ones elsewhere
DEVICE_GAIN = 0.35  # a response is this much smaller at the EmotiBit's site
TYPICAL_AMPLITUDE_US, AMPLITUDE_SPREAD = 0.3, 0.6  # amplitudes are log-normal
SITE_SPREAD = 0.15  # two sites answer the same nerve burst with somewhat different strengths
RISE_S = (1.0, 2.5)
RECOVERY_RISES = 3.0  # the decay's time constant, in rise times
LATENCY_S = (1.0, 3.0)  # a change of posture brings a response this much later
MIN_SPACING_S = 3.0  # this is longer than any rise, so that every response has a peak of its own
SWEAT_S, WARMING_S = 40.0, 90.0  # the level and the temperature follow effort this slowly
SEATED_C, COOLING_C = 32.5, 0.8  # with effort the skin's vessels narrow and sweat evaporates


@dataclass(frozen=True, slots=True, eq=False)
class Person:
    beats: Floats
    premature: NDArray[np.bool_]
    pulses: Floats
    taps: Floats
    steps: Floats
    postures: list[tuple[float, str]]
    t: Floats
    """The series below are given at these times."""
    breath: Floats
    upright: Floats
    running: Floats
    exertion: Floats
    """Exertion goes from 0 to 1, and follows `running` as slowly as the heart does."""
    spo2: Floats

    def at(self, t: Floats, series: Floats) -> Floats:
        return np.interp(t, self.t, series)

    def beat_lengths(self) -> Floats:
        """Gives how long each beat's waves last, against those at rest."""
        return 1 - RUNNING_HASTENS * self.at(self.beats, self.exertion)

    def gait(self, t: Floats) -> Floats:
        """Gives how hard a step would be, against a walking one."""
        return 1 + (RUNNING_IMPACT - 1) * self.at(t, self.running)

    def impacts(self) -> Floats:
        return self.gait(self.steps) * (1 + 0.15 * np.sin(self.steps * 7.3))

    def jolts(self, t: Floats) -> Floats:
        """Gives the acceleration from taps and steps, in g."""
        taps = place(t, self.taps, lambda x: 1.1 * bump(x, 0, 0.03) - 0.25 * bump(x, 0.1, 0.05), (-0.2, 0.4))
        return taps + place(t, self.steps, _footfall, (-0.3, 0.6), self.impacts())

    def tilt(self, t: Floats) -> Floats:
        return STANDING_TILT * self.at(t, self.upright)

    def acceleration(self, t: Floats, mounting: Floats) -> Floats:
        """Gives the acceleration in g, with gravity, on the three axes of a sensor that `mounting` turns."""
        tilt = self.tilt(t)
        gravity = np.column_stack((np.sin(tilt), np.zeros(len(t)), np.cos(tilt)))
        felt: Floats = (gravity + np.outer(self.jolts(t), (0.36, 0.48, 0.8))) @ mounting
        return felt


def _footfall(x: Floats) -> Floats:
    shape: Floats = 0.3 * bump(x, 0, 0.06) - 0.15 * bump(x, 0.2, 0.1)
    return shape


def mounting(rng: np.random.Generator) -> Floats:
    """Gives a random rotation, for the way that a sensor is strapped on."""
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
    running = follow({"run": 1}, 0, 0.8)
    exertion = one_pole(running, EXERTION_S * GRID_HZ)
    afoot_bpm = STANDING_BPM + WALKING_BPM
    effort_bpm = follow({"stand": STANDING_BPM, "walk": afoot_bpm, "run": afoot_bpm}, 5, 5)
    headroom_bpm = min(RUNNING_BPM, HEART_RATES_BPM[1] - scenario.heart_rate_bpm) - afoot_bpm
    effort_bpm += max(0, headroom_bpm) * exertion
    rises = np.array([at for at, label in postures if label == "stand"])
    effort_bpm += place(t, rises, lambda x: STARTLE_BPM * bump(x, 7, 3), (-5, 20))
    sway = 0.035 * breath + 0.025 * rhythm(MAYER_HZ, 20) + 0.015 * slow(1.5) + 0.02 * slow(25)
    variability = scenario.variability * (1 - RUNNING_STEADIES * exertion)
    rate_hz = (scenario.heart_rate_bpm + effort_bpm) * np.exp(variability * sway) / 60
    count = np.cumsum(rate_hz) / GRID_HZ
    beats = np.interp(np.arange(count[0] + rng.random(), count[-1]), count, t)
    beats += rng.normal(0, 0.006 * np.interp(beats, t, variability) * 60 / scenario.heart_rate_bpm)
    beats, premature = _with_premature(beats, scenario.premature, rng.spawn(1)[0])

    travel_s = scenario.pulse_travel_s * (1 - RUNNING_HASTENS * exertion) + 0.003 * breath + 0.004 * slow(40)
    pulses = beats + np.interp(beats, t, travel_s) + rng.normal(0, 0.001, len(beats))
    dip = scenario.desaturation * bump(t, scenario.duration_s / 2, scenario.duration_s / 7)
    return Person(
        beats=beats,
        premature=premature,
        pulses=pulses,
        taps=_taps(scenario, rng),
        steps=_steps(scenario, postures, rng),
        postures=postures,
        t=t,
        breath=breath,
        upright=follow({"stand": 1, "walk": 1, "run": 1}, 0, 0.8),
        running=running,
        exertion=exertion,
        spo2=np.minimum(97.5 + 0.5 * slow(30) - dip, 100),
    )


def _with_premature(
    beats: Floats, share: float, rng: np.random.Generator
) -> tuple[Floats, NDArray[np.bool_]]:
    """A ventricular beat takes the place of the next normal one, so the one after comes on time."""
    drawn = rng.random(len(beats)) < share / (1 - share)
    premature = np.zeros(len(beats), dtype=bool)
    for beat in np.flatnonzero(drawn[1:]) + 1:
        premature[beat] = not premature[beat - 1]
    early_s = np.diff(beats, prepend=beats[0]) * (1 - rng.uniform(*COUPLING, len(beats)))
    return np.where(premature, beats - early_s, beats), premature


def _postures(scenario: Scenario) -> list[tuple[float, str]]:
    every_s = scenario.posture_s or scenario.duration_s
    walk_from, walk_to = scenario.walking or (0.0, 0.0)
    run_from, run_to = scenario.running or (0.0, 0.0)
    moments = {walk_from, walk_to, run_from, run_to, *np.arange(0.0, scenario.duration_s, every_s).tolist()}
    postures: list[tuple[float, str]] = []
    for at in sorted(moment for moment in moments if 0 <= moment < scenario.duration_s):
        if run_from <= at < run_to:
            label = "run"
        elif walk_from <= at < walk_to:
            label = "walk"
        else:
            label = "stand" if round(at / every_s, 6) % 2 >= 1 else "sit"
        if not postures or postures[-1][1] != label:
            postures.append((at, label))
    return postures


def _taps(scenario: Scenario, rng: np.random.Generator) -> Floats:
    sets = [] if scenario.taps == "none" else [FIRST_TAP_S]
    if scenario.taps == "both" and scenario.duration_s >= 2 * LAST_TAPS_S:
        sets.append(scenario.duration_s - LAST_TAPS_S)
    taps = np.add.outer(rng.uniform(0, 0.5, len(sets)) + sets, EVEN_TAPS_S if scenario.even_taps else TAPS_S)
    return np.unique(taps.ravel() + rng.normal(0, 0 if scenario.even_taps else 0.05, taps.size))


def _steps(scenario: Scenario, postures: list[tuple[float, str]], rng: np.random.Generator) -> Floats:
    cadences_hz = {"walk": scenario.walking_spm / 60, "run": scenario.running_spm / 60}
    ends = [at for at, _ in postures[1:]] + [scenario.duration_s]
    bouts = [np.empty(0)]
    for (start, label), end in zip(postures, ends, strict=True):
        if hz := cadences_hz.get(label):
            bouts.append(start + np.cumsum(rng.normal(1 / hz, 0.01, int((end - start) * hz))))
    return np.sort(np.concatenate(bouts))


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    t: Floats
    level_us: Floats
    responses: Responses

    def conductance_us(self, t: Floats) -> Floats:
        onset, peak, amplitude = self.responses
        phasic = place(t, onset, _response, (0, 10 * RECOVERY_RISES), amplitude, stretch=peak - onset)
        return np.interp(t, self.t, self.level_us) + phasic


@dataclass(frozen=True, slots=True, eq=False)
class Skin:
    reference: Site
    device: Site
    temperature_c: Floats
    """The temperature is given on the person's grid of times."""


def _response(x: Floats) -> Floats:
    """A response rises from 0 at its onset to 1 at its peak, where x is 1, and then slowly recovers."""
    rounding = 0.4  # this rounds the peak off
    recovery = np.exp((rounding - np.hypot(x - 1, rounding)) / RECOVERY_RISES)
    return np.where(x < 1, np.sin(np.pi / 2 * x) ** 2, recovery)


def skin_of(scenario: Scenario, person: Person, rng: np.random.Generator) -> Skin:
    t = person.t
    effort = 0.4 * person.upright + 1.5 * person.running
    onset = _onsets(scenario, person, effort, rng)
    peak = onset + rng.uniform(*RISE_S, len(onset))
    amplitude = TYPICAL_AMPLITUDE_US * rng.lognormal(0, AMPLITUDE_SPREAD, len(onset))
    at_device = DEVICE_GAIN * amplitude * rng.lognormal(0, SITE_SPREAD, len(onset))
    shown = rng.random(len(onset)) >= scenario.responses_missed
    arousal = 0.5 * one_pole(effort, SWEAT_S * GRID_HZ) + 0.04 * wander(rng, t, 60)

    def site(level_us: float, responses: Responses) -> Site:
        return Site(t, level_us * np.exp(arousal + 0.015 * wander(rng, t, 80)), responses)

    return Skin(
        site(REFERENCE_LEVEL_US, Responses(onset, peak, amplitude)),
        site(DEVICE_LEVEL_US, Responses(onset[shown], peak[shown], at_device[shown])),
        SEATED_C - COOLING_C * one_pole(effort, WARMING_S * GRID_HZ) + 0.25 * wander(rng, t, 70),
    )


def _onsets(scenario: Scenario, person: Person, effort: Floats, rng: np.random.Generator) -> Floats:
    """A response follows each change of posture, and others come at random, more often with effort."""
    chance = scenario.responses_per_min / 60 / GRID_HZ * (1 + effort)
    spontaneous = person.t[rng.random(len(chance)) < chance]
    provoked = [at + rng.uniform(*LATENCY_S) for at, _ in person.postures[1:]]
    onsets: list[float] = []
    for at in sorted([*spontaneous.tolist(), *provoked]):
        inside = 0 < at < scenario.duration_s - MIN_SPACING_S
        if inside and (not onsets or at - onsets[-1] >= MIN_SPACING_S):
            onsets.append(at)
    return np.array(onsets)

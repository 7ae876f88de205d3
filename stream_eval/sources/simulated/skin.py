"""The skin's conductance and temperature where each device sits. Times are true seconds from the start."""

from dataclasses import dataclass

import numpy as np

from stream_eval.events import Floats
from stream_eval.sources.simulated.person import GRID_HZ, Person
from stream_eval.sources.simulated.scenario import Responses, Scenario
from stream_eval.sources.simulated.waves import one_pole, place, wander

REFERENCE_LEVEL_US, DEVICE_LEVEL_US = 5.0, 1.2  # gel electrodes on a palm; small dry ones elsewhere
DEVICE_GAIN = 0.35  # a response is this much smaller at the EmotiBit's site
TYPICAL_AMPLITUDE_US, AMPLITUDE_SPREAD = 0.3, 0.6  # amplitudes are log-normal
SITE_SPREAD = 0.15  # two sites answer the same nerve burst with somewhat different strengths
RISE_S = (1.0, 2.5)
RECOVERY_RISES = 3.0  # the decay's time constant, in rise times
LATENCY_S = (1.0, 3.0)  # from a change of posture to the response that it brings
MIN_SPACING_S = 3.0  # longer than any rise, so that every response has a peak of its own
SWEAT_S, WARMING_S = 40.0, 90.0  # how slowly the level and the temperature follow effort
SEATED_C, COOLING_C = 32.5, 0.8  # with effort the skin's vessels narrow and sweat evaporates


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

"""A PPG as faint as a real EmotiBit's, through the whole evaluator."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_eval import Evaluator, Settings, Stream, chunk
from stream_eval.algorithms.beats import CLEAR, PPG, BeatDetector, detect_beats
from stream_eval.algorithms.colours import INPUTS, MixedColours
from stream_eval.algorithms.pulse_rate import PulseRate
from stream_eval.algorithms.rhythm import plausible_share
from stream_eval.scorers.beats import score_beats
from stream_eval.signals import PPG_SIGNALS
from tests.algorithms.stages import random_untils, run_stage, same
from tests.pieces import only, simulated

SEATED = {"duration_s": 120, "posture_s": None, "taps": "none", "other_sensors": False}
FAINT = {"pulse_strength": 0.02, "interference": (7.4, 10)}


def colours_of(**knobs):
    wholes, truth = simulated(**SEATED | knobs)
    lights = [only(wholes, signal)[0] for signal in PPG_SIGNALS]
    return {name: (light.t, light.v[:, 0]) for name, light in zip(INPUTS, lights, strict=True)}, truth


def beats_of(colours):
    return run_stage(BeatDetector(PPG), run_stage(MixedColours(), colours))["beats"]


def score(device, reference):
    evaluator = Evaluator(Settings(device="watch", offset_s=0), updates=False)
    chunks = [
        replace(each, stream=replace(each.stream, device=name))
        for name, side in (("watch", device), ("truth", reference))
        for each in side
    ]
    for event in [*(chunk(each.stream) for each in chunks), *chunks]:
        evaluator.push(event)
    return evaluator.finish().pairings[0].scores


def sides(**knobs):
    wholes, truth = simulated(**SEATED | knobs)
    return only(wholes, *PPG_SIGNALS), [chunk(Stream("", "beats"), truth.pulses)]


@pytest.mark.parametrize(("seed", "bpm"), [(0, 52), (1, 73), (2, 90)])
def test_a_faint_pulse_gives_true_beats_and_the_right_rate(seed, bpm):
    scores = score(*sides(seed=seed, heart_rate_bpm=bpm, **FAINT))
    assert scores["beats"].precision > 0.95 and scores["beats"].recall > 0.8
    assert scores["hr"].mae < 2 and scores["hr"].availability > 0.85


@pytest.mark.parametrize(("strength", "coverage"), [(1, (0.9, 1)), (0.01, (0, 0.3))])
def test_a_reference_is_good_only_where_its_pulses_are_clear(strength, coverage):
    light, beats = sides(pulse_strength=strength)
    hr = score(beats, light).get("hr")
    assert coverage[0] <= (hr.coverage if hr else 0) <= coverage[1]
    assert hr is None or hr.mae is None or hr.mae < 2
    assert coverage[0] <= plausible_share(beats_of(colours_of(pulse_strength=strength)[0])) <= coverage[1]


@pytest.mark.parametrize("line", [None, (3.3, 2), (2.25, 15)])
def test_noise_and_flicker_give_hardly_a_beat_or_a_rate(line):
    colours, _ = colours_of(pulse_strength=0, interference=line)
    inputs = run_stage(MixedColours(), colours) | {"beats": beats_of(colours)}
    assert len(inputs["beats"].t) < 30 and plausible_share(inputs["beats"]) < 0.5
    assert np.isfinite(run_stage(PulseRate(), inputs)["hr"].v).sum() < 15


@pytest.mark.parametrize("spoilt", ["flat", "noisy", "inverted"])
def test_the_other_colours_stand_in_for_a_bad_one(spoilt):
    colours, truth = colours_of()
    name = "third_colour" if spoilt == "inverted" else "ppg"
    t, light = colours[name]
    noise = np.random.default_rng(0).normal(0, 2000, len(t))
    colours[name] = t, {"flat": 0 * light, "noisy": light + noise, "inverted": -light}[spoilt]
    found, later = beats_of(colours).t, truth.pulses > t[0] + 15
    found = found[found > t[0] + 15]
    assert min(score_beats(truth.pulses[later] + lag_s, found).result().f1 for lag_s in (0, 0.05)) > 0.97


def test_the_mix_finds_more_of_a_faint_pulse_than_infrared_alone():
    colours, truth = colours_of(noise=0)
    (t, light), rng = colours["ppg"], np.random.default_rng(0)
    colours = {name: (t, 0.01 * light + rng.normal(0, 8, len(t))) for name in INPUTS}
    mixed, alone = beats_of(colours).t, detect_beats(PPG, *colours["ppg"])
    assert score_beats(truth.pulses, mixed).result().f1 > score_beats(truth.pulses, alone).result().f1 + 0.03


@pytest.mark.parametrize(("second", "clear"), [(0.3, True), (0.6, False)])
def test_beats_that_may_be_every_other_pulse_are_not_clear(second, clear):
    t = np.arange(0, 40, 0.04)
    phase = t / 0.8 % 1
    fall = sum(
        height * np.exp(-0.5 * ((phase - at) / 0.07) ** 2) for at, height in ((0.25, 1), (0.75, second))
    )
    beats = run_stage(BeatDetector(PPG), {"ppg": (t, -np.cumsum(fall - fall.mean()))})["beats"]
    assert np.diff(beats.t)[5:-1] == pytest.approx(0.8, abs=0.02)
    assert ((beats.v[5:-1, 0] == CLEAR) == clear).all()


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_pieces_change_nothing(seed):
    rng, (colours, _) = np.random.default_rng(seed), colours_of(**FAINT)
    start = colours["ppg"][0][0]
    for name, (t, light) in colours.items():  # each colour has its own stamps and its own holes
        kept = np.all([np.abs(t - start - rng.uniform(0, 120)) > half_s for half_s in (0.1, 1, 12)], axis=0)
        colours[name] = t[kept] + rng.uniform(-0.03, 0.03), light[kept]
    untils = random_untils(seed, start, start + 120)
    mixed = run_stage(MixedColours(), colours)
    assert same(mixed, run_stage(MixedColours(), colours, untils))
    t, light = mixed["ppg"]
    cuts = t.searchsorted(untils)
    whole, cut = BeatDetector(PPG), BeatDetector(PPG)
    parts = [
        cut.push({"ppg": part}, 0) for part in zip(np.split(t, cuts), np.split(light, cuts), strict=True)
    ]
    found = [part["beats"] for part in (*parts, cut.flush())]
    assert same(run_stage(whole, mixed), {"beats": [np.concatenate(x) for x in zip(*found, strict=True)]})

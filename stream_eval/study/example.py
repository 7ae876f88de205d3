"""A simulated study, laid out as published ones are, with its study file."""

from pathlib import Path

import numpy as np

from stream_eval.errors import InputError
from stream_eval.sources.simulated.person import live
from stream_eval.sources.simulated.scenario import Scenario
from stream_eval.study.catalog import STUDY_TOML, children

STEPS = ("rest-1", "walk", "run", "rest-2")
STEP_S = 150
PHONE_AHEAD_S = 4.2  # the clock of the strap's phone, against the watch's
WATCH_WINDOW_S = 8
WATCH_NOISE_BPM = (1.0, 2.0, 6.0, 1.0)  # in each step
WATCH_BIAS_BPM = {"I-III": 0.0, "IV-VI": -3.0}  # by skin type

STUDY = f"""\
# A simulated study. No person or device in it is real.
simulated = true
reference = "strap"               # every other device is tested against it
require = ["hr.rest.mape<=10"]

[devices.strap]
files = ["{{subject}}/strap.csv"]
placement = "chest"

[devices.ring]                    # it reports beats, so its clock is found from them
files = ["{{subject}}/ring.csv"]
placement = "left index finger"
firmware = "2.1"

[devices.watch]                   # it reports only rates, so its clock must be given
files = ["{{subject}}/watch.csv"]
placement = "left wrist"
offset = {PHONE_AHEAD_S}                      # the reference's time minus the watch's, in seconds

[steps]
file = "{{subject}}/steps.csv"
clock = "watch"                   # whose clock those times are on

[conditions]
rest = ["rest-*"]
moving = ["walk", "run"]

[participants]
file = "participants.csv"
id = "id"
by = ["skin"]
"""


def write_example(folder: Path, people: int = 8) -> Path:
    """Gives the study file. The folder must be new or empty."""
    if folder.is_file() or children(folder):
        raise InputError(f"{folder} is not empty, and nothing is overwritten. Name a new folder.")
    rows = ["id,age,skin"]
    for number in range(1, people + 1):
        subject, skin = f"P{number:02}", list(WATCH_BIAS_BPM)[number % 2]
        (folder / subject).mkdir(parents=True)
        for name, lines in _files(number, WATCH_BIAS_BPM[skin]).items():
            (folder / subject / name).write_text("\n".join(lines) + "\n")
        rows.append(f"{subject},{20 + 7 * number % 45},{skin}")
    (folder / "participants.csv").write_text("\n".join(rows) + "\n")
    (folder / STUDY_TOML).write_text(STUDY)
    return folder / STUDY_TOML


def _files(seed: int, watch_bias_bpm: float) -> dict[str, list[str]]:
    rng = np.random.default_rng(seed)
    scenario = Scenario(
        duration_s=len(STEPS) * STEP_S + 2 * WATCH_WINDOW_S,
        heart_rate_bpm=rng.uniform(55, 80),
        variability=rng.uniform(0.7, 1.5),
        posture_s=None,
        walking=(STEP_S, 2 * STEP_S),
        running=(2 * STEP_S, 3 * STEP_S),
    )
    person, start = live(scenario, rng), scenario.start + seed * 86_400
    pulses = person.pulses + rng.normal(0, 0.003 + 0.01 * person.at(person.pulses, person.running))
    seconds = np.arange(WATCH_WINDOW_S, scenario.duration_s)
    counts = np.interp([seconds - WATCH_WINDOW_S, seconds], person.beats, np.arange(len(person.beats)))
    noise = rng.normal(0, np.take(WATCH_NOISE_BPM, (seconds // STEP_S).astype(int), mode="clip"))
    rates = 60 * (counts[1] - counts[0]) / WATCH_WINDOW_S + watch_bias_bpm + noise
    edges = start + WATCH_WINDOW_S + STEP_S * np.arange(len(STEPS) + 1)
    interval = "{:.3f},{:.0f}".format
    return {
        "strap.csv": [
            "time,rr [ms]",
            *map(interval, start + PHONE_AHEAD_S + person.beats[1:], 1000 * np.diff(person.beats)),
        ],
        "ring.csv": ["time,ibi [ms]", *map(interval, start + pulses[1:], 1000 * np.diff(pulses))],
        "watch.csv": ["time,hr", *map("{:.0f},{:.0f}".format, start + seconds, rates)],
        "steps.csv": ["label,start,end", *map("{},{:.0f},{:.0f}".format, STEPS, edges, edges[1:])],
    }

"""Kills a recording process at random moments, recovers each run and checks what came back.

    python benchmarks/run.py kills [KILLS]

A third of the kills hit the recording, a third the packing, and a third both the recording and the
packing inside `recover`. The data is simulated: EEG, skin conductance and beat intervals from each of
three devices. Every zip must hold an unbroken start of each, and scores for HRV and EDA.
"""

import random
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

from stream_eval.datasets.open import open_recorded
from stream_eval.evaluator import Evaluator
from stream_eval.events import Chunk, Settings, Stream, Tick, chunk
from stream_eval.recording.manifest import read_manifest, read_result
from stream_eval.recording.recorder import Recorder
from stream_eval.results import RunInfo

PHASES = ("recording", "packing", "recovering")
DEVICES = ("emotibit", "cyton", "polar")
EEG_HZ, EDA_HZ = 250, 15
HEAD_START_S = 150.0  # enough for HRV to be scored, and for packing to have something to do
STEP_S, RUN_S = 0.02, 0.8
LONGEST_S = 60.0  # a process that is never killed ends by itself
SCORED = {"rmssd", "sdnn", "eda"}
RECOVER = [sys.executable, "-m", "stream_eval", "recover"]


def signals():
    """All that the devices will send, by device and signal. It is the same in every process."""
    rng, end_s = np.random.default_rng(0), HEAD_START_S + LONGEST_S
    eeg_t, eda_t = np.arange(0, end_s, 1 / EEG_HZ), np.arange(0, end_s, 1 / EDA_HZ)
    intervals_s = rng.normal(0.85, 0.03, int(end_s / 0.85))
    skin = 5 + 0.3 * np.sin(eda_t / 20) + 0.2 * np.maximum(0, np.sin(eda_t / 2)) ** 4
    wholes = []
    for device in DEVICES:
        wholes += [
            chunk(Stream(device, "eeg", rate_hz=EEG_HZ), eeg_t, rng.normal(size=(len(eeg_t), 2))),
            chunk(Stream(device, "eda", rate_hz=EDA_HZ), eda_t, skin + rng.normal(0, 0.002, len(skin))),
            chunk(Stream(device, "ibi"), intervals_s.cumsum(), intervals_s * 1000),
        ]
    return wholes


def record(folder, duration_s):
    """The process that is killed. It prints up to what time the recorder has accepted the data."""
    import polars  # noqa: F401 (or the kills meant for packing would hit this import)

    recorder = Recorder(folder, Settings(), RunInfo(simulated=True))
    evaluator, wholes = Evaluator(Settings()), signals()

    def send(start_s, end_s):
        events = [whole[slice(*whole.t.searchsorted([start_s, end_s]))] for whole in wholes]
        events = [*(each for each in events if len(each.t)), Tick(end_s)]
        recorder.write(events)
        for event in events:
            evaluator.push(event)
        return end_s

    sent_s = send(0, HEAD_START_S)
    while recorder.backlog_bytes:
        time.sleep(0.01)
    start = time.monotonic()
    while time.monotonic() - start < duration_s:
        print(sent_s := send(sent_s, sent_s + STEP_S), flush=True)
        time.sleep(max(0, start + sent_s - HEAD_START_S - time.monotonic()))
    recorder.pack(evaluator.finish())


def kill_while_packing(process, folder, rng):
    """Waits for one of the stages that packing leaves on the disk, and a little longer."""
    stage = rng.choice(["*/.packing", "*/.packing/draft", "*/*.zip"])
    while process.poll() is None and not any(folder.glob(stage)):
        time.sleep(0.002)
    time.sleep(rng.uniform(0, 0.05))
    process.kill()


def kill_once(folder, phase, rng):
    """Returns the seconds of data lost, and whether there was still a journal to recover."""
    duration_s = rng.uniform(0.05, RUN_S) if phase == "packing" else LONGEST_S
    command = [sys.executable, __file__, "--record", str(folder), str(duration_s)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        first = process.stdout.readline()
        if phase == "packing":
            kill_while_packing(process, folder, rng)
        else:
            time.sleep(rng.uniform(0, RUN_S))
            process.kill()
        sent_s = float((first + process.stdout.read()).split()[-1])
    if phase == "recovering":
        with subprocess.Popen([*RECOVER, folder], stdout=subprocess.DEVNULL) as process:
            kill_while_packing(process, folder, rng)
    interrupted = any(folder.glob("*/run.journal"))
    subprocess.run([*RECOVER, folder], check=True, stdout=subprocess.DEVNULL)
    zips = sorted(folder.glob("*/*.zip"))
    assert [path.name for path in zips] == [f"freeform_v0.0.0_{name}.zip" for name in DEVICES[1:]], zips
    assert not any(folder.glob("*/run.journal"))
    return max(0, sent_s - min(map(kept_until_s, zips))), interrupted


def kept_until_s(path):
    """The time of the first sample that is missing. All before it are in the journal and in the tables."""
    dataset = open_recorded(path)
    assert not dataset.notices, dataset.notices
    (pairing,) = read_result(path).pairings
    assert all(pairing.scores.get(name) for name in SCORED), pairing.scores
    chunks = [event for event in dataset.feeds[0]() if isinstance(event, Chunk)]
    tables = {holds: name for name, holds in read_manifest(path).files.items()}
    missing_s = []
    for whole in signals():
        if whole.stream.device in (dataset.device, *dataset.references):
            values = np.concatenate([each.v for each in chunks if each.stream == whole.stream])
            assert np.array_equal(values, whole.v[: len(values)])
            with zipfile.ZipFile(path) as archive:
                assert archive.read(tables[whole.stream.name]).count(b"\n") == len(values) + 1
            missing_s.append(whole.t[len(values)])
    return min(missing_s)


def main(kills=100):
    rng, outcomes = random.Random(0), []
    for number in range(kills):
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcomes.append(kill_once(Path(folder), PHASES[number % len(PHASES)], rng))
            except (AssertionError, subprocess.CalledProcessError) as error:
                print(f"kill {number}: {error!r}")
    most_s = max((lost_s for lost_s, _ in outcomes), default=float("nan"))
    finished = sum(not interrupted for _, interrupted in outcomes)
    print(f"{len(outcomes)} of {kills} killed runs recovered ({finished} had finished packing when killed)")
    print(f"most data lost: {most_s:.2f} s")
    return len(outcomes) == kills and most_s <= 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--record"]:
        record(sys.argv[2], float(sys.argv[3]))
    else:
        sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)

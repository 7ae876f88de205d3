"""`stream-eval live` from end to end: simulated devices on LSL, scoring, recording and the dashboard."""

import argparse
import contextlib
import json
import os
import pty
import subprocess
import sys
import tempfile
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from stream_eval.datasets.open import open_recorded
from stream_eval.evaluator.schedule import WAIT_S
from stream_eval.events import Chunk
from stream_eval.formats.emotibit.tags import LSL_TAGS
from stream_eval.network import liblsl
from stream_eval.recording.manifest import read_result
from stream_eval.sources.simulated import Scenario, simulate

STEP_S = 0.0203  # out of step with the source's pulls
EMOTIBIT_STEPS, CYTON_STEPS = 5, 2  # between pushes
EMOTIBIT_ID = "MD-V5-0000001"
CONNECT_S = 30
SETTLE_S = 1.5  # for the first clock probes, and for the last samples
SCORED = ("hr", "ibi", "eda")
TERMINAL = (40, 120)
LOADS = {  # references, and each one's channels, rate and steps between pushes
    "cyton": (1, 8, 250, CYTON_STEPS),
    "amplifier": (1, 64, 10_000, 1),
    "pairings": (16, 8, 250, CYTON_STEPS),
}


class Outlet(NamedTuple):
    name: str
    type: str
    source_id: str
    rate_hz: float
    steps: int
    t: np.ndarray
    """Seconds from the start."""
    v: np.ndarray


def outlets(seconds, references, channels, rate_hz, steps):
    """The Oscilloscope's 19, and for each reference acceleration, EDA and a block with the ECG first."""
    scenario = Scenario(
        duration_s=seconds, offset_s=0, drift_ppm=0, jitter_s=0, labels=False, skin_reference=True
    )
    simulation, rng = simulate(scenario), np.random.default_rng(0)
    by_tag = {each.stream.origin: each for each in simulation.device}
    ecg, acc, eda, _ = simulation.reference
    for name, tag in LSL_TAGS.items():
        t, v = by_tag[tag.code].t - scenario.start, by_tag[tag.code].v
        yield Outlet(name, tag.lsl_type, EMOTIBIT_ID, tag.rate_hz, EMOTIBIT_STEPS, t, v)
    t = np.arange(0, seconds, 1 / rate_hz)
    block = 50 * rng.standard_normal((len(t), channels), np.float32)
    block[:, 0] = np.interp(t, ecg.t - scenario.start, ecg.v[:, 0])
    for name in (f"reference{n}" for n in range(references)):
        yield Outlet("ECG", "ECG", name, rate_hz, steps, t, block)
        yield Outlet("ACC", "Accelerometer", name, acc.stream.rate_hz, steps, acc.t - scenario.start, acc.v)
        yield Outlet("EDA", "EDA", name, eda.stream.rate_hz, steps, eda.t - scenario.start, eda.v)


def play(load, seconds, process):
    """Returns the number of samples sent, and the share of a core that `process` took meanwhile."""
    lsl = liblsl.load()
    opened = [
        lsl.StreamOutlet(lsl.StreamInfo(o.name, o.type, o.v.shape[1], o.rate_hz, "float32", o.source_id))
        for o in load
    ]
    if not all(outlet.wait_for_consumers(CONNECT_S) for outlet in opened):
        sys.exit("stream-eval did not open every outlet.")
    time.sleep(SETTLE_S)
    sent, started, used_s = [0] * len(load), time.monotonic(), sum(process.cpu_times()[:2])
    for step in range(1, int(seconds / STEP_S)):
        time.sleep(max(0, started + step * STEP_S - time.monotonic()))
        for at, each in enumerate(load):
            if step % each.steps == 0 and (end := int(each.t.searchsorted(step * STEP_S))) > sent[at]:
                opened[at].push_chunk(each.v[sent[at] : end], [lsl.local_clock()] * (end - sent[at]))
                sent[at] = end
    share = (sum(process.cpu_times()[:2]) - used_s) / (time.monotonic() - started)
    time.sleep(SETTLE_S)
    return sum(sent), share


def watch(terminal):
    """Takes the dashboard's frames, as a terminal would."""
    with contextlib.suppress(OSError):  # how Linux says that the other end has closed
        while os.read(terminal, 1 << 16):
            pass
    os.close(terminal)


def score_delays(lines):
    """When each running score was read, and how long after the end of its epoch."""
    return [(now := time.time(), now - json.loads(line)["clock"]["t"]) for line in lines]


def recorded(zips):
    """Every zip holds the EmotiBit's samples: the fewest count."""
    counts = [[0, 0] for _ in zips]
    for path, count in zip(zips, counts, strict=True):
        for event in open_recorded(path).feeds[0]():
            if isinstance(event, Chunk):
                count[event.stream.device == "emotibit"] += len(event.t)
    return sum(theirs for theirs, _ in counts) + min(ours for _, ours in counts)


def measure(name, seconds, folder):
    load = list(outlets(seconds, *LOADS[name]))
    references = sorted({each.source_id for each in load} - {EMOTIBIT_ID})
    command = [sys.executable, "-m", "benchmarks.live_probe", "notes.json", "live", "--simulated"]
    command += ["--scores-to", "-", "--device", f"emotibit=lsl://?source_id={EMOTIBIT_ID}"]
    command += [f"--reference={each}=lsl://?source_id={each}" for each in references]
    terminal, screen = pty.openpty()
    termios.tcsetwinsize(screen, TERMINAL)
    streams = {"stdin": screen, "stdout": subprocess.PIPE, "stderr": screen}
    with (
        subprocess.Popen(command, cwd=folder, env=os.environ | {"TERM": "xterm-256color"}, **streams) as live,
        ThreadPoolExecutor(2) as pool,
    ):
        os.close(screen)
        pool.submit(watch, terminal)
        scores = pool.submit(score_delays, live.stdout)
        try:
            sent, share = play(load, seconds, psutil.Process(live.pid))
        finally:
            live.terminate()
    if live.returncode:
        sys.exit(f"stream-eval live ended with status {live.returncode}.")

    at, age_ms, backlog_mb = (np.array(json.loads((folder / "notes.json").read_text())) * [1, 1e3, 1e-6]).T
    # Stopping gives the last scores at once, which would flatter.
    delays_s = [delay_s for read_at, delay_s in scores.result() if read_at <= at[-1]]
    zips = sorted(folder.glob("recordings/*/*.zip"))
    pairings = [pairing for path in zips for pairing in read_result(path).pairings]
    locked = sum(p.alignment.offset_s is not None and all(map(p.scores.get, SCORED)) for p in pairings)
    lost = sent - recorded(zips)
    first, _, last = np.array_split(np.arange(len(at)), 3)
    print(
        f"{name}: {len(load)} outlets for {seconds} s, {locked} of {len(references)} aligned and scored\n"
        f"  {share:.1%} of a core; {lost:,} of {sent:,} samples lost\n"
        f"  push to stream state: p99 {np.percentile(age_ms, 99):.0f} ms, most {age_ms.max():.0f} ms\n"
        f"  end of an epoch to its score: median {np.median(delays_s):.2f} s, most {max(delays_s):.2f} s "
        f"of {len(delays_s)} (the stated wait is {WAIT_S:g} s)\n"
        f"  backlog in the first and last third: median age "
        f"{' and '.join(f'{np.median(age_ms[part]):.0f}' for part in (first, last))} ms, "
        f"most unwritten {' and '.join(f'{backlog_mb[part].max():.2f}' for part in (first, last))} MB"
    )
    return not lost and locked == len(references)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--load", choices=LOADS, action="append", help="default: each in turn")
    given, sound = parser.parse_args(), []
    liblsl.use_loopback(private=True)
    for name in given.load or LOADS:
        with tempfile.TemporaryDirectory() as folder, liblsl.quiet():
            sound.append(measure(name, given.seconds, Path(folder)))
    return all(sound)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

"""`compare` of a study file: many simulated people, each with an ECG and three devices for ten minutes.

It is timed beside a tenth as many people, beside `replay` of each device, and again from its cache.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.measure import STREAM_EVAL, Usage, usage

SIMULATE = """import sys
from pathlib import Path
import numpy as np, polars as pl
from stream_eval.sources.simulated import Scenario, simulate
for seed in range(int(sys.argv[2])):
    if (folder := Path(sys.argv[1], f"P{seed:03}")).exists():
        continue
    folder.mkdir(parents=True)
    scenario = Scenario(seed=seed, duration_s=600, walking=(200, 400), other_sensors=False)
    made = simulate(scenario)
    streams = {each.stream.signal: each for each in (*made.device, made.reference[0])}
    for name, signal in dict(chest="ecg", wrist="ppg_green", ring="ibi", watch="hr").items():
        table = pl.DataFrame({"time": streams[signal].t, signal: streams[signal].v[:, 0]})
        table.write_csv(folder / f"{name}.csv", float_precision=4)
    edges = scenario.start + np.array([10, 200, 400, 590])
    steps = {"label": ["rest-1", "walk", "rest-2"], "start": edges[:-1], "end": edges[1:]}
    pl.DataFrame(steps).write_csv(folder / "steps.csv")"""
DEVICES = ("wrist", "ring", "watch")
POLL_S = 0.2


def with_workers(command):
    """Like `usage`, but its memory is the peak of the process and its workers together."""
    cpu_s, peak = {}, 0
    started = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            resident = 0
            try:
                for each in (process, *process.children(recursive=True)):
                    cpu_s[each.pid] = sum(each.cpu_times()[:2])
                    resident += each.memory_info().rss
                peak = max(peak, resident)
                process.wait(POLL_S)
            except (psutil.NoSuchProcess, psutil.TimeoutExpired):
                continue
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return Usage(time.perf_counter() - started, sum(cpu_s.values()), peak / 1e6)


def study_file(folder, people):
    """The files of `people` people are linked into a folder of their own."""
    study = folder / f"study-{people}"
    shutil.rmtree(study, ignore_errors=True)
    study.mkdir()
    for person in sorted(folder.glob("P*"))[:people]:
        (study / person.name).symlink_to(person)
    lines = [
        "simulated = true",
        'reference = "chest"',
        "[steps]",
        'file = "{subject}/steps.csv"',
        'clock = "wrist"',
    ]
    lines += [f'[devices.{name}]\nfiles = ["{{subject}}/{name}.csv"]' for name in ("chest", *DEVICES)]
    (study / "study.toml").write_text("\n".join(lines) + "\n")
    return study / "study.toml"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=100)
    parser.add_argument("--jobs", default="-1")
    parser.add_argument("--folder", type=Path, help="keep the simulated people here, for the next time")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.folder or Path(scratch)).absolute()
        usage([sys.executable, "-c", SIMULATE, folder, str(given.people)])
        small, large = (study_file(folder, n) for n in (max(given.people // 10, 2), given.people))

        def compare(file, *options):
            return with_workers(
                [*STREAM_EVAL, "compare", file, "-j", given.jobs, "--out", file.parent / "out", *options]
            )

        few, first = compare(small), compare(large)
        print(f"{given.people} people: {first}; a tenth of them: {few}")
        again = {"another epoch": compare(large, "--epoch", "10")}
        large.write_text(large.read_text() + '[conditions]\nrest = ["rest-*"]\n')
        again["another condition"] = compare(large, "--epoch", "10")
        for change, each in again.items():
            print(f"With {change}: {first.cpu_s / each.cpu_s:.1f}× as fast in CPU time ({each})")
        replay = [
            *STREAM_EVAL,
            "replay",
            folder / "P000",
            "--reference",
            "chest",
            "--read",
            "steps_clock=chest",
        ]
        calls_s = given.people * sum(usage([*replay, "--device", name]).cpu_s for name in DEVICES)
    print(f"Beside a replay for each device, going by one person's: {calls_s / first.cpu_s:.1f}× in CPU time")


if __name__ == "__main__":
    main()

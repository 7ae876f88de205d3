"""The commands and `evaluate` as whole processes, each beside its peer."""

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import STREAM_EVAL, report, side_by_side, usage

HERE = Path(__file__).parent
SAMPLE = HERE.parent / "recordings" / "simulated-sit-stand_v1.0.0_cyton.zip"
SIMULATE = """import sys
from stream_eval.sources.simulated import Scenario, simulate
simulate(Scenario(duration_s=3600 * int(sys.argv[1]), labels=False)).write(sys.argv[2])"""
EVALUATE = "import sys, stream_eval; stream_eval.evaluate(sys.argv[1])"
SCORE_IMPORTS = "import pandas, scipy.stats, matplotlib.pyplot"  # before a script like it reads a row
TRIVIAL = """import stream_eval

@stream_eval.algorithm(signals=["ppg_ir"])
def constant(window):
    return {"hr": 70.0}"""
QUICK_RUNS = 4  # times as many, for what takes a tenth of a second


def absolute(path):
    return Path(path).resolve()


def python(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def replay(path, *options):
    return [*STREAM_EVAL, "replay", path, *options]


def simulated(hours, folder):
    path = folder / f"simulated-{hours}h_v1.0.0_cyton.zip"
    usage(python(SIMULATE, str(hours), path))
    return path


def score(folder):
    """An hour of heart rates, one a second, on a grid of 100 Hz and with the three figures."""
    command = [*STREAM_EVAL, "score", "-f", "100", "-o", folder / "hr"]
    for side in (1, 2):
        rows = (f"{t},{70 + 9 * math.sin(t / 50) + math.sin(side * t):.1f}\n" for t in range(3600))
        (path := folder / f"{side}.csv").write_text("time,HR\n" + "".join(rows))
        command += [f"-f{side}", path, f"-t{side}", "time", f"-d{side}", "HR"]
    return command


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hour", metavar="ZIP", type=absolute, help="default: simulated")
    parser.add_argument(
        "--ten-hours",
        metavar="ZIP",
        type=absolute,
        help="default: simulated, which takes gigabytes of memory",
    )
    parser.add_argument(
        "--small", metavar="ZIP", type=absolute, default=SAMPLE, help="default: the sample recording"
    )
    parser.add_argument(
        "--peer", metavar="SCRIPT", type=absolute, default=HERE / "batch_script.py", help="is given the hour"
    )
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        hour = given.hour or simulated(1, Path(scratch))
        ten_hours = given.ten_hours or simulated(10, Path(scratch))
        os.chdir(scratch)  # where --record writes
        Path("trivial.py").write_text(TRIVIAL)
        batch, one, api, recorded, inspected, reported, with_algorithm, ten = side_by_side(
            [sys.executable, given.peer, hour],
            replay(hour),
            python(EVALUATE, hour),
            replay(hour, "--record"),
            [*STREAM_EVAL, "inspect", hour],
            replay(hour, "--out", "report"),
            replay(hour, "--algorithm", "trivial.py:constant"),
            replay(ten_hours),
            runs=given.runs,
        )
        report("replay of an hour beside the batch script", one, batch)
        report("evaluate() beside the batch script", api, batch)
        report("replay --record beside the batch script", recorded, batch)
        report("inspect beside replay", inspected, one)
        report("replay --out beside replay", reported, one)
        report("replay --algorithm beside replay", with_algorithm, one)
        report("replay of ten hours beside one", ten, one)
        for what, command, imports, runs in (
            ("replay of a small dataset", replay(given.small), "import pandas, scipy.signal, scipy.stats", 1),
            ("score", score(Path(scratch)), SCORE_IMPORTS, 1),
            ("--help", [*STREAM_EVAL, "--help"], "import click", QUICK_RUNS),
        ):
            report(
                f"{what} beside `{imports}`", *side_by_side(command, python(imports), runs=runs * given.runs)
            )


if __name__ == "__main__":
    main()

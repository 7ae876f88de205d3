"""Reruns the benchmarks, each in a process of its own. It needs the `benchmarks` extra, and Linux.

    python benchmarks/run.py [NAME...] [OPTIONS]

With no NAME, all are run. OPTIONS go to the one benchmark named: docs/reference/performance.md lists them.
"""

import compileall
import os
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NAMES = (
    "replay", "scorers", "live", "transports", "statements", "workers", "recording", "kills", "endurance",
    "alignment", "uncertainty", "intervals", "detectors", "skin", "hrv_eda", "hindsight", "study", "readers",
    "mutation",
)  # fmt: skip


def main(arguments):
    names = list(takewhile(NAMES.__contains__, arguments))
    options = arguments[len(names) :]
    if options and len(names) != 1:
        sys.exit(f"{__doc__}\nThe names are: {', '.join(NAMES)}.")
    # The peers were compiled when they were installed; an editable install may never have been.
    compileall.compile_dir(ROOT / "stream_eval", quiet=1)
    path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    failed = []
    for name in names or NAMES:
        print(f"\n== {name} (load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)", flush=True)
        command = [sys.executable, "-u", "-m", f"benchmarks.{name}", *options]
        if subprocess.run(command, env=os.environ | {"PYTHONPATH": path}).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main(sys.argv[1:])

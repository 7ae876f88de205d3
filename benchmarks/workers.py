"""`bench` with two workers beside one, whole process, on simulated EEG. The target is 1.6×."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIMULATE = Path(__file__).parent.parent / "examples" / "bench" / "simulate_eeg.py"
REPETITIONS = 50  # about a minute of work: each new process spends seconds importing scikit-learn


def seconds(folder: str, workers: int) -> float:
    options = f"--classes 1=left,2=right -e all -r {REPETITIONS} -j {workers}".split()
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "stream_eval", "bench", folder, *options], check=True, capture_output=True
    )
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, SIMULATE, folder], check=True)
        one, two = seconds(folder, 1), seconds(folder, 2)
    print(f"bench, two workers beside one: {one / two:.2f}× as fast ({two:.1f} s, {one:.1f} s)")


if __name__ == "__main__":
    main()

"""`bench` with two workers beside one, whole process, on simulated EEG."""

import sys
import tempfile

from benchmarks.measure import EXAMPLES, STREAM_EVAL, side_by_side, usage

REPETITIONS = 50  # about a minute of work: each new process spends seconds importing scikit-learn


def main():
    with tempfile.TemporaryDirectory() as folder:
        usage([sys.executable, EXAMPLES / "bench" / "simulate_eeg.py", folder])
        bench = [*STREAM_EVAL, "bench", folder, *f"--classes 1=left,2=right -e all -r {REPETITIONS}".split()]
        one, two = (each.wall_s for each in side_by_side([*bench, "-j", "1"], [*bench, "-j", "2"], runs=1))
    print(f"bench, two workers beside one: {one / two:.2f}× as fast ({two:.1f} s, {one:.1f} s)")


if __name__ == "__main__":
    main()

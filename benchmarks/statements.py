"""`annotations` on 10,000 simulated records beside 1,000. Linear is a ratio of at most 10."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

THESAURUS = Path(__file__).parent.parent / "examples" / "statements" / "thesaurus.json"
RUNS = 3


def seconds(records: int) -> float:
    thesaurus = json.loads(THESAURUS.read_text())
    codes = [statement["id"] for group in thesaurus["groups"] for statement in group["reports"]]
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        sides = [Path(scratch, side) for side in ("reference", "tested")]
        for side in sides:
            side.mkdir()
            for k in range(records):
                record = {"database": "Simulated", "record": str(k), "conclusions": chance.sample(codes, 4)}
                record["conclusionThesaurus"] = thesaurus["thesaurus"]
                (side / f"{k}.json").write_text(json.dumps(record))
        command = [sys.executable, "-m", "stream_eval", "annotations", *sides, "-t", THESAURUS, "-fsg"]
        times = []
        for _ in range(RUNS):
            started = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    small, large = seconds(1_000), seconds(10_000)
    print(f"annotations, 10,000 records beside 1,000: {large / small:.1f}× ({large:.2f} s, {small:.2f} s)")


if __name__ == "__main__":
    main()

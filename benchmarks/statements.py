"""`annotations` on 10,000 simulated records beside 1,000. Linear is a ratio of at most 10."""

import json
import random
import tempfile
from pathlib import Path

from benchmarks.measure import EXAMPLES, STREAM_EVAL, side_by_side

THESAURUS = EXAMPLES / "statements" / "thesaurus.json"
RUNS = 5


def annotations(records, scratch):
    thesaurus = json.loads(THESAURUS.read_text())
    codes = [statement["id"] for group in thesaurus["groups"] for statement in group["reports"]]
    chance = random.Random(0)
    sides = [Path(scratch, str(records), side) for side in ("reference", "tested")]
    for side in sides:
        side.mkdir(parents=True)
        for k in range(records):
            record = {"database": "Simulated", "record": str(k), "conclusions": chance.sample(codes, 4)}
            record["conclusionThesaurus"] = thesaurus["thesaurus"]
            (side / f"{k}.json").write_text(json.dumps(record))
    return [*STREAM_EVAL, "annotations", *sides, "-t", THESAURUS, "-fsg"]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        small, large = side_by_side(annotations(1_000, scratch), annotations(10_000, scratch), runs=RUNS)
    print(f"annotations, 10,000 records beside 1,000: {large.wall_s / small.wall_s:.1f}× ({large}; {small})")


if __name__ == "__main__":
    main()

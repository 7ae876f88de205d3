"""Makes one small change at a time to the key rules, and counts those that a test notices.

The changes are Cosmic Ray's, and no real recording is used. Each is made in a forked process, so no file
is touched.
"""

import argparse
import difflib
import importlib.machinery
import os
import random
import signal
import sys
from pathlib import Path

import parso
import pytest
from cosmic_ray.ast import ast_nodes
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator
from hypothesis import Phase, settings

ROOT = Path(__file__).resolve().parent.parent
AREAS = {
    "verdicts": (
        "evaluator/verdicts.py evaluator/run.py",
        "evaluator/test_verdicts.py evaluator/test_table.py",
    ),
    "scorers": (
        "scorers/agreement.py scorers/beats.py scorers/confusion.py scorers/hrv.py scorers/interval.py "
        "scorers/stats.py",
        "scorers",
    ),
    "pooling": (
        "study/pooling.py study/tally.py study/agreement.py",
        "study/test_pooling.py study/test_contrasts.py study/test_properties.py study/test_agreement.py",
    ),
    "gate": (
        "requirements.py study/gate.py study/bounds.py",
        "test_requirements.py study/test_gate.py study/test_contrasts.py",
    ),
    "time": ("streams/timing/leaps.py streams/timing/rows.py streams/timing/arrivals.py", "streams"),
}
# One likely slip for each operator. Other swaps, such as << for +, fail at once and would flatter.
SWAPS = {
    "ReplaceBinaryOperator": "Add_Sub Sub_Add Mul_Div Div_Mul",
    "ReplaceComparisonOperator": "Lt_GtE LtE_Gt Gt_LtE GtE_Lt Eq_NotEq NotEq_Eq",
    "ReplaceUnaryOperator": "Delete_USub Delete_Not Delete_Invert",
}
OPERATORS = [f"{kind}_{swap}" for kind, swaps in SWAPS.items() for swap in swaps.split()]
OPERATORS += [
    "AddNot",
    "ReplaceTrueWithFalse",
    "ReplaceFalseWithTrue",
    "ReplaceAndWithOr",
    "ReplaceOrWithAnd",
]
OPERATORS += ["NumberReplacer"]
PATIENCE_S = 30  # of CPU; a change that makes the tests take longer has been noticed


def mutations(path):
    nodes = list(ast_nodes(parso.parse(path.read_text(encoding="utf-8"))))
    decorators = {node.start_pos[0] for node in nodes if node.type == "decorator"}
    for name in OPERATORS:
        operator = get_operator(f"core/{name}")()
        places = (start for node in nodes for start, _ in operator.mutation_positions(node))
        # A decorator's options, such as slots=True, are no rule.
        yield from ((path, operator, k) for k, (line, _) in enumerate(places) if line not in decorators)


class NoShrinking:
    """It is enough to know that a property fails."""

    def pytest_collectstart(self):
        settings.register_profile("mutation", settings.default, phases=[Phase.explicit, Phase.generate])
        settings.load_profile("mutation")


def passes(path, source, tests):
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    loader, get_code = importlib.machinery.SourceFileLoader, importlib.machinery.SourceFileLoader.get_code
    loader.get_code = lambda self, name: (
        compile(source, self.path, "exec") if Path(self.path) == path else get_code(self, name)
    )
    signal.setitimer(signal.ITIMER_PROF, PATIENCE_S)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    options = ["-x", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", "-p", "no:xdist"]
    os._exit(pytest.main([*options, *tests], [NoShrinking()]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=AREAS, help=", ".join(AREAS))
    parser.add_argument("--sample", type=int, default=60, help="changes for each area, drawn at random")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    os.environ["STREAM_EVAL_DATA"] = os.devnull
    import scipy.stats  # noqa: F401  Each forked process would otherwise import the oracles again.
    import sklearn.metrics  # noqa: F401

    for area in given.areas:
        paths, tests = (
            [ROOT / top / each for each in names.split()]
            for top, names in zip(("stream_eval", "tests"), AREAS[area], strict=True)
        )
        tests = list(map(str, tests))
        if not passes(None, None, tests):
            sys.exit(f"The tests of {area} fail with no change.")
        possible = [each for path in paths for each in mutations(path)]
        chosen, killed = random.Random(given.seed).sample(possible, min(given.sample, len(possible))), 0
        for path, operator, k in chosen:
            before = path.read_text(encoding="utf-8")
            after = mutate_code(before, operator, k)
            if passes(path, after, tests):
                changed = next(
                    line for line in difflib.ndiff(before.splitlines(), after.splitlines()) if line[0] == "+"
                )
                print(f"  survived in {path.name}: {changed[1:].strip()}")
            else:
                killed += 1
        print(f"{area}: {killed} of {len(chosen)} changes were noticed, drawn from {len(possible)}")


if __name__ == "__main__":
    main()

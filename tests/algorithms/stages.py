"""Runs a stage on inputs cut up in any way, and holds it to its frontier and its look-ahead."""

import numpy as np

from stream_eval.algorithms.stage import joined
from stream_eval.streams.series import Samples


def run_stage(stage, inputs, untils=()):
    """Pushes what lies up to each of `untils`, then the rest."""
    end = max(t[-1] for t, _ in inputs.values() if len(t))
    outputs, since = [], -np.inf
    for until in [*untils, max([end, *untils]), None]:
        frontier = stage.frontier
        if until is None:
            outputs.append(stage.flush())
        else:
            new = {name: (t > since) & (t <= until) for name, (t, _) in inputs.items()}
            pushed = {name: Samples(t[new[name]], v[new[name]]) for name, (t, v) in inputs.items()}
            outputs.append(stage.push(pushed, until))
            assert stage.frontier >= until - stage.lookahead_s - 0.5  # it may be bridging a hole
            since = until
        assert stage.frontier >= frontier
        assert all((samples.t > frontier).all() for samples in outputs[-1].values())
    names = {name for output in outputs for name in output}
    return {name: joined([output[name] for output in outputs if name in output]) for name in names}


def random_untils(seed, start, end):
    """Long and short pushes, with repeats and near repeats, which bring nothing."""
    rng = np.random.default_rng(seed)
    untils = rng.uniform(start - 1, end, rng.integers(1, 40))
    burst = rng.uniform(start, end) + np.arange(40) * rng.choice([0.013, 0.25, 0.5])
    return np.sort([*untils, *untils[:3], *burst]).tolist()


def same(first, second):
    return all(
        np.array_equal(a, b, equal_nan=True)
        for name in first
        for a, b in zip(first[name], second[name], strict=True)
    )

"""Classifiers on trials: one row for each fold."""

import sys
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.bench.paradigms import Paradigm
from stream_eval.bench.plan import Plan
from stream_eval.bench.report import Row
from stream_eval.bench.solvers import Classifier
from stream_eval.bench.splits import Fold, JoinedTrials, group, split
from stream_eval.bench.trials import Trials, alike
from stream_eval.errors import InputError, import_extra
from stream_eval.plugins.trained import Trained
from stream_eval.results import LabelScore
from stream_eval.scorers.confusion import Confusion
from stream_eval.study.cache import Cache, Entry, Job, run_jobs
from stream_eval.study.user_code import digest
from stream_eval.study.workers import Failure, Workers

WHOSE = ("dataset", "subject", "session")


def fold_rows(
    recordings: Sequence[Trials],
    unread: Sequence[Row],
    solvers: Sequence[Classifier],
    evoked: bool,
    plan: Plan,
    workers: Workers,
) -> tuple[list[Row], int]:
    """Gives the rows of every evaluation, and how many of them were taken from the cache.

    A dataset that an evaluation cannot use gets a row with an error, as those in `unread` do.
    """
    rows: list[Row] = []
    reused = 0
    for evaluation in dict.fromkeys(plan.evaluations):
        groups, refused = group(recordings, evaluation)
        folds: list[tuple[Row, Job[Row]]] = []
        for members in groups:
            same, odd = alike(members)
            refused += odd
            try:
                folds += list(_folds(JoinedTrials(same), solvers, evaluation, evoked, plan))
            except InputError as error:
                refused += [(each, str(error)) for each in same]
        for k, outcome, recalled in run_jobs(evaluation, [job for _, job in folds], Row, workers):
            folds[k][0].update({"error": outcome.message} if isinstance(outcome, Failure) else outcome)
            reused += recalled
        rows += [row for row, _ in folds]
        failed = [{name: getattr(each, name) for name in WHOSE} | {"error": why} for each, why in refused]
        for row in (*unread, *failed):
            rows += [row | {"solver": solver.name, "evaluation": evaluation} for solver in solvers]
    return rows, reused


def _folds(
    trials: JoinedTrials, solvers: Sequence[Classifier], evaluation: str, evoked: bool, plan: Plan
) -> Iterator[tuple[Row, Job[Row]]]:
    """Gives the start of each fold's row, and the job that fills in the rest."""
    cache = Cache(plan.out)
    data = digest([np.ascontiguousarray(trials.x)]) if plan.out else ""
    for repetition in range(plan.repetitions):
        seed = plan.seed + repetition
        y = _shuffled(trials, seed) if plan.shuffle_labels else trials.y
        for number, fold in enumerate(split(trials, evaluation, y, plan.folds, seed)):
            whose = {name: trials.named(name, fold.test) for name in WHOSE}
            where = {"evaluation": evaluation, "repetition": repetition, "fold": number}
            inputs = [data, trials.x.shape, digest([y.tobytes(), fold.train, fold.test]), fold.purged]
            for solver in solvers:
                row: Row = whose | {"solver": solver.name} | where
                # A row is small, so its inputs are part of its name, and no other settings replace it.
                entry = cache.entry((row, inputs, evoked, seed, solver.code)) if solver.code else Entry()
                yield row, Job(partial(score_fold, solver, trials.x, y, fold, evoked, seed), entry)


def _shuffled(trials: JoinedTrials, seed: int) -> NDArray[np.str_]:
    random = np.random.default_rng(seed)
    return np.concatenate([random.permutation(each.y) for each in trials.recordings])


def score_fold(
    solver: Classifier, x: NDArray[np.float32], y: NDArray[np.str_], fold: Fold, evoked: bool, seed: int
) -> Row:
    classes = np.unique(y[fold.test])
    if len(classes) < 2:
        raise InputError(f"The test trials are all '{classes[0]}'. Check --classes, or lower --folds.")
    if missing := sorted(set(classes) - set(y[fold.train])):
        raise InputError(
            f"No trial of '{missing[0]}' is left to train on, after {fold.purged} were taken out for "
            "overlapping or copying test trials. Remove copied recordings, or shorten --window."
        )
    estimator = solver.build(evoked, len(set(y[fold.train])), seed)
    x_train, x_test = x[fold.train].astype(np.float64), x[fold.test].astype(np.float64)
    # It runs on one thread, so that sums come out the same on any number of cores.
    with _thread_pools(len(sys.modules)).limit(limits=1):
        started = time.perf_counter()
        estimator.fit(x_train, y[fold.train])
        test = _score(y[fold.test], estimator.predict(x_test), y)
        time_s = time.perf_counter() - started
        train = _score(y[fold.train], estimator.predict(x_train), y)
    assert test.chance_ci
    return {
        "balanced_accuracy": test.balanced_accuracy,
        "train_accuracy": train.accuracy,
        "test_accuracy": test.accuracy,
        "chance": test.chance,
        "chance_low": test.chance_ci[0],
        "chance_high": test.chance_ci[1],
        "n_train": len(fold.train),
        "n_test": len(fold.test),
        "n_purged": fold.purged,
        "n_classes": len(classes),
        "classes": ", ".join(classes),
        "time_s": time_s,
    }


@lru_cache(1)
def _thread_pools(modules: int) -> Any:
    """Finding the thread pools takes as long as a small fold, so it is done again only after an import."""
    return import_extra("threadpoolctl", "bench").ThreadpoolController()


def _score(reference: NDArray[np.str_], predicted: Any, labels: NDArray[np.str_]) -> LabelScore:
    said = np.asarray(predicted).astype(str)
    if said.shape != reference.shape or not np.isin(said, labels).all():
        raise InputError(
            "The solver's predict must return one of the labels that fit was given, for each trial."
        )
    scorer = Confusion()
    scorer.update(reference, said)
    score = scorer.result()
    assert score
    return score


def train(recordings: Sequence[Trials], solver: Classifier, paradigm: Paradigm, seed: int) -> Trained:
    """Trains on every trial, for use on later recordings."""
    same, odd = alike(recordings)
    if odd:
        raise InputError(f"{odd[0][0].dataset}: {odd[0][1]}")
    trials = JoinedTrials(same)
    estimator = solver.build(paradigm.evoked, len(set(trials.y)), seed)
    estimator.fit(trials.x.astype(np.float64), trials.y)
    return Trained(
        estimator,
        paradigm.recipe,
        channels=same[0].channels,
        layout=same[0].layout,
        answers={name: value for each in reversed(same) for name, value in each.answers.items()},
        evoked=paradigm.evoked,
        seen=frozenset(trials.fingerprints.tolist()),
    )

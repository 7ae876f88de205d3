"""Classifiers on trials: which train and which test, that the two share no data, and a row for each fold."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.bench.plan import Plan
from stream_eval.bench.report import Row
from stream_eval.bench.solvers import Classifier
from stream_eval.bench.trials import Paradigm, Trials, alike
from stream_eval.errors import InputError, import_extra
from stream_eval.plugins.trained import Trained
from stream_eval.results import LabelScore
from stream_eval.scorers.confusion import Confusion
from stream_eval.study.cache import Cache, Entry, Job, run_jobs
from stream_eval.study.user_code import digest
from stream_eval.study.workers import Failure, Workers

Rows: TypeAlias = NDArray[np.intp]

WHOSE = ("dataset", "subject", "session")
BLOCKS_PER_FOLD = 4  # few enough that little is lost at their edges, enough to balance the classes


class JoinedTrials:
    """The trials of several recordings, end to end."""

    def __init__(self, recordings: Sequence[Trials]) -> None:
        self.recordings = recordings
        self.x, self.y, self.spans, self.fingerprints = (
            np.concatenate([getattr(each, name) for each in recordings])
            for name in ("x", "y", "spans", "fingerprints")
        )
        self.recording = np.repeat(np.arange(len(recordings)), [len(each.y) for each in recordings])
        # Recordings that start at one time with different samples were anonymised, and share no clock.
        starts = Counter(start for start, _ in {each.opening for each in recordings})
        anonymised = [starts[each.opening[0]] > 1 and each.opening for each in recordings]
        clocks = [
            repr((each.subject, each.session, anonymised[k]) if each.unix else k)
            for k, each in enumerate(recordings)
        ]
        self.clock = np.unique(clocks, return_inverse=True)[1][self.recording]

    def named(self, name: str, rows: Rows) -> str:
        """Lists the datasets, subjects or sessions that these trials are from."""
        recordings = (self.recordings[k] for k in np.unique(self.recording[rows]))
        return ", ".join(dict.fromkeys(getattr(each, name) for each in recordings))


@dataclass(frozen=True, slots=True, eq=False)
class Fold:
    train: Rows
    test: Rows
    purged: int
    """This many trials were taken out of training for sharing data with the test."""


def group(
    recordings: Sequence[Trials], evaluation: str
) -> tuple[list[list[Trials]], list[tuple[Trials, str]]]:
    """Gives the sets of recordings that are split among themselves, and why any other is in no set."""
    groups: defaultdict[Any, list[Trials]] = defaultdict(list)
    unplaced = []
    for each in recordings:
        if evaluation == "intra-session":
            groups[(each.subject, each.session) if each.subject and each.session else id(each)].append(each)
        elif evaluation == "inter-session" and each.subject and each.session:
            groups[each.subject].append(each)
        elif evaluation == "inter-subject" and each.subject:
            groups[None].append(each)
        else:
            missing = "session" if each.subject else "subject"
            unplaced.append((each, f"Its {missing} is not known. Put it under sub-NAME/ses-NAME folders."))
    return list(groups.values()), unplaced


def split(
    trials: JoinedTrials, evaluation: str, y: NDArray[np.str_], folds: int, seed: int
) -> Iterator[Fold]:
    selection = import_extra("sklearn.model_selection", "bench")
    if evaluation == "intra-session":
        names, sizes = np.unique(y, return_counts=True)
        if sizes.min() < folds:
            raise InputError(
                f"{sizes.min()} '{names[sizes.argmin()]}' trials cannot fill {folds} folds. Lower --folds."
            )
        # Whole stretches of time are dealt out, since neighbouring trials share samples and slow drifts.
        groups: NDArray[Any] = np.arange(len(y)) * (folds * BLOCKS_PER_FOLD) // len(y)
        splitter = selection.StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
    else:
        unit = evaluation.removeprefix("inter-")
        groups = np.array([getattr(each, unit) for each in trials.recordings])[trials.recording]
        if len(set(groups)) < 2:
            raise InputError(
                f"There is one {unit}, and {evaluation} needs two. Use --evaluation intra-session."
            )
        splitter = selection.LeaveOneGroupOut()
    for train, test in splitter.split(y, y, groups):
        leaking = leaks(trials, train, test)
        yield Fold(train[~leaking], test, int(leaking.sum()))


def leaks(trials: JoinedTrials, train: Rows, test: Rows) -> NDArray[np.bool_]:
    """Tells which training trials overlap a test trial in time, or are a copy of one."""
    leaking = np.isin(trials.fingerprints[train], trials.fingerprints[test])
    for clock in np.unique(trials.clock[test]):
        starts, ends = np.sort(trials.spans[test[trials.clock[test] == clock]], axis=0).T
        here = trials.clock[train] == clock
        start, end = trials.spans[train[here]].T
        # More test trials have begun by this one's end than were over by its start.
        leaking[here] |= np.searchsorted(starts, end, "left") > np.searchsorted(ends, start, "right")
    return leaking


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

"""The three evaluations: which trials train, which test, and that the two share no data."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_eval.bench.trials import Trials
from stream_eval.errors import InputError, import_extra

Rows: TypeAlias = NDArray[np.intp]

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
        clocks = [
            repr(
                (each.subject, each.session, starts[each.opening[0]] > 1 and each.opening) if each.unix else k
            )
            for k, each in enumerate(recordings)
        ]
        self.clock = np.unique(clocks, return_inverse=True)[1][self.recording]

    def column(self, name: str) -> NDArray[np.str_]:
        """Gives the `subject` or the `session` of each trial."""
        return np.array([getattr(each, name) for each in self.recordings])[self.recording]

    def named(self, name: str, rows: Rows) -> str:
        """The datasets, subjects or sessions that these trials are from."""
        return ", ".join(
            dict.fromkeys(getattr(self.recordings[k], name) for k in np.unique(self.recording[rows]))
        )


@dataclass(frozen=True, slots=True, eq=False)
class Fold:
    train: Rows
    test: Rows
    purged: int
    """How many trials were taken out of training for sharing data with the test."""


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
        groups = trials.column(unit)
        if len(set(groups)) < 2:
            raise InputError(
                f"There is one {unit}, and {evaluation} needs two. Use --evaluation intra-session."
            )
        splitter = selection.LeaveOneGroupOut()
    for train, test in splitter.split(y, y, groups):
        leaking = leaks(trials, train, test)
        yield Fold(train[~leaking], test, int(leaking.sum()))


def leaks(trials: JoinedTrials, train: Rows, test: Rows) -> NDArray[np.bool_]:
    """Which training trials overlap a test trial in time, or are a copy of one."""
    leaking = np.isin(trials.fingerprints[train], trials.fingerprints[test])
    for clock in np.unique(trials.clock[test]):
        starts, ends = np.sort(trials.spans[test[trials.clock[test] == clock]], axis=0).T
        here = trials.clock[train] == clock
        start, end = trials.spans[train[here]].T
        # More test trials have begun by this one's end than were over by its start.
        leaking[here] |= np.searchsorted(starts, end, "left") > np.searchsorted(ends, start, "right")
    return leaking

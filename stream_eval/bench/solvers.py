"""What `-s` names: a classifier to train on trials, or an algorithm to replay."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from stream_eval.bench import classifiers
from stream_eval.errors import InputError, import_extra
from stream_eval.events import DEVICE
from stream_eval.plugins import loader
from stream_eval.study.user_code import Pinned, pin


@dataclass(frozen=True, slots=True)
class Classifier(Pinned):
    """A solver that is trained on trials. Its `spec` may also be the name of a built-in one."""

    def build(self, evoked: bool, classes: int, seed: int) -> Any:
        if isinstance(self.spec, str) and self.spec in classifiers.CLASSIFIERS:
            estimator = classifiers.build(self.spec, evoked, classes)
        else:
            estimator = self.target()
        estimator = estimator() if isinstance(estimator, type) else estimator
        estimator = import_extra("sklearn.base", "bench").clone(estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        return estimator.set_params(**dict.fromkeys(unseeded, seed))


def choose(wanted: Sequence[str] | Mapping[str, Any]) -> list[Pinned]:
    """A solver that is no classifier is an algorithm. `device` stands for no algorithm, and has no `spec`."""
    with redirect_stdout(sys.stderr):  # a user's file may print as it loads
        if isinstance(wanted, Mapping):
            return [_solver(name, spec) for name, spec in wanted.items()]
        specs = list(dict.fromkeys(spec for pattern in wanted for spec in _expand(pattern)))
        return [
            _solver(DEVICE if spec == DEVICE else name, spec)
            for name, spec in zip(loader.names(specs), specs, strict=True)
        ]


def _expand(pattern: str) -> list[str]:
    if pattern.casefold() == DEVICE:
        return [DEVICE]
    return [name for name in classifiers.CLASSIFIERS if fnmatchcase(name, pattern.casefold())] or [pattern]


def _solver(name: str, spec: Any) -> Pinned:
    if isinstance(spec, str) and spec == DEVICE:
        return Pinned(name, None, "")
    if isinstance(spec, str) and spec in classifiers.CLASSIFIERS:
        return Classifier(name, spec, spec)
    try:
        pinned = pin(name, spec)
    except InputError as error:
        known = ", ".join([*classifiers.CLASSIFIERS, DEVICE])
        raise InputError(f"{error}\nThe built-in solvers are: {known}.") from error
    if not loader.is_built_in(spec) and hasattr(target := pinned.target(), "fit"):
        if hasattr(target, "get_params"):
            return Classifier(name, pinned.spec, pinned.code)
        raise InputError(f"{name} has `fit` but cannot be cloned. Derive it from sklearn.base.BaseEstimator.")
    pinned.algorithm()  # so that a mistake is told once, before any work
    return pinned

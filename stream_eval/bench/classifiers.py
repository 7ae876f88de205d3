"""The built-in solvers. Each takes trials of shape (trials, channels, times).

All weigh the classes equally: the score is balanced accuracy, and P300 targets are rare.
Saved models name the functions here, so this module and they must keep their names.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from stream_eval.errors import import_extra
from stream_eval.events import Floats

Pipeline: TypeAlias = list[Any]

SPATIAL_FILTERS = 4  # xDAWN has this many for each class, and CSP this many in all
SHRINKAGE = 0.01  # keeps covariances invertible with short trials, or a flat channel
CLIP_SD = 3.0  # a blink is tens of deviations, and would outweigh many clean trials


def _part(path: str, **parameters: Any) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_extra(module, "bench"), name)(**parameters)


def _waveform(x: Floats) -> Floats:
    return x.reshape(len(x), -1)


def _clip(x: Floats) -> Floats:
    return x.clip(-CLIP_SD, CLIP_SD)


def _log_power(x: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(x.var(axis=2), np.finfo(np.float32).tiny)))


def _covariances(evoked: bool) -> Pipeline:
    """A plain covariance is blind to a waveform, so evoked trials are set beside each class's mean."""
    return [
        _part("pyriemann.estimation.XdawnCovariances", nfilter=SPATIAL_FILTERS, xdawn_estimator="oas")
        if evoked
        else _part("pyriemann.estimation.Covariances"),
        _part("pyriemann.estimation.Shrinkage", shrinkage=SHRINKAGE),
    ]


def _features(evoked: bool) -> Pipeline:
    apply = partial(_part, "sklearn.preprocessing.FunctionTransformer")
    if not evoked:
        return [apply(func=_log_power)]
    scale = _part("sklearn.preprocessing.RobustScaler", unit_variance=True)
    return [apply(func=_waveform), scale, apply(func=_clip)]


def _discriminant(classes: int) -> Any:
    return _part(
        "sklearn.discriminant_analysis.LinearDiscriminantAnalysis",
        solver="lsqr",
        shrinkage="auto",
        priors=[1 / classes] * classes,
    )


CLASSIFIERS: dict[str, Callable[[bool, int], Pipeline]] = {
    "dummy": lambda evoked, classes: [_part("sklearn.dummy.DummyClassifier")],
    "lda": lambda evoked, classes: [*_features(evoked), _discriminant(classes)],
    "mdm": lambda evoked, classes: [*_covariances(evoked), _part("pyriemann.classification.MDM")],
    "csp-lda": lambda evoked, classes: [
        *_covariances(evoked),
        _part("pyriemann.spatialfilters.CSP", nfilter=SPATIAL_FILTERS),
        _discriminant(classes),
    ],
    "tangent-svm": lambda evoked, classes: [
        *_covariances(evoked),
        _part("pyriemann.tangentspace.TangentSpace"),
        _part("sklearn.svm.SVC", kernel="linear", class_weight="balanced"),
    ],
}


def build(name: str, evoked: bool, classes: int) -> Any:
    return import_extra("sklearn.pipeline", "bench").make_pipeline(*CLASSIFIERS[name](evoked, classes))

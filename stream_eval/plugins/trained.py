"""A classifier trained by `bench`, as an algorithm for `live` and `replay`.

The file is a pickle, so loading it runs whatever code its author put in it. It is loaded only from a
path that the user names, never from a dataset.
"""

import functools
import hashlib
import logging
import pickle
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Floats
from stream_eval.plugins.window import Window

FILTER_ORDER = 4  # takes mains hum down by 40 dB in a band that ends at 20 Hz
MIN_LEAD_IN_S = 0.5  # the filter settles on the data before the trial, for one slowest cycle or this long
SAMPLES_PER_CYCLE = 4  # at the band's top frequency, this leaves the filter room to prevent aliasing
MAX_TIMING_ERROR_S = 0.05  # a stamp further than this from an even rate means that samples are missing
STAMP_ROUNDING_S = 1e-4  # keeps a sample at the very edge of a trial on one side of it in every copy
MIN_SAMPLES = 4
MAX_WINDOW_S, MAX_BAND_HZ = 60.0, 1000.0  # far beyond any BCI trial; they bound the memory of one

SUFFIX = ".model"
MAGIC = b"stream-eval model 1\n"  # keeps a wrong file from being unpickled by mistake; it is no signature
STEP_S = 0.25  # a finished trial waits at most this long for its answer
MOVED_MODULES = {
    "stream_eval.algorithms.trained": "stream_eval.plugins.trained",
    "stream_eval.algorithms.trials": "stream_eval.plugins.trained",
    "stream_eval.plugins.trials": "stream_eval.plugins.trained",
    "stream_eval.algorithms.window": "stream_eval.plugins.window",
}
"""A pickle names the module of each class, and models saved by earlier releases name these."""


@dataclass(frozen=True, slots=True)
class Recipe:
    """How one EEG trial is cut and filtered, in training and in live use alike.

    Each trial is filtered by itself. Filtering a whole recording first would smear test trials into
    training ones, and would use a future that a live classifier does not have.
    """

    window_s: tuple[float, float]
    """A trial starts and ends at these times from its marker."""
    band_hz: tuple[float, float]

    def __post_init__(self) -> None:
        (start, end), (low, high) = self.window_s, self.band_hz
        if not -MAX_WINDOW_S <= start < end <= MAX_WINDOW_S:
            raise InputError(
                f"--window needs a start before its end, within {MAX_WINDOW_S:g} s of the marker."
            )
        if not 1 / MAX_WINDOW_S <= low < high <= MAX_BAND_HZ:
            raise InputError(
                f"--band needs a low and a high edge, from {1 / MAX_WINDOW_S:.2g} to {MAX_BAND_HZ:g} Hz."
            )
        if len(self.grid_s) < MIN_SAMPLES:
            raise InputError("--window is shorter than one cycle of the top of --band. Widen one of them.")

    @property
    def reach_s(self) -> tuple[float, float]:
        """Gives all the time that a trial is computed from, the filter's lead-in included."""
        return self.window_s[0] - max(MIN_LEAD_IN_S, 1 / self.band_hz[0]), self.window_s[1]

    @property
    def grid_s(self) -> Floats:
        """Gives the times of a trial's samples, from its marker."""
        (start, end), rate_hz = self.window_s, SAMPLES_PER_CYCLE * self.band_hz[1]
        return start + np.arange(round((end - start) * rate_hz), dtype=np.float64) / rate_hz


def cut(t: Floats, v: Floats, onset: float, recipe: Recipe) -> NDArray[np.float32] | None:
    """Cuts a trial of (channels, times) from `v` of (samples, channels), or gives None if data is missing."""
    from scipy.signal import sosfilt

    start, end = recipe.reach_s
    rows = _rows(t, onset, recipe)
    stamps, samples = t[rows] - onset, v[rows]
    if len(stamps) < MIN_SAMPLES or not np.isfinite(samples).all():
        return None
    index = np.arange(len(stamps)) - (len(stamps) - 1) / 2
    period_s = float(index @ stamps / (index @ index))
    even = stamps.mean() + index * period_s
    if max(np.abs(stamps - even).max(), even[0] - start, end - even[-1] - period_s) > MAX_TIMING_ERROR_S:
        return None
    filtered = sosfilt(_filter(recipe.band_hz, round(1 / period_s)), samples - samples[0], axis=0)
    grid = recipe.grid_s
    return np.array([np.interp(grid, even, channel) for channel in filtered.T], dtype=np.float32)


def fingerprint(samples: NDArray[Any]) -> int:
    return int.from_bytes(hashlib.blake2b(samples.tobytes(), digest_size=7).digest())


def fingerprint_at(t: Floats, v: Floats, onset: float, recipe: Recipe) -> int:
    """Two copies of a trial have one fingerprint, whatever their clocks."""
    return fingerprint(v[_rows(t, onset, recipe)])


def _rows(t: Floats, onset: float, recipe: Recipe) -> slice:
    return slice(*np.searchsorted(t, onset - STAMP_ROUNDING_S + np.array(recipe.reach_s)))


@functools.cache
def _filter(band_hz: tuple[float, float], rate_hz: int) -> Floats:
    from scipy.signal import butter

    if band_hz[1] >= rate_hz / 2:
        raise InputError(
            f"EEG at {rate_hz} Hz holds nothing above {rate_hz / 2:g} Hz. Lower the top of --band."
        )
    return np.asarray(butter(FILTER_ORDER, band_hz, "bandpass", fs=rate_hz, output="sos"))


@dataclass(slots=True)
class Trained:
    estimator: Any
    recipe: Recipe
    channels: tuple[str, ...]
    layout: tuple[str, ...]
    """The recordings that the model learnt from had all these channels, in this order."""
    answers: dict[str, str]
    """Each class is answered by its marker's value, since predictions are scored against markers."""
    evoked: bool
    """An evoked trial means nothing without a marker to time it."""
    seen: frozenset[int]
    """These are the fingerprints of the training trials."""

    step_s = STEP_S
    signals = ("eeg", "markers")

    @property
    def window_s(self) -> float:
        start, end = self.recipe.reach_s
        return max(end, 0.0) - min(start, 0.0) + 2 * STEP_S

    def __call__(self, window: Window) -> dict[str, Any] | None:
        if self.evoked and "markers" not in window:
            return None
        wait_s = max(self.recipe.window_s[1], 0.0)
        if "markers" in window:
            markers = window["markers"].t
            due = markers + wait_s
            onsets = stamps = markers[(due > window.end - STEP_S) & (due <= window.end)]
        else:
            onsets, stamps = np.array([window.end - wait_s]), np.array([window.end])
        t, v = window["eeg"].t, self._select(window["eeg"].v)
        trials = [cut(t, v, onset, self.recipe) for onset in onsets]
        whole = [k for k, trial in enumerate(trials) if trial is not None]
        if not whole:
            return None
        if any(fingerprint_at(t, v, onset, self.recipe) in self.seen for onset in onsets[whole]):
            logging.getLogger(__name__).warning(
                "Warning: the model was trained on this very recording, so its score here is too good."
            )
            self.seen = frozenset()
        classes = self.estimator.predict(np.array([trials[k] for k in whole], dtype=np.float64))
        return {"labels": (stamps[whole], [self.answers[name] for name in classes])}

    def _select(self, v: Floats) -> Floats:
        block = v[:, None] if v.ndim == 1 else v
        if block.shape[1] != len(self.layout):
            raise InputError(
                f"The model needs {len(self.layout)} EEG channels ({', '.join(self.layout)}), "
                f"and the device has {block.shape[1]}. Train it on recordings of this device."
            )
        return block[:, [self.layout.index(name) for name in self.channels]]


def save(model: Trained, path: Path, embedded: Sequence[ModuleType] = ()) -> None:
    """Saves to a new file. Code from the `embedded` modules goes into it, so that it runs without them."""
    cloudpickle = import_extra("cloudpickle", "bench")
    with ExitStack() as stack:
        for module in embedded:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        content = MAGIC + cloudpickle.dumps(model)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(MOVED_MODULES.get(module, module), name)


def load(path: Path) -> Trained:
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError(f"{path} is not a saved model. Make one with: stream-eval bench --save")
        import_extra("sklearn", "bench")
        try:
            model: Trained = _Unpickler(file).load()
        except Exception as error:  # unpickling raises whatever the pickled code does
            raise InputError(
                f"{path} cannot be loaded ({error}). It is damaged, or needs the libraries that it was "
                "saved with. Train it again here with: stream-eval bench --save"
            ) from error
    return model

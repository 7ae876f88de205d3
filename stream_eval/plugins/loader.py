"""Loads the algorithm that the user names. Nothing in a dataset is ever loaded."""

import contextlib
import dataclasses
import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from stream_eval.errors import InputError
from stream_eval.events import BUILT_IN, DEVICE, Settings
from stream_eval.plugins.window import STEP_S, WINDOW_S, Window
from stream_eval.text import numbered

ENTRY_POINTS = "stream_eval.algorithms"
MAX_WINDOW_S, MIN_STEP_S = 3600.0, 0.01
_EXIT = os._exit


@dataclass(frozen=True, slots=True)
class Algorithm:
    name: str
    call: Callable[[Window], Any]
    signals: frozenset[str] | None
    """The algorithm asks for these signals. None stands for all of the device's."""
    window_s: float
    step_s: float
    code: str
    """This digest of the source file tells apart algorithms of one name."""


Spec: TypeAlias = str | Callable[..., Any] | Algorithm
"""A spec is `file.py:name`, `module:name`, an entry point, a saved model's path, a function or a class."""


def is_built_in(spec: object) -> bool:
    """Tells whether the user asks for our own stages, which the evaluator runs: there is nothing to load."""
    return isinstance(spec, str) and spec.casefold() == BUILT_IN


def names(specs: Sequence[object]) -> list[str]:
    """Gives each a short name of its own, which cannot be mistaken for the device or a built-in stage."""
    found: list[str] = []
    for spec in specs:
        own = _own_name(spec)
        candidates = numbered(f"my-{own}" if own.startswith(BUILT_IN) else own)
        free = (name for name in candidates if name not in (*found, DEVICE))
        found.append(BUILT_IN if is_built_in(spec) else next(free))
    return found


def _own_name(spec: object) -> str:
    if isinstance(spec, str):
        return Path(spec).stem if Path(spec).is_file() else spec.rpartition(":")[2]
    if isinstance(spec, Algorithm):
        return spec.name
    return getattr(spec, "__name__", type(spec).__name__)


def ranked(settings: Settings, first: Sequence[str]) -> Settings:
    """Puts these algorithms ahead of any that the settings name, such as those of a recorded run."""
    return dataclasses.replace(settings, algorithms=tuple(dict.fromkeys([*first, *settings.algorithms])))


@contextlib.contextmanager
def exit_refused() -> Iterator[None]:
    """Turns `os._exit` in users' code into an exception: exit status 0 would look like a gate that passed."""
    process = os.getpid()

    def refuse(status: int) -> NoReturn:
        if os.getpid() != process:  # the code's own forked children end in this way
            _EXIT(status)
        raise SystemExit(f"it called os._exit({status})")

    os._exit = refuse
    try:
        yield
    finally:
        os._exit = _EXIT


def load_object(spec: str) -> Any:
    """Loads the object that `file.py:name`, `module:name` or an entry point's name stands for."""
    place, _, name = spec.rpartition(":")
    try:
        if spec.endswith(".py"):
            raise InputError(f"Say which function or class of {spec} to use: {spec}:NAME.")
        with exit_refused():
            if not place:
                return _entry_point(spec)
            module = _from_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{spec} could not be loaded: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        known = [
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
        ]
        raise InputError(f"{place} has no {name!r}. It defines: {', '.join(known) or 'nothing'}.")
    return getattr(module, name)


def _from_file(path: Path) -> Any:
    found = importlib.util.spec_from_file_location(f"_user_{path.stem}", path)
    if not (path.is_file() and found and found.loader):
        raise InputError(f"There is no file {path}.")
    sys.path.append(str(path.resolve().parent))  # its neighbours, such as a compiled module
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def _entry_point(name: str) -> Any:
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        known = ", ".join(sorted(installed.names)) or "none"
        raise InputError(
            f"There is no algorithm {name!r} (installed: {known}). Give FILE.py:NAME or MODULE:NAME."
        )
    return installed[name].load()


def _digest(spec: Spec, call: Any) -> str:
    module = sys.modules.get(getattr(call, "__module__", ""))
    is_model = isinstance(spec, str) and Path(spec).is_file()
    path = Path(str(spec) if is_model else getattr(module, "__file__", None) or "")
    return hashlib.sha256(path.read_bytes()).hexdigest()[:7] if path.is_file() else ""


def load(spec: Spec, name: str) -> Algorithm:
    if isinstance(spec, Algorithm):
        return spec
    target: Any = spec
    if isinstance(spec, str):
        from stream_eval.plugins import trained

        target = trained.load(Path(spec)) if spec.endswith(trained.SUFFIX) else load_object(spec)
    try:
        with exit_refused():
            call = target() if isinstance(target, type) else target
        signals = getattr(call, "signals", None)
        signals = None if signals is None else frozenset([signals] if isinstance(signals, str) else signals)
        window_s, step_s = float(getattr(call, "window_s", WINDOW_S)), float(getattr(call, "step_s", STEP_S))
    except (Exception, SystemExit) as error:
        raise InputError(
            f"The algorithm {name} could not be set up: {type(error).__name__}: {error}"
        ) from error
    if not callable(call):
        raise InputError(
            f"The algorithm {name} cannot be called: it must be a function, or a class with __call__."
        )
    if not (0 < window_s <= MAX_WINDOW_S and MIN_STEP_S <= step_s <= MAX_WINDOW_S):
        raise InputError(
            f"The algorithm {name} needs a window_s and a step_s between {MIN_STEP_S} and {MAX_WINDOW_S:.0f}."
        )
    return Algorithm(name, call, signals, window_s, step_s, _digest(spec, call))

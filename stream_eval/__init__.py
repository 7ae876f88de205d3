"""Align and score a wearable or an algorithm against a ground-truth device."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_eval.api import evaluate
    from stream_eval.errors import InputError, RequirementError
    from stream_eval.evaluator import Evaluator
    from stream_eval.events import Settings, Stream, chunk
    from stream_eval.plugins.window import Window, algorithm
    from stream_eval.results import Result
    from stream_eval.study.comparing import compare

__all__ = [
    "Evaluator",
    "InputError",
    "RequirementError",
    "Result",
    "Settings",
    "Stream",
    "Window",
    "algorithm",
    "chunk",
    "compare",
    "evaluate",
]

_HOMES = ("errors", "events", "results", "plugins.window", "evaluator", "api", "study.comparing")


def __getattr__(name: str) -> Any:
    """Each name is loaded on first use, so that the command starts without numpy."""
    if name in __all__:
        for home in _HOMES:
            module = importlib.import_module(f"{__name__}.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(name)

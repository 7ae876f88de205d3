"""The errors that users are meant to see."""

import importlib
from typing import Any


class InputError(Exception):
    """Bad input or usage. The message names the file, line or stream, the cause and the way out."""


class RequirementError(AssertionError):
    """A threshold given to `evaluate` was missed. `result` is the run's result all the same."""

    result: Any = None


def import_extra(module: str, extra: str) -> Any:
    """Imports an optional dependency, or says which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}. "
            f"Install stream-eval with its extra {extra}, as in: pip install '.[{extra}]'"
        ) from error

"""Data frames as predictions. They are saved as tables, so that they are read by the rules for files."""

from os import PathLike
from pathlib import Path
from typing import Any

from stream_eval.errors import InputError


def is_frame(value: object) -> bool:
    """Tells whether this is a data frame of pandas or of polars, without importing either."""
    return hasattr(value, "to_csv") or hasattr(value, "write_csv")


def as_file(predictions: Any, path: Path) -> Path:
    """Gives the file that `predictions` names, or saves the frame at `path` and gives that."""
    if isinstance(predictions, str | PathLike):
        return Path(predictions)
    if hasattr(predictions, "write_csv"):
        predictions.write_csv(path)
    elif hasattr(predictions, "to_csv"):
        index = predictions.index
        # An index with no name is the time if it holds dates or fractions, and else only numbers the rows.
        if index.names == [None] and index.dtype.kind in "Mf":
            predictions.to_csv(path, index_label="time")
        else:
            predictions.to_csv(path, index=any(index.names))
    else:
        raise InputError(
            f"Predictions are a path or a pandas or polars data frame, not {type(predictions).__name__}."
        )
    return path

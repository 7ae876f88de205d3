"""The outcome of a benchmark: its rows and their summary."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct

from stream_eval.events import Notice

if TYPE_CHECKING:
    import polars as pl

Row: TypeAlias = dict[str, Any]
REPLAY = "replay"  # the evaluation of algorithms, which are run and not trained


class Report(Struct, frozen=True, kw_only=True):
    """The JSON result of `bench`."""

    rows: list[Row]
    summary: list[Row]
    settings: Row
    notices: list[Notice]
    reused: int = 0
    """How many rows were taken from an earlier run."""
    files: list[str] = []

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.rows, infer_schema_length=None).with_columns(pl.col(pl.Null).cast(pl.String))


def flat(rows: Sequence[Row]) -> list[Row]:
    """Gives every row every column, with `error` last."""
    columns = [*dict.fromkeys(name for row in rows for name in row if name != "error"), "error"]
    return [{name: row.get(name) for name in columns} for row in rows]


def fold_summary(rows: Sequence[Row]) -> list[Row]:
    """Takes plain means over folds. Failed folds are counted, and are in no mean."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["solver"], row["evaluation"]].append(row)
    summary = []
    for (solver, evaluation), members in groups.items():
        good = [row for row in members if not row.get("error")]
        item = {
            "solver": solver,
            "evaluation": evaluation,
            "rows": len(good),
            "failed": len(members) - len(good),
        }
        summary.append(_with_chance(item | {"balanced_accuracy": _mean(good, "balanced_accuracy")}, good))
    return summary


def main_figure(item: Row) -> str | None:
    """Gives the name of the figure that stands for an item of the summary, or None if it has no score."""
    name: str = item.get("figure") or "balanced_accuracy"
    return None if item.get(name) is None else name


def _mean(rows: Sequence[Row], name: str) -> float | None:
    values = [row[name] for row in rows if row.get(name) is not None]
    return statistics.fmean(values) if values else None


def _with_chance(item: Row, folds: Sequence[Row]) -> Row:
    chance = _mean(folds, "chance")
    if chance is None:
        return item | dict.fromkeys(("sd", "chance", "chance_low", "chance_high", "time_s"))
    # Repetitions test the same trials again, so they do not narrow the interval.
    repetitions = len({row["repetition"] for row in folds})
    half = math.sqrt(repetitions * sum((row["chance_high"] - row["chance"]) ** 2 for row in folds)) / len(
        folds
    )
    return item | {
        "sd": statistics.stdev(row["balanced_accuracy"] for row in folds) if len(folds) > 1 else None,
        "chance": chance,
        "chance_low": max(0.0, chance - half),
        "chance_high": min(1.0, chance + half),
        "time_s": _mean(folds, "time_s"),
    }

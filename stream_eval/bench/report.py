"""The outcome of a benchmark: its rows and their summary, in the terminal and in files with a plot."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
import numpy as np
from msgspec import Struct
from rich.console import Console

from stream_eval.events import Notice
from stream_eval.reports import wording as w
from stream_eval.reports.tables import TextGrid, plain, to_csv, to_rich
from stream_eval.signals import signal_named
from stream_eval.text import printable

if TYPE_CHECKING:
    import polars as pl

Row: TypeAlias = dict[str, Any]
REPLAY = "replay"  # the evaluation of algorithms, which are run and not trained
NAMES = ("rows-{}.parquet", "rows-{}.csv", "summary-{}.json", "plot-{}.png")


class Report(Struct, frozen=True, kw_only=True):
    """The JSON result of `bench`."""

    rows: list[Row]
    summary: list[Row]
    settings: Row
    notices: list[Notice]
    reused: int = 0
    """This many rows were taken from an earlier run."""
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
        counts = {"rows": len(good), "failed": len(members) - len(good)}
        summary.append({"solver": solver, "evaluation": evaluation} | counts | _means(good))
    return summary


def _means(folds: Sequence[Row]) -> Row:
    if not folds:
        return dict.fromkeys(("balanced_accuracy", "sd", "chance", "chance_low", "chance_high", "time_s"))
    accuracies = [row["balanced_accuracy"] for row in folds]
    chance = statistics.fmean(row["chance"] for row in folds)
    # Repetitions test the same trials again, so they do not narrow the interval.
    repetitions = len({row["repetition"] for row in folds})
    squares = sum((row["chance_high"] - row["chance"]) ** 2 for row in folds)
    half = math.sqrt(repetitions * squares) / len(folds)
    return {
        "balanced_accuracy": statistics.fmean(accuracies),
        "sd": statistics.stdev(accuracies) if len(folds) > 1 else None,
        "chance": chance,
        "chance_low": max(0.0, chance - half),
        "chance_high": min(1.0, chance + half),
        "time_s": statistics.fmean(row["time_s"] for row in folds),
    }


def main_figure(item: Row) -> str | None:
    """Gives the name of the figure that stands for an item of the summary, or None if it has no score."""
    name: str = item.get("figure") or "balanced_accuracy"
    return None if item.get(name) is None else name


def warn(report: Report) -> None:
    """Says each notice and each cause of failure once, on stderr."""
    failed: defaultdict[str, list[Row]] = defaultdict(list)
    for row in report.rows:
        if row["error"]:
            failed[row["error"]].append(row)
    console = Console(stderr=True, soft_wrap=True)
    for notice in report.notices:
        console.print(plain(notice.text, "dim" if notice.level == "info" else "yellow"))
    for error, rows in failed.items():
        solvers = ", ".join(dict.fromkeys(row["solver"] for row in rows))
        first, *others = dict.fromkeys(row["dataset"] for row in rows)
        more = f" and {len(others)} more" if others else ""
        console.print(plain(f"Failed: {first}{more} ({solvers}): {error}", "red"))


def show(report: Report) -> None:
    console = Console()
    if report.settings["simulated"]:
        console.print(plain(w.SIMULATED, "bold yellow"))
    folds = [item for item in report.summary if item["evaluation"] != REPLAY]
    replays = [item for item in report.summary if item["evaluation"] == REPLAY]
    if folds:
        header = ["solver", "evaluation", "bal. acc.", "SD", "chance (95%)", "folds", "failed"]
        note = "Mean and SD over folds. Chance is where a guesser's mean falls."
        cells = list(map(_fold_cells, folds))
        console.print(to_rich(TextGrid(_heading(report.settings), header, cells, note)))
    if replays:
        header = ["solver", "quantity", "score", "time scored", "subjects", "left out", "cannot pass"]
        note = "Means over subjects. A run is left out if it failed, or has no good reference."
        console.print(to_rich(TextGrid("Replays", header, list(map(_replay_cells, replays)), note)))
    if report.reused:
        console.print(f"{report.reused} of {len(report.rows)} rows were taken from an earlier run.")
    for file in report.files:
        console.print(plain(f"Wrote {file}"), soft_wrap=True)


def _heading(settings: Row) -> str:
    return w.joined(
        settings["paradigm"],
        f"{w.span(settings['window_s'], 'g')} s",
        f"{w.span(settings['band_hz'], 'g')} Hz",
        "LABELS SHUFFLED" if settings["shuffle_labels"] else None,
    )


def _fold_cells(item: Row) -> list[str]:
    interval = None if item["chance"] is None else (item["chance_low"], item["chance_high"])
    figures = [
        *(w.number(item[name], ".3f") for name in ("balanced_accuracy", "sd")),
        w.span(interval, ".3f"),
    ]
    return [item["solver"], item["evaluation"], *figures, str(item["rows"]), str(item["failed"])]


def _replay_cells(item: Row) -> list[str]:
    quantity = item["quantity"] or ""
    name = main_figure(item)
    return [
        item["solver"],
        w.joined(w.title(quantity), item["procedure"]),
        w.named_figure(name, item[name], signal_named(quantity).unit) if name else w.MISSING,
        w.share(item["coverage"]),
        *map(str, (item["subjects"], item["withheld"] + item["failed"], item["no_pass"])),
    ]


def write(report: Report, folder: Path) -> list[str]:
    """Each run's files get the next free number, so none is overwritten."""
    sets = ([folder / name.format(number) for name in NAMES] for number in itertools.count(1))
    parquet, csv, summary, picture = files = next(each for each in sets if not any(map(Path.exists, each)))
    report.to_polars().write_parquet(parquet)
    csv.write_bytes(to_csv(report.rows[0], map(dict.values, report.rows)))
    about = {"summary": report.summary, "settings": report.settings, "notices": report.notices}
    summary.write_bytes(msgspec.json.format(msgspec.json.encode(about)))
    _plot(report, picture)
    return list(map(str, files))


def _rows_in(item: Row, report: Report) -> list[Row]:
    """Gives the rows that an item of the summary is the mean of."""
    shared = [name for name in ("solver", "evaluation", "quantity", "scored") if name in item]
    counted = [row for row in report.rows if not row["error"] and not row.get("not_pooled")]
    return [row for row in counted if all(row.get(name) == item[name] for name in shared)]


def _plot(report: Report, path: Path) -> None:
    """Every row is a dot beside its solver's mean, in a panel for each evaluation or quantity."""
    from matplotlib.figure import Figure

    panels = defaultdict(list)
    for item in report.summary:
        if name := main_figure(item):
            heading = w.joined(item["evaluation"], w.title(item.get("quantity") or ""))
            panels[heading, name].append((item, _rows_in(item, report)))
    heights = [len(solvers) + 2 for solvers in panels.values()] or [1]
    figure = Figure(figsize=(7, 0.45 * sum(heights) + 0.5), layout="constrained")
    if report.settings["simulated"]:
        figure.suptitle(w.SIMULATED.lower())
    grid = figure.add_gridspec(len(heights), height_ratios=heights)
    first: dict[tuple[str | None, str], Any] = {}
    for place, ((heading, name), solvers) in enumerate(panels.items()):
        scale = solvers[0][0].get("quantity"), name
        axes = figure.add_subplot(grid[place], sharex=first.get(scale))
        first.setdefault(scale, axes)
        for level, (item, rows) in enumerate(solvers):
            values = [row[name] for row in rows if row[name] is not None]
            spread = np.linspace(-0.2, 0.2, len(values) + 2)[1:-1]
            axes.plot(values, level + spread, "o", color="tab:blue", alpha=0.5, markersize=4, label="one row")
            axes.vlines(item[name], level - 0.35, level + 0.35, color="black", label="mean", zorder=3)
            if item.get("chance") is not None:
                width = item["chance_high"] - item["chance_low"]
                axes.barh(level, width, 1, item["chance_low"], color="0.88", label="mean by chance (95%)")
        names = [printable(item["solver"]) for item, _ in solvers]
        axes.set_yticks(range(len(solvers)), names, parse_math=False)
        axes.use_sticky_edges = False
        axes.set_ylim(len(solvers) - 0.5, -0.5)
        axes.set_xlabel(w.FIGURES[name])
        axes.set_title(printable(heading), loc="left", parse_math=False)
        if place == 0:
            handles, labels = axes.get_legend_handles_labels()
            legend = dict(zip(labels, handles, strict=True))
            figure.legend(handles=list(legend.values()), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)

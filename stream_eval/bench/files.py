"""The files of a benchmark: its rows, its summary and a plot."""

import itertools
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_eval.bench.report import Report, Row, main_figure
from stream_eval.reports.tables import to_csv
from stream_eval.reports.wording import FIGURES, SIMULATED, joined, title
from stream_eval.text import printable

NAMES = ("rows-{}.parquet", "rows-{}.csv", "summary-{}.json", "plot-{}.png")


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
    panels = defaultdict(list)
    for item in report.summary:
        if name := main_figure(item):
            heading = joined(item["evaluation"], title(item.get("quantity") or ""))
            panels[heading, name].append((item, _rows_in(item, report)))
    heights = [len(solvers) + 2 for solvers in panels.values()] or [1]
    figure = Figure(figsize=(7, 0.45 * sum(heights) + 0.5), layout="constrained")
    if report.settings["simulated"]:
        figure.suptitle(SIMULATED.lower())
    grid = figure.add_gridspec(len(heights), height_ratios=heights)
    first: dict[tuple[str | None, str], Axes] = {}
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
        axes.set_yticks(
            range(len(solvers)), [printable(item["solver"]) for item, _ in solvers], parse_math=False
        )
        axes.use_sticky_edges = False
        axes.set_ylim(len(solvers) - 0.5, -0.5)
        axes.set_xlabel(FIGURES[name])
        axes.set_title(printable(heading), loc="left", parse_math=False)
        if place == 0:
            handles, labels = axes.get_legend_handles_labels()
            legend = dict(zip(labels, handles, strict=True))
            figure.legend(
                list(legend.values()), list(legend), loc="outside lower center", ncols=3, frameon=False
            )
    figure.savefig(path, dpi=130)

"""A benchmark in the terminal."""

from collections import defaultdict

from rich.console import Console

from stream_eval.bench.report import REPLAY, Report, Row, main_figure
from stream_eval.reports import wording as w
from stream_eval.reports.tables import TextGrid, plain, to_rich
from stream_eval.signals import signal_named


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
        console.print(
            to_rich(TextGrid(_heading(report.settings), header, list(map(_fold_cells, folds)), note))
        )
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
    return [
        item["solver"],
        item["evaluation"],
        w.number(item["balanced_accuracy"], ".3f"),
        w.number(item["sd"], ".3f"),
        w.span(interval, ".3f"),
        str(item["rows"]),
        str(item["failed"]),
    ]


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

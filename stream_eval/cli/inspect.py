"""`stream-eval inspect`: what a file or dataset holds, without scoring it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_eval.cli import common
from stream_eval.cli.common import argument, option, print_json
from stream_eval.text import printable

if TYPE_CHECKING:
    from stream_eval.datasets.dataset import Dataset
    from stream_eval.results import StreamSummary

LAST_DATE_S = 1e10  # later than any recording, and a date that every platform can print


def command(
    *,
    path: Path = argument("A zip, a folder or one file.", "PATH"),
    export: Path | None = option(
        "--export DIR", "Write a clean CSV file for each stream to this new folder."
    ),
    reading: common.Reading,
    json: bool = common.JSON,
) -> None:
    """Show what a file or dataset holds, and whether it follows the release convention."""
    from stream_eval.datasets.open import open_dataset
    from stream_eval.datasets.release import departures
    from stream_eval.datasets.survey import Export, survey

    files = Export(export) if export else None
    dataset = open_dataset(path, reading.options(first_eeg_channel=not export), any_device=True)
    streams, notices = survey(dataset, files)
    problems = departures(path, dataset)
    exported = [str(each) for each in files.paths.values()] if files else []
    if json:
        inferred = [
            {"file": name, "conclusion": each.conclusion, "reason": each.reason}
            for name, each in dataset.inferences
        ]
        found = {"streams": streams, "notices": notices, "inferred": inferred, "run": dataset.info}
        convention = {"followed": not problems, "departures": problems}
        print_json(found | {"convention": convention, "exported": exported})
        return
    _print_streams(streams)
    shown = {each.notice(name).text for name, each in dataset.inferences}
    lines = _inference_lines(dataset)
    lines += [f"{notice.level.capitalize()}: {notice.text}" for notice in notices if notice.text not in shown]
    lines.append(f"Release convention: {'not followed: ' + '; '.join(problems) if problems else 'followed'}.")
    if files:
        lines.append(f"Wrote {len(exported)} file(s) under {export}.")
    click.echo("\n".join(map(printable, ["", *lines])))


def _inference_lines(dataset: "Dataset") -> list[str]:
    """Files of which the same is said are listed together."""
    from stream_eval.formats.base import listed

    by_file: dict[str, list[str]] = {}
    for name, each in dataset.inferences:
        by_file.setdefault(name, []).append(f"  {each.conclusion}, because {each.reason}")
    files: dict[tuple[str, ...], list[str]] = {}
    for name, said in by_file.items():
        files.setdefault(tuple(dict.fromkeys(said)), []).append(name)
    lines = [line for said, names in files.items() for line in (f"In {listed(names)}:", *said)]
    return [*lines, ""] if lines else []


def _print_streams(streams: "list[StreamSummary]") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from stream_eval.reports.tables import plain

    table = Table(Column("Stream", overflow="fold"), box=None, pad_edge=False, collapse_padding=True)
    for title in ("Unit", "Samples", "Hz", "Start (UTC)", "Length", "Lost"):
        is_text = title in ("Unit", "Start (UTC)")
        table.add_column(title, justify="left" if is_text else "right", overflow="fold", no_wrap=True)
    for each in streams:
        name = "/".join(filter(None, (each.device, each.algorithm, each.signal, each.part)))
        name += f" ({len(each.channels)} ch)" if len(each.channels) > 1 else ""
        rate = "" if each.rate_hz is None else f"{each.rate_hz:.2f}"
        lost = f"{each.lost:,}" if each.lost else ""
        table.add_row(*map(plain, (name, each.unit[:10], f"{each.samples:,}", rate, *_span(each), lost)))
    Console().print(table)


def _span(stream: "StreamSummary") -> tuple[str, str]:
    if stream.start is None or stream.end is None:
        return "", ""
    minutes, seconds = divmod(round(stream.end - stream.start), 60)
    length = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if stream.clock == "own" or not LAST_DATE_S / 100 < stream.start < LAST_DATE_S:
        return f"{stream.start:.1f} s, no date", length
    return f"{datetime.fromtimestamp(stream.start, UTC):%Y-%m-%d %H:%M:%S}", length

"""`stream-eval inspect`."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_eval.cli.common import Json, print_json
from stream_eval.cli.reading import DeviceOption, Read, Timezone, read_options
from stream_eval.text import printable

if TYPE_CHECKING:
    from stream_eval.datasets.dataset import Dataset
    from stream_eval.results import StreamSummary

LAST_DATE_S = 1e10  # later than any recording, and a date that every platform can print


def command(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A zip, a folder or one file.")],
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a clean CSV file for each stream to this new folder."),
    ] = None,
    device: DeviceOption = None,
    timezone: Timezone = None,
    read: Read = None,
    json: Json = False,
) -> None:
    """Show what a file or dataset holds, and whether it follows the release convention."""
    from stream_eval.datasets.open import open_dataset
    from stream_eval.datasets.release import departures
    from stream_eval.datasets.survey import Export, survey

    files = Export(export) if export else None
    options = replace(read_options(device, timezone, read), first_eeg_channel=not export)
    dataset = open_dataset(path, options, any_device=True)
    streams, notices = survey(dataset, files)
    problems = departures(path, dataset)
    exported = [str(each) for each in files.paths.values()] if files else []
    if json:
        convention = {"followed": not problems, "departures": problems}
        print_json(
            {
                "streams": streams,
                "notices": notices,
                "inferred": [
                    {"file": name, "conclusion": each.conclusion, "reason": each.reason}
                    for name, each in dataset.inferences
                ],
                "run": dataset.info,
                "convention": convention,
                "exported": exported,
            }
        )
        return
    _print_streams(streams)
    shown = {each.notice(name).text for name, each in dataset.inferences}
    lines = _inference_lines(dataset)
    lines += [f"{notice.level.capitalize()}: {notice.text}" for notice in notices if notice.text not in shown]
    lines.append(f"Release convention: {'not followed: ' + '; '.join(problems) if problems else 'followed'}.")
    if files:
        lines.append(f"Wrote {len(exported)} file(s) under {export}.")
    typer.echo("\n".join(map(printable, ["", *lines])))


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
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, collapse_padding=True)
    for title in ("Stream", "Unit", "Samples", "Hz", "Start (UTC)", "Length", "Lost"):
        left = title in ("Stream", "Unit", "Start (UTC)")
        table.add_column(
            title, justify="left" if left else "right", overflow="fold", no_wrap=title != "Stream"
        )
    for each in streams:
        name = "/".join(filter(None, (each.device, each.algorithm, each.signal, each.part)))
        name += f" ({len(each.channels)} ch)" if len(each.channels) > 1 else ""
        rate = "" if each.rate_hz is None else f"{each.rate_hz:.2f}"
        cells = (
            name,
            each.unit[:10],
            f"{each.samples:,}",
            rate,
            *_span(each),
            f"{each.lost:,}" if each.lost else "",
        )
        table.add_row(*(Text(printable(cell)) for cell in cells))
    Console().print(table)


def _span(stream: "StreamSummary") -> tuple[str, str]:
    if stream.start is None or stream.end is None:
        return "", ""
    minutes, seconds = divmod(round(stream.end - stream.start), 60)
    length = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if stream.clock == "own" or not LAST_DATE_S / 100 < stream.start < LAST_DATE_S:
        return f"{stream.start:.1f} s, no date", length
    return f"{datetime.fromtimestamp(stream.start, UTC):%Y-%m-%d %H:%M:%S}", length

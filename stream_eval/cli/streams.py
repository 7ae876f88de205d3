"""`stream-eval streams`: the streams and devices in reach, and the command that reads them."""

from typing import TYPE_CHECKING, Any

from stream_eval.cli import common
from stream_eval.cli.common import option, print_json, repeatable
from stream_eval.text import printable

if TYPE_CHECKING:
    from stream_eval.sources.lsl.discover import Found

MAX_RATE_ERROR = 0.2  # A few seconds measure a rate far better than this.


def command(
    listen: float = option("--listen", "Seconds to listen to each stream.", 3.0, min=1, max=120),
    search: list[str] = repeatable(
        "--search KIND",
        "Also look for devices to connect to directly: emotibit (broadcasts on your networks), "
        "ble (scans Bluetooth) or brainflow (lists dongles).",
    ),
    json: bool = common.JSON,
) -> None:
    """List the LSL streams on the network, and devices if asked, with the `live` command that reads them."""
    from stream_eval.engine import run_loop
    from stream_eval.network import liblsl
    from stream_eval.sources.address import search_all
    from stream_eval.sources.lsl.discover import advise, survey

    devices, problems = run_loop(search_all(search))
    with liblsl.quiet():
        found = survey(listen)
    advice, commands = advise(found, devices, searched=bool(search))
    streams = _rows(found)
    if json:
        seen = {"streams": streams, "devices": devices, "problems": problems}
        print_json(seen | {"advice": advice, "commands": commands})
        return
    if streams:
        _print_table(streams)
    lines = [f"{each.address}  {each.title}. {each.problem}".rstrip() for each in devices]
    lines += [*problems, advice, *(f"  {each}" for each in commands)]
    print(*map(printable, lines), sep="\n")


def _rows(found: "list[Found]") -> list[dict[str, Any]]:
    streams: list[dict[str, Any]] = []
    for each in found:
        info, problem = each.info, each.problem
        if info.rate_hz and not problem and not each.samples:
            problem = "It is silent."
        elif info.rate_hz and each.rate_hz and abs(each.rate_hz / info.rate_hz - 1) > MAX_RATE_ERROR:
            problem = f"{problem} It declares {info.rate_hz:g} Hz and sends {each.rate_hz:.1f}.".strip()
        streams.append(
            {
                "name": info.name,
                "type": info.type,
                "source_id": info.source_id,
                "hostname": info.hostname,
                "channels": info.channel_count,
                "declared_hz": info.rate_hz,
                "rate_hz": each.rate_hz,
                "jitter_ms": each.jitter_ms,
                "samples": each.samples,
                "role": ", ".join(each.signals),
                "problem": problem,
            }
        )
    return streams


def _print_table(streams: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    figures = {"channels": "g", "declared_hz": "g", "rate_hz": ".1f", "jitter_ms": ".1f"}
    numbers = (Column(name, justify="right") for name in ("Ch", "Declared Hz", "Rate Hz", "Jitter ms"))
    names = (Column(name, overflow="fold") for name in ("Stream", "Source id", "Role"))
    table = Table(*names, *numbers, box=None, pad_edge=False)
    for row in streams:
        table.add_row(
            *(printable(str(row[key])) for key in ("name", "source_id", "role")),
            *("-" if row[key] is None else format(row[key], form) for key, form in figures.items()),
        )
    Console(markup=False, highlight=False, emoji=False).print(table, "")
    for row in streams:
        if row["problem"]:
            print(printable(f"{row['name']} on {row['hostname']}: {row['problem']}"))

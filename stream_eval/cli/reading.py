"""Options of every command that reads a dataset."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from stream_eval.datasets.dataset import ReadOptions

DeviceOption = Annotated[
    str | None,
    typer.Option("--device", metavar="NAME", help="The device under test. Default: the EmotiBit."),
]
ReferenceOption = Annotated[
    str | None,
    typer.Option("--reference", metavar="NAME", help="The one reference. Default: every other device."),
]
Timezone = Annotated[
    str | None,
    typer.Option(
        "--timezone",
        metavar="ZONE",
        help="Zone of times that name none, such as Europe/Berlin. Default: what the data shows, or UTC.",
    ),
]
Read = Annotated[
    list[str] | None,
    typer.Option(
        "--read",
        metavar="[FILE:]KEY=VALUE",
        help="Settle what a file leaves open: COLUMN=SIGNAL, COLUMN=eda[nS], time=COLUMN, "
        "time_unit=ms, date_order=dmy, date=2025-01-31, rate=250, ecg=0, decimal=comma, "
        "encoding=cp1251, sort=all, steps_clock=DEVICE, hr_from=ecg, damaged=salvage. Repeatable.",
    ),
]


def read_options(
    device: str | None = None,
    timezone: str | None = None,
    read: list[str] | None = None,
    reference: str | None = None,
) -> "ReadOptions":
    from stream_eval.datasets.dataset import ReadOptions, answers

    return ReadOptions(device=device, timezone=timezone, hints=answers(read or ()), reference=reference)

"""The steps of a procedure, wherever they are filed, and whose clock they are on.

The evaluator takes steps on the clock of the device under test as the operator's labels, and steps on a
reference's clock as that reference's labels. A file beside a device is on that device's clock. A file that
lies apart is on the clock that `--read steps_clock=NAME` gives, or else on the one that fits it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from stream_eval.align.model import ZONE_S
from stream_eval.datasets import feeds
from stream_eval.datasets.contents import Item, open_file
from stream_eval.datasets.dataset import ReadOptions
from stream_eval.datasets.devices import device_named, senses
from stream_eval.errors import InputError
from stream_eval.events import OPERATOR, Chunk, Notice
from stream_eval.formats.base import ANNOTATIONS
from stream_eval.results import Result

CLOCK_ASSUMED = "steps-clock-assumed"
CLOCK_MATTERS_S = 5.0  # clocks that differ by less move no step by a whole epoch


def refile(
    devices: dict[str, list[Item]], device: str, references: list[str], told: str | None
) -> list[Notice]:
    """Move the steps in `devices` to the device whose clock they are on. `told` is the user's answer."""
    labelled = [name for name, items in devices.items() if any(map(_has_labels, items))]
    sensors = [name for name in (device, *references) if senses(devices[name])]

    def is_loose(name: str, item: Item) -> bool:
        if name != device:
            return not senses(devices[name]) or bool(told and item.reading.steps)
        # Where the true labels are elsewhere, the device's own are its predictions.
        return item.reading.role == "reference" or (item.reading.steps and labelled == [device])

    found = [(name, item) for name in labelled for item in devices[name] if _has_labels(item)]
    found = [each for each in found if is_loose(*each) and senses(devices[device])]
    if len({name for name, _ in found}) != 1 or not set(sensors) - {device}:
        # With no other reference, or with several raters, labels are references in their own right.
        found = [(name, item) for name, item in found if name == device and item.reading.role == "reference"]
        _move(devices, found, ANNOTATIONS)
        return []
    filed, item = found[0]
    if told or filed == device or item.reading.origin == "recording":
        clock = device_named(sensors, told, "--read steps_clock=") if told else device
        _move(devices, found, OPERATOR if clock == device else clock)
        return []
    dated = {
        name: start for name in sensors if (start := feeds.began(devices[name])) and start.clock == "unix"
    }
    if not dated:
        raise InputError(
            f"{item.file.name} gives its steps by the clock, but no device's times have a date. "
            "Write the steps in seconds from the device's first sample."
        )
    first = (feeds.start_of([item.reading.events()]) or feeds.Start(0.0, "own")).t
    if item.reading.origin == "midnight":
        first += feeds.place(item, next(iter(dated.values())), None).shift_s
    # Clocks a zone apart are told by which recording began nearest. Otherwise the device comes first.
    nearest_s = min(abs(start.t - first) for start in dated.values())
    clock = next(name for name, start in dated.items() if abs(start.t - first) < nearest_s + ZONE_S / 2)
    _move(devices, found, OPERATOR if clock == device else clock)
    text = f"{item.file.name}: the steps are taken to be on {clock}'s clock."
    return [Notice(f"{text} For another's, give --read steps_clock=NAME.", code=CLOCK_ASSUMED)]


def _has_labels(item: Item) -> bool:
    return any(stream.signal == "labels" for stream in item.reading.streams)


def _move(devices: dict[str, list[Item]], found: list[tuple[str, Item]], owner: str) -> None:
    for name, item in found:
        devices[name].remove(item)
        # With a clock of their own, relative times count from their new owner's first sample.
        counted = replace(item.reading, origin="own" if owner != OPERATOR else "recording")
        moved = item.reading.origin == "recording" and owner != ANNOTATIONS
        devices.setdefault(owner, []).append(replace(item, reading=counted) if moved else item)
        if not devices[name]:
            del devices[name]


def require_a_clear_clock(result: Result) -> None:
    """Ask whose clock the steps are on, if that was assumed and either of two clocks could be meant."""
    if result.run.run_id or not any(notice.code == CLOCK_ASSUMED for notice in result.notices):
        return  # a recording's journal cannot be given another answer
    for pairing in result.pairings:
        apart_s, span = abs(pairing.alignment.offset_s or 0.0), pairing.span
        if span and CLOCK_MATTERS_S < apart_s < span[1] - span[0]:
            raise InputError(
                f"The clocks of {pairing.device} and {pairing.reference} are {apart_s:,.0f} s apart, and the "
                f"steps could be on either. Say which with --read steps_clock={pairing.device} or "
                f"--read steps_clock={pairing.reference}."
            )


def read_steps(path: Path, start: feeds.Start | None, options: ReadOptions) -> Chunk:
    """Read the steps in one file, as labels on the stamps of the device whose recording began at `start`."""
    contents = open_file(path, options, None)
    if not (item := next(filter(_has_labels, contents.items), None)):
        raise InputError(
            f"{path} lists no steps. It needs a column of labels, and a start and an end in two columns or "
            "in two rows."
        )
    placed = feeds.place(item, start, contents.zone)
    parts = [e for e in item.reading.events() if isinstance(e, Chunk) and e.stream.signal == "labels"]
    stream = replace(parts[0].stream, clock=placed.clock or parts[0].stream.clock)
    t, labels = np.concatenate([each.t for each in parts]), np.concatenate([each.v for each in parts])
    return Chunk(stream, t + placed.shift_s, labels)

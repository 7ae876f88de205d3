"""The OpenBCI GUI's text files, in all three layouts."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Floats, Stream
from stream_eval.formats.base import EPOCH_S, Context, Inference, Reading, Skips
from stream_eval.formats.ecg_channel import find_ecg
from stream_eval.formats.table.quantities import marker_channel
from stream_eval.formats.table.rows import Rows, Table, below, read_rows
from stream_eval.formats.table.streams import Pick, TimedValues, table_reading
from stream_eval.formats.table.timing import counted, find_timing
from stream_eval.streams.timing.leaps import usual_pace_s
from stream_eval.streams.timing.rows import PacketCounter

COUNTING_SHARE = 0.6  # the first column is a counter if this share of its rows follows the row before
BOARDS = {4: ("ganglion", 200.0), 8: ("cyton", 250.0), 16: ("cyton", 125.0)}  # the key counts the channels


def read(table: Table, context: Context) -> list[Reading] | None:
    preamble = "\n".join(" ".join(row) for row in table.layout.preamble)
    keys = table.keys

    def numbered(pattern: str) -> list[int]:
        found = {int(m[1]): i for i, key in enumerate(keys) if (m := re.fullmatch(pattern, key))}
        return [found[number] for number in sorted(found)]

    exg, acc = numbered(r"e[xe]gchannel(\d{1,3})"), numbered(r"accelchannel(\d{1,3})")
    declared = re.search(r"Number of channels = ([1-9]\d?)", preamble)
    if not exg and "OpenBCI" in preamble and (count := int(declared[1]) if declared else _channels(table)):
        exg = list(range(1, count + 1))
        acc = [i for i in range(exg[-1] + 1, exg[-1] + 4) if i < len(keys)]
        if exg[-1] >= len(keys):
            raise InputError(
                f"{table.file.name} has fewer columns than its {count} channels. Export it again."
            )
    if not exg:
        return None
    # The oldest layout has only the time of day. Just before midnight, the name may be of the day before.
    if day := re.search(r"OpenBCI-RAW-(20\d\d-\d\d-\d\d)_(?!23-5)", table.file.name):
        context = context.assuming(date=day[1])
    rate = re.search(r"Sample Rate = ([1-9]\d{0,4}(\.\d+)?)", preamble)
    return [board(table, context, exg, acc, table.column("markerchannel"), float(rate[1]) if rate else 0.0)]


def _channels(table: Table) -> int:
    """Count the channels, which come after a counter and before three columns of motion and the times."""
    numbers = table.sample.numbers
    times = (i for i in numbers if not table.is_numeric(i) or np.any(numbers[i] > EPOCH_S[0]))
    count = next(times, len(numbers)) - 4
    return count if count in BOARDS else 0


def board(
    table: Table, context: Context, exg: Sequence[int], acc: Sequence[int], marker: int | None, rate_hz: float
) -> Reading:
    """Read a table of an OpenBCI board's rows, whichever program wrote it."""
    file = table.file
    first = int(np.isfinite(table.sample.numbers[exg[0]]).argmax())
    if not table.sample.block(exg)[first].any():  # the GUI starts with a row of zeros
        table = below(table, first)
    timing = find_timing(table, context, ["eeg"])
    device, usual_hz = BOARDS.get(len(exg), ("openbci", 0.0))
    rate_hz = float(context.settings.get("rate", 0)) or rate_hz
    if timing is None and not rate_hz:
        raise InputError(f"{file.name} has no timestamps. Give its rate with {file.answer('rate', 'HZ')}.")
    timing = timing or counted(rate_hz)
    if not rate_hz:  # the board's usual rate, unless the stamps show that it was set to another
        seen_hz = measured_hz(timing.of(table))
        rate_hz = usual_hz if not seen_hz or 0.75 < usual_hz / seen_hz < 1.33 else 0.0

    def stream(signal: str, channels: tuple[str, ...], unit: str) -> Stream:
        return Stream(device, signal, channels=channels, unit=unit, rate_hz=rate_hz, stamps="arrival")

    blocks = (rows.block(exg) for rows in read_rows(table, exg, (), Skips(file.name)))
    ecg, notices = find_ecg(blocks, len(exg), rate_hz or 250.0, context, file.name)
    picks = [Pick(stream("eeg", tuple(f"EXG {i}" for i in range(len(exg))), "uV"), tuple(exg))]
    if ecg is not None:
        reason = "--read says so" if "ecg" in context.settings else "it has the clearest heartbeat"
        said = Inference(f"channel {ecg} is the ECG", reason)
        picks.append(Pick(stream("ecg", (f"EXG {ecg}",), "uV"), (exg[ecg],), inferences=(said,)))
    if len(acc) == 3 and (share := float(np.nan_to_num(table.sample.block(acc)).any(axis=1).mean())):
        # Older files have a reading in one row of ten. Newer ones repeat it in the others.
        motion = replace(stream("acc", ("x", "y", "z"), "g"), rate_hz=rate_hz if share > 0.5 else 0.0)
        picks.append(Pick(motion, tuple(acc), _without_zero_rows))
    counter = _counter(table.sample.numbers[0]) if timing.columns else None
    picks = [replace(pick, counter=counter) if pick.stream.rate_hz else pick for pick in picks]
    if marker is not None:
        picks.append(marker_channel(device, marker))
    reading = table_reading(table, timing, picks, context)
    # Markers are rare, so nobody is asked to wait for them.
    streams = tuple(each for each in reading.streams if each.signal != "markers")
    return replace(reading, streams=streams, device=device, layout="board", notices=tuple(notices))


def measured_hz(t: Floats) -> float:
    """Measure the rows in a second, even if their stamps come in bursts. It is 0 if they do not show it."""
    pace_s = usual_pace_s(np.sort(t[np.isfinite(t)]))
    return 1 / pace_s if pace_s else 0.0


def _counter(counts: Floats) -> PacketCounter | None:
    """A Cyton numbers its samples up to 255, and with a Daisy it does so in twos.

    A count that always starts again sooner is believed, or each of its rounds would seem to have lost some.
    """
    for increment in (1, 2):
        if len(counts) > 1 and np.mean(np.diff(counts) % 256 == increment) > COUNTING_SHARE:
            least, most = np.nanmin(counts), np.nanmax(counts)
            wraps_at = int(most - least) + increment if (np.diff(counts) < 0).any() else 256
            return PacketCounter(wraps_at, increment) if 200 < most < 256 else None
    return None


def _without_zero_rows(t: Floats, v: Floats, rows: Rows) -> TimedValues:
    empty = (v[:, 0] == 0) & (v[:, 1] == 0) & (v[:, 2] == 0)
    return (np.where(empty, np.nan, t) if empty.any() else t), v

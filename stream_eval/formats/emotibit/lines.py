"""Raw EmotiBit lines as columns. A line is `ms,number,length,TAG,version,reliability,payload...`."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_eval.events import Floats

Ints: TypeAlias = NDArray[np.int64]

HEADER_FIELDS = 6
MS_WRAP = 2**32
NUMBER_WRAP = 2**16
READ_FIELDS = 3  # only so many of the header's fields are parsed; all six would double the cost
SPARE_FIELDS = 1  # more numbers than this after a payload are the next packet, its newline lost
_COMMA, _NEWLINE = b",\n"
_FIELD_PER_LINE = bytes.maketrans(b",", b"\n")
_UPPER = np.frombuffer(bytes(range(256)).upper(), dtype=np.uint8).astype(np.uint16)
_HEADER = re.compile(rb"\d{1,10}, ?\d+, ?\d+, ?[A-Za-z][A-Za-z0-9%+-], ?\d+, ?\d+(,|$)")
AHEAD_MS = 2_000  # neighbouring lines of real files are up to 0.6 s apart
BREAK_MS = 15_000  # this is more than a skin response is backdated, and less than a reboot takes
WITNESSES = 3  # most of this many following lines must bear a jump out
FIRST_WITNESS_MS = 60_000  # the first line has nothing before it to be checked against
WINDOW = 32_768  # so many lines are looked at at once, so that a file full of jumps takes linear time

Break = Literal["", "start", "dropout", "reboot"]


def looks_raw(head: bytes) -> bool:
    """Tell whether the start of a file or message is mostly raw packets."""
    lines = [line for line in head.removeprefix(codecs.BOM_UTF8).splitlines() if line.strip(b",; \t")]
    packets = sum(bool(_HEADER.match(line)) for line in lines)
    return packets > 0 and 2 * packets >= len(lines)


def tag_id(code: str) -> int:
    return int.from_bytes(code.encode())


def tag_table(codes: Iterable[str]) -> NDArray[np.bool_]:
    """Make a table that says, for each tag id, whether the tag is among `codes`."""
    table = np.zeros(2**16, dtype=bool)
    table[[tag_id(code) for code in codes]] = True
    return table


@dataclass(frozen=True, slots=True)
class Lines:
    """The sound lines of the wanted tags in one block, one row each."""

    block: bytes
    start: Ints
    end: Ints
    line: Ints
    """This is each row's place among all the block's lines, counted from 0."""
    tag: NDArray[np.uint16]
    ms: Ints
    number: Ints
    length: Ints
    payload_at: Ints
    """Each row's payload starts at this place in `numbers`."""
    numbers: Floats
    damaged: Ints
    """The lines at these places could not be read."""
    total: int

    def samples(self, rows: Ints) -> Floats:
        """Give the payloads of these rows, end to end."""
        return self.numbers.take(spans(self.payload_at.take(rows), self.length.take(rows)))

    def fields(self, row: int) -> list[str]:
        """Give the payload of one row, as text."""
        text = self.block[self.start[row] : self.end[row]].decode(errors="replace")
        return text.rstrip("\r, ").split(",")[HEADER_FIELDS:]


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Join the ranges `start ... start + length - 1` end to end."""
    before = lengths.cumsum() - lengths
    places: Ints = (starts - before).repeat(lengths)
    return places + np.arange(len(places))


def split(block: bytes, numeric: NDArray[np.bool_], textual: NDArray[np.bool_]) -> Lines:
    """Read whole lines. Those whose tag is in neither table are only checked for a header."""
    # Commas and newlines end the fields, which shows where each line and its tag lie.
    data = np.frombuffer(block, dtype=np.uint8)
    newline = data == _NEWLINE
    ends = np.flatnonzero((data == _COMMA) | newline)
    last = np.flatnonzero(newline.take(ends))
    first = np.concatenate(([0], last[:-1] + 1))[: len(last)]
    fields, end = last - first + 1, ends.take(last)
    start = np.concatenate(([0], end[:-1] + 1))[: len(last)]
    tag_start, tag_end = ends.take(first + 2, mode="clip") + 1, ends.take(first + 3, mode="clip")
    headed = (fields >= HEADER_FIELDS) & (tag_end - tag_start == 2)
    headless = np.flatnonzero(~headed & (end - start > fields))  # a line of commas alone is no damage
    tag = _UPPER.take(data.take(tag_start, mode="clip")) << 8 | _UPPER.take(data.take(tag_end - 1))

    # The wanted lines are parsed in one call, each without its tag, version and reliability.
    line = np.flatnonzero(headed & (numeric | textual).take(tag))
    start, end, tag, payload_fields = (each.take(line) for each in (start, end, tag, fields - HEADER_FIELDS))
    payload_start = ends.take(first.take(line) + HEADER_FIELDS - 1) + 1
    edges = np.column_stack((start, tag_start.take(line), payload_start, end + 1)).ravel()
    kept = np.tile((False, True), len(edges) // 2).repeat(np.diff(edges, prepend=0))
    numbers = _numbers(bytes(data[: len(kept)][kept].data))

    # A line is sound if its header is in range and its payload is as long as the header says.
    fields_end = (payload_fields + READ_FIELDS).cumsum()
    payload_at = fields_end - payload_fields
    ms, number, length = (numbers.take(payload_at - back) for back in (3, 2, 1))
    sound = (ms >= 0) & (ms < MS_WRAP) & (number >= 0) & (number < NUMBER_WRAP)
    sound &= (length >= 0) & (length <= payload_fields)
    blanks = np.flatnonzero(~np.isfinite(numbers))
    next_blank = np.append(blanks, len(numbers))[blanks.searchsorted(payload_at)]
    spare = np.minimum(next_blank, fields_end) - payload_at - length
    sound &= textual.take(tag) | ((spare >= 0) & (spare <= SPARE_FIELDS))

    rows = sound & (length >= 1)
    return Lines(
        block,
        start=start[rows],
        end=end[rows],
        line=line[rows],
        tag=tag[rows].astype(np.uint16),
        ms=ms[rows].astype(np.int64),
        number=number[rows].astype(np.int64),
        length=length[rows].astype(np.int64),
        payload_at=payload_at[rows],
        numbers=numbers,
        damaged=np.concatenate((headless, line[~sound])),
        total=len(last),
    )


def _numbers(lines: bytes) -> Floats:
    """Parse every field as a number, or as NaN."""
    # The header row also keeps polars from taking the first bytes for a compressed file's signature.
    column = pl.read_csv(
        b"v\n" + lines.translate(_FIELD_PER_LINE, delete=b" \r"),
        schema={"v": pl.Float64},
        quote_char=None,
        ignore_errors=True,
    )
    return column.to_series().to_numpy()


@dataclass(frozen=True, slots=True)
class Stretch:
    """Consecutive rows whose times can be trusted."""

    first_row: int
    ms: Ints
    """These stamps are unwrapped."""
    now_ms: Ints
    """This is the latest time seen up to each row."""
    after: Break = ""


class Uptime:
    """Follows the millisecond counter through wraps, dropouts, reboots and wild values."""

    def __init__(self) -> None:
        self._now_ms: int | None = None
        self.wild: list[int] = []
        """No witness bore out the time of these rows of the last call."""
        self.decided = 0
        """The last call dealt with this many rows. The rest wait for witnesses, so offer them again."""

    def follow(self, stamps: Ints, final: bool) -> Iterator[Stretch]:
        self.wild, self.decided = [], 0
        while (row := self.decided) < len(stamps):
            now = self._now_ms
            base = int(stamps[row]) if now is None else now
            ms = base + (stamps[row : row + WINDOW] - base + MS_WRAP // 2) % MS_WRAP - MS_WRAP // 2
            latest = np.maximum.accumulate(np.concatenate(([base], ms)))
            leap_ms = ms - latest[:-1]
            jumps = np.flatnonzero((leap_ms > AHEAD_MS) | (leap_ms < -BREAK_MS))
            steady = 0 if now is None else int(jumps[0]) if len(jumps) else len(ms)
            if steady:
                self._now_ms = int(latest[steady])
                self.decided += steady
                yield Stretch(row, ms[:steady], latest[1 : steady + 1])
                continue
            if len(ms) <= WITNESSES and not final:
                return
            self.decided += 1
            if not self._borne_out(int(ms[0]), ms[1 : 1 + WITNESSES]):
                self.wild.append(row)
                continue
            after: Break = "start" if now is None else "reboot" if leap_ms[0] < 0 else ""
            after = after or ("dropout" if leap_ms[0] > BREAK_MS else "")
            alone = stamps[row : row + 1] if after == "reboot" else ms[:1]
            self._now_ms = int(alone[0])
            yield Stretch(row, alone, alone, after)

    def _borne_out(self, ms: int, witnesses: Ints) -> bool:
        now = self._now_ms
        if not len(witnesses):
            return now is None or 0 < ms - now <= BREAK_MS
        if now is None:
            near = witnesses < ms + FIRST_WITNESS_MS
        else:
            near = np.abs(witnesses - ms) < np.abs(witnesses - now)
        return 2 * int(np.count_nonzero(near & (witnesses >= ms - AHEAD_MS))) >= len(witnesses)

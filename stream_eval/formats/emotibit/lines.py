"""Raw EmotiBit lines as columns. A line is `ms,number,length,TAG,version,reliability,payload...`."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_eval.events import Floats

Ints: TypeAlias = NDArray[np.int64]

HEADER_FIELDS = 6
MS_WRAP = 2**32
NUMBER_WRAP = 2**16
READ_FIELDS = 3  # of the header. Parsing the other three as well would double the cost
SPARE_FIELDS = 1  # more numbers than this after a payload are the next packet, its newline lost
_COMMA, _NEWLINE = b",\n"
_FIELD_PER_LINE = bytes.maketrans(b",", b"\n")
_UPPER = np.frombuffer(bytes(range(256)).upper(), dtype=np.uint8).astype(np.uint16)
_CUT = re.compile(rb"\x19(?![\r\n])")
_HEADER = re.compile(rb"\d{1,10}, ?\d+, ?\d+, ?[A-Za-z][A-Za-z0-9%+-], ?\d+, ?\d+(,|$)")


def looks_raw(head: bytes) -> bool:
    """Whether the start of a file or message is mostly raw packets."""
    lines = [line for line in head.removeprefix(codecs.BOM_UTF8).splitlines() if line.strip(b",; \t")]
    packets = sum(bool(_HEADER.match(line)) for line in lines)
    return packets > 0 and 2 * packets >= len(lines)


def with_cut_lines_ended(block: bytes) -> bytes:
    """A packet that overran the firmware's buffer ends in a mark, and perhaps with no newline."""
    return _CUT.sub(b"\x19\n", block) if b"\x19" in block else block


def tag_id(code: str) -> int:
    return int.from_bytes(code.encode())


def tag_table(codes: Iterable[str]) -> NDArray[np.bool_]:
    """Indexed by tag ids, it says which are among `codes`."""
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
    """The row's place among all the block's lines, from 0."""
    tag: NDArray[np.uint16]
    ms: Ints
    number: Ints
    length: Ints
    payload_at: Ints
    """Where the row's payload starts in `numbers`."""
    numbers: Floats
    damaged: Ints
    """The places of the lines that could not be read."""
    total: int

    def samples(self, rows: Ints) -> Floats:
        """The payloads of these rows, end to end."""
        return self.numbers.take(spans(self.payload_at.take(rows), self.length.take(rows)))

    def fields(self, row: int) -> list[str]:
        """The payload of one row, as text."""
        text = self.block[self.start[row] : self.end[row]].decode(errors="replace")
        return text.rstrip("\r, ").split(",")[HEADER_FIELDS:]


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The ranges `start ... start + length - 1`, end to end."""
    before = lengths.cumsum() - lengths
    places: Ints = (starts - before).repeat(lengths)
    return places + np.arange(len(places))


def split(block: bytes, numeric: NDArray[np.bool_], textual: NDArray[np.bool_]) -> Lines:
    """Read whole lines. Those whose tag is in neither table are only checked for a header."""
    data = np.frombuffer(block, dtype=np.uint8)
    headers = _find_headers(data, numeric | textual)
    numbers = _numbers(_read_fields(data, headers))

    payload_fields = headers.fields - HEADER_FIELDS
    fields_end = (payload_fields + READ_FIELDS).cumsum()
    payload_at = fields_end - payload_fields
    ms, number, length = (numbers.take(payload_at - back) for back in (3, 2, 1))
    sound = (ms >= 0) & (ms < MS_WRAP) & (number >= 0) & (number < NUMBER_WRAP)
    sound &= (length >= 0) & (length <= payload_fields)
    blanks = np.flatnonzero(~np.isfinite(numbers))
    next_blank = np.append(blanks, len(numbers))[blanks.searchsorted(payload_at)]
    spare = np.minimum(next_blank, fields_end) - payload_at - length
    sound &= textual.take(headers.tag) | ((spare >= 0) & (spare <= SPARE_FIELDS))

    rows = sound & (length >= 1)
    return Lines(
        block,
        start=headers.start[rows],
        end=headers.end[rows],
        line=headers.line[rows],
        tag=headers.tag[rows],
        ms=ms[rows].astype(np.int64),
        number=number[rows].astype(np.int64),
        length=length[rows].astype(np.int64),
        payload_at=payload_at[rows],
        numbers=numbers,
        damaged=np.concatenate((headers.headless, headers.line[~sound])),
        total=headers.total,
    )


class _Headers(NamedTuple):
    """The headers of the wanted lines. Places are those of bytes in the block."""

    line: Ints
    tag: NDArray[np.uint16]
    fields: Ints
    start: Ints
    tag_start: Ints
    payload_start: Ints
    end: Ints
    headless: Ints
    """The lines that have no header, and more than commas."""
    total: int


def _find_headers(data: NDArray[np.uint8], wanted: NDArray[np.bool_]) -> _Headers:
    newline = data == _NEWLINE
    ends = np.flatnonzero((data == _COMMA) | newline)  # of every field
    last = np.flatnonzero(newline.take(ends))
    first = np.concatenate(([0], last[:-1] + 1))[: len(last)]
    fields, end = last - first + 1, ends.take(last)
    start = np.concatenate(([0], end[:-1] + 1))[: len(last)]
    tag_start = ends.take(first + 2, mode="clip") + 1
    tag_end = ends.take(first + 3, mode="clip")
    headed = (fields >= HEADER_FIELDS) & (tag_end - tag_start == 2)
    tag = _UPPER.take(data.take(tag_start, mode="clip")) << 8 | _UPPER.take(data.take(tag_end - 1))
    line = np.flatnonzero(headed & wanted.take(tag))
    return _Headers(
        line=line,
        tag=tag.take(line).astype(np.uint16),
        fields=fields.take(line),
        start=start.take(line),
        tag_start=tag_start.take(line),
        payload_start=ends.take(first.take(line) + HEADER_FIELDS - 1) + 1,
        end=end.take(line),
        headless=np.flatnonzero(~headed & (end - start > fields)),
        total=len(last),
    )


def _read_fields(data: NDArray[np.uint8], headers: _Headers) -> bytes:
    """The wanted lines, each without its tag, version and reliability."""
    edges = np.column_stack(
        (headers.start, headers.tag_start, headers.payload_start, headers.end + 1)
    ).ravel()
    kept = np.tile((False, True), len(edges) // 2).repeat(np.diff(edges, prepend=0))
    return bytes(data[: len(kept)][kept].data)


def _numbers(lines: bytes) -> Floats:
    """Every field as a number, or NaN."""
    # The header row also keeps polars from taking the first bytes for a compressed file's signature.
    column = pl.read_csv(
        b"v\n" + lines.translate(_FIELD_PER_LINE, delete=b" \r"),
        schema={"v": pl.Float64},
        quote_char=None,
        ignore_errors=True,
    )
    return column.to_series().to_numpy()

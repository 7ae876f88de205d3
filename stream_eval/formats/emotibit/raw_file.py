"""The file on an EmotiBit's SD card."""

import re
from collections.abc import Iterator
from dataclasses import replace

from stream_eval.events import Chunk, Event, Notice, Packets
from stream_eval.formats.base import EMOTIBIT, Context, Reading
from stream_eval.formats.emotibit.decoder import Decoder, looks_raw
from stream_eval.formats.emotibit.tags import RAW_LAYOUT
from stream_eval.formats.files import File

BLOCK_BYTES = 2**20  # three minutes; decoding takes many times a block's size in memory
_SAVED_AGAIN = re.compile(rb'(?m)^"?\d+([;\t] ?|, |"[,;\t]")\d+\1\d+\1[A-Z]')  # by a spreadsheet, say


class _Blocks:
    """A file's lines as the device sent them. A second reader is opened only to look far ahead."""

    def __init__(self, file: File, separator: bytes) -> None:
        self._file, self._separator = file, separator
        self._given = 0
        self._ahead = enumerate(replace(file).blocks(BLOCK_BYTES))  # of a copy, which has its own progress

    def __iter__(self) -> Iterator[bytes]:
        for block in self._file.blocks(BLOCK_BYTES):
            self._given += 1
            yield _as_sent(block, self._separator)

    def later(self) -> Iterator[bytes]:
        """Give the blocks that have been neither given nor looked at."""
        return (_as_sent(block, self._separator) for place, block in self._ahead if place >= self._given)


def read(file: File, context: Context) -> list[Reading] | None:
    head = next(file.blocks(2**13), b"")
    saved = _SAVED_AGAIN.search(head)
    separator = saved[1] if saved else b""
    if not looks_raw(_as_sent(head, separator)):
        return None

    def batches() -> Iterator[list[Event]]:
        blocks = _Blocks(file, separator)
        decoder = Decoder(EMOTIBIT, context.zone, context.signals, blocks.later)
        for block in blocks:
            # The decoder reports a last line with no end, which may have been cut in mid-number.
            if context.packets and block.endswith(b"\n"):
                yield [Packets(EMOTIBIT, block)]
            yield decoder.feed(block)
        yield decoder.flush()

    def events() -> Iterator[Event]:
        announced = False
        for batch in batches():
            if not announced:
                first = {event.stream: event[:0] for event in batch if isinstance(event, Chunk)}
                announced = bool(first)
                yield from first.values()
            for event in batch:
                yield (
                    replace(event, text=f"{file.name}: {event.text}") if isinstance(event, Notice) else event
                )

    return [Reading(events, device=EMOTIBIT, layout=RAW_LAYOUT, local_time=True)]


def _as_sent(lines: bytes, separator: bytes) -> bytes:
    if not separator:
        return lines
    points = lines if b"," in separator else lines.replace(b",", b".")
    return points.replace(separator, b",").replace(b'"', b"")

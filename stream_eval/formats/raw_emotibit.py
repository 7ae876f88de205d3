"""The file on an EmotiBit's SD card."""

from collections.abc import Iterator
from dataclasses import replace

from stream_eval.events import Chunk, Event, Notice, Packets
from stream_eval.formats.base import EMOTIBIT, Context, Reading
from stream_eval.formats.emotibit import Decoder, looks_raw
from stream_eval.formats.files import File

LAYOUT = "raw packets"
BLOCK_BYTES = 2**20  # three minutes; decoding takes many times a block's size in memory


def read(file: File, context: Context) -> list[Reading] | None:
    if not looks_raw(next(file.blocks(2**13), b"")):
        return None

    def batches() -> Iterator[list[Event]]:
        decoder = Decoder(EMOTIBIT, context.zone, context.signals)
        for block in file.blocks(BLOCK_BYTES):
            # The decoder reports a last line with no end, which may have been cut in mid-number.
            whole = context.packets and block.endswith(b"\n")
            yield [*([Packets(EMOTIBIT, block)] if whole else ()), *decoder.feed(block)]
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

    return [Reading(events, device=EMOTIBIT, layout=LAYOUT, local_time=True)]

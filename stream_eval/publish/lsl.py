"""Publishing over LSL: the device under test as the Oscilloscope would, all else describing itself."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any
from urllib.parse import quote, unquote

import msgspec
import numpy as np

from stream_eval.events import Chunk, Floats
from stream_eval.formats.messages.shapes import LSL_ELEMENT, Outlet, describe
from stream_eval.network import liblsl
from stream_eval.network.address import Address
from stream_eval.publish.serving import Serving

BURST_S = 0.103  # An EmotiBit sends a little over every 100 ms, and the Oscilloscope stamps on receipt.
SQUEEZE = 5e-4  # It pushes a sample at a time, so those of one burst are stamped microseconds apart.
WAIT_S = 0.1  # Waits are short, since Ctrl-C cannot interrupt liblsl.
LINGER_S = 0.5  # An inlet loses what it has not pulled when its outlet closes.


class OverLsl(Serving):
    @contextlib.asynccontextmanager
    async def opened(self, address: Address) -> AsyncIterator[None]:
        address.only(())
        prefix = unquote(address.location) or f"published-{uuid.uuid4().hex[:6]}"
        for name in self.names.values():
            self.addresses[name] = f"lsl://?source_id={quote(f'{prefix}-{name}', safe='')}"
        self._outlets = {
            name: await asyncio.to_thread(self._open, first, prefix) for name, first in self.firsts.items()
        }
        self.heard = self._await_consumers
        try:
            yield
        finally:
            # Closing an outlet takes 25 ms or more, so they all close at once.
            with ThreadPoolExecutor(len(self._outlets)) as pool:
                await asyncio.to_thread(list, pool.map(list.clear, self._outlets.values()))

    def _open(self, first: Chunk, prefix: str) -> list[tuple[Any, int | None]]:
        """Gives each outlet of a stream with its channel. One that carries all the channels has None."""
        stream, width, lsl = first.stream, first.v.shape[1], liblsl.load()
        device = self.names[stream.device]
        source_id = f"{prefix}-{device}"
        if (tags := self.tags(first)) and all(tag.lsl_name for tag in tags):
            rate_hz = tags[0].rate_hz and (stream.rate_hz or tags[0].rate_hz)
            infos = [
                lsl.StreamInfo(tag.lsl_name, tag.lsl_type, 1, rate_hz, "float32", source_id) for tag in tags
            ]
            return [(lsl.StreamOutlet(info), channel) for channel, info in enumerate(infos)]
        kind = "string" if first.v.dtype == object else "double64"
        name = "_".join(filter(None, (device, stream.algorithm, stream.signal, stream.part)))
        info = lsl.StreamInfo(name, stream.signal, width, stream.rate_hz, kind, source_id)
        if len(stream.channels) == width:
            info.set_channel_labels(list(stream.channels))
        said = Outlet(device, stream.device == self.dataset.device, describe(stream))
        info.desc().append_child_value(LSL_ELEMENT, msgspec.json.encode(said).decode())
        return [(lsl.StreamOutlet(info), None)]

    async def _await_consumers(self) -> None:
        for outlet, _ in chain.from_iterable(self._outlets.values()):
            while not outlet.have_consumers():
                await asyncio.to_thread(outlet.wait_for_consumers, WAIT_S)

    async def send(self, chunks: Sequence[Chunk], now: float) -> None:
        for each in chunks:
            for outlet, channel in self._outlets[each.stream.name]:
                t, block = (each.t, each.v) if channel is None else (_in_bursts(each.t), each.v[:, [channel]])
                # The stamps go as a list, since an array of one would be taken for a single number.
                stamps = (t - liblsl.unix_minus_lsl_s()).tolist()
                outlet.push_chunk(block.tolist() if block.dtype == object else block, stamps)

    async def finish(self) -> None:
        await asyncio.sleep(LINGER_S)


def _in_bursts(t: Floats) -> Floats:
    due = np.ceil(t / BURST_S) * BURST_S
    return np.asarray(due + (t - due + BURST_S) * SQUEEZE)

"""Publishing over LSL: the device under test as the Oscilloscope would, all else describing itself."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

import msgspec
import numpy as np

from stream_eval.events import Chunk, Floats
from stream_eval.formats.emotibit.tags import tags_of
from stream_eval.formats.messages.shapes import LSL_ELEMENT, Outlet, describe
from stream_eval.network import liblsl
from stream_eval.network.address import Address
from stream_eval.publish.transport import Programme

BURST_S = 0.103  # An EmotiBit sends a little over every 100 ms, and the Oscilloscope stamps on receipt.
SQUEEZE = 5e-4  # It pushes a sample at a time, so those of one burst are stamped microseconds apart.
WAIT_S = 0.1  # Waits are short, since Ctrl-C cannot interrupt liblsl.
LINGER_S = 0.5  # An inlet loses what it has not pulled when its outlet closes.


@dataclass(frozen=True, slots=True)
class _Out:
    outlet: Any
    columns: slice
    bursts: bool


class LslTransport:
    def __init__(self, prefix: str, programme: Programme) -> None:
        self._lsl, self._programme = liblsl.load(), programme
        self._ids = {device: f"{prefix}-{name}" for device, name in programme.names.items()}
        self.addresses: Mapping[str, str] = {
            name: f"lsl://?source_id={quote(self._ids[device], safe='')}"
            for device, name in programme.names.items()
        }
        self._outs = {first.stream.name: self._open(first) for first in programme.firsts}

    def _open(self, first: Chunk) -> list[_Out]:
        stream, width, lsl = first.stream, first.v.shape[1], self._lsl
        source_id = self._ids[stream.device]
        tags = [tag for tag in tags_of(stream, width) if tag.lsl_name]
        if self._programme.is_emotibit(stream) and len(tags) == width:
            rates_hz = [tag.rate_hz and (stream.rate_hz or tag.rate_hz) for tag in tags]
            return [
                _Out(
                    lsl.StreamOutlet(lsl.StreamInfo(tag.lsl_name, tag.lsl_type, 1, hz, "float32", source_id)),
                    slice(column, column + 1),
                    bursts=True,
                )
                for column, (tag, hz) in enumerate(zip(tags, rates_hz, strict=True))
            ]
        device, kind = (
            self._programme.names[stream.device],
            "string" if first.v.dtype == object else "double64",
        )
        name = "_".join(filter(None, (device, stream.algorithm, stream.signal, stream.part)))
        info = lsl.StreamInfo(name, stream.signal, width, stream.rate_hz, kind, source_id)
        if len(stream.channels) == width:
            info.set_channel_labels(list(stream.channels))
        said = Outlet(device, stream.device == self._programme.device, describe(stream))
        info.desc().append_child_value(LSL_ELEMENT, msgspec.json.encode(said).decode())
        return [_Out(lsl.StreamOutlet(info), slice(None), bursts=False)]

    async def heard(self) -> None:
        for out in (out for outs in self._outs.values() for out in outs):
            while not out.outlet.have_consumers():
                await asyncio.to_thread(out.outlet.wait_for_consumers, WAIT_S)

    async def send(self, chunks: Sequence[Chunk], now: float) -> None:
        for each in chunks:
            for out in self._outs[each.stream.name]:
                stamps = (_in_bursts(each.t) if out.bursts else each.t) - liblsl.unix_minus_lsl_s()
                block = each.v[:, out.columns]
                # The stamps go as a list, since an array of one would be taken for a single number.
                out.outlet.push_chunk(block.tolist() if block.dtype == object else block, stamps.tolist())

    async def finish(self) -> None:
        await asyncio.sleep(LINGER_S)

    def close(self) -> None:
        """Closing an outlet takes 25 ms or more, so they all close at once."""
        with ThreadPoolExecutor(len(self._outs)) as pool:
            pool.map(list.clear, self._outs.values())


def _in_bursts(t: Floats) -> Floats:
    due = np.ceil(t / BURST_S) * BURST_S
    stamps: Floats = due + (t - due + BURST_S) * SQUEEZE
    return stamps


@contextlib.asynccontextmanager
async def open_transport(
    address: Address, programme: Programme, allow_network: bool
) -> AsyncIterator[LslTransport]:
    address.only(())
    liblsl.require_consent(allow_network)
    prefix = unquote(address.location) or f"published-{uuid.uuid4().hex[:6]}"
    transport = await asyncio.to_thread(LslTransport, prefix, programme)
    try:
        yield transport
    finally:
        await asyncio.to_thread(transport.close)

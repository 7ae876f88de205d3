"""Several emulated devices on one wearer."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from stream_eval.errors import InputError, import_extra
from stream_eval.publish.emulators.amplifier import Amplifier
from stream_eval.publish.emulators.cyton import Cyton
from stream_eval.publish.emulators.emotibit import EmotiBit
from stream_eval.publish.emulators.wearer import Wearer

DROPOUT_S = 12.0  # No link waits this long before it connects anew.


class Emulated(Protocol):
    in_range: bool


@dataclass(slots=True)
class Lab:
    wearer: Wearer
    devices: dict[str, Emulated] = field(default_factory=dict)
    addresses: dict[str, str] = field(default_factory=dict)
    """It has the address of each device, the EmotiBit's first."""

    async def play(self) -> None:
        """Returns when the simulation is over."""
        await asyncio.sleep(self.wearer.duration_s - self.wearer.now())

    async def drop_out(self, every_s: float, say: Callable[[str], None]) -> None:
        """Takes each device out of range in turn, until cancelled."""
        await asyncio.sleep(DROPOUT_S)
        for name, device in itertools.cycle(self.devices.items()):
            await asyncio.sleep(every_s - DROPOUT_S)
            device.in_range = False
            say(f"{name} is out of range for {DROPOUT_S:g} s.")
            await asyncio.sleep(DROPOUT_S)
            device.in_range = True


@contextlib.asynccontextmanager
async def emulate(
    wearer: Wearer, references: Sequence[str], emotibit_port: int = 0, ble_port: int = 0
) -> AsyncIterator[Lab]:
    """Runs an EmotiBit, with any of `h10`, `cyton` and `amplifier`. Port 0 is any free one."""
    lab = Lab(wearer)
    async with contextlib.AsyncExitStack() as stack:

        async def start(name: str, device: Emulated, serving: AbstractAsyncContextManager[object]) -> None:
            try:
                lab.devices[name], lab.addresses[name] = device, str(await stack.enter_async_context(serving))
            except OSError as error:
                raise InputError(f"The port of {name} is in use, perhaps by another emulator.") from error

        await start("emotibit", emotibit := EmotiBit(wearer), emotibit.serving(emotibit_port))
        if "h10" in references:
            import_extra("bumble", "demo")
            from stream_eval.publish.emulators.bluetooth import H10, VirtualLink

            virtual = VirtualLink()
            virtual.peripherals.append(h10 := H10(virtual.link, wearer))
            await start("h10", h10, virtual.serving(ble_port))
            lab.addresses["h10"] = f"ble://H10?virtual={lab.addresses['h10']}"
        for name, kind in (("cyton", Cyton), ("amplifier", Amplifier)):
            if name in references:
                await start(name, device := kind(wearer), device.serving())
        yield lab

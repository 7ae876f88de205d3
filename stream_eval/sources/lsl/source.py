"""The LSL streams that an address selects, as they appear, vanish and return.

Two threads serve a source, however many streams it has: one finds and opens outlets, one pulls.
"""

import asyncio
import itertools
import math
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import tzinfo
from typing import Any
from urllib.parse import unquote

import numpy as np

from stream_eval.events import Event, Notice, Stream, chunk
from stream_eval.formats.messages.lsl_roles import Info, Role, fits, read_info, roles
from stream_eval.formats.messages.shapes import slug
from stream_eval.network import liblsl
from stream_eval.network.address import Address
from stream_eval.sources.link import Link
from stream_eval.sources.lsl.inlet import Inlet
from stream_eval.sources.messages import signal_keys
from stream_eval.text import numbered

RETRY_S = 1.0
OVERLAP_S = 1.0  # A program that recreates its outlet does not go on sending through the old one.

SELECTORS = ("source_id", "type", "hostname")
PULL_EVERY_S = 0.02  # A closing outlet lingers for 25 ms, and after that its samples are gone.
SEARCH_S = 1.5  # The search by port starts after 0.5 s, and answers take their time.
LOOK_EVERY_S = 0.25
WAITING_S = 2.0  # Discovery takes about a second, so after this the user is told that nothing was found.
DEAD_LINK_S = 10.0  # liblsl cannot tell a half-dead link from a silent sender, so the link is renewed.
STALE_S = 1.0  # After so long spent opening outlets, the list of those on offer is out of date.
MAX_WAITING_EVENTS = 5000  # Beyond this, samples wait in liblsl's bounded buffers.
ONE_STREAM_EACH = (
    'Give each stream an address of its own, under one name, as in --reference "cyton=lsl://obci_eeg1?ecg=0" '
    '--reference "cyton=lsl://obci_eeg2?acc=0,1,2", or narrow it with type=.'
)

# All sources share one resolver: each would query the network twice a second, and take a port.
_sharing = threading.Lock()
_shared: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()


class Claims:
    """Claims say which outlet feeds which stream. A stream keeps its sender: a namesake may be another's."""

    def __init__(self) -> None:
        self.owners: dict[tuple[str, str], Info] = {}
        self._streams: dict[str, tuple[tuple[str, str], Stream]] = {}
        self.read: set[str] = set()
        self._rivals: set[str] = set()
        self._seen_at: dict[str, float] = {}
        self._retry_at: dict[str, float] = {}

    def is_rival(self, info: Info, held: bool, heard_at: float | None) -> bool:
        """Tells whether this outlet is on another host than the stream's sender, or has run beside it.

        `held` says that an outlet of this name is open, and `heard_at` when it last sent.
        """
        seen_at = self._seen_at.setdefault(info.uid, time.monotonic())
        owner = self.owners.get(info.key)
        if owner and info.uid not in self.read:
            beside = held and (owner.source_id != info.source_id or (heard_at or 0) > seen_at + OVERLAP_S)
            if beside or owner.hostname != info.hostname:
                self._rivals.add(info.uid)
        return info.uid in self._rivals

    def may_try(self, info: Info) -> bool:
        now = time.monotonic()
        if due := now >= self._retry_at.get(info.uid, now):
            self._retry_at[info.uid] = now + RETRY_S
        return due

    def claim(self, info: Info, roles: list[Role]) -> list[Role]:
        """Gives the roles, under names that no other stream of the device has."""
        self.owners[info.key] = info
        self.read.add(info.uid)
        return [Role(self._unique(info, role.stream), role.columns) for role in roles]

    def _unique(self, info: Info, stream: Stream) -> Stream:
        parts = itertools.chain([stream.part], numbered(slug(info.public_name), "_"))
        claims = ((info.key, replace(stream, part=part)) for part in parts)
        return next(claim for claim in claims if self._streams.setdefault(claim[1].name, claim) == claim)[1]


class LslSource(Link):
    gather_s = 0.0

    def __init__(self, address: Address, device: str, zone: tzinfo | None) -> None:
        super().__init__(device)
        self._address = address
        self._names = [unquote(name) for name in address.location.rstrip("/").split(",") if name]
        keys = signal_keys(address, [*SELECTORS, "stamps"])
        self._mapping = {signal: address.query[key] for signal, key in keys.items()}
        self._stamps: Any = address.choice("stamps", ("sample", "arrival"))
        if not self._names and not address.query.keys() & set(SELECTORS):
            raise address.error("give lsl://NAME or lsl://?source_id=ID. `stream-eval streams` lists them.")
        self._lsl = liblsl.load()
        if self._mapping and len(self._names) != 1:
            self._refuse_doubtful_mapping()
        self._mapped: set[tuple[str, str]] = set()
        """The address's mapping of channels fits these streams."""
        self._mapping_went_to: tuple[str, str] | None = None
        # Only the looking thread adds, and only the pulling one removes.
        self._inlets: dict[tuple[str, str], Inlet] = {}
        self._claims = Claims()
        self._gone: dict[tuple[str, str], float] = {}
        """The outlets of these streams have gone. Each stream has the time of its last sample."""
        self._stop = threading.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    def _refuse_doubtful_mapping(self) -> None:
        """Channel 0 of an accelerometer must never become the ECG."""
        names = self._names
        if not names:
            infos = map(read_info, self._lsl.resolve_streams(SEARCH_S))
            keys = {info.key for info in infos if self._selects(info) and fits(info, self._mapping)}
            names = sorted(name for name, _ in keys)
        if len(names) > 1:
            cause = f"its channels could be those of {' or '.join(names)}."
            raise self._address.error(f"{cause} {ONE_STREAM_EACH}")

    def wake(self) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(super().wake)

    async def session(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._stop.clear()
        threads = ThreadPoolExecutor(2)
        jobs = [self._loop.run_in_executor(threads, job) for job in (self._look, self._pull)]
        try:
            await asyncio.gather(*map(asyncio.shield, jobs))
        finally:
            self._stop.set()
            await asyncio.wait(jobs)
            await self._loop.run_in_executor(threads, self._inlets.clear)

    def _pull(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stop.wait(PULL_EVERY_S)
            if len(self.posted) >= MAX_WAITING_EVENTS and not stopping:
                continue
            events: list[Event] = []
            lost, ended = [], []
            for key, inlet in list(self._inlets.items()):
                try:
                    events += inlet.pull(hurry=stopping)
                except self._lsl.util.LostError:
                    lost.append(inlet.info.public_name)
                    inlet.abandoned = True
                if inlet.abandoned:
                    self._gone[key] = inlet.last_t
                    ended.append(key)
            if events:
                self.post(events)
            if lost:
                self.tell("link-lost", f"Lost from LSL: {', '.join(lost)}. Watching for its return.")
            for key in ended:
                del self._inlets[key]

    def _look(self) -> None:
        with _sharing:
            resolver = _shared["resolver"] = _shared.get("resolver") or self._lsl.ContinuousResolver()
        started = time.monotonic()
        while not self._stop.is_set():
            outlets = sorted(resolver.results(), key=lambda outlet: -outlet.created_at())
            offered = [(info, outlet) for outlet in outlets if self._selects(info := read_info(outlet))]
            self._open_new(offered)
            if not offered and not self._claims.owners and time.monotonic() > started + WAITING_S:
                hint = "`stream-eval streams` lists what is there."
                self.tell("no-answer", f"Waiting for {self.device} to appear on LSL. {hint}")
            uids = {info.uid for info, _ in offered}
            for inlet in list(self._inlets.values()):
                expected = inlet.info.uid not in uids or (inlet.info.rate_hz and inlet.heard_at)
                if expected and time.monotonic() - (inlet.heard_at or inlet.opened_at) > DEAD_LINK_S:
                    inlet.abandoned = True
            self._stop.wait(LOOK_EVERY_S)

    def _selects(self, info: Info) -> bool:
        query = self._address.query
        wanted = all(getattr(info, key) == query[key] for key in SELECTORS if key in query)
        return wanted and (not self._names or info.name in self._names)

    def _open_new(self, offered: list[tuple[Info, Any]]) -> None:
        opened, started = [], time.monotonic()
        self._mapped |= {info.key for info, _ in offered if fits(info, self._mapping)}
        for info, outlet in offered:
            if self._stop.is_set() or time.monotonic() > started + STALE_S:
                break
            inlet = self._inlets.get(info.key)
            if self._claims.is_rival(info, held=bool(inlet), heard_at=inlet.heard_at if inlet else None):
                self.tell(
                    "second-sender",
                    f"Ignoring a second LSL stream {info.public_name}: it may be another device. Choose with "
                    "source_id= or hostname=, which `stream-eval streams` lists.",
                )
            elif not inlet and self._claims.may_try(info) and self._open(info, outlet):
                opened.append(info.public_name)
        if opened:
            text = f"Reading from LSL: {', '.join(sorted(opened))}."
            self.withdraw("no-answer", "firewall", "" if self._gone else "link-lost")
            self.post([Notice(text, "info", self.device, "link-up")])

    def _open(self, info: Info, outlet: Any) -> bool:
        try:
            inlet = Inlet(outlet)
        except RuntimeError:
            if info.uid not in self._claims.read:  # A closed outlet stays on offer for some seconds.
                hint = "Does a firewall on its computer block TCP?"
                self.tell(
                    "firewall", f"LSL stream {info.public_name} is on offer but cannot be opened. {hint}"
                )
            return False
        found = self._roles(inlet.info)
        if self._stamps:
            found = [Role(replace(role.stream, stamps=self._stamps), role.columns) for role in found]
        # pylsl invents a new source id in each process, so another one is told but not refused.
        if self._claims.owners.get(info.key, info).source_id != info.source_id:
            self.tell("other-device", f"LSL stream {info.public_name} now has another source id.")
        inlet.roles = self._claims.claim(info, found)
        self.post([chunk(role.stream, [], np.empty((0, len(role.columns)))) for role in inlet.roles])
        inlet.last_t = self._gone.pop(info.key, math.nan)
        self._inlets[info.key] = inlet
        return True

    def _roles(self, info: Info) -> list[Role]:
        try:
            found = roles(info, self.device, self._mapping)
        except ValueError as error:
            cause = f"{error}."
        else:
            if self._mapping:
                self._mapped.add(info.key)  # Channel labels are known only now.
            if len(self._mapped) <= 1 or info.key == self._mapping_went_to:
                self._mapping_went_to = info.key
                return found
            cause = f"that fits several streams, so it may be given to the wrong one. {ONE_STREAM_EACH}"
        self.tell(
            "lsl-mapping", f"LSL stream {info.public_name} is recorded without its mapping: {cause}", "error"
        )
        return roles(info, self.device, {})

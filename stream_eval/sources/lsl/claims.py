"""Which outlet feeds which stream. A stream stays with its sender: a namesake may be another person's."""

import itertools
import time
from dataclasses import replace

from stream_eval.events import Stream
from stream_eval.formats.messages.lsl_roles import Info, Role
from stream_eval.formats.messages.writer import slug

RETRY_S = 1.0
OVERLAP_S = 1.0  # A program that recreates its outlet does not go on sending through the old one.


class Claims:
    def __init__(self) -> None:
        self.owners: dict[tuple[str, str], Info] = {}
        self._streams: dict[str, tuple[tuple[str, str], Stream]] = {}
        self._read: set[str] = set()
        self._rivals: set[str] = set()
        self._seen_at: dict[str, float] = {}
        self._retry_at: dict[str, float] = {}

    def was_read(self, info: Info) -> bool:
        return info.uid in self._read

    def is_rival(self, info: Info, held: bool, heard_at: float | None) -> bool:
        """Whether this outlet is on another host than the stream's sender, or has run beside it.

        `held` says that an outlet of this name is open, and `heard_at` when it last sent.
        """
        seen_at = self._seen_at.setdefault(info.uid, time.monotonic())
        owner = self.owners.get(info.key)
        if owner and not self.was_read(info):
            beside = held and (owner.source_id != info.source_id or (heard_at or 0) > seen_at + OVERLAP_S)
            if beside or owner.hostname != info.hostname:
                self._rivals.add(info.uid)
        return info.uid in self._rivals

    def may_try(self, info: Info) -> bool:
        now = time.monotonic()
        if due := now >= self._retry_at.get(info.uid, now):
            self._retry_at[info.uid] = now + RETRY_S
        return due

    def has_new_source_id(self, info: Info) -> bool:
        """Whether the stream's last sender had another. pylsl invents a new one in each process."""
        return self.owners.get(info.key, info).source_id != info.source_id

    def claim(self, info: Info, roles: list[Role]) -> list[Role]:
        """Gives the roles, under names that no other stream of the device has."""
        self.owners[info.key] = info
        self._read.add(info.uid)
        return [Role(self._unique(info, role.stream), role.columns) for role in roles]

    def _unique(self, info: Info, stream: Stream) -> Stream:
        name = slug(info.public_name)
        parts = itertools.chain([stream.part, name], (f"{name}_{n}" for n in itertools.count(2)))
        claims = ((info.key, replace(stream, part=part)) for part in parts)
        return next(claim for claim in claims if self._streams.setdefault(claim[1].name, claim) == claim)[1]

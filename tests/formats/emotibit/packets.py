"""Raw EmotiBit lines written out from the protocol, and what the decoder makes of them."""

import io
from collections import defaultdict
from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from stream_eval.events import Chunk, Gap, Notice
from stream_eval.formats.base import Context
from stream_eval.formats.emotibit import files
from stream_eval.formats.emotibit.decoder import Decoder
from stream_eval.formats.files import File

T0 = 1_750_000_000.0
NEW_YORK = ZoneInfo("America/New_York")
JUNE = "2025-06-27_09-56-59-929206"


class Decoded:
    """Decodes, and checks what must hold of any input: one Stream a tag, and time that never goes back."""

    def __init__(self, lines, zone=None, signals=None, cuts=(), as_file=False):
        data = lines if isinstance(lines, bytes) else "".join(lines).encode()
        if as_file:
            file = File("EmotiBit.csv", len(data), lambda: io.BytesIO(data), lambda name: None)
            events = list(files.read_raw(file, Context(zone, signals))[0].events())
        else:
            decoder = Decoder("emotibit", zone, signals)
            events = [e for a, b in pairwise([0, *sorted(cuts), len(data)]) for e in decoder.feed(data[a:b])]
            events += decoder.flush()
        notices = []
        for notice in (e for e in events if isinstance(e, Notice)):
            notice.withdraw_from(notices)
            notices += [notice] if notice.text else []
        self.codes = {e.code: e.level for e in notices}
        self.warnings = {code for code, level in self.codes.items() if level == "warning"}
        chunks, self.lost = defaultdict(list), defaultdict(list)
        for event in events:
            if isinstance(event, Chunk):
                chunks[event.stream.origin].append(event)
            elif isinstance(event, Gap):
                self.lost[event.stream.origin].append(event.lost)
        self.notices = " ".join(sorted(e.text for e in notices))
        self.stream = {tag: parts[0].stream for tag, parts in chunks.items()}
        self.t = {tag: np.concatenate([c.t for c in parts]) for tag, parts in chunks.items()}
        self.raw_t = {tag: np.concatenate([c.raw_t for c in parts]) for tag, parts in chunks.items()}
        self.v = {tag: np.concatenate([c.v[:, 0] for c in parts]) for tag, parts in chunks.items()}
        for tag, parts in chunks.items():
            assert {c.stream for c in parts} == {self.stream[tag]}
            assert np.all(np.diff(self.t[tag]) >= 0)

    def error_s(self, start=T0):
        """Of each PI sample of `device`, whose value is its true time in ms."""
        return self.t["PI"] - start - self.v["PI"] / 1000


def stamp(unix, zone=UTC):
    return datetime.fromtimestamp(unix, zone).strftime("%Y-%m-%d_%H-%M-%S-%f")


def device(
    seconds,
    since_s=0,
    uptime_ms=20_000,
    number=0,
    period_ms=40,
    trips=(8,),
    host=None,
    zone=UTC,
    always_asks=False,
):
    """Lines written out from the protocol, apart from the Encoder. A trip of None is never answered."""
    host = host or (lambda s: T0 + s)
    lines = []

    def line(at_ms, tag, *payload):
        ms = (uptime_ms + at_ms - since_s * 1000) % 2**32
        lines.append(
            f"{ms},{(number + len(lines)) % 65536},{len(payload)},{tag},1,100,{','.join(map(str, payload))}\n"
        )

    for batch in range(seconds * 10):
        now = since_s * 1000 + batch * 100
        samples = [ms for ms in range(now, now + 100) if ms % period_ms == 0]
        line(samples[-1], "PI", *samples)
        if batch % 10 == 9:
            line(now - 400, "HR", 60)
        if batch % 50 == 10 and (trip := trips[batch // 50 % len(trips)]) is not None:
            request, read = (number + len(lines)) % 65536, min(trip, 90)
            line(now + read - trip, "RD", "TL", "TU")
            # As on real networks, nearly all of a slow trip is spent before the host reads its clock.
            line(now + read, "TL", stamp(host((now + read - (4 if trip < 200 else trip - 50)) / 1000), zone))
            line(now + read + 1, "AK", request, "RD")
        elif batch % 50 == 10 and always_asks:
            line(now, "RD", "TL", "TU")
    return lines


def rows_of(lines, tag="PI"):
    return [row for row, line in enumerate(lines) if line.split(",")[3] == tag]

"""The one decoder of raw EmotiBit packets, whether they come from a file, UDP or MQTT."""

import codecs
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import tzinfo
from itertools import pairwise

import numpy as np

from stream_eval.events import Chunk, Event, Floats, Gap, Notice, Stream, chunk
from stream_eval.formats.emotibit.lines import Lines, Stretch, Uptime, split, tag_id, tag_table
from stream_eval.formats.emotibit.sync import SYNC_TAGS, Exchanges, Text, Texts, syncs_ahead
from stream_eval.formats.emotibit.tags import ALWAYS_READ, TAGS, Tag
from stream_eval.formats.emotibit.timing import KEPT_S, Timing
from stream_eval.formats.emotibit.track import Track

MAX_LINE_BYTES = 65_536  # no datagram holds this much
MAX_HELD_S = 300.0  # a file's samples wait this long; then syncs are sought ahead, to keep memory flat
SHOWN_SAMPLES = 250  # While a live stream waits, this many of each tag can be shown: 10 s of a PPG.

_TEXTUAL = SYNC_TAGS | {tag_id(code): code for code in ("UN", "LM", "TX", "DO", "DC")}
_TEXTUAL_TABLE = tag_table(_TEXTUAL.values())
_TROUBLES = {"DO": "buffer-overflow", "DC": "sensor-limit"}
_TOTALS = {
    "damaged-lines": "Damaged lines skipped: {count:,}, the first at line {line:,}.",
    "packets-misplaced": "Packets lost because they came too late or had a wrong time: {count:,}.",
    "packets-repeated": "Packets skipped because they were repeated: {count:,}.",
    "overlap": "Samples skipped because their stretch of time had already been read: {count:,}.",
    "buffer-overflow": "Reports that the device's buffers overflowed and lost samples: {count:,}.",
    "sensor-limit": "Reports that a sensor reached the limit of its range: {count:,}.",
}
"""These texts are listed by the notice's code."""
_HARMLESS = ("packets-repeated", "sensor-limit")  # whatever loses samples is a warning: it can change a score
_CUT = re.compile(rb"\x19(?![\r\n])")


class Decoder:
    """Turns bytes into events. A live stream's samples do not depend on how its bytes are split up.

    `zone` is that of the computer that answered the time syncs; None means UTC. Raw sensor signals
    outside `signals` are passed over. Samples are held back until time syncs have dated them. For a file,
    `later` gives blocks of the lines that are yet to be fed, and every sample waits for the syncs after it.
    """

    def __init__(
        self,
        device: str,
        zone: tzinfo | None,
        signals: frozenset[str] | None = None,
        later: Callable[[], Iterable[bytes]] | None = None,
    ) -> None:
        self._device, self._later = device, later
        tags = [tag for tag in TAGS.values() if signals is None or tag.signal in signals | ALWAYS_READ]
        self._tracks = {tag_id(tag.code): (tag, Track(tag.rate_hz)) for tag in tags}
        self._numeric = tag_table(tag.code for tag in tags)
        self._uptime, self._texts = Uptime(), Texts()
        self._exchanges, self._timing = Exchanges(zone), Timing(live=later is None)
        self._now_s = 0.0
        self._undecided = self._tail = b""
        self._undecided_lines: list[int] = []
        self._lines_read = 0
        self._streams: dict[str, Stream] = {}
        self._last_t: dict[str, float] = {}
        self._interrupted: dict[str, float] = {}  # each tag's sample period before a break
        self._counts: Counter[str] = Counter()
        self._first_damaged = 0
        self._events: list[Event] = []
        self._undated: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=SHOWN_SAMPLES))

    def feed(self, lines: bytes) -> list[Event]:
        """A line counts once its newline has come."""
        data = self._tail + lines
        if not self._lines_read:
            data = data.removeprefix(codecs.BOM_UTF8)
        whole = data.rfind(b"\n") + 1
        self._tail = data[whole : whole + MAX_LINE_BYTES]
        if whole:
            # A packet that overran the firmware's buffer ends in a mark, and perhaps with no newline.
            self._read(_CUT.sub(b"\x19\n", data[:whole]) if b"\x19" in data else data[:whole])
        return self._collect()

    def held(self) -> list[Chunk]:
        """Give the latest samples of each waveform that waits for time syncs, roughly timed for display."""
        shown = []
        for number, values in self._undated.items():
            tag, track = self._tracks[number]
            if track.rate_hz and self._timing.kind is None:
                t = self._now_s - np.arange(len(values))[::-1] / track.rate_hz
                shown.append(chunk(tag.stream(self._device), t, values))
        return shown

    def flush(self) -> list[Event]:
        """End the stream, and give whatever was held back and the totals of what went wrong."""
        if self._undecided:
            self._read(b"", final=True)
        self._close()
        if self._tail.strip():
            self._tail = b""
            text = "The last line has no ending, so it may be cut short and was skipped."
            self._notice(text, "last-line-cut")
        counts, self._counts = self._counts, Counter()
        for _, track in self._tracks.values():
            counts.update({"packets-repeated": track.repeated, "packets-misplaced": track.misplaced})
            track.repeated = track.misplaced = 0
        for code, text in _TOTALS.items():
            if counts[code]:
                self._notice(text.format(count=counts[code], line=self._first_damaged), code)
        return self._collect()

    def _read(self, block: bytes, final: bool = False) -> None:
        lines = split(self._undecided + block, self._numeric, _TEXTUAL_TABLE)
        for stretch in self._uptime.follow(lines.ms, final):
            if stretch.after:
                self._interrupt(stretch)
            self._take(lines, stretch)
        if self._later and self._timing.held_s(self._now_s) > MAX_HELD_S:
            self._look_ahead(self._later())
        self._emit()

        def in_file(line: int) -> int:
            again = self._undecided_lines
            return again[line] if line < len(again) else self._lines_read + line - len(again) + 1

        if damaged := [*lines.damaged.tolist(), *lines.line[self._uptime.wild].tolist()]:
            first = in_file(min(damaged))
            self._first_damaged = min(self._first_damaged or first, first)
            if not self._counts["damaged-lines"]:
                self._notice("Some lines are damaged. They are skipped and counted.", "damaged-lines")
            self._counts["damaged-lines"] += len(damaged)
        waiting = range(self._uptime.decided, len(lines.ms))
        numbers = [in_file(int(lines.line[row])) for row in waiting]
        self._lines_read += lines.total - len(self._undecided_lines)
        self._undecided = b"".join(lines.block[lines.start[row] : lines.end[row] + 1] for row in waiting)
        self._undecided_lines = numbers

    def _look_ahead(self, blocks: Iterable[bytes]) -> None:
        for syncs in syncs_ahead(blocks, self._exchanges, self._now_s):
            for sync in syncs:
                self._timing.take(sync, self._now_s)
            if self._timing.until_s >= self._now_s:
                return
        self._timing.release()

    def _interrupt(self, stretch: Stretch) -> None:
        now_s = float(stretch.ms[0]) / 1000
        if stretch.after == "start":
            self._timing.start(now_s)
            return
        if stretch.after == "dropout" and not self._timing.knows_rate:
            return  # the syncs after it are the best that the samples before it have
        self._close()
        given = ((tag.code, track) for tag, track in self._tracks.values() if tag.code in self._last_t)
        self._interrupted = {code: track.period_ms for code, track in given}
        if stretch.after == "reboot":
            self._notice(f"The device restarted after {self._now_s:,.0f} s switched on.", "restart")
            self._exchanges.restart()
            self._timing.resume(now_s, restarted_after_s=self._now_s)
        else:
            self._timing.resume(now_s)

    def _take(self, lines: Lines, stretch: Stretch) -> None:
        first = stretch.first_row
        tags = lines.tag[first : first + len(stretch.ms)]
        places = np.flatnonzero(_TEXTUAL_TABLE.take(tags))
        columns = (places + first, tags[places], stretch.ms[places], stretch.now_ms[places])
        for row, tag, ms, now_ms in zip(*(column.tolist() for column in columns), strict=True):
            self._advance(now_ms)
            self._message(_TEXTUAL[tag], ms / 1000, int(lines.number[row]), lines.fields(row))

        # One sort and one gather serve all the tags.
        places = np.flatnonzero(self._numeric.take(tags))
        places = places.take(tags.take(places).argsort(kind="stable"))
        tags, rows = tags.take(places), places + first
        ms, length, values = stretch.ms.take(places), lines.length.take(rows), lines.samples(rows)
        value_at = np.concatenate(([0], length.cumsum()))
        for start, stop in pairwise(np.flatnonzero(np.diff(tags, prepend=-1, append=-1)).tolist()):
            tag, its_values = int(tags[start]), values[value_at[start] : value_at[stop]]
            self._tracks[tag][1].push(ms[start:stop], length[start:stop], its_values)
            if not self._later and self._timing.kind is None:
                self._undated[tag].extend(its_values)
        self._advance(int(stretch.now_ms[-1]))

    def _advance(self, now_ms: int) -> None:
        self._now_s = now_ms / 1000
        self._timing.advance(self._now_s, self._exchanges.unanswered)

    def _message(self, code: str, at_s: float, number: int, fields: list[str]) -> None:
        if code in _TROUBLES:
            self._counts[_TROUBLES[code]] += 1
        elif sync := self._exchanges.read(code, at_s, number, fields):
            self._timing.take(sync, self._now_s)
        else:
            self._texts.read(code, at_s, number, fields)

    def _close(self) -> None:
        self._texts.end_marker()
        for _, track in self._tracks.values():
            track.close()
        self._timing.close(self._now_s)
        self._emit()

    def _emit(self) -> None:
        timing = self._timing
        self._events += [replace(notice, device=self._device) for notice in timing.notices]
        timing.notices.clear()
        for tag, track in self._tracks.values():
            if samples := track.pop(timing.until_s):
                self._emit_samples(tag, track.rate_hz, *samples)
        for text in self._texts.pop(timing.until_s):
            self._emit_text(text)
        timing.map.forget(min(self._now_s, timing.until_s) - KEPT_S)

    def _emit_samples(self, tag: Tag, rate_hz: float, raw_t: Floats, v: Floats, lost: list[int]) -> None:
        stream, t = self._stream(tag, rate_hz), self._timing.map(raw_t)
        block = Chunk(stream, t, v[:, None], raw_t)
        if tag.code in self._interrupted:
            last_t = self._last_t[tag.code]
            block = block[t > last_t]  # a long redelivery looks like a restart, and is known by its dates
            self._counts["overlap"] += len(t) - len(block.t)
            if not len(block.t):
                return
            period_ms = self._interrupted.pop(tag.code)
            if tag.rate_hz and (missing := round((block.t[0] - last_t) * 1000 / period_ms) - 1) > 0:
                lost = [missing, *lost]
        self._last_t[tag.code] = float(t[-1])
        self._events += [*(Gap(stream, count) for count in lost), block]

    def _emit_text(self, text: Text) -> None:
        device_s = np.array([text.device_s])
        t = float(self._timing.map(device_s)[0])
        if self._timing.kind == "unix":
            t = text.happened(t)
        t = self._last_t[text.tag.code] = max(t, self._last_t.get(text.tag.code, t))
        self._events.append(replace(chunk(self._stream(text.tag, 0.0), [t], [text.text]), raw_t=device_s))

    def _stream(self, tag: Tag, rate_hz: float) -> Stream:
        if tag.code not in self._streams:
            clock = self._timing.kind or "own"
            self._streams[tag.code] = replace(tag.stream(self._device), rate_hz=rate_hz, clock=clock)
        return self._streams[tag.code]

    def _notice(self, text: str, code: str) -> None:
        self._events.append(Notice(text, "info" if code in _HARMLESS else "warning", self._device, code))

    def _collect(self) -> list[Event]:
        events, self._events = self._events, []
        return events

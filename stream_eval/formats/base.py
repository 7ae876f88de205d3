"""What a reader is told, and what it gives back.

A reader gets a `Context`, which has the user's answers and says which signals are wanted. It gives a
`Reading` for each device in the file. A reading describes the data at once, but reads it only when asked.
"""

import heapq
import re
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, Literal, NamedTuple, TypeAlias

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Event, Notice, Stream
from stream_eval.formats.files import without_shell_marks
from stream_eval.signals import PROCEDURE, SIGNALS, WAVEFORMS

EMOTIBIT = "emotibit"
ANNOTATIONS = "annotations"  # true labels go by this name if no other device is a reference
FAST_WAVEFORMS = WAVEFORMS - {"eda", "eda_level", "eda_response"}
"""Every sample of these signals must be well timed."""
RAW_SIGNALS = WAVEFORMS | {"temperature"}
IGNORE, KEEP = "ignore", "keep"
CHUNK_ROWS = 20_000
TOLD = "--read or the format says so"  # this is the reason given for what was not worked out

SETTINGS = {
    "time": (r".+", "a column's name, or none"),
    "time_unit": (
        r"s|ms|us|ns|min|h|excel|hh:mm|mm:ss|[1-9]\d{0,5}(\.\d+)?hz",
        "s, ms, us, ns, min, h, excel, hh:mm, mm:ss, or for sample numbers a rate such as 250Hz",
    ),
    "date_order": (r"dmy|mdy|ymd", "dmy, mdy or ymd"),
    "date": (r"\d{4}-\d\d-\d\d", "a date such as 2025-01-31"),
    "rate": (r"[1-9]\d{0,5}(\.\d+)?|0\.\d{0,3}[1-9]\d*", "samples per second"),
    "ecg": (r"\d{1,4}|none", "a channel's number, counted from 0, or none"),
    "decimal": (r"comma|point", "comma or point"),
    "encoding": (
        r"cp\d{3,4}|utf-?(8|16|32)(-[lb]e)?|latin-?1|gbk|shift_jis|big5",
        "a name such as cp1251 or utf-16-le",
    ),
    "sort": (r"all", "all"),
    "hr_from": (r"pulse|ecg", "pulse or ecg"),
    "steps_clock": (r".+", "a device's name"),
}
"""Each key of `--read` has a pattern for its values, and that in words. Any other key names a column."""

Clock: TypeAlias = Literal["unix", "own", "shared"]
Origin: TypeAlias = Literal["fixed", "own", "recording", "midnight"]
Span: TypeAlias = tuple[float, float]  # from and to, in Unix seconds
During: TypeAlias = Callable[[Span | None], list["Reading"]]
EPOCH_S = (4e8, 5e9)  # the years 1982 to 2128 are so few that a time's size tells its unit


def is_unix(seconds: Any) -> bool:
    """Tell whether a number of seconds is a Unix time of our years."""
    return bool(EPOCH_S[0] < seconds < EPOCH_S[1])


def squash(text: str) -> str:
    """Keep only the letters and digits, in lower case, so that spellings of a name compare equal."""
    return re.sub(r"[\W_]+", "", text).casefold()


def listed(names: Sequence[str], most: int = 4) -> str:
    """List the first few names for a message, and count the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def columns_named(key: str) -> list[str]:
    """List the squashed names that an answer's key stands for: `sig2-4` is `sig2`, `sig3` and `sig4`."""
    found = re.fullmatch(r"(.*\D)(\d{1,3})-(\d{1,3})", key)
    if not found or int(found[2]) >= int(found[3]):
        return [squash(key)]
    return [squash(f"{found[1]}{number}") for number in range(int(found[2]), int(found[3]) + 1)]


@dataclass(frozen=True, slots=True)
class Context:
    """A context says how to read one file."""

    zone: tzinfo | None = None
    signals: frozenset[str] | None = None
    packets: bool = False
    first_eeg_channel: bool = False
    hints: Mapping[str, str] = field(default_factory=dict)
    """These are the `--read` answers for all files, as they were given."""
    settings: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    """This maps the squashed name of a column, channel or stream to its signal."""
    matched: set[str] = field(default_factory=set)
    """This set collects the keys of `names` that a reader asked for."""
    units: Mapping[str, str] = field(default_factory=dict)
    """This maps a column's squashed name to the unit that the user gave for it."""
    passed_over: set[str] = field(default_factory=set)
    """This set collects the signals that the file holds, or may hold, but that its readings do not list."""

    def wants(self, signal: str) -> bool:
        if self.signals is None or signal in self.signals or signal not in RAW_SIGNALS:
            return True
        self.passed_over.add(signal)
        return False

    def named(self, *spellings: str) -> str:
        for key in map(squash, spellings):
            if key in self.names:
                self.matched.add(key)
                return self.names[key]
        return ""

    def assuming(self, names: Mapping[str, str] | None = None, **settings: str) -> "Context":
        """Add what a format knows about its files. The user's answers still win."""
        known = {squash(name): signal for name, signal in (names or {}).items()}
        return replace(self, settings={**settings, **self.settings}, names={**known, **self.names})

    def answering(self, hints: Mapping[str, str], file_name: str) -> "Context":
        """Take the `--read` answers for this file. One that names the file overrules one for all files."""
        answers = (*(name for name in SIGNALS if name != PROCEDURE), KEEP, IGNORE)
        settings: dict[str, str] = {}
        names: dict[str, str] = {}
        units: dict[str, str] = {}
        for scoped in sorted(hints, key=lambda key: ":" in key):
            scope, _, key = scoped.rpartition(":")
            path, end = (f"/{without_shell_marks(name)}".casefold() for name in (file_name, scope))
            if scope and not path.endswith(end):
                continue
            key, value = key.lower(), hints[scoped].lower()
            signal, _, unit = hints[scoped].removesuffix("]").partition("[")
            if signal.strip().lower() in answers and key not in ("hr_from", "steps_clock"):
                names |= dict.fromkeys(columns_named(key), signal.strip().lower())
                units |= dict.fromkeys(columns_named(key), unit.strip())
            elif key not in SETTINGS:
                raise InputError(
                    f"--read {scoped}={value}: a column can be {', '.join(answers)}. "
                    f"The other keys are {', '.join(SETTINGS)}."
                )
            elif not re.fullmatch(SETTINGS[key][0], value, re.ASCII):
                raise InputError(f"--read {scoped}={value}: expected {SETTINGS[key][1]}.")
            else:
                settings[key] = value
        return replace(self, hints=hints, settings=settings, names=names, units=units, passed_over=set())


@dataclass(frozen=True, slots=True)
class Inference:
    """Something that was worked out about a file. `inspect` shows them all."""

    conclusion: str
    reason: str
    """The reason follows the word "because" in a notice."""
    from_values: bool = False
    """Only the values show the conclusion, so every command reports it."""

    def notice(self, file_name: str) -> Notice:
        return Notice(f"{file_name}: {self.conclusion}, because {self.reason}.", code="inferred")


class Source(NamedTuple):
    """The person or the sensor that a file says it is from."""

    column: str
    value: str
    is_person: bool = False


@dataclass(frozen=True, slots=True)
class Reading:
    """One device's data in one file. The dataset gives its streams their device's final name."""

    events: Callable[[], Iterator[Event]] = lambda: iter(())
    streams: tuple[Stream, ...] = ()
    """These streams are known before the file is read."""
    device: str = ""
    """The device has a name here only if the format tells it."""
    model: str = ""
    """Tells apart two devices of one maker, where a dataset has both."""
    sources: tuple[Source, ...] = ()
    layout: str = ""
    """A device's files of equal layout are parts of one recording."""
    origin: Origin = "fixed"
    """The origin is what times count from, where the file alone cannot place them: its own start, the start
    of the whole recording, or the midnight of an unnamed day."""
    role: Literal["", "device", "reference"] = ""
    """The role is the side of a comparison that the data is on, if the format tells it."""
    steps: bool = False
    """The file's labels have starts and ends, as the steps of a procedure do."""
    local_time: bool = False
    """The file's times are local, and name no zone."""
    utc_offset_s: int | None = None
    """The zone's offset is known if the file gives both local and universal time."""
    companions: tuple[str, ...] = ()
    """The reading also reads these other files, or accounts for them."""
    notices: tuple[Notice, ...] = ()
    inferences: tuple[Inference, ...] = ()
    during: During | None = None
    """An all-day log is read later, by this function: the part in a span, or with no span all of it."""


def in_pieces(samples: Chunk) -> Iterator[Chunk]:
    return (samples[at : at + CHUNK_ROWS] for at in range(0, len(samples.t), CHUNK_ROWS))


def interleaved(streams: Iterable[Iterable[Chunk]]) -> Iterator[Chunk]:
    """Merge the chunks of several streams by their start, so that replay never waits for one of them."""
    return iter(heapq.merge(*streams, key=lambda piece: piece.t[0]))


def whole_reading(chunks: Sequence[Chunk], context: Context) -> Reading:
    """Make a reading of samples that are already in memory."""
    wanted = [each for each in chunks if context.wants(each.stream.signal)]
    layout = " ".join(sorted(f"{each.stream.clock} {each.stream.name}" for each in chunks))
    streams = tuple(each.stream for each in wanted)
    return Reading(lambda: interleaved(map(in_pieces, wanted)), streams, layout=layout)


def condensed(notices: Iterable[Notice]) -> list[Notice]:
    """Notices that differ only in their file and their figures are given once, with a count."""
    kinds: dict[tuple[str, ...], list[Notice]] = {}
    for each in dict.fromkeys(notices):
        wording = re.sub(r"[^:]*?\.\w+(?=[:, ])|[-\d.,]+", "", each.text)
        kinds.setdefault((each.code, each.device, wording), []).append(each)
    return [
        replace(first, text=f"{first.text} The same goes for {len(others)} more.") if others else first
        for first, *others in kinds.values()
    ]


class Skips:
    """Counts what had to be left out of a file, by cause, and keeps the first case of each."""

    def __init__(self, file_name: str) -> None:
        self._file_name = file_name
        self._found: dict[str, tuple[int, str]] = {}

    def add(self, cause: str, count: int, where: str) -> None:
        before, first = self._found.get(cause, (0, where))
        self._found[cause] = (before + count, first)

    def notices(self) -> list[Notice]:
        told = (f"left out {count:,} {cause} ({where})" for cause, (count, where) in self._found.items())
        return [Notice(f"{self._file_name}: {text}.", "warning", code="rows-left-out") for text in told]


class Repeats:
    """Knows recent messages by their content, which unlike a counter survives a sender's restart."""

    def __init__(self, remembered: int) -> None:
        self._remembered = remembered
        self._recent: OrderedDict[int, None] = OrderedDict()

    def seen(self, content: Hashable) -> bool:
        if (key := hash(content)) in self._recent:
            return True
        self._recent[key] = None
        if len(self._recent) > self._remembered:
            self._recent.popitem(last=False)
        return False

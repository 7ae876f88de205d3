"""What the names of columns and channels mean."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from stream_eval.errors import InputError
from stream_eval.formats.base import IGNORE, KEEP, TOLD, Context, Inference, listed, squash
from stream_eval.formats.files import File
from stream_eval.signals import MOTION_SIGNALS, PPG_SIGNALS, SIGNALS, SITE, Kind, signal_named, signals_called
from stream_eval.units import contradicts, known_unit

LISTED_NAMES = 30
MAX_NAME_CHARS = 120  # a longer heading is a sentence, and the rest of it tells nothing
ELECTRODE = re.compile(r"(fp|af|f|ft|fc|c|t|tp|cp|p|po|o)(z|\d\d?)|iz")  # these are the 10-20 system's
_TIME = re.compile(
    r"(local|unix|epoch|utc|system|phone|host|sample|elapsed|lsl|device|sensor|rpeak|beat|iso|relative"
    r"|received)*"
    r"(date|time|stamps?|epoch|unix|utc|elapsed|seconds|secs?|millis|zeit|datum|sincestart)+(local|formatted|iso)?"
    r"|t|ts|s|ms|tunix"
)
_COUNTER = re.compile(r"(unnamed\d+|(sample|row|packet)?(index|idx|no|number|id|counter)?)")
_PERSON = (
    r"(user|subj(ect)?|participant|patient|person|volunteer|athlete)((full)?id|no|number|name|code)?|[psu]id"
)
_ABOUT_THE_ROW = re.compile(
    r"(session|trial|run|block|visit|group|record(ing)?|device|sensor|serial|file|seq(uence)?|frame|line"
    r"|packet|message)(id|no|nr|num|number|name|code|index|count|counter)?"
    r"|uuid|version|firmware|age|sex|gender|height|weight|year|month|day|hour|minute|timezone|tz|utcoffset"
    r"|(gps|position)?(lat|latitude|lon|lng|long|longitude)"  # where someone was is never read
    rf"|rssi|status|flags?|confidence|accuracy|quality|valid|{_PERSON}"
)


@dataclass(frozen=True, slots=True)
class ColumnName:
    text: str
    """The text is the heading as it is written."""
    label: str
    """The label is the heading without its unit."""
    unit: str

    @property
    def key(self) -> str:
        return squash(self.label)

    @property
    def is_time(self) -> bool:
        return bool(_TIME.fullmatch(self.key))

    @property
    def may_be_time(self) -> bool:
        return self.is_time or "time" in self.key or "stamp" in self.key

    @property
    def is_counter(self) -> bool:
        """Tell whether the column numbers the rows, or has no name at all."""
        return bool(_COUNTER.fullmatch(self.key))

    @property
    def describes_the_row(self) -> bool:
        """Tell whether the column says whose a row is or how it was recorded, and so holds no quantity."""
        return bool(_ABOUT_THE_ROW.fullmatch(self.key)) and not (self.key == "weight" and self.unit)

    @property
    def names_a_person(self) -> bool:
        return bool(re.fullmatch(_PERSON, self.key))

    @property
    def names_a_source(self) -> bool:
        """Tell whether the column names the person or the device that a row is from."""
        return self.names_a_person or bool(re.fullmatch(r"(device|(data)?source)(id|name)?", self.key))


@dataclass(frozen=True, slots=True)
class ColumnGroup:
    """The columns of one stream."""

    signal: str
    columns: tuple[int, ...]
    channels: tuple[str, ...]
    unit: str
    known: bool
    """A quantity that is not known is kept under its own name."""
    inference: Inference
    part: str = ""
    """The part is the axis, where a file holds only one."""
    doubt: str = ""
    """This says why the column is not read as the signal that its name suggests, and how to overrule that."""


def parse_name(text: str) -> ColumnName:
    text = text[:MAX_NAME_CHARS]
    plain = " ".join(unicodedata.normalize("NFKC", text).split())
    if found := re.fullmatch(r"(.+?)\[([^\[]*)\]", plain) or re.fullmatch(r"(.+?)\(([^(]*)\)", plain):
        return ColumnName(text, found[1].strip(" _"), known_unit(found[2]) or found[2].strip())
    # A last word may be the unit, but `_k`, `_l` and `_m` more often mean something else.
    found = re.fullmatch(r"(?i)(.+?)(?:[ _]in)?[ _/-]+(?![klm]$)([^ _-]+)", plain)
    if found and (unit := known_unit(found[2])):
        return ColumnName(text, found[1], unit)
    return ColumnName(text, plain, "")


def signal_of(name: ColumnName) -> tuple[str, str]:
    """Give the signal that a name suggests, and for motion the axis. Both are empty if it suggests none."""
    key = re.sub(f"^{SITE}", "", name.key)
    for signal in MOTION_SIGNALS:
        pattern = SIGNALS[signal].names
        if found := re.fullmatch(rf"(?:{pattern})(?P<after>[xyz])?|(?P<before>[xyz])(?:{pattern})", key):
            axis = found["after"] or found["before"] or ""
            if axis or len(key) > 2:
                return signal, axis
    if name.key in ("x", "y", "z"):
        return next((each for each in MOTION_SIGNALS if name.unit in SIGNALS[each].comes_in), ""), name.key
    called = [each for each in signals_called(name.key) if each.name not in MOTION_SIGNALS]
    # The unit tells apart what shares a name: `RR (1/min)` counts breaths.
    called.sort(key=lambda each: bool(each.unit) and contradicts(name.unit, each.unit))
    return (called[0].name if called else ""), ""


def meant(name: ColumnName, context: Context) -> str:
    """Give the signal that the user named for a column, or else the one that its name suggests."""
    return context.named(name.text, name.label) or signal_of(name)[0]


def is_single(signal: str) -> bool:
    """Tell whether a signal can have only one channel."""
    several = signal not in SIGNALS or signal in ("temperature", "notes", "battery")
    return not several and SIGNALS[signal].kind is not Kind.WAVEFORM


def listed_names(names: Sequence[ColumnName]) -> str:
    return ", ".join(repr(name.text) for name in names[:LISTED_NAMES] if name.text)


def own_name(name: ColumnName) -> str:
    return re.sub(r"[\W_]+", "_", name.label).strip("_").lower() or "value"


def other_name(name: ColumnName) -> str:
    """Name a column that is not the signal which it is named after."""
    own = own_name(name)
    return f"other_{own}" if own in SIGNALS else own


def group(
    names: Sequence[ColumnName], among: Sequence[int], context: Context, file: File
) -> list[ColumnGroup]:
    """Sort these columns into streams."""
    told = {i: context.named(names[i].text, names[i].label) for i in among}
    units = {
        i: context.units.get(squash(names[i].text)) or context.units.get(names[i].key) or names[i].unit
        for i in among
    }
    electrodes = [i for i in among if ELECTRODE.fullmatch(names[i].key)]
    members: dict[tuple[str, bool], list[int]] = {}
    for i in among:
        name = names[i]
        signal = told[i] or signal_of(name)[0] or ("eeg" if len(electrodes) > 1 and i in electrodes else "")
        if not told[i] and signal_named(signal).has_marks and contradicts(units[i], SIGNALS[signal].unit):
            signal = KEEP  # such as `Pulse (mV)` and `PR (ms)`
        if signal == IGNORE or (not signal and (name.is_counter or name.describes_the_row)):
            continue
        unit_so_far = units[members.get((signal, True), [i])[0]]
        in_another_unit = not is_single(signal) and len({unit_so_far, units[i]} - {""}) > 1
        if signal and not told[i] and (signal in told.values() or in_another_unit):
            members.setdefault((f"other_{own_name(name)}", False), []).append(i)
        elif signal in ("", KEEP):
            members.setdefault((other_name(name), False), []).append(i)
        else:
            members.setdefault((signal, True), []).append(i)
    groups = []
    for (signal, known), columns in members.items():
        texts = [repr(names[i].text) for i in columns]
        if is_single(signal) and len(columns) > 1:
            raise InputError(
                f"{file.name}: {' and '.join(texts)} could each be {signal}. "
                f"Choose one with {file.answer(names[columns[0]].text, signal)}."
            )
        if signal in MOTION_SIGNALS:
            columns.sort(key=lambda i: signal_of(names[i])[1])
        first = columns[0]
        channels = tuple(signal_of(names[i])[1] or names[i].label for i in columns)
        part = signal_of(names[first])[1] if signal in MOTION_SIGNALS and len(columns) == 1 else ""
        said = _inference(signal, known, texts, bool(told[first]))
        if len(columns) == 1 and signal not in PPG_SIGNALS:
            channels = ()  # but a pulse's name tells whether it rises or falls as blood arrives
        groups.append(ColumnGroup(signal, tuple(columns), channels, units[first], known, said, part))
    return groups


def _inference(signal: str, known: bool, texts: list[str], told: bool) -> Inference:
    subject = f"{listed(texts)} {'is' if len(texts) == 1 else 'are'}"
    if not known:
        return Inference(f"{subject} kept as {signal}", "it is none of the known signals")
    first_only = len(texts) > 1 and signal not in (*MOTION_SIGNALS, "eeg")
    scored = ", of which the first is scored" if first_only else ""
    return Inference(f"{subject} {signal}{scored}", TOLD if told else "of the name")

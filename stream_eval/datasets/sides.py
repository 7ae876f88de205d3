"""What follows from which device has which signals."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from stream_eval.datasets.contents import Item
from stream_eval.errors import InputError
from stream_eval.formats.emotibit.tags import PARSED_LAYOUT, RAW_LAYOUT, TAGS
from stream_eval.signals import PPG_SIGNALS, SIGNALS

OWN_ECG = "ecg"  # the reference, where one recording holds both sides
_FROM_BEATS = ("hr", "ibi", "beats", "rmssd", "sdnn")
_OF_THE_HEART = frozenset({"ecg", "hr", "ibi", "beats", *PPG_SIGNALS})
_OF_THE_SKIN = frozenset({"eda", "scr", "scr_amplitude", "scr_rise_time"})  # any is scored against any


def signals_of(items: Iterable[Item]) -> set[str]:
    """What these files hold or may hold, whether or not it was asked for."""
    held = set()
    for item in items:
        held |= {stream.signal for stream in item.reading.streams} | item.passed_over
        if item.reading.layout == RAW_LAYOUT:
            held |= {tag.signal for tag in TAGS.values()}
        elif item.reading.layout.startswith(PARSED_LAYOUT):  # its layout ends with its stream's name
            words = item.reading.layout.replace("/", " ").split()
            held |= {tag.signal for tag in TAGS.values() if tag.signal in words}
    return held


def shared_signals(devices: Mapping[str, Sequence[Item]]) -> frozenset[str]:
    """Find the signals that two devices have."""
    held = [signals_of(items) for items in devices.values()]
    counts = Counter(signal for signals in held for signal in signals)
    shared = frozenset(signal for signal, count in counts.items() if count > 1)
    skins = sum(bool(signals & _OF_THE_SKIN) for signals in held)
    return shared | _OF_THE_SKIN if skins > 1 else shared


def with_own_ecg(devices: Mapping[str, Sequence[Item]], device: str) -> Item | None:
    """The file with both a pulse and an ECG, if no other device can be the reference for the heart."""
    others = signals_of(item for name, items in devices.items() if name != device for item in items)
    if others & _OF_THE_HEART:
        return None
    for item in devices[device]:
        signals = {stream.signal for stream in item.reading.streams}
        if "ecg" in signals and signals.intersection(PPG_SIGNALS):
            return item
    return None


def made_from_the_ecg(items: Sequence[Item], told: str | None) -> set[str]:
    """The signals that go to the reference with a device's own ECG. `told` is the answer to `hr_from`.

    A monitor takes its rate from either sensor. A rate that it took from the ECG would pass a dead pulse.
    """
    moved = {"ecg"}
    for item, stream in ((i, s) for i in items for s in i.reading.streams if s.signal in _FROM_BEATS):
        named = {word.lower() for word in re.findall(r"(?i)e[ck]g|ppg", " ".join(stream.channels))}
        if not told and len(named) != 1:
            raise InputError(
                f"{item.file.name} has {SIGNALS[stream.signal].title} beside a pulse and an ECG, and does "
                "not say which it was taken from. Give --read hr_from=pulse to test it, or --read "
                "hr_from=ecg to test the pulse alone."
            )
        if told == "ecg" or (not told and named != {"ppg"}):
            moved.add(stream.signal)
    return moved

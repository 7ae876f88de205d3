"""Which device each file is from, which is under test, and what follows from the signals of each."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from stream_eval.datasets.contents import Item
from stream_eval.datasets.dataset import ReadOptions
from stream_eval.errors import InputError
from stream_eval.events import Notice
from stream_eval.formats.base import EMOTIBIT, IGNORE, listed, squash
from stream_eval.signals import PPG_SIGNALS, SIGNALS, TEXT_SIGNALS
from stream_eval.text import file_name

_MAKERS_FOLDERS = ("Global Export Data", "apple_health_export")  # their names are not the user's choice
_DATA_FOLDER = re.compile(r"(?i)(?!global export data)(.+)[-_ ]data")
_PART = re.compile(r"(?i)([ _-]*part)?[\d\s()._-]+$")  # as in cyton2, log (1) and rr_2025-01-31
OWN_ECG = "ecg"  # the reference has this name where one recording holds both sides
_FROM_BEATS = ("hr", "ibi", "beats", "rmssd", "sdnn")
_OF_THE_HEART = frozenset({"ecg", "hr", "ibi", "beats", *PPG_SIGNALS})
_OF_THE_SKIN = frozenset({"eda", "scr", "scr_amplitude", "scr_rise_time"})  # any is scored against any


def signals_of(items: Iterable[Item]) -> set[str]:
    """Give the signals that these files hold or may hold, whether or not they were asked for."""
    return set[str]().union(*({each.signal for each in i.reading.streams} | i.passed_over for i in items))


def shared_signals(devices: Mapping[str, Sequence[Item]]) -> frozenset[str]:
    """Find the signals that two devices have."""
    held = [signals_of(items) for items in devices.values()]
    counts = Counter(signal for signals in held for signal in signals)
    shared = frozenset(signal for signal, count in counts.items() if count > 1)
    skins = sum(bool(signals & _OF_THE_SKIN) for signals in held)
    return shared | _OF_THE_SKIN if skins > 1 else shared


def with_own_ecg(devices: Mapping[str, Sequence[Item]], device: str) -> Item | None:
    """Find the file with both a pulse and an ECG, if no other device can be the reference for the heart."""
    others = signals_of(item for name, items in devices.items() if name != device for item in items)
    if others & _OF_THE_HEART:
        return None
    for item in devices[device]:
        signals = {stream.signal for stream in item.reading.streams}
        if "ecg" in signals and signals.intersection(PPG_SIGNALS):
            return item
    return None


def made_from_the_ecg(items: Sequence[Item], told: str | None) -> set[str]:
    """Give the signals that go to the reference with a device's own ECG. `told` answers `hr_from`.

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


def data_folder(name: str) -> PurePosixPath | None:
    """Find the innermost `<device>-data` folder that a file is in."""
    return next((each for each in PurePosixPath(name).parents if _DATA_FOLDER.fullmatch(each.name)), None)


def device_of(folder: PurePosixPath) -> str:
    return _clean(folder.name[: -len("-data")])


def _clean(name: str) -> str:
    return file_name(name).lower()


def assign(items: Sequence[Item], named_reference: str) -> dict[str, list[Item]]:
    """Sort files into devices: by `<device>-data` folder, else by plain folder, format or file name."""
    folders = [data_folder(item.file.name) for item in items]
    several = len({item.reading.device == EMOTIBIT for item in items if item.reading.role != "reference"}) > 1
    if len(set(folders)) == 1 and several and folders[0] and device_of(folders[0]) != EMOTIBIT:
        folders = [None] * len(items)  # a top folder that happens to be named like a device's
    _one_run(filter(None, folders))
    sharing = Counter(file for file, *_ in {(i.file, i.reading.device, i.reading.model) for i in items})
    top = posixpath.commonpath([str(item.file.path.parent) for item in items]) or "."
    devices: dict[str, list[Item]] = {}
    models: defaultdict[str, set[str]] = defaultdict(set)
    for reading in (item.reading for item in items if item.reading.model):
        models[reading.device].add(reading.model)
    families = Counter(_PART.sub("", file.path.stem) for file in sharing)
    unnamed = set()
    for item, folder in zip(items, folders, strict=True):
        path, told = item.file.path, item.reading.device
        if folder and sharing[item.file] == 1:
            name = device_of(folder)
        elif EMOTIBIT in (told or path.stem).lower() and not re.fullmatch(rf"{EMOTIBIT}_\d+", told):
            name = EMOTIBIT
        else:
            is_apart = str(path.parent) != top and path.parent.name not in _MAKERS_FOLDERS
            in_folder = path.parent.name if is_apart else ""
            if item.reading.model and len(models[told]) > 1:
                told = f"{told}_{item.reading.model}"
            own = told if sharing[item.file] > 1 or item.reading.role else ""
            family = _PART.sub("", path.stem)
            name = _clean(own or in_folder or told or (families[family] > 1 and family) or path.stem)
            unnamed.add(name)
        devices.setdefault(name, []).append(item)
    # A release's name tells what its one other device is.
    if len(unnamed) == 1 and devices.keys() - unnamed == {EMOTIBIT} and _clean(named_reference) != EMOTIBIT:
        name = unnamed.pop()
        devices[_clean(named_reference) if named_reference else name] = devices.pop(name)
    require_one_source(devices)
    return devices


def _one_run(folders: Iterable[PurePosixPath]) -> None:
    seen: dict[str, PurePosixPath] = {}
    for folder in folders:
        if (other := seen.setdefault(device_of(folder), folder)).parent != folder.parent:
            raise InputError(
                f"{other} and {folder} are from different runs. Give one run's folder, or use `bench`."
            )


def require_one_source(devices: Mapping[str, Sequence[Item]]) -> None:
    """Refuse a dataset whose files name two people, and a device whose files name two sensors."""
    first: dict[tuple[str, str], tuple[str, str]] = {}
    for device, item in ((device, item) for device, items in devices.items() for item in items):
        for column, value, is_person in item.reading.sources:
            key = "" if is_person else device, squash(column)
            other, other_file = first.setdefault(key, (value, item.file.name))
            if value != other:
                raise InputError(
                    f"{other_file} and {item.file.name} are from two {'people' if is_person else 'sensors'}: "
                    f"{column!r} is {other[:40]!r} and {value[:40]!r}. Give each a folder of its own. "
                    f"If they belong together, give {replace(item.file, alone=True).answer(column, IGNORE)}."
                )


def device_named(names: Sequence[str], wanted: str, option: str) -> str:
    """Find the device that the user means by a name or a part of one."""
    found = [name for name in names if name == _clean(wanted)]
    found = found or [name for name in names if _clean(wanted) in name]
    if len(found) != 1:
        raise InputError(f"{option}{wanted}: the dataset's devices are {listed(names, 20)}. Give one.")
    return found[0]


def senses(items: Iterable[Item]) -> bool:
    """Tell whether these files hold more than labels, markers and notes."""
    held = [item.reading.streams for item in items]
    return not all(streams and {each.signal for each in streams} <= TEXT_SIGNALS for streams in held)


def under_test(devices: dict[str, list[Item]], options: ReadOptions, named_reference: str) -> str | None:
    """Choose the device under test, or give None where there is doubt."""
    names = list(devices)
    if options.device:
        return device_named(names, options.device, "--device ")
    if options.reference and len(names) > 1:
        names.remove(device_named(names, options.reference, "--reference "))
    if EMOTIBIT in names:
        return EMOTIBIT
    testable = {name for name in names if any(item.reading.role != "reference" for item in devices[name])}
    candidates = [name for name in names if name in testable and name != _clean(named_reference)] or names
    candidates = [name for name in candidates if senses(devices[name])] or candidates
    return candidates[0] if len(candidates) == 1 else None


def references_of(
    devices: dict[str, list[Item]], device: str, options: ReadOptions, notices: list[Notice]
) -> list[str]:
    others = [name for name in devices if name != device]
    if not options.reference:
        return others
    # A file that holds both sides gives its ECG a name only later.
    own = options.reference == OWN_ECG and with_own_ecg({device: devices[device]}, device)
    chosen = (
        [] if own and OWN_ECG not in others else [device_named(others, options.reference, "--reference ")]
    )
    if unused := [name for name in others if name not in chosen and senses(devices[name])]:
        text = f"Not read, as {options.reference} is the one reference: {listed(unused)}."
        notices.append(Notice(text, code="devices-unread"))
    return chosen

"""Which device each file is from, and which device is under test."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from stream_eval.datasets.contents import Item
from stream_eval.datasets.dataset import ReadOptions
from stream_eval.errors import InputError
from stream_eval.formats.base import EMOTIBIT, IGNORE, listed, squash
from stream_eval.signals import TEXT_SIGNALS
from stream_eval.text import file_name

_MAKERS_FOLDERS = ("Global Export Data", "apple_health_export")  # their names are not the user's choice
_DATA_FOLDER = re.compile(r"(?i)(?!global export data)(.+)[-_ ]data")
_PART = re.compile(r"(?i)([ _-]*part)?[\d\s()._-]+$")  # cyton2, log (1), rr_2025-01-31


def data_folder(name: str) -> PurePosixPath | None:
    """The innermost `<device>-data` folder that a file is in."""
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
        elif EMOTIBIT in (told or path.stem).lower() and not (sharing[item.file] > 1 and told):
            name = EMOTIBIT
        else:
            in_folder = (
                "" if str(path.parent) == top or path.parent.name in _MAKERS_FOLDERS else path.parent.name
            )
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
    """The one of `names` that the user means by a name or a part of one."""
    found = [name for name in names if name == _clean(wanted)]
    found = found or [name for name in names if _clean(wanted) in name]
    if len(found) != 1:
        raise InputError(f"{option}{wanted}: the dataset's devices are {listed(names, 20)}. Give one.")
    return found[0]


def senses(items: Iterable[Item]) -> bool:
    """Whether these files hold more than labels, markers and notes."""
    held = [item.reading.streams for item in items]
    return not all(streams and {each.signal for each in streams} <= TEXT_SIGNALS for streams in held)


def under_test(devices: dict[str, list[Item]], options: ReadOptions, named_reference: str) -> str | None:
    """The device under test, or None where there is doubt."""
    names = list(devices)
    if options.device:
        return device_named(names, options.device, "--device ")
    if options.reference and len(names) > 1:
        names.remove(device_named(names, options.reference, "--reference "))
    if EMOTIBIT in names:
        return EMOTIBIT
    candidates = [
        name
        for name in names
        if name != _clean(named_reference) and any(item.reading.role != "reference" for item in devices[name])
    ] or names
    candidates = [name for name in candidates if senses(devices[name])] or candidates
    return candidates[0] if len(candidates) == 1 else None

"""The study file: a short TOML file that says where a study's files lie and how it was designed.

Reading one gives the design and a visit for each subject and session. A study file travels with its data,
so no key of it can name code to run.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from stream_eval.datasets.contents import zone_named
from stream_eval.datasets.dataset import answers
from stream_eval.errors import InputError
from stream_eval.events import AlignChoice
from stream_eval.formats.base import Context, listed
from stream_eval.formats.documents import read_toml
from stream_eval.study import patterns
from stream_eval.study.design import Design, Device
from stream_eval.study.participants import id_key, read_participants
from stream_eval.study.patterns import Match
from stream_eval.text import file_name, label_text

Section = TypeVar("Section", bound=Struct)
RESERVED = ("operator", "markers", "notes")  # the evaluator has references of its own by these names


class DeviceSection(Struct, frozen=True):
    files: list[str]
    read: list[str] = []
    offset: float | None = None
    align: AlignChoice | None = None
    timezone: str | None = None
    placement: str = ""
    firmware: str = ""

    @property
    def reading(self) -> object:
        """Gives all that this section says which could change a score."""
        return self.read, self.offset, self.align, self.timezone


class StepsSection(Struct, frozen=True):
    file: str
    clock: str
    read: list[str] = []


class ParticipantsSection(Struct, frozen=True):
    file: str
    id: str
    by: list[str] = []


class TopSection(Struct, frozen=True):
    reference: str
    devices: dict[str, dict[str, Any]]
    steps: dict[str, Any] | None = None
    conditions: dict[str, str | list[str]] = {}
    participants: dict[str, Any] | None = None
    require: list[str] = []
    epoch: float | None = None
    hrv_window: float | None = None
    hrv_cleaning: bool | None = None
    timezone: str | None = None
    align: AlignChoice | None = None
    simulated: bool = False


@dataclass(frozen=True, slots=True)
class Visit:
    """One session of one subject, at which the reference and every device should have recorded."""

    subject: str
    session: str
    files: Mapping[str, Sequence[Path]]
    """The files of each device. A device whose files are missing has none."""
    steps: Sequence[Path]

    def run_name(self, device: str) -> str:
        return "/".join(filter(None, (self.subject, self.session, device)))


@dataclass(frozen=True, slots=True)
class Layout:
    """How the files of every visit are read."""

    folder: Path
    reference: str
    devices: Mapping[str, DeviceSection]
    steps: StepsSection | None
    simulated: bool


@dataclass(frozen=True, slots=True)
class StudyFile:
    design: Design
    layout: Layout
    visits: Sequence[Visit]
    options: Mapping[str, Any]
    """The options of `evaluate` that it sets for every device."""


def read_study_file(path: Path, reference: str | None = None, device: str | None = None) -> StudyFile:
    """`reference` takes the place of the file's own, and `device` is then the only one under test."""
    document = read_toml(path, dict[str, Any])
    with _blamed(str(path)):
        top = _section(document, TopSection)
        layout = _layout(path.absolute().parent, top, reference)
        tested = [name for name in layout.devices if name != layout.reference]
        tested = [_device_named(device, tested, "--device")] if device else tested
        with _blamed("[participants]"):
            people = None if top.participants is None else _section(top.participants, ParticipantsSection)
            table = patterns.matches(layout.folder, people.file)[0].path if people else None
        visits = _visits(layout, table, path.stem)
        rows: dict[str, dict[str, str]] = {}
        if people and table:
            visits, rows = _with_participants(layout, visits, table, people)
    by = tuple(people.by) if people else ()
    devices = {name: Device(name, each.placement, each.firmware) for name, each in layout.devices.items()}
    conditions = {
        label_text(name).lower(): tuple(label_text(step).lower() for step in _as_list(steps))
        for name, steps in top.conditions.items()
    }
    under_test = tuple(devices[name] for name in tested)
    design = Design(devices[layout.reference], under_test, conditions, rows, by, tuple(top.require))
    options = {"epoch_s": top.epoch, "timezone": top.timezone, "align": top.align}
    options |= {"hrv_window_s": top.hrv_window, "hrv_cleaning": top.hrv_cleaning}
    return StudyFile(design, layout, visits, {k: v for k, v in options.items() if v is not None})


def in_its_words(advice: str) -> str:
    """Turns advice about options into what a device's section of a study file would say."""
    advice = re.sub(r"--offset [^=\s]+=", "offset = ", advice.replace("--align none", 'align = "none"'))
    return re.sub(r"""--read (?:"([^"]+)"|(\S+=\w+))""", r'read = ["\1\2"]', advice)


def _device_named(name: str, devices: Sequence[str], key: str) -> str:
    found = next((each for each in devices if each.casefold() == name.casefold()), None)
    if found is None:
        raise InputError(f"{key} is {name!r}, but the devices are {listed(devices, 20)}. Give one of them.")
    return found


@contextmanager
def _blamed(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


def _section(table: Mapping[str, Any], kind: type[Section]) -> Section:
    """One text may stand for a list of one."""
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    for key in table:
        if key.startswith("algorithm"):
            raise InputError("a study file can name no code to run. Give --algorithm to the command.")
        if key not in fields:
            advice = "".join(f" Is {each} meant?" for each in get_close_matches(key.lower(), fields, 1))
            if not advice and key in TopSection.__struct_fields__:
                advice = f" Put {key} at the top of the file, above the first [heading]."
            raise InputError(f"{key} is not a key here. The keys are {', '.join(fields)}.{advice}")
    if missing := [name for name, field in fields.items() if field.required and name not in table]:
        raise InputError(f"the key {missing[0]} is missing. Add it.")
    values = {key: _as_list(each) if fields[key].type == list[str] else each for key, each in table.items()}
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{str(error).replace('`$.', '`')}. Correct that entry.") from error


def _layout(folder: Path, top: TopSection, chosen_reference: str | None) -> Layout:
    zone_named(top.timezone)
    devices: dict[str, DeviceSection] = {}
    for name, table in top.devices.items():
        with _blamed(f"[devices.{name}]"):
            if name != file_name(name) or name.lower() in (*RESERVED, *map(str.lower, devices)):
                raise InputError("that name is taken, or is not letters, digits and hyphens. Rename it.")
            device = devices[name] = _section(table, DeviceSection)
            if device.offset is not None and device.align:
                raise InputError("it has both offset and align. Keep one of them.")
            zone_named(device.timezone)
            Context().answering(answers(device.read), "")
    if len(devices) < 2:
        raise InputError("a study needs a reference and a device to test, each under [devices.NAME].")
    reference = _device_named(chosen_reference or top.reference, list(devices), "The reference")
    if devices[reference].offset is not None or devices[reference].align:
        raise InputError(f"{reference} is the reference, so it has no offset or align. Set the others'.")
    if reference.lower() != top.reference.lower() and any(d.offset is not None for d in devices.values()):
        raise InputError(f"its offsets are against {top.reference}, so --reference cannot name another.")
    if top.steps is None:
        if top.conditions:
            raise InputError("[conditions] groups steps, but there is no [steps]. Add it.")
        return Layout(folder, reference, devices, None, top.simulated)
    with _blamed("[steps]"):
        steps = _section(top.steps, StepsSection)
        steps = msgspec.structs.replace(steps, clock=_device_named(steps.clock, list(devices), "clock"))
    return Layout(folder, reference, devices, steps, top.simulated)


def _visits(layout: Layout, table: Path | None, lone_subject: str) -> list[Visit]:
    """Whoever has any file, or a folder like the others', has a visit. `table` lists the participants."""
    with _blamed("[steps]"):
        logs = patterns.matches(layout.folder, layout.steps.file) if layout.steps else []
    found: dict[str, list[Match]] = {name: [] for name in layout.devices}
    without_files, no_recordings = [], {table, *(each.path for each in logs)}
    for name, device in layout.devices.items():
        for pattern in device.files:
            with _blamed(f"[devices.{name}]"):
                matched = patterns.matches(layout.folder, pattern)
            has_steps_too = layout.steps and layout.steps.file == pattern
            found[name] += [each for each in matched if has_steps_too or each.path not in no_recordings]
            without_files += patterns.subjects_without_files(layout.folder, pattern, matched)
    # P1_ecg.csv fits {subject}.csv too, but beside {subject}_ecg.csv it is P1's, and P1_ecg is nobody.
    longest_first = sorted((each for own in found.values() for each in own), key=lambda m: -len(m.subject))
    owners = {each.path: each.subject for each in longest_first if each.subject}
    found = {name: [m for m in own if m.subject in ("", owners.get(m.path))] for name, own in found.items()}
    everything = [*(each for own in found.values() for each in own), *logs]
    sessions = {
        subject: _distinct([each.session for each in everything if each.serves(subject, each.session)])
        for subject in _distinct([*(each.subject for each in everything), *without_files]) or [lone_subject]
    }
    # A session that most people had is expected of all. One that is named by its date is not.
    attended = Counter(session.casefold() for own in sessions.values() for session in own)
    usual = [x for own in sessions.values() for x in own if attended[x.casefold()] > len(sessions) / 2]
    visits = []
    for subject, own_sessions in sessions.items():
        for session in _distinct([*own_sessions, *usual]) or [""]:
            files = {name: _paths(own, subject, session) for name, own in found.items()}
            visits.append(Visit(subject, session, files, _paths(logs, subject, session)))
    return visits


def _distinct(names: Sequence[str]) -> list[str]:
    """Gives each name once, as it was first spelled, with P2 before P10."""
    spellings = {name.casefold(): name for name in reversed(names) if name}
    return sorted(spellings.values(), key=lambda name: (len(name), name.casefold()))


def _paths(found: Sequence[Match], subject: str, session: str) -> list[Path]:
    return list(dict.fromkeys(each.path for each in found if each.serves(subject, session)))


def _with_participants(
    layout: Layout, visits: Sequence[Visit], path: Path, section: ParticipantsSection
) -> tuple[list[Visit], dict[str, dict[str, str]]]:
    """Everyone with files must be in the table, and everyone in the table gets a visit."""
    table = read_participants(path, section.id, section.by)
    ids = {id_key(name): name for name in table}
    unknown = [v.subject for v in visits if id_key(v.subject) not in ids and any(v.files.values())]
    if unknown:
        raise InputError(
            f"there are files of {listed(_distinct(unknown))}, but no such participant is in "
            f"{section.file}, whose {section.id} are {listed(list(table))}. Add a "
            "row, or correct the name."
        )
    subjects = {id_key(each.subject) for each in visits}
    absent = [name for key, name in ids.items() if key not in subjects]
    visits = [*visits, *(Visit(name, "", dict.fromkeys(layout.devices, ()), ()) for name in absent)]
    return visits, {v.subject: table[ids[id_key(v.subject)]] for v in visits if id_key(v.subject) in ids}

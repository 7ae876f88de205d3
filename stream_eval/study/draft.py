"""Drafting a study file from what a folder holds.

Paths that differ only in a person's number become one pattern. One file of each pattern is opened, to tell
devices from steps and from tables of other things. What cannot be worked out is left as a question.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from stream_eval.datasets import feeds
from stream_eval.datasets.contents import open_files
from stream_eval.datasets.dataset import ReadOptions
from stream_eval.datasets.devices import signals_of
from stream_eval.errors import InputError
from stream_eval.formats.base import listed
from stream_eval.formats.files import members
from stream_eval.signals import PPG_SIGNALS, SIGNALS, TEXT_SIGNALS, signals_called
from stream_eval.study.catalog import NOT_PEOPLE, STUDY_TOML, children, is_output
from stream_eval.study.participants import cells_of, id_key
from stream_eval.study.patterns import SESSION, SUBJECT
from stream_eval.study.study_file import in_its_words
from stream_eval.study.workers import Failure, attempt
from stream_eval.text import file_name, printable

MAX_DEPTH, MAX_PATTERNS = 6, 200  # a folder with more is not one study
MAX_LEVELS = 4  # a column with more different values is not offered for subgroups
NEAR_S = 900.0  # steps that start this near a recording's start are not a time zone away from it
CLOCK_EVIDENCE = {"ecg", "ibi", "beats", "acc", "eda", *PPG_SIGNALS}
_STAMP = re.compile(r"\d{4}[-_.]\d\d[-_.]\d\d(?:[-_. T:]*\d+)*|\d{5,}(?:[-_.]\d+)*")
_NUMBERED = re.compile(r"(?<![A-Za-z0-9])([A-Za-z]+[-_ ]?)?(\d+)")
_SESSION = re.compile(r"(?i)(?<![a-z])((?:ses|session|visit|day|trial)[-_ ]?)\d+")
_NO_DATA = re.compile(r"(?i)\.(md|pdf|docx?|html?|png|jpe?g|py|r|m|ipynb|toml)$|(^|/)(readme|licen[cs]e)")
_REFERENCE = re.compile(r"(?i)ecg|ekg|strap|chest|polar|h10|holter|biopac|ref|criterion")


@dataclass(frozen=True, slots=True)
class Sample:
    """What one file of a pattern turned out to hold."""

    pattern: str
    signals: frozenset[str] = frozenset()
    start: float | None = None
    question: str = ""


def write_draft(folder: Path) -> tuple[Path, list[str]]:
    """Gives the file, and the questions that it leaves open. They are in the file too."""
    path = folder / STUDY_TOML
    if path.exists():
        raise InputError(f"{path} exists, and nothing is overwritten. Edit it, or move it away.")
    names = [
        name for file in _files(folder) if not _NO_DATA.search(name := file.relative_to(folder).as_posix())
    ]
    if not names:
        raise InputError(f"{folder} is not a folder with data in it. Name the folder of a study.")
    subjects = _subjects(names)
    by_pattern: dict[str, str] = {}
    for name in names:
        by_pattern.setdefault(_pattern(name, subjects.get(name)), name)
    if len(by_pattern) > MAX_PATTERNS:
        raise InputError(
            f"The files in {folder} follow over {MAX_PATTERNS} patterns. Name one study's folder."
        )
    people = sorted({subject for _, subject in subjects.values()}, key=lambda name: (len(name), name))
    apart = [pattern for pattern in by_pattern if people and SUBJECT not in pattern]
    samples = [_sample(folder / name, pattern) for pattern, name in by_pattern.items()]
    lines = [
        f"# A draft for {f'{len(people)} people ({listed(people)})' if people else 'one person'}.",
        "# Answer each line that starts with CHECK, then give this file to `stream-eval compare`.",
        *_devices_and_steps(samples, apart),
        *_participants(folder, apart, people),
    ]
    path.write_text("\n".join(map(printable, lines)) + "\n", encoding="utf-8")
    return path, [line.removeprefix("# CHECK: ") for line in lines if line.startswith("# CHECK: ")]


def _files(folder: Path, depth: int = 0) -> Iterator[Path]:
    for child in children(folder):
        if child.is_file():
            yield child
        elif depth < MAX_DEPTH and not (is_output(child) or NOT_PEOPLE.fullmatch(child.name)):
            yield from _files(child, depth + 1)


def _subjects(names: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Gives for each file of a person the text before the person's name in its path, and that name.

    People are told by the first number in the paths that varies, or else by top folders that are alike.
    """
    numbered: defaultdict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    places: dict[str, int] = {}
    for name in names:
        for place, found in enumerate(_NUMBERED.finditer(_STAMP.sub("*", _SESSION.sub("*", name)))):
            before = found[1] or ""
            numbered[before].setdefault(name, ("", found[0]) if before.isalpha() else (before, found[2]))
            places[before] = min(place, places.get(before, place))
    for before in sorted(numbered, key=lambda each: (places[each], -len(numbered[each]))):
        if len(people := {subject for _, subject in numbered[before].values()}) > 1:
            # The same numbers may follow other words too, as in ecg_01.csv and ppg_01.csv.
            alike = [own for own in numbered.values() if len(people & {each[1] for each in own.values()}) > 1]
            return {name: whose for own in (*alike, numbered[before]) for name, whose in own.items()}
    by_folder = {name: ("", name.partition("/")[0]) for name in names if "/" in name}
    patterns = {(_pattern(name, whose), whose) for name, whose in by_folder.items()}
    return by_folder if len({pattern for pattern, _ in patterns}) < len(patterns) else {}


def _pattern(name: str, whose: tuple[str, str] | None) -> str:
    pattern = _SESSION.sub(rf"\1{SESSION}", name)
    pattern = _STAMP.sub("*", pattern)
    if whose:
        before, subject = whose
        whole = rf"(?<![A-Za-z0-9])({re.escape(before)}){re.escape(subject)}(?!\d)"
        pattern = re.sub(whole, rf"\1{SUBJECT}", pattern)
    return pattern


def _sample(path: Path, pattern: str) -> Sample:
    def opened() -> Sample:
        contents = open_files(members(path), ReadOptions(), None)
        said = [*contents.refused.values(), *(n.text for i in contents.items for n in i.reading.notices)]
        signals = frozenset(signals_of(contents.items) & SIGNALS.keys())
        start = feeds.start_of(item.reading.events() for item in contents.items)
        return Sample(pattern, signals, start and start[0], "" if signals else " ".join(said))

    sample = attempt(opened)
    return Sample(pattern, question=sample.message) if isinstance(sample, Failure) else sample


def _device_name(pattern: str, patterns: Sequence[str]) -> str:
    """A folder names the device if not all files are in it. Otherwise the words of the file's name do."""

    def words(text: str) -> list[str]:
        return re.findall(
            r"[^\W_]+",
            re.sub(r"(?i)(sub[a-z]*[-_ ]?|ses[a-z]*[-_ ]?)?\{\w+\}|[-_ ]data\b", " ", text).lower(),
        )

    path = PurePosixPath(pattern)
    for part in (*path.parts[:-1], path.name.partition(".")[0]):
        if own := [word for word in words(part) if not all(word in words(other) for other in patterns)]:
            # Left_HR.csv and Left_EDA.csv are one device's.
            return file_name("-".join([word for word in own if not signals_called(word)] or own))
    return "device"


def _devices_and_steps(samples: Sequence[Sample], apart: Sequence[str]) -> Iterator[str]:
    logs = [each for each in samples if each.signals == {"labels"}]
    recordings = [each for each in samples if each not in logs and each.pattern not in apart]
    devices: defaultdict[str, list[Sample]] = defaultdict(list)
    for each in recordings:
        devices[_device_name(each.pattern, [other.pattern for other in recordings])].append(each)
    if len(devices) == 1:
        yield "# CHECK: One device was found. If its files hold the reference too, `read` can part them."
        devices["criterion"] = next(iter(devices.values()))
    signals = {name: frozenset().union(*(each.signals for each in own)) for name, own in devices.items()}
    likely = [name for name in devices if "ecg" in signals[name]] or list(filter(_REFERENCE.search, devices))
    reference = likely[0] if len(likely) == 1 else ""
    if not reference:
        yield f"# CHECK: Which of {', '.join(devices)} is the reference?"
    yield f"reference = {_quoted(reference)}  # every other device is tested against it"
    yield '# timezone = "Europe/Berlin"  # of times that name no zone'
    yield '# require = ["hr.mape<=10"]  # bounds that were set beforehand'
    for name, own in devices.items():
        yield from ("", f"[devices.{_quoted(name) if re.search(r'[^a-z0-9_-]', name) else name}]")
        known = [each for each in own if each.signals - TEXT_SIGNALS]
        found = f"  # found: {', '.join(sorted(signals[name]))}" if known else ""
        yield f"files = {_quoted([each.pattern for each in known or own])}{found}"
        for each in own:
            if each not in known:
                why = in_its_words(each.question) or "It has no signal to score."
                yield f"# CHECK: {each.pattern} {'is left out' if known else 'cannot be scored yet'}. {why}"
        if any("--read" in each.question for each in own):
            yield '# read = ["COLUMN=SIGNAL"]  # each answer that --read would take'
        if known and name != reference and not signals[name] & CLOCK_EVIDENCE:
            yield f"# CHECK: {name} gives no beats or motion to find its clock from. Give its offset."
            yield "# offset = 0  # the reference's time minus this device's, in seconds"
        yield from ('# placement = "left wrist"', '# firmware = "1.0"')
    yield ""
    if not logs:
        yield "# CHECK: No file of steps was found. If there is one, add [steps] with its file and clock."
        return
    near = [n for n, own in devices.items() if any(_near(each.start, logs[0].start) for each in own)]
    clock = near[0] if len(near) == 1 else ""
    yield from ("[steps]", f"file = {_quoted(logs[0].pattern)}")
    if len(logs) > 1:
        yield f"# CHECK: {listed([each.pattern for each in logs[1:]])} could be the steps instead."
    if not clock:
        yield f"# CHECK: On whose clock are the steps? It could be {', '.join(near or devices)}."
    yield f"clock = {_quoted(clock)}  # whose clock those times are on"
    yield from ("", "# [conditions]  # steps that are pooled together", '# rest = ["baseline", "rest-*"]')


def _near(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and abs(one - other) < NEAR_S


def _participants(folder: Path, apart: Sequence[str], people: Sequence[str]) -> Iterator[str]:
    """The table of participants has a column in which most of the people are named."""
    ids = set(map(id_key, people))
    for name in apart:
        rows = attempt(partial(cells_of, folder / name))
        rows = [] if isinstance(rows, Failure) else [row for row in rows if sum(map(bool, row)) > 1]
        columns = {cells[0]: cells[1:] for cells in zip(*rows, strict=False)}
        named = [head for head, cells in columns.items() if 2 * len(ids & set(map(id_key, cells))) > len(ids)]
        if named:
            by = [head for head, cells in columns.items() if 1 < len(set(cells)) <= MAX_LEVELS < len(cells)]
            yield from ("", "[participants]", f"file = {_quoted(name)}", f"id = {_quoted(named[0])}")
            yield f"by = {_quoted(by)}  # columns whose levels are subgroups"
            return
    if apart:
        yield f"# CHECK: These files are no one person's, and list no participants: {listed(apart)}."


def _quoted(value: str | list[str]) -> str:
    """JSON's strings and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False)

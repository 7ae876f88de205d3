"""Finding the runs under a folder."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from stream_eval.errors import InputError
from stream_eval.recording.names import parse_release_name

WHOLE_SUFFIXES = (".xdf", ".hea")  # one such file can hold both the device and its reference
PART_SUFFIXES = (".csv", ".tsv", ".txt", ".edf", ".bdf", ".fit", ".tcx", ".hrm", ".acq", ".xlsx", ".gz")
CACHE_TAG = "CACHEDIR.TAG"
STUDY_FILE = "study.json"
STUDY_TOML = "study.toml"
NOT_PEOPLE = re.compile(
    r"(?i)analysis|code|derivatives|doc(umentation)?s?|fig(ure)?s|notebooks|plots|results|scripts|src|stimuli"
)
SNIFFED_BYTES = 1 << 20  # a result names its pairings first, or after its notices if its keys were sorted


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    name: str
    """The path from the folder that was given."""

    @property
    def is_result(self) -> bool:
        return self.path.suffix.lower() == ".json" and self.path.is_file()


def find(root: Path, filters: Sequence[str] = (), *, results: bool = False) -> list[Entry]:
    """Finds the datasets in or under `root`, and with `results` the stored results of `replay` too."""
    if not root.exists():
        raise InputError(f"{root} does not exist. Name a dataset, or a folder of them.")
    top = root.absolute()
    entries = [
        Entry(path, path.name if path == top else path.relative_to(top).as_posix()) for path in _runs(top)
    ]
    entries = [entry for entry in entries if results or not entry.is_result]
    if not entries:
        raise InputError(f"{root} holds no datasets. Name a folder with zips or recordings in or under it.")
    for pattern in filters:
        if not any(_matches(entry, pattern) for entry in entries):
            raise InputError(f"-d {pattern} matches no dataset in {root}. Names are like {entries[0].name}.")
    return [entry for entry in entries if not filters or any(_matches(entry, each) for each in filters)]


def short_names(paths: Sequence[Path]) -> list[str]:
    """Gives the paths without the folders that all of them share."""
    parts = [path.absolute().parts for path in paths]
    shared = 0
    while all(len(each) > shared + 1 and each[shared] == parts[0][shared] for each in parts):
        shared += 1
    return [Path(*each[shared:]).as_posix() for each in parts]


def _matches(entry: Entry, pattern: str) -> bool:
    return fnmatchcase(entry.name.casefold(), f"*{pattern.casefold()}*")


def files_read_with(path: Path) -> list[Path]:
    """Gives every file that reading this path could open, with those that a format looks for beside it."""
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file())
    stem, notes = Path(path.name.removesuffix(".gz")).stem, f"Annotations-{path.name.partition('-')[2]}"
    names = [path.name, f"{stem}.json", f"{stem}.atr", f"{stem}.hea", "meta/time.csv", notes, f"../{notes}"]
    found: list[Path] = []
    for name in names:
        if (file := path.parent / name) not in found and file.is_file():
            found.append(file)
            if file.suffix == ".hea":  # each line of a WFDB header starts with a file or a segment
                named = re.findall(r"(?m)^[^#\s]+", file.read_text(errors="replace"))
                names += [*named, *(f"{each}.hea" for each in named)]
    return found


def children(folder: Path) -> list[Path]:
    """Lists a folder without its hidden files. A file, or a folder that cannot be opened, holds nothing."""
    try:
        names = sorted(child.name for child in folder.iterdir())  # paths would sort otherwise on Windows
        return [folder / name for name in names if not name.startswith((".", "__", "~$"))]
    except OSError:
        return []


def is_output(folder: Path) -> bool:
    """Tells whether `compare` or `bench` wrote its results or its cache here."""
    return any(os.path.lexists(folder / name) for name in (CACHE_TAG, STUDY_FILE, "summary-1.json"))


def like_runs(names: Sequence[str], with_runs: Sequence[str]) -> list[str]:
    """Names the folders that should hold runs too, going by the folders beside them that do.

    Beside P01 and P02 only a name like P03 is a person's. Beside `ann` and `bo`, almost any name is.
    """
    shapes = {_shape(name) for name in with_runs}
    if all("#" in shape for shape in shapes):
        return [name for name in names if _shape(name) in shapes or name.startswith("sub-")]
    return [name for name in names if not NOT_PEOPLE.fullmatch(name)]


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", name.casefold())


def _runs(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Zips, results, unpacked releases, and folders of loose recordings that have none of those below.

    A person's folder with none of these counts as a run too, so that it fails in a row of its own.
    """
    if not path.is_dir() or not os.access(path, os.R_OK):
        yield path
        return
    inside = children(path)
    files = [child for child in inside if not child.is_dir()]
    zips = _with_suffix(files, ".zip")
    skipped = {archive.stem for archive in zips}  # such a folder is the zip, unpacked
    above |= {path.resolve()}
    folders = [
        each
        for each in inside
        if each.is_dir() and not (each.name in skipped or each.resolve() in above or is_output(each))
    ]
    if not zips and any(folder.name.endswith("-data") for folder in folders):
        yield path
        return
    held = {folder.name: list(_runs(folder, above)) for folder in folders}
    with_runs = [name for name, runs in held.items() if runs]
    expected = like_runs(list(held), with_runs)
    below = [run for runs in held.values() for run in runs]
    below += [path / name for name in expected if not held[name]]
    results = list(filter(_is_result, _with_suffix(files, ".json")))
    whole, parts = _with_suffix(files, *WHOLE_SUFFIXES), _with_suffix(files, *PART_SUFFIXES)
    release = parse_release_name(path.name)
    if release and release.reference and not (zips or results) and all(each in folders for each in below):
        yield path  # it is named as one dataset, so its folders are its devices
    elif len(whole) > 1 and not parts:
        yield from sorted(zips + results + below + whole)
    elif zips or results or below:
        yield from sorted(zips + results + below)
    elif (whole or parts) and not is_output(path):
        yield path


def _with_suffix(files: Sequence[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _is_result(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            # Without the zeros of UTF-16, in which PowerShell saves what a command prints.
            return path.name == "result.json" or b'"pairings"' in file.read(SNIFFED_BYTES).replace(b"\0", b"")
    except OSError:
        return True  # so that it fails in a row of its own

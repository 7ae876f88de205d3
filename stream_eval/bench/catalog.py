"""Finding the datasets under a folder, and whose they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from stream_eval.errors import InputError

DATA_SUFFIXES = (".csv", ".txt", ".xdf", ".edf", ".bdf", ".hea")
CACHE = "bench-cache"  # also tells a folder of results from a folder of data


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    name: str
    """The path from the folder that was given."""


def find(root: Path, filters: Sequence[str] = ()) -> list[Entry]:
    if not root.exists():
        raise InputError(f"{root} does not exist. Name a folder of datasets.")
    top = root.absolute()
    entries = [
        Entry(path, path.name if path == top else path.relative_to(top).as_posix()) for path in _datasets(top)
    ]
    if not entries:
        raise InputError(f"{root} holds no datasets. Name a folder with zips or recordings in or under it.")
    for pattern in filters:
        if not any(_matches(entry, pattern) for entry in entries):
            raise InputError(f"-d {pattern} matches no dataset in {root}. Names are like {entries[0].name}.")
    return [entry for entry in entries if not filters or any(_matches(entry, each) for each in filters)]


def _matches(entry: Entry, pattern: str) -> bool:
    return fnmatchcase(entry.name.casefold(), f"*{pattern.casefold()}*")


def _datasets(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Zips, unpacked releases, and folders of loose recordings that have no datasets below them."""
    if not path.is_dir():
        yield path
        return
    if path.resolve() in above or (path / CACHE).is_dir():
        return
    try:
        children = sorted(child for child in path.iterdir() if not child.name.startswith((".", "__")))
    except OSError:
        yield path  # so that it fails in a row of its own
        return
    folders = [child for child in children if child.is_dir()]
    zips = [child for child in children if child.suffix.lower() == ".zip" and child not in folders]
    if not zips and any(folder.name.endswith("-data") for folder in folders):
        yield path
        return
    unpacked = {archive.stem for archive in zips}
    below = [
        found
        for folder in folders
        if folder.name not in unpacked
        for found in _datasets(folder, above | {path.resolve()})
    ]
    loose = any(child.suffix.lower() in DATA_SUFFIXES for child in children)
    yield from sorted(zips + below) or ([path] if loose else [])

"""Writing a set of files without ever replacing one."""

import os
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from stream_eval.errors import InputError

RESULT_FILE = "result.json"


def write_new(files: Mapping[str, bytes], folder: Path, kind: str) -> list[Path]:
    """Writes into `folder` or, if any name is taken there, into a new subfolder such as `<kind>-2`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        target = folder
        if any(os.path.lexists(folder / name) for name in files):
            target = free_name(folder / f"{kind}-{number}" for number in count(2))
            target.mkdir()
        for name, content in files.items():
            (target / name).parent.mkdir(exist_ok=True)
            with (target / name).open("xb") as file:
                file.write(content)
    except OSError as error:
        raise InputError(
            f"Cannot write the {kind} to {folder}: {error.strerror}. Give another folder."
        ) from error
    return [target / name for name in files]


def free_name(candidates: Iterable[Path]) -> Path:
    return next(path for path in candidates if not os.path.lexists(path))


def distinct(name: str, taken: Iterable[str]) -> str:
    """Marks a file's name if it is taken, since users' names may differ only in case or in unsafe signs."""
    lower = set(map(str.lower, taken))
    while name.lower() in lower:
        stem, dot, suffix = name.rpartition(".")
        name = f"{stem}+{dot}{suffix}"
    return name

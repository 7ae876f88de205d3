"""Finding a study's files by patterns such as `{subject}/Watch/*.csv`.

`*` stands for any part of one name. `{subject}` and `{session}` do too, and what they stand for says whose
file it is. Letter case does not count, so a study gives the same result on every file system.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from stream_eval.errors import InputError
from stream_eval.study.catalog import children, is_output, like_runs

SUBJECT, SESSION = "{subject}", "{session}"
_WILDCARD = re.compile(r"(\{[^{}]*\}|\*+)")
NAMES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Match:
    path: Path
    subject: str = ""
    session: str = ""
    """Each is empty if the pattern lacks it, and the file then serves every subject or session."""

    def serves(self, subject: str, session: str) -> bool:
        pairs = (self.subject, subject), (self.session, session)
        return all(own.casefold() in ("", wanted.casefold()) for own, wanted in pairs)


def matches(root: Path, pattern: str) -> list[Match]:
    """Raises `InputError` if nothing matches, and says how far the pattern got."""
    parts = _parts(pattern)
    if found := list(_walk(root, parts, {})):
        return found
    while len(parts) > 1 and not (found := [m for m in _walk(root, parts[:-1], {}) if m.path.is_dir()]):
        parts = parts[:-1]
    folder = found[0].path if found else root
    names = ", ".join(each.name for each in children(folder)[:NAMES_SHOWN]) or "nothing"
    raise InputError(f"{pattern!r} matches nothing: there is no {parts[-1]} in {folder}, which has {names}.")


def subjects_without_files(root: Path, pattern: str, found: Sequence[Match]) -> list[str]:
    """Names the subjects whose folders are there, but hold nothing that the pattern matches."""
    parts = _parts(pattern)
    depth = next((k for k, part in enumerate(parts[:-1], 1) if SUBJECT in part), 0)
    folders = [each.subject for each in _walk(root, parts[:depth], {}) if depth and each.path.is_dir()]
    return like_runs(folders, [each.subject for each in found])


def _parts(pattern: str) -> tuple[str, ...]:
    for name in _WILDCARD.findall(pattern):
        if name not in (SUBJECT, SESSION, "*"):
            raise InputError(f"{pattern!r} has {name}. A pattern can have {SUBJECT}, {SESSION} and *.")
    if re.search(r"[}*]\{|\}\*", pattern):
        raise InputError(
            f"{pattern!r} does not show where a name ends. Put what follows it in between, as in "
            f"{SUBJECT}_*.csv."
        )
    return PurePosixPath(pattern.replace("\\", "/")).parts or (".",)


def _walk(path: Path, parts: Sequence[str], names: Mapping[str, str]) -> Iterator[Match]:
    if not parts:
        yield Match(path, **names)
    elif not _WILDCARD.search(parts[0]) and (path / parts[0]).exists():
        yield from _walk(path / parts[0], parts[1:], names)
    else:
        expression = _expression(parts[0], names)
        for child in children(path):
            if (found := expression.fullmatch(child.name)) and not is_output(child):
                yield from _walk(child, parts[1:], {**names, **found.groupdict()})


def _expression(part: str, known: Mapping[str, str]) -> re.Pattern[str]:
    """A name that comes twice in a pattern must stand for the same text both times."""
    same = {f"{{{name}}}": re.escape(text) for name, text in known.items()} | {"*": ".*"}
    pieces = []
    for piece in _WILDCARD.split(part):
        if piece in (SUBJECT, SESSION) and piece not in same:
            pieces.append(f"(?P<{piece[1:-1]}>.+?)")
            same[piece] = f"(?P={piece[1:-1]})"
        else:
            pieces.append(same.get(piece, re.escape(piece)))
    return re.compile("".join(pieces), re.IGNORECASE)

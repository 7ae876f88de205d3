"""The JSON files of ecganncmp: annotations, the thesaurus and group unions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from stream_eval.errors import InputError
from stream_eval.events import Notice
from stream_eval.formats.documents import read_json
from stream_eval.scorers.statements import Key, Record, RecordSet, Thesaurus, group_id, group_of


class _Unions(Struct):
    groups: dict[str, list[str]] | list[list[str]]


def read_thesaurus(path: Path) -> Thesaurus:
    thesaurus = read_json(path, Thesaurus)
    uses = Counter(statement.id for group in thesaurus.groups for statement in group.reports)
    if not uses:
        raise InputError(f"{path} lists no statements. Give each group its `reports`.")
    if repeated := [code for code, count in uses.items() if count > 1]:
        raise InputError(f"{path} lists the code {repeated[0]} more than once. Keep one of them.")
    return thesaurus


def read_unions(path: Path, thesaurus: Thesaurus) -> list[frozenset[str]]:
    groups = read_json(path, _Unions).groups
    unions = groups.values() if isinstance(groups, dict) else groups
    return [group_set(ids, thesaurus, str(path)) for ids in unions]


def group_set(ids: Iterable[str], thesaurus: Thesaurus, origin: str) -> frozenset[str]:
    """Check the group ids that a user gave. A misspelt one would change scores silently, so it is refused."""
    groups = frozenset(map(group_id, ids))
    known = dict.fromkeys(map(group_of, thesaurus.names()))
    if strangers := sorted(groups - known.keys()):
        raise InputError(
            f"{origin}: the thesaurus has no group '{strangers[0]}'. Choose from: {', '.join(known)}."
        )
    return groups


def read_records(paths: Sequence[Path], thesaurus: Thesaurus) -> tuple[dict[Key, Record], list[Notice]]:
    """Read the records in these files and folders, with a notice for each file that does not count."""
    side, problems = RecordSet(), []
    for file in (file for path in paths for file in _files(path)):
        try:
            record = read_json(file, Record)
        except (InputError, OSError) as error:
            problems.append(f"Left out: {error}")
            continue
        if record.thesaurus != thesaurus.thesaurus:
            wrong = f"its conclusionThesaurus is '{record.thesaurus}', not '{thesaurus.thesaurus}'"
            problems.append(f"Left out: {file}: {wrong}.")
        elif duplicate := side.add(record):
            problems.append(f"{file}: {duplicate}")
    return side.records, [Notice(text, "warning", code="record-left-out") for text in problems]


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Name an annotation file, or a folder of them.")
    if not path.is_dir():
        return [path]
    files = sorted((file for file in path.iterdir() if file.name.lower().endswith(".json")), key=str)
    if not files:
        raise InputError(f"{path} holds no .json file. Name the folder that holds the annotations itself.")
    return files

"""The version rules: which results may be compared, and which files may be scored against each other."""

from collections.abc import Sequence
from pathlib import Path

from stream_eval.errors import InputError
from stream_eval.recording.manifest import MANIFEST, read_manifest
from stream_eval.recording.names import parse_release_name
from stream_eval.results import RunInfo

FREEFORM = "freeform"


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


def has_procedure(run: RunInfo) -> bool:
    return run.procedure.lower() not in ("", FREEFORM) and bool(numbers(run.version))


def why_incomparable(one: RunInfo, other: RunInfo) -> str | None:
    """Why the scores of two runs that followed procedures cannot stand side by side."""
    if one.procedure.lower() != other.procedure.lower():
        return (
            f"they followed different procedures, {one.procedure} and {other.procedure}, and a score "
            "depends on what the person was doing"
        )
    if numbers(one.version)[0] != numbers(other.version)[0]:
        return (
            f"they followed v{one.version} and v{other.version} of {one.procedure}, and a new major version "
            "marks a change of the steps that makes scores incompatible"
        )
    return None


def require_comparable(runs: Sequence[tuple[str, RunInfo]]) -> None:
    """Refuse runs of different procedures. Each comes with its name. Freeform runs are left to the caller."""
    named = [(name, run) for name, run in runs if has_procedure(run)]
    for name, run in named[1:]:
        if reason := why_incomparable(named[0][1], run):
            raise InputError(
                f"{named[0][0]} and {name} cannot be compared: {reason}. "
                "Give only runs of one procedure with one major version."
            )


def require_same_run(one: Path, other: Path) -> None:
    """Refuses raw files that lie in the unpacked datasets of different runs."""
    first, second = _dataset_of(one), _dataset_of(other)
    if not first or not second or first == second:
        return
    run_ids = {manifest.run_id if (manifest := read_manifest(folder)) else "" for folder in (first, second)}
    if len(run_ids) > 1 or "" in run_ids:  # one run gives a dataset for each of its references
        raise InputError(
            f"{one} is from the dataset {first} and {other} from {second}. Raw files of different runs "
            "record different events, even under one procedure, and are never scored against each other. "
            "Score each dataset by itself, then put the results side by side with `stream-eval compare`."
        )


def _dataset_of(path: Path) -> Path | None:
    """The nearest folder above that has a dataset's name or manifest."""
    for folder in path.resolve().parents:
        if ((name := parse_release_name(folder.name)) and name.reference) or (
            (folder / MANIFEST).is_file() and read_manifest(folder)
        ):
            return folder
    return None

"""Procedures: versioned TOML files that list the steps of a test.

Their versions decide which results may be compared, and which files may be scored against each other.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from stream_eval.errors import InputError
from stream_eval.formats.documents import read_toml
from stream_eval.recording.manifest import MANIFEST, read_manifest
from stream_eval.recording.names import parse_release_name
from stream_eval.results import RunInfo

SHIPPED = Path(__file__).with_name("procedures_shipped")
OWN = Path("procedures")
WITH_TAPPING = "+tapping"
MAX_STEP_S = 7 * 86400  # a longer step is a slip of the unit
MIN_BREATH_S, MAX_BREATH_S = 2, 30  # a paced breath comes between 30 and 2 times a minute
FREEFORM = "freeform"


class ProcedureStep(Struct, frozen=True, forbid_unknown_fields=True):
    duration_s: Annotated[float, Meta(gt=0, le=MAX_STEP_S)]
    prompt: Annotated[str, Meta(min_length=1)]
    label: str = ""
    """A change between steps has no label."""
    breath_s: Annotated[float, Meta(ge=MIN_BREATH_S, le=MAX_BREATH_S)] | None = None
    """This paces the breathing: in for half of this time, and out for the other half."""


class Procedure(Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9]+(-[A-Za-z0-9]+)*\Z", max_length=60)]
    version: Annotated[str, Meta(pattern=r"^[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}\Z")]
    steps: Annotated[tuple[ProcedureStep, ...], Meta(min_length=1)]
    description: str = ""
    warning: str = ""
    """The warning is shown for as long as the procedure runs."""

    @property
    def duration_s(self) -> float:
        return sum(step.duration_s for step in self.steps)


def load_procedure(name_or_path: str | Path) -> Procedure:
    """Load a procedure by `NAME_vX.Y.Z`, by a bare name for its newest version, or by its file's path.

    Names are sought in ./procedures and among the shipped procedures. `+tapping` at the end puts the
    tapping procedure before and after.
    """
    text = str(name_or_path)
    if text.endswith(WITH_TAPPING):
        test = load_procedure(text.removesuffix(WITH_TAPPING))
        return replace(test, steps=_taps() + test.steps + _taps())
    path = Path(text)
    return _read(path if path.suffix.lower() == ".toml" or path.is_file() else _find(text))


def without_taps(procedure: Procedure) -> Procedure:
    """Undoes `+tapping`."""
    steps, taps = procedure.steps, _taps()
    count = len(taps)
    if len(steps) > 2 * count and steps[:count] == steps[-count:] == taps:
        return replace(procedure, steps=steps[count:-count])
    return procedure


def _taps() -> tuple[ProcedureStep, ...]:
    """Give the tapping steps without labels, or they would count as classes that a classifier missed."""
    return tuple(replace(step, label="") for step in load_procedure("tapping").steps)


def _find(text: str) -> Path:
    files = [*sorted(OWN.glob("*.toml")), *sorted(SHIPPED.glob("*.toml"))]
    versions = []
    for path in files:
        if path.stem.lower() == text.lower():
            return path
        if (name := parse_release_name(path.stem)) and name.procedure.lower() == text.lower():
            versions.append((numbers(name.version), path))
    if not versions:
        known = ", ".join(path.stem for path in files)
        raise InputError(f"There is no procedure {text!r}. Choose from {known}, or give a TOML file's path.")
    return max(versions, key=lambda found: found[0])[1]


def _read(path: Path) -> Procedure:
    procedure = read_toml(path, Procedure)
    tag = f"{procedure.name}_v{procedure.version}"
    if parse_release_name(path.stem) and path.stem.lower() != tag.lower():
        raise InputError(f"{path} says that it is {tag}. Make its name and version match the file's name.")
    shipped = SHIPPED / f"{tag.lower()}.toml"
    if shipped.is_file() and read_toml(shipped, Procedure).steps != procedure.steps:
        raise InputError(
            f"{path} has other steps than the shipped {tag}, and its runs would be pooled with that one's. "
            "Give it a new version or name."
        )
    return procedure


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


def has_procedure(run: RunInfo) -> bool:
    return run.procedure.lower() not in ("", FREEFORM) and bool(numbers(run.version))


def why_incomparable(one: RunInfo, other: RunInfo) -> str | None:
    """Say why the scores of two runs that followed procedures cannot stand side by side, if they cannot."""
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
    """Find the nearest folder above a file that has a dataset's name or manifest."""
    for folder in path.resolve().parents:
        if ((name := parse_release_name(folder.name)) and name.reference) or (
            (folder / MANIFEST).is_file() and read_manifest(folder)
        ):
            return folder
    return None

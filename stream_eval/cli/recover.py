"""`stream-eval recover`: release zips from the journals of interrupted runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from stream_eval.cli import common
from stream_eval.cli.common import argument, fail, print_json
from stream_eval.errors import InputError
from stream_eval.text import printable

if TYPE_CHECKING:
    from stream_eval.results import Result


def command(
    folder: Path = argument("A run's folder, or one with runs under it, such as recordings.", "DIR"),
    json: bool = common.JSON,
) -> None:
    """Turn the journals of interrupted runs into their release zips.

    Runs in progress and finished runs are left alone, so it is safe to run at any time.
    """
    from stream_eval.recording.pack import unrecovered
    from stream_eval.recording.run_folder import LOOSE_JOURNAL

    if folder.name == LOOSE_JOURNAL and folder.is_file():
        folder = folder.parent
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. Give the folder that was recorded to, such as recordings."
        )
    runs = []
    for directory in unrecovered(folder):
        runs.append(run := _recover(directory))
        if run["error"]:
            fail(run["error"])
        elif not json:
            lines = [f"Recovered {directory}", *(f"  {line}" for line in (*run["zips"], *run["notices"]))]
            print("\n".join(map(printable, lines)))
    if json:
        print_json({"runs": runs})
    elif not runs:
        print(printable(f"No interrupted run in {folder}. A run that is still in progress is left alone."))
    if any(run["error"] for run in runs):
        raise SystemExit(2)


def _recover(directory: Path) -> dict[str, Any]:
    """One run that cannot be recovered does not keep the others from it."""
    from stream_eval.recording.pack import pack

    try:
        result, notices = _score(directory)
        zips = [str(path) for path in pack(directory, result)]
    except (InputError, OSError) as error:
        return {"directory": str(directory), "zips": [], "notices": [], "error": str(error)}
    return {"directory": str(directory), "zips": zips, "notices": notices, "error": None}


def _score(directory: Path) -> tuple["Result | None", list[str]]:
    from tempfile import TemporaryFile

    from stream_eval.evaluator import Evaluator
    from stream_eval.recording.journal import Reader, settings_in
    from stream_eval.recording.run_folder import LOOSE_JOURNAL

    path = directory / LOOSE_JOURNAL
    settings = settings_in(path)
    with path.open("rb") as file:
        reader = Reader(file, str(path))
        try:
            evaluator = Evaluator(settings, TemporaryFile)
            for event in reader.events():
                evaluator.push(event)
            result = evaluator.finish()
        except Exception as error:  # the data matters more than its scores
            return None, [f"Packed with no scores and no clock model, since scoring failed: {error!r}"]
    return result, [notice.text for notice in result.notices if notice.level != "info"]

"""Whether a dataset is packed as EmotiBit's validation releases are."""

from pathlib import Path

from stream_eval.datasets.dataset import Dataset
from stream_eval.datasets.devices import data_folder, device_of
from stream_eval.formats.base import EMOTIBIT
from stream_eval.formats.members import members
from stream_eval.recording.names import parse_release_name
from stream_eval.text import file_name


def departures(path: Path, dataset: Dataset) -> list[str]:
    """List the ways in which a dataset departs from the convention. None of them stops it being scored."""
    if path.is_file() and path.suffix.lower() != ".zip":
        return ["it is a single file"]
    release = parse_release_name(path.resolve().name)
    reference = file_name(release.reference).lower() if release and release.reference else ""
    folders = {device_of(folder) for file in members(path) if (folder := data_folder(file.name))}
    found = []
    if path.is_dir():
        found.append("it is not a zip")
    if not reference:
        found.append("its name is not <procedure>_v<X.Y.Z>_<reference>.zip")
    found += [
        f"it has no {name}-data folder" for name in (EMOTIBIT, reference) if name and name not in folders
    ]
    if len(dataset.references) > 1:
        found.append("it holds more than one reference, where a release has a zip for each")
    return found

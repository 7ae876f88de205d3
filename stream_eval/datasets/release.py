"""Whether a dataset is packed as EmotiBit's validation releases are, and the checks before a release."""

import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from stream_eval.datasets.dataset import Dataset
from stream_eval.datasets.devices import data_folder, device_of
from stream_eval.datasets.open import open_dataset
from stream_eval.datasets.procedures import FREEFORM, numbers
from stream_eval.errors import InputError
from stream_eval.formats.base import EMOTIBIT
from stream_eval.formats.files import members
from stream_eval.recording.manifest import changed_files, files_of, manifest_of
from stream_eval.recording.names import parse_release_name, release_name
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
    missing = [name for name in (EMOTIBIT, reference) if name and name not in folders]
    found += [f"it has no {name}-data folder" for name in missing]
    if len(dataset.references) > 1:
        found.append("it holds more than one reference, where a release has a zip for each")
    return found


class Asset(Struct, frozen=True):
    name: str
    tag: str
    reference: str
    bytes: int
    sha256: str
    warnings: list[str]


def check_release(paths: Sequence[Path], names: Sequence[str]) -> list[Asset]:
    """Check the zips of one release, which must share a tag. `names` are what the release calls them."""
    assets = [_check(path, name) for path, name in zip(paths, names, strict=True)]
    first: dict[str, Asset] = {}
    for asset in assets:
        if asset.tag != assets[0].tag:
            raise InputError(
                f"{assets[0].name} and {asset.name} cannot share a release, which holds one version of one "
                f"procedure. Release {assets[0].tag} and {asset.tag} separately."
            )
        if (twin := first.setdefault(asset.sha256, asset)) is not asset:
            raise InputError(f"{twin.name} and {asset.name} are the same file. Give it once.")
    return assets


def _check(path: Path, called: str) -> Asset:
    if not path.is_file() or not zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is not a zip file. A release is made of zips: `replay --record` writes them."
        )
    name = parse_release_name(path.name)
    if not name or path.name != release_name(name.procedure, name.version, name.reference):
        raise InputError(
            f"{path} is not named <procedure>_v<X.Y.Z>_<reference>.zip. "
            "Rename it, as in sit-stand-sit_v1.0.0_cyton.zip."
        )
    if name.procedure.lower() == FREEFORM:
        raise InputError(f"{path} followed no procedure, so nobody could repeat it. Record with --procedure.")
    files, warnings = files_of(path), []
    if manifest := manifest_of(files, path):
        recorded = release_name(manifest.procedure, manifest.version, manifest.reference)
        if recorded != path.name:
            raise InputError(f"{path} was recorded as {recorded}. Give it that name back.")
        if changed := changed_files(files, manifest):
            raise InputError(f"{path} has changed since it was recorded, in {changed[0]}. Use the original.")
        if not manifest.complete:
            warnings.append("its run was interrupted, or part of it was lost")
    warnings += departures(path, open_dataset(path))
    if numbers(name.version)[2]:
        warnings.append("a change of the last version number alone needs no new release")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    tag = f"{name.procedure}_v{name.version}"
    return Asset(called, tag, name.reference, path.stat().st_size, digest, warnings)

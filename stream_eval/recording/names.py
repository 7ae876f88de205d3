"""Release names: `<procedure>_v<X.Y.Z>_<reference>.zip`."""

import re
from dataclasses import dataclass

from stream_eval.text import file_name

_NAME = re.compile(
    r"(?P<procedure>.+?)_v(?P<version>\d{1,9}\.\d{1,9}\.\d{1,9})(?:_(?P<reference>.+?))?"
    r"(?: \(\d+\))?(?:\.zip)?",  # a browser adds " (1)" to a second download
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True, slots=True)
class ReleaseName:
    procedure: str
    version: str
    """The version is `X.Y.Z`, with no `v`."""
    reference: str = ""
    """The reference is empty in the name of a procedure alone, such as `sit-stand_v1.0.0`."""


def parse_release_name(text: str) -> ReleaseName | None:
    """Reads the name of a zip, a folder or a procedure."""
    found = _NAME.fullmatch(text)
    return ReleaseName(**found.groupdict("")) if found else None


def release_name(procedure: str, version: str, reference: str) -> str:
    """Gives the zip's file name, safe on every platform."""
    return f"{file_name(procedure)}_v{file_name(version)}_{file_name(reference)}.zip"

"""Users' text stays text, wherever it is shown or stored."""

import re

MAX_NAME_CHARS = 80  # leaves room under the 255-byte limit of file systems
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")  # device names on Windows


def printable(text: str) -> str:
    """For a terminal: no escapes, line breaks or direction overrides."""
    return _CONTROL.sub(" ", text)


def file_name(text: str) -> str:
    """One harmless path component, valid on every platform."""
    name = re.sub(r"[^\w.+-]+", "-", text)[:MAX_NAME_CHARS].strip(".-") or "unnamed"
    return f"_{name}" if _RESERVED.match(name) else name


def cell(text: str) -> str:
    """For a spreadsheet: never a formula."""
    return f"'{text}" if text.lstrip()[:1] in ("=", "+", "-", "@") else text

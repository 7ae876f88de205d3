"""Users' text stays text, wherever it is shown or stored."""

import os
import re
from collections.abc import Iterator
from itertools import count

MAX_NAME_CHARS = 80  # leaves room under the 255-byte limit of file systems
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")  # device names on Windows

_WHOLE_NUMBER = re.compile(r"([+-]?\d+)\.0*", re.ASCII)
# The folders of an absolute path, on any system. A folder's name may hold spaces.
_FOLDERS = re.compile(r"""(?<![\w.)\]])(?:[A-Za-z]:|~)?[\\/]+(?!\s)(?:[^\\/'"\n:]{1,255}[\\/]+)+""")


def without_folders(text: str) -> str:
    """Cuts each path on the user's computer to its last name, for a page that may be published."""
    home = os.path.expanduser("~")  # noqa: PTH111 (this one does not raise for an account with no home)
    return _FOLDERS.sub("…/", re.sub(re.escape(home) + r"(?![\w\\/])", "~", text) if len(home) > 1 else text)


def printable(text: str) -> str:
    """Makes text safe for a terminal, by removing escapes, line breaks and direction overrides."""
    return _CONTROL.sub(" ", text)


def file_name(text: str) -> str:
    """Makes text into one harmless part of a path, which is valid on every platform."""
    name = re.sub(r"[^\w.+-]+", "-", text)[:MAX_NAME_CHARS].strip(".-") or "unnamed"
    return f"_{name}" if _RESERVED.match(name) else name


def cell(text: str) -> str:
    """Keeps a spreadsheet from taking the text for a formula."""
    return f"'{text}" if text.lstrip()[:1] in ("=", "+", "-", "@") else text


def label_text(value: object) -> str:
    """Spells a label as it is compared. The class 2 is "2", whether it was stored as 2, 2.0 or "2.0"."""
    text = str(value).strip()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def numbered(name: str, separator: str = "-") -> Iterator[str]:
    """Gives the name, then `name-2`, `name-3` and so on, from which to take the first that is free."""
    yield name
    yield from (f"{name}{separator}{number}" for number in count(2))

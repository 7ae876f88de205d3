"""The one way in for users' JSON and TOML."""

import re
import tomllib
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from stream_eval.errors import InputError
from stream_eval.formats.files import File, disk_file, encoding_of
from stream_eval.formats.limits import MAX_DOCUMENT_BYTES, MAX_NESTING

T = TypeVar("T")
Document = Path | File | bytes
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|([\[\]{}])')


def read_json(source: Document, type: type[T], name: str = "") -> T:
    """Decode and check a document. `name` is what messages call it."""
    return _read(source, type, name, "JSON", msgspec.json.decode)


def read_toml(source: Document, type: type[T], name: str = "") -> T:
    return _read(source, type, name, "TOML", tomllib.loads)


def _read(source: Document, type: type[T], name: str, kind: str, parse: Callable[[str], Any]) -> T:
    source = disk_file(source, name or str(source)) if isinstance(source, Path) else source
    name = source.name if isinstance(source, File) else name or "The document"
    data = source.read(MAX_DOCUMENT_BYTES + 1) if isinstance(source, File) else source
    if len(data) > MAX_DOCUMENT_BYTES:
        raise InputError(f"{name} is over {MAX_DOCUMENT_BYTES >> 20} MiB, the limit for {kind}. Split it.")
    text = data.decode(encoding_of(data), "replace").replace("\r\n", "\n").replace("\r", "\n")
    too_deep = InputError(f"{name} is nested over {MAX_NESTING} deep, which is the limit. Flatten it.")
    changes = (1 if found[1] in "[{" else -1 for found in _STRING_OR_BRACKET.finditer(text) if found[1])
    if any(depth > MAX_NESTING for depth in accumulate(changes)):
        raise too_deep
    try:
        return msgspec.convert(parse(text), type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {error}. Correct that entry.") from error
    except RecursionError as error:
        raise too_deep from error
    except (msgspec.DecodeError, ValueError) as error:
        cause = str(error) if text.strip() else "it is empty"
        if at := re.search(r"\(byte (\d+)\)", cause):
            line = text.encode().count(b"\n", 0, int(at[1])) + 1
            cause = cause.replace(at[0], f"(line {line})")
        raise InputError(f"{name} is not valid {kind}: {cause}. Correct it or export it again.") from error

"""Options and output that several commands share."""

import sys
from typing import Annotated, Any

import typer

from stream_eval.text import printable

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def print_json(document: Any) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")


def fail(message: str) -> None:
    print("Error: " + "\n".join(map(printable, message.splitlines())), file=sys.stderr)

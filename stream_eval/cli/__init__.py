"""The `stream-eval` command. Each command is a module here with a function `command`.

Command modules import what is heavy inside that function, so that `--help` stays quick.
"""

import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Any

import typer

from stream_eval.cli.common import fail, option
from stream_eval.errors import InputError

# This is more than the imports make, so that start-up spends no time on finding no garbage.
GC_AFTER_OBJECTS = 400_000
COMMANDS = (
    "demo", "replay", "live", "streams", "publish", "emulate", "recover", "inspect",
    "score", "compare", "release", "annotations", "bench",
)  # fmt: skip


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"stream-eval {version('stream-eval')}")
        raise typer.Exit


def _options(version: bool = option("--version", "Show the version.", False, callback=_version)) -> None:
    pass


def _spread(command: Callable[..., None]) -> Callable[..., None]:
    """typer takes a parameter for each option, so each dataclass of options is spread out for it."""
    groups, parameters = {}, list[Parameter]()
    for name, parameter in signature(command).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name] = group
        parameters += signature(group).parameters.values() if name in groups else [parameter]

    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    spread = Signature([each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters])
    run.__doc__, run.__signature__ = command.__doc__, spread  # type: ignore[attr-defined]
    return run


def build(names: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="Align and score a wearable or an algorithm against a ground-truth device, live or replayed.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in names:
        app.command(name)(_spread(importlib.import_module(f"{__name__}.{name}").command))
    return app


def main() -> None:
    # The arrays here are small: a BLAS thread pool costs more to start and to wake than it saves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_AFTER_OBJECTS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows would write files and pipes in a code page
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    atexit.register(gc.freeze)  # or Python walks every object once more on its way out
    try:
        build([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS)()  # one loads sooner than all
    except (InputError, OSError) as error:
        fail(str(error))
        sys.exit(2)
    except Exception as error:
        if os.environ.get("STREAM_EVAL_DEBUG"):
            raise
        fail(f"A fault in stream-eval ({type(error).__name__}: {error}). STREAM_EVAL_DEBUG=1 shows where.")
        sys.exit(3)

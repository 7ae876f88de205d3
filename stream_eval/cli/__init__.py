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
from inspect import Parameter, signature
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import click

from stream_eval.cli.common import fail
from stream_eval.errors import InputError

# This is more than the imports make, so that start-up spends no time on finding no garbage.
GC_AFTER_OBJECTS = 400_000
COMMANDS = (
    "demo", "replay", "live", "streams", "publish", "emulate", "recover", "inspect",
    "score", "compare", "release", "annotations", "bench",
)  # fmt: skip
INTERRUPTED = 130  # a shell gives this status to a program that Ctrl-C ended


def _declared(parameter: Parameter) -> click.Parameter:
    """The annotation gives the type, and the default says the rest, as `common.option` has written it."""
    kind, settings = parameter.annotation, dict(parameter.default.settings)
    if NoneType in get_args(kind):
        kind = get_args(kind)[0]
    if many := get_origin(kind) is list:
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        kind = click.Choice(get_args(kind))
    elif "min" in settings:
        limits = settings.pop("min"), settings.pop("max", None)
        kind = (click.IntRange if kind is int else click.FloatRange)(*limits)
    settings["type"] = click.Path(path_type=Path, readable=False) if kind is Path else get_args(kind) or kind
    if flags := parameter.default.flags:
        return click.Option([*flags, parameter.name], multiple=many, is_flag=kind is bool or None, **settings)
    return click.Argument([parameter.name], nargs=-1 if many else 1, required=True, **settings)


def _command(name: str, function: Callable[..., None]) -> click.Command:
    """Each of the function's parameters is an option, an argument, or a dataclass of options."""
    groups, parameters = {}, list[Parameter]()
    for each in signature(function).parameters.values():
        if isinstance(group := each.annotation, type) and is_dataclass(group):
            groups[each.name] = group
        parameters += signature(group).parameters.values() if each.name in groups else [each]

    def run(**given: Any) -> None:
        given |= {x.name: list(given[x.name]) for x in parameters if get_origin(x.annotation) is list}
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        try:
            function(**given)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)

    return click.Command(name, callback=run, params=list(map(_declared, parameters)), help=function.__doc__)


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def build(names: Sequence[str] = COMMANDS) -> click.Group:
    group = _InOrderOfUse(
        commands=[_command(name, importlib.import_module(f"{__name__}.{name}").command) for name in names],
        help="Align and score a wearable or an algorithm against a ground-truth device, live or replayed.",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    return click.version_option(package_name="stream-eval", message="stream-eval %(version)s")(group)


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

"""`stream-eval annotations`: F-scores of coded statements, in place of ecganncmp."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from stream_eval.cli.common import Json, print_json
from stream_eval.errors import InputError
from stream_eval.text import printable

MAX_KNORM = 1_000_000  # a grade scale; far beyond this its products stop being exact


def command(
    reference: Annotated[Path, typer.Argument(help="File or folder of reference annotations.")],
    tested: Annotated[list[Path], typer.Argument(help="Files or folders of tested annotations.")],
    thesaurus_path: Annotated[Path, typer.Option("--thesaurus", "-t", help="The thesaurus file.")],
    full: Annotated[bool, typer.Option("--full", "-f", help="List the statements by outcome.")] = False,
    summary: Annotated[bool, typer.Option("--summary", "-s", help="Add the totals.")] = False,
    groups: Annotated[bool, typer.Option("--groups", "-g", help="Add the figures of each group.")] = False,
    knorm: Annotated[
        int | None, typer.Option(min=1, max=MAX_KNORM, help="Add the F-score on a scale of 0 to this number.")
    ] = None,
    truncate: Annotated[
        bool, typer.Option("--truncate", help="Truncate the normalised F-score, as ecganncmp does.")
    ] = False,
    language: Annotated[Literal["en", "ru"], typer.Option("--lang", "-l", help="Report language.")] = "en",
    unions: Annotated[
        Path | None,
        typer.Option("--group_unions", "--group-unions", "-u", help="File of groups that count as equal."),
    ] = None,
    required: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GROUP,...",
            help="Groups of which a tested record needs one; repeat for more, or give 'none'. "
            "Default: 2.1 to 2.7, and 3.1.",
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Treat any warning as an error.")] = False,
    as_json: Json = False,
) -> None:
    """Compare coded ECG statements with a reference's: TP, FP, FN and F-score."""
    from stream_eval.formats.statements import group_set, read_records, read_thesaurus, read_unions
    from stream_eval.reports.statements import ReportOptions, render
    from stream_eval.scorers.statements import RHYTHM_AND_AXIS, Rules, compare

    thesaurus = read_thesaurus(thesaurus_path)
    needed = [group_set(ids.split(","), thesaurus, "--required") for ids in required or () if ids != "none"]
    rules = Rules(
        unions=read_unions(unions, thesaurus) if unions else (),
        required=needed if required else RHYTHM_AND_AXIS,
        knorm=knorm,
        truncate=truncate,
    )
    expected, reference_notices = read_records([reference], thesaurus)
    given, given_notices = read_records(tested, thesaurus)
    comparison = compare(expected, given, thesaurus, rules, reference_notices + given_notices)
    for notice in comparison.notices:
        print(f"Warning: {printable(notice.text)}", file=sys.stderr)
    if not comparison.records:
        raise InputError(
            f"No record of {reference} is also in {', '.join(map(str, tested))}. "
            "Records pair by their `database` and `record` fields; the warnings say what was left out."
        )
    if strict and comparison.notices:
        raise InputError("--strict allows no warnings. Mend the files named above, or run without it.")
    if as_json:
        print_json(comparison)
    else:
        report = render(comparison, thesaurus, ReportOptions(full, summary, groups, knorm, language))
        # It is UTF-8 even where a redirected stdout would be a code page with no Cyrillic.
        sys.stdout.buffer.write(report.encode())

"""`stream-eval annotations`: F-scores of coded statements, in place of ecganncmp."""

import sys
from pathlib import Path
from typing import Literal

from stream_eval.cli import common
from stream_eval.cli.common import argument, option, print_json, say
from stream_eval.errors import InputError

MAX_KNORM = 1_000_000  # a grade scale; far beyond this its products stop being exact


def command(
    reference: Path = argument("File or folder of reference annotations."),
    tested: list[Path] = argument("Files or folders of tested annotations."),
    thesaurus_path: Path = option("--thesaurus -t", "The thesaurus file.", ...),
    full: bool = option("--full -f", "List the statements by outcome.", False),
    summary: bool = option("--summary -s", "Add the totals.", False),
    groups: bool = option("--groups -g", "Add the figures of each group.", False),
    knorm: int | None = option(
        "--knorm", "Add the F-score on a scale of 0 to this number.", min=1, max=MAX_KNORM
    ),
    truncate: bool = option("--truncate", "Truncate the normalised F-score, as ecganncmp does.", False),
    language: Literal["en", "ru"] = option("--lang -l", "Report language.", "en"),
    unions: Path | None = option("--group_unions --group-unions -u", "File of groups that count as equal."),
    required: list[str] = option(
        "--required GROUP,...",
        "Groups of which a tested record needs one; repeat for more, or give 'none'. "
        "Default: 2.1 to 2.7, and 3.1.",
        (),
    ),
    strict: bool = option("--strict", "Treat any warning as an error.", False),
    json: bool = common.JSON,
) -> None:
    """Compare coded ECG statements with a reference's: TP, FP, FN and F-score."""
    from stream_eval.formats.statements import group_set, read_records, read_thesaurus, read_unions
    from stream_eval.reports.statements import ReportOptions, render
    from stream_eval.scorers.statements import RHYTHM_AND_AXIS, Rules, compare

    thesaurus = read_thesaurus(thesaurus_path)
    needed = [group_set(ids.split(","), thesaurus, "--required") for ids in required if ids != "none"]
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
        say(f"Warning: {notice.text}")
    if not comparison.records:
        raise InputError(
            f"No record of {reference} is also in {', '.join(map(str, tested))}. "
            "Records pair by their `database` and `record` fields; the warnings say what was left out."
        )
    if strict and comparison.notices:
        raise InputError("--strict allows no warnings. Mend the files named above, or run without it.")
    if json:
        print_json(comparison)
    else:
        report = render(comparison, thesaurus, ReportOptions(full, summary, groups, knorm, language))
        # It is UTF-8 even where a redirected stdout would be a code page with no Cyrillic.
        sys.stdout.buffer.write(report.encode())

"""Reading the table of a study's participants."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from stream_eval.errors import InputError
from stream_eval.formats.base import squash
from stream_eval.formats.files import disk_file
from stream_eval.formats.limits import MAX_DOCUMENT_BYTES
from stream_eval.formats.table.binary_tables import as_text
from stream_eval.text import label_text

SEPARATORS = "\t;,|"
NOT_IDS = ("", "total", "sum", "mean", "average", "median", "sd")  # as in the last rows of a spreadsheet
BLANKS = ("n/a", "na", "nan", "#n/a")


def id_key(name: str) -> str:
    """Ids are compared by this. BIDS puts `sub-` before them, and a spreadsheet drops leading zeros."""
    return re.sub(r"^sub-|(?<!\d)0+(?=\d)", "", label_text(name).casefold())


def cells_of(path: Path) -> list[list[str]]:
    """Gives the rows of a text table, or of a workbook's first sheet, without the empty ones."""
    file = as_text(disk_file(path))[0]
    if file.size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path} is too large for a table of participants. Check its name.")
    text = b"".join(file.blocks()).decode(errors="replace")
    lines = text.splitlines(keepends=True)
    separator = max(SEPARATORS, key=lambda each: sum(each in line for line in lines))
    try:
        rows = [list(map(label_text, row)) for row in csv.reader(lines, delimiter=separator)]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as CSV.") from error
    return [row for row in rows if any(row)]


def read_participants(path: Path, id_column: str, by: Sequence[str]) -> dict[str, dict[str, str]]:
    """Each id has its other cells, by column. The columns in `by` are spelled as they are there."""
    rows = cells_of(path)
    top = next((k for k, row in enumerate(rows) if squash(id_column) in map(squash, row)), 0)
    spelled = {squash(name): name for name in (id_column, *by)}
    header = [spelled.get(squash(name), name) for name in (rows[top] if rows else ())]
    for name in (id_column, *by):
        if header.count(name) != 1:
            raise InputError(f"{path} needs one column named {name}. Its columns are: {', '.join(header)}.")
    table: dict[str, dict[str, str]] = {}
    levels: dict[tuple[str, str], str] = {}
    seen = set()
    for row in rows[top + 1 :]:
        cells = dict(zip(header, [*row, *[""] * len(header)], strict=False))
        if squash(subject := cells.pop(id_column)) in NOT_IDS:
            continue
        if id_key(subject) in seen:
            raise InputError(f"{path} lists {subject} twice. Give each participant one row.")
        seen.add(id_key(subject))
        # "Female" and "female" are one level, which is spelled as it first was.
        table[subject] = {
            name: "" if cell.casefold() in BLANKS else levels.setdefault((name, cell.casefold()), cell)
            for name, cell in cells.items()
            if name
        }
    return table

"""Tables of plain text, for a terminal, Markdown or CSV."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

from rich import box
from rich.table import Table
from rich.text import Text

from stream_eval.text import cell, printable


@dataclass(frozen=True, slots=True)
class TextGrid:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def cells(self) -> list[list[str]]:
        """Gives the header and the rows, without the columns that have nothing in them."""
        kept = [not self.rows or any(row[i] for row in self.rows) for i in range(len(self.header))]
        return [list(compress(row, kept)) for row in (self.header, *self.rows)]


def plain(text: str, style: str = "") -> Text:
    """Makes text that is never read as markup or as escapes."""
    return Text(printable(text), style)


def to_rich(grid: TextGrid) -> Table:
    table = Table(
        title=plain(grid.title, "bold") if grid.title else None,
        caption=plain(grid.note, "dim") if grid.note else None,
        title_justify="left",
        caption_justify="left",
        header_style="dim",
        box=box.SIMPLE_HEAD,
        border_style="dim",
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        min_width=min(max(len(grid.title), len(grid.note)), 72),
    )
    header, *rows = grid.cells()
    for name in header:
        table.add_column(plain(name), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~#@$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def to_markdown(grid: TextGrid) -> str:
    rows = grid.cells()
    rows.insert(1, ["---"] * len(rows[0]))
    lines = "\n".join("| " + " | ".join(map(markdown_text, row)) + " |" for row in rows)
    return "\n\n".join(filter(None, (f"### {markdown_text(grid.title)}", lines, markdown_text(grid.note))))


def to_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Makes a file in which no text is a formula."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(header)
    writer.writerows([cell(value) if isinstance(value, str) else value for value in row] for row in rows)
    return file.getvalue().encode(errors="replace")

"""Reads a table's rows, block by block, with polars."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_eval.errors import InputError
from stream_eval.events import Floats
from stream_eval.formats.base import Context, Skips
from stream_eval.formats.files import File, Unrecognised, require_within
from stream_eval.formats.limits import MAX_CHANNELS, MAX_DOCUMENT_BYTES, require_at_most
from stream_eval.formats.table.columns import ColumnName, parse_name
from stream_eval.formats.table.layout import COMMENT, Layout, sniff

MAX_BLOCK_CELLS = 2**24  # only a wide table of nearly empty lines gets here
NUMERIC_SHARE = 0.5  # a column counts as numbers if this share of its filled cells is numbers
_MISSING = r"(?i)^(n/?a|nan|null|none|-*|#n/a)$"


@dataclass(frozen=True, slots=True)
class Rows:
    """Consecutive lines of a table make a row each. A missing number is NaN, missing text is null."""

    first_line: int
    count: int
    numbers: dict[int, Floats]
    text: dict[int, pl.Series]

    def block(self, columns: Collection[int]) -> Floats:
        parts = [self.numbers[i] for i in columns]
        return parts[0][:, None] if len(parts) == 1 else np.stack(parts).T

    def with_numbers(self) -> NDArray[np.bool_]:
        """Tell which rows hold a number, unlike blank lines and comments."""
        return np.asarray(~np.isnan(self.block(self.numbers)).all(axis=1))

    def not_blank(self) -> NDArray[np.bool_]:
        """A row stands for a sample even if its values are missing or garbled, so that they shift nothing."""
        if self.numbers.keys() - self.text.keys():  # a column comes as text too if any cell is no number
            return np.ones(self.count, bool)
        return np.asarray(np.any([cells.is_not_null().to_numpy() for cells in self.text.values()], axis=0))


@dataclass(frozen=True, slots=True)
class Table:
    """An opened table, with its first rows to judge it by."""

    file: File
    layout: Layout
    sample: Rows
    """The sample has every column of the first rows, both as text and as numbers."""
    whole: bool
    """The sample is the whole table."""

    @property
    def names(self) -> tuple[ColumnName, ...]:
        return self.layout.names

    @property
    def keys(self) -> list[str]:
        return [name.key for name in self.names]

    def first_cell(self, column: int) -> str:
        return "".join(self.sample.text[column].drop_nulls().head(1))

    def finite(self, column: int) -> Floats:
        return self.sample.numbers[column][np.isfinite(self.sample.numbers[column])]

    def column(self, key: str) -> int | None:
        return next((i for i, name in enumerate(self.names) if name.key == key), None)

    def is_numeric(self, column: int) -> bool:
        found = np.count_nonzero(~np.isnan(self.sample.numbers[column]))
        if found and found == self.sample.count - self.sample.text[column].null_count():
            return True
        return bool(found and found >= NUMERIC_SHARE * int(present(self.sample.text[column]).sum()))


def open_table(file: File, context: Context) -> Table:
    head, whole = file.head()
    return _sampled(file, sniff(file, head, context), head, whole)


def resampled(table: Table, first_line: int, labels: Sequence[str] = ()) -> Table:
    """Open the table again from this line on, counted from 0, and with these columns if any are given."""
    require_at_most(MAX_CHANNELS, len(labels), "channels", table.file.name, "Export fewer.")
    layout = replace(table.layout, skip_lines=first_line)
    if labels:
        layout = replace(layout, names=tuple(map(parse_name, labels)), data_width=len(labels))
    return _sampled(table.file, layout, *table.file.head())


def below(table: Table, row: int) -> Table:
    """Open the table again without its rows up to this one."""
    return resampled(table, table.layout.skip_lines + row + 1)


def sampled_whole(table: Table) -> Table:
    """Take all of a table's rows as its sample, for a list that is not read block by block."""
    require_within(table.file, MAX_DOCUMENT_BYTES, "a list of steps")
    return table if table.whole else _sampled(table.file, table.layout, b"".join(table.file.blocks()), True)


def _sampled(file: File, layout: Layout, head: bytes, whole: bool) -> Table:
    body = b"".join(head.split(b"\n", layout.skip_lines)[layout.skip_lines :])
    types = dict.fromkeys(range(len(layout.names)), pl.String)
    frame = trimmed(_parse(file, body, layout, types), body.isascii())
    text = dict(enumerate(frame))
    if all(cells.null_count() == len(cells) for cells in text.values()):
        raise Unrecognised(f"{file.name} has a header but no rows. Export it again.")
    floats = {i: numbers(cells, i in layout.decimal_commas).to_numpy() for i, cells in text.items()}
    return Table(file, layout, Rows(layout.skip_lines + 1, frame.height, floats, text), whole)


def read_rows(
    table: Table, numeric: Collection[int], textual: Collection[int], skips: Skips
) -> Iterator[Rows]:
    file, layout = table.file, table.layout
    line, to_skip = layout.skip_lines + 1, layout.skip_lines
    for block in file.blocks():
        if to_skip:
            *skipped, block = block.split(b"\n", to_skip)
            to_skip -= len(skipped)
        quick = [i for i in numeric if i not in textual and i not in layout.decimal_commas]
        types = {i: pl.Float64 if i in quick else pl.String for i in (*numeric, *textual)}
        frame = _parse(file, block, layout, types)
        # Numbers that polars turned down get a second look, as text.
        if doubtful := [i for i in quick if frame[str(i)].has_nulls()]:
            frame = frame.with_columns(_parse(file, block, layout, dict.fromkeys(doubtful, pl.String)))
        text: dict[int, pl.Series] = {}
        if cells := [column for column in frame if column.dtype == pl.String]:
            text = {int(column.name): column for column in trimmed(pl.DataFrame(cells), block.isascii())}
        floats, faults = {}, []
        for i in numeric:
            values = numbers(text[i], i in layout.decimal_commas) if i in text else frame[str(i)]
            if i in text and len(bad := (values.is_null() & present(text[i])).arg_true()):
                faults.append((bad[0], i, len(bad)))
            floats[i] = values.to_numpy()
        for row, i, count in sorted(faults):
            where = f"first on line {line + row}: {text[i][row][:40]!r} in {layout.names[i].text!r}"
            skips.add("cell(s) that are not numbers", count, where)
        yield Rows(line, frame.height, floats, text)
        line += frame.height


def _parse(file: File, block: bytes, layout: Layout, types: Mapping[int, type[pl.DataType]]) -> pl.DataFrame:
    """Each line becomes one row, so that messages can name lines and a stray quote swallows nothing."""
    if b"#" in block or b"%" in block:
        block = re.sub(b"(?m)^" + COMMENT.encode() + b".*", b"", block)
    if layout.separator == " ":
        block = re.sub(rb"(?m)^ +|(?<= ) +", b"", block)
    width = len(layout.names)
    if len(types) > 8 and len(types) * block.count(b"\n") > MAX_BLOCK_CELLS:
        raise InputError(f"{file.name} has {width} columns, but its lines are nearly empty. Export it again.")
    if quoted := b'"' in block:
        block = _paired_quotes(block, layout.separator)
    first_width = block.count(layout.separator.encode(), 0, max(block.find(b"\n"), 0)) + 1
    # polars takes the width from the first line, which in a block may be blank or ragged.
    padded = quoted or first_width != width or width == 1
    return pl.read_csv(
        b"".join((layout.separator.join("0" * width).encode(), b"\n", block)) if padded else block,
        has_header=False,
        separator=layout.separator,
        quote_char='"' if quoted else None,
        schema={str(i): types.get(i, pl.String) for i in range(width)},
        columns=sorted(types),
        ignore_errors=True,
        truncate_ragged_lines=True,
        encoding="utf8" if block.isascii() else "utf8-lossy",
    )[int(padded) :]


def _paired_quotes(block: bytes, separator: str) -> bytes:
    """A quote that does not enclose a cell on one line becomes an apostrophe."""
    mark = re.escape(separator).encode()
    pad = b"" if separator == " " else b" *+"
    cell = rb'(?<![^%b\n])%b("(?:[^"\n]|"")*+")%b(?![^%b\n])' % (mark, pad, pad, mark)
    if b'"' not in re.sub(cell, b"", block) and b' "' not in block and b'" ' not in block:
        return block
    return re.sub(cell + b'|"', lambda found: found[1] or b"'", block)


def renamed(table: Table, names: Mapping[int, str]) -> Table:
    """Give the columns these names. The others get none, and so are passed over."""
    parsed = tuple(parse_name(names.get(i, "")) for i in range(len(table.names)))
    return replace(table, layout=replace(table.layout, names=parsed, data_width=len(parsed)))


def trimmed(cells: pl.DataFrame, all_ascii: bool) -> pl.DataFrame:
    """Strip padding and quotes, and spell each accent one way. A blank cell becomes null."""
    bare = pl.all().str.strip_chars(' \t\u00a0\x00"')
    if not all_ascii:  # it takes longer than all the rest of reading a cell
        bare = bare.str.normalize("NFC")
    return cells.select(bare.replace("", None))


def numbers(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Read trimmed cells as floats, which are null where the cells are not numbers."""
    if not decimal_comma:
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return plain
    text = pl.first().str.normalize("NFKC").str.replace("\u2212", "-", literal=True).str.strip_suffix("%")
    thousands = r"[. ']" if decimal_comma else r"[, ']"
    grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([.,]\d*)?$")
    text = pl.when(grouped).then(text.str.replace_all(thousands, "")).otherwise(text)
    value = text.str.replace(",", ".", literal=True).str.strip_chars().cast(pl.Float64, strict=False)
    return cells.to_frame().select(value).to_series()


def present(cells: pl.Series) -> pl.Series:
    """Tell which trimmed cells are meant to hold a value."""
    return ~cells.str.contains(_MISSING).fill_null(True)

"""Cells as people and spreadsheets write them."""

import re
from collections.abc import Sequence

import polars as pl

from stream_eval.errors import InputError
from stream_eval.formats.files import File

_MISSING = r"(?i)^(n/?a|nan|null|none|-*|#n/a)$"
_VALUE = re.compile(
    r"(?i)[-+\u2212]?[.,]?\d[\d\s.,:/+tz_-]*(e[-+]?\d+|[ap]m|utc)?|\d\d?[ -][a-z]{3,9}[ -]\d.*"
    r"|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[t ,]+\d\d?:\d\d.*"  # whatever names its zone
    r"|((mon|tue|wed|thu|fri|sat|sun)\w*,? )?(\d\d? )?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*,? +\d.*:\d\d.*"
)
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a thousands separator or a decimal mark
# The last mark, where it is the only one of its kind. One that repeats groups thousands or parts a date.
_DECIMAL = re.compile(
    rf"(?i)(?!{_EITHER.pattern}$)[-+]?(?:[\d\s'.]*(?=,)|[\d\s',]*(?=\.))([.,])\d+(?:e[-+]?\d+)?"
)


def is_value(cell: str) -> bool:
    """A number, a date or a time, as opposed to a name."""
    return bool(_VALUE.fullmatch(cell if cell.isascii() else " ".join(cell.split())))


def trimmed(cells: pl.DataFrame, all_ascii: bool) -> pl.DataFrame:
    """Strip padding and quotes, and spell each accent one way. A blank cell becomes null."""
    bare = pl.all().str.strip_chars(' \t\u00a0\x00"')
    if not all_ascii:  # it takes longer than all the rest of reading a cell
        bare = bare.str.normalize("NFC")
    return cells.select(bare.replace("", None))


def numbers(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Trimmed cells as floats, null where they are not numbers."""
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
    """Which trimmed cells are meant to hold a value."""
    return ~cells.str.contains(_MISSING).fill_null(True)


def decimal_commas(columns: Sequence[Sequence[str]], separator: str, file: File) -> frozenset[int]:
    """The columns in which a comma marks the decimals, and so a point marks the thousands.

    A column whose own cells leave it open goes by the others.
    """
    clear = [{found[1] for cell in cells if (found := _DECIMAL.fullmatch(cell))} for cells in columns]
    elsewhere = set[str]().union(*clear)
    found_in = set()
    for i, cells in enumerate(columns):
        marks = clear[i] or elsewhere
        doubtful = [] if clear[i] else [cell for cell in cells if _EITHER.fullmatch(cell)]
        if doubtful and "," in doubtful[0]:
            settled = "," in marks or (marks and separator == ",")
            marks = marks - {"."}
        else:  # 945 beside 1.078
            mixed = doubtful and separator != "," and any(re.fullmatch(r"-?\d{3}", cell) for cell in cells)
            settled = len(marks) == 1 or not mixed
        if not settled:
            raise InputError(
                f"{file.name}: {doubtful[0]!r} could be written with a decimal mark or with a thousands "
                f"separator. Say how it marks decimals, with {file.answer('decimal', 'comma')} or "
                f"{file.answer('decimal', 'point')}."
            )
        if marks == {","}:
            found_in.add(i)
    return frozenset(found_in)

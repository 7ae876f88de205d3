"""Cells as people and spreadsheets write them."""

import re
from collections.abc import Iterable

import polars as pl

from stream_eval.errors import InputError

_MISSING = r"(?i)^(n/?a|nan|null|none|-*|#n/a)$"
_VALUE = re.compile(
    r"(?i)[-+\u2212]?[.,]?\d[\d\s.,:/+tz_-]*(e[-+]?\d+|[ap]m|utc)?|\d\d?[ -][a-z]{3,9}[ -]\d.*"
)
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # a thousands separator or a decimal mark


def is_value(cell: str) -> bool:
    """A number, a date or a time, as opposed to a name."""
    return bool(_VALUE.fullmatch(cell))


def trimmed(cells: pl.Series) -> pl.Series:
    """Without padding or quotes. A blank cell is null."""
    bare = pl.first().str.strip_chars(' \t\u00a0\x00"').str.normalize("NFC")
    return cells.to_frame().select(bare.replace("", None)).to_series()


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


def uses_decimal_comma(cells: Iterable[str], file_name: str) -> bool:
    marked = [cell for cell in cells if re.fullmatch(r"(?i)[-+]?[\d\s']*[.,][\d.,]*\d(e[-+]?\d+)?", cell)]
    # A mark that repeats groups thousands, or is part of a date.
    marks = [(max(",.", key=cell.rfind), cell) for cell in marked]
    clear = [mark for mark, cell in marks if cell.count(mark) == 1 and not re.fullmatch(_EITHER, cell)]
    doubtful = [cell for cell in marked if "," in cell and re.fullmatch(_EITHER, cell)]
    if doubtful and not clear:
        raise InputError(
            f"{file_name}: the comma in {doubtful[0]!r} could mark decimals or thousands. "
            "Say which with --read decimal=comma or --read decimal=point."
        )
    return clear.count(",") > clear.count(".")

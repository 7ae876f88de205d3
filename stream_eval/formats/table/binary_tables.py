"""Workbooks and Parquet files as CSV text, so that they are read like any other table."""

import io
import re
import zipfile
from functools import partial
from typing import Any

import polars as pl
import polars.selectors as cs

from stream_eval.errors import InputError, import_extra
from stream_eval.formats.files import File, Unrecognised, blamed, expanded, unpacked
from stream_eval.formats.inflate import Pieces
from stream_eval.formats.limits import MAX_CHANNELS, MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, require_at_most

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
BATCH_ROWS = 50_000
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
# A cell that holds only a time of day falls on the day that a spreadsheet counts from.
_NO_DAY = r"^1899-12-3[01] "


def as_text(file: File) -> list[File]:
    """Give a file for each sheet that holds anything, as if in a folder. Any other file stays as it is."""
    if file.suffix in PARQUET:
        return [expanded(file, partial(_parquet, file))]
    if file.suffix not in WORKBOOKS:
        return [file]
    try:
        fastexcel = import_extra("fastexcel", "devices")
        with blamed(file, "workbook"):
            data = file.read(MAX_WORKBOOK_BYTES + 1)
            _check_size(file, data)
            book = fastexcel.read_excel(data)
            found = {title: _cells(book, title) for title in book.sheet_names}
            sheets = {title: _csv(each, header=False) for title, each in found.items() if not each.is_empty()}
    except InputError as error:  # beside recordings, a workbook is often just someone's notes
        raise Unrecognised(str(error)) from error
    if not sheets:
        raise Unrecognised(f"{file.name} is an empty workbook. Export it again.")
    files = []
    for title, text in sheets.items():
        name = file.name if len(sheets) == 1 else f"{file.name}/{title.replace('.', '_')}"
        alone = file.alone and len(sheets) == 1
        files.append(File(name, len(text), partial(io.BytesIO, text), file.beside, alone=alone))
    return files


def _csv(frame: pl.DataFrame, header: bool) -> bytes:
    text = io.BytesIO()
    frame.with_columns(cs.string().str.replace_all(r"[\r\n]+", " ")).write_csv(text, include_header=header)
    return text.getvalue()


def _parquet(file: File) -> Pieces:
    with unpacked(file) as path, blamed(file, "Parquet file"):
        table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        packets = cs.list(cs.numeric()).cast(pl.List(pl.String)).list.join(" ")
        table = table.with_columns(packets).select(~(cs.nested() | cs.binary()))
        require_at_most(MAX_CHANNELS, len(table.collect_schema()), "columns", file.name, "Keep fewer.")
        seconds = (cs.duration().dt.total_microseconds() / 1e6).name.suffix(" [s]")
        table = table.with_columns(seconds, cs.categorical().cast(pl.String)).drop(cs.duration())
        # pandas keeps its index, which is often the time, under this name.
        table = table.rename({"__index_level_0__": "index"}, strict=False)
        for number, batch in enumerate(table.collect_batches(chunk_size=BATCH_ROWS, lazy=True)):
            yield _csv(batch, header=not number)


def _check_size(file: File, data: bytes) -> None:
    """A workbook is loaded whole, with room for every cell up to the last one used."""
    size, cells = len(data), 0
    if size <= MAX_WORKBOOK_BYTES and data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            for name in archive.namelist():
                with archive.open(name) as part:
                    if last := _LAST_CELL.search(part.read(2**12)):
                        width = sum((letter - ord("@")) * 26**at for at, letter in enumerate(last[1][::-1]))
                        cells = max(cells, width * int(last[2]))
    if size > MAX_WORKBOOK_BYTES or cells > MAX_SHEET_CELLS:
        raise InputError(
            f"{file.name} is past the limit for a workbook: {MAX_WORKBOOK_BYTES >> 20} MiB unpacked, and "
            f"{MAX_SHEET_CELLS:,} cells up to a sheet's last. Save its sheet as CSV."
        )


def _cells(book: Any, title: str) -> pl.DataFrame:
    """Read every cell as text, whatever the other cells of its column hold."""
    texts, numbers = (
        pl.DataFrame(book.load_sheet(title, header_row=None, dtypes=kind)) for kind in ("string", "float")
    )
    # As text, a number is rounded to nine decimals, which is too few for a serial date or for siemens.
    return texts.select(
        pl.when(pl.col(name).cast(pl.Float64, strict=False) != numbers[name])
        .then(numbers[name].cast(pl.String))
        .otherwise(pl.col(name).str.replace(_NO_DAY, ""))
        .alias(name)
        for name in texts.columns
    )

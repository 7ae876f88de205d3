"""Finds the separator, the header and the first row of data in the first lines of a table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from stream_eval.errors import InputError
from stream_eval.formats.base import Context
from stream_eval.formats.files import File, Unrecognised
from stream_eval.formats.limits import MAX_CHANNELS, require_at_most
from stream_eval.formats.table.columns import ColumnName, parse_name, signal_of
from stream_eval.units import known_unit

SNIFFED_LINES = 200  # no export puts this many lines that are not blank above its header
HEADER_ROWS = 3  # a row of units is looked for this far below the names
BINARY_CHARS = 2000
BINARY_SHARE = 0.05  # text has a smaller share of control characters; random bytes have 0.09
_OTHER_UNITS = (
    r"(?i)a\.?u\.?|counts?|raw|ticks|adc|mv\*|local_flux"
    r"|\w{1,4}/[\w()^]{1,6}|[ymd/.-]{8,10}[ t_].*"  # such as km/h, and a date's pattern
)
_QUOTED = re.compile("'(.*)'")
COMMENT = r"(?:%|#(?!N/A|VALUE!|DIV/0|REF!|NUM!|NAME\?|#####))"  # a spreadsheet's error is no comment
_VALUE = re.compile(
    r"(?i)[-+\u2212]?[.,]?\d[\d\s.,:/+tz_-]*(e[-+]?\d+|[ap]m|utc)?|\d\d?[ -][a-z]{3,9}[ -]\d.*"
    r"|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[t ,]+\d\d?:\d\d.*"  # whatever names its zone
    r"|((mon|tue|wed|thu|fri|sat|sun)\w*,? )?(\d\d? )?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*,? +\d.*:\d\d.*"
)
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # this mark may part thousands or decimals
# The last mark is decimal if it is alone of its kind. One that repeats groups thousands or parts a date.
_DECIMAL = re.compile(
    rf"(?i)(?!{_EITHER.pattern}$)[-+]?(?:[\d\s'.]*(?=,)|[\d\s',]*(?=\.))([.,])\d+(?:e[-+]?\d+)?"
)


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    names: tuple[ColumnName, ...]
    """A table with no header has the names `column 1` and so on."""
    has_header: bool
    preamble: tuple[tuple[str, ...], ...]
    """The preamble is the rows above the header."""
    skip_lines: int
    data_width: int
    """The rows usually have this many cells."""
    decimal_commas: frozenset[int]
    """These columns are written with decimal commas."""


def sniff(file: File, head: bytes, context: Context) -> Layout:
    numbered = enumerate(head.decode(errors="replace").split("\n"))
    lines = dict(islice(((n, line) for n, line in numbered if line.strip(" \t,;\x00")), SNIFFED_LINES))
    if not lines:
        raise Unrecognised(f"{file.name} is empty. Export it again.")
    text = re.sub("\x00{16,}", "", "".join(lines.values()))  # a power cut leaves a run of zeros
    parts = (text[:BINARY_CHARS], text[-BINARY_CHARS:])  # a binary file may start with a description in text
    if any(len(re.findall(r"[\x00-\x08\x0e-\x1a]", each)) > BINARY_SHARE * len(each) + 1 for each in parts):
        raise Unrecognised(f"{file.name} is not text, nor a format that is supported. Export it as CSV.")
    body = [line for line in lines.values() if not re.match(COMMENT, line)]
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*', next(iter(lines.values())))  # as Excel reads it
    if declared and declared[1] in "\t;|, ":
        # A file that was saved again may keep the line, and use another separator.
        separator = declared[1] if any(declared[1] in line for line in body[1:]) else _separator(body[1:])
        del lines[next(iter(lines))]
    else:
        separator = _separator(body)
    rows = {n: _split(re.sub(f"^{COMMENT}", "", line), separator) for n, line in lines.items()}
    data = [n for n, row in rows.items() if any(map(is_value, row)) and not re.match(COMMENT, lines[n])]
    widths = Counter(len(rows[n]) for n in reversed(data))
    width = widths.most_common(1)[0][0] if data else 0
    require_at_most(
        MAX_CHANNELS, max(map(len, rows.values()), default=0), "columns", file.name, "Keep fewer."
    )
    header = _header(rows, lines, data, width)
    if header is None:
        if not data:
            raise Unrecognised(f"{file.name} has no rows of numbers or times. Export it as a table.")
        start = above = next(n for n in data if len(rows[n]) == width)
        texts = [f"column {i + 1}" for i in range(width)]
    else:
        start, above, texts = header + 1, header, rows[header]
        texts = texts + [""] * (min(width, lines[header].count(separator) + 1) - len(texts))
        first_data = next((n for n in data if n > header), header + 2)
        between = [n for n in rows if header < n < first_data]
        for below in [n for n in between[:HEADER_ROWS] if _are_units(rows[n])]:
            units = dict(enumerate(map(_unit, rows[below])))
            bare = [i for i, text in enumerate(texts) if units.get(i) and not parse_name(text).unit]
            texts = [f"{text} [{units[i]}]" if i in bare else text for i, text in enumerate(texts)]
            start = below + 1
    if told := context.settings.get("decimal"):
        commas = frozenset(range(len(texts)) if told == "comma" else ())
    else:
        cells = [rows[n] for n in data if n >= start]
        marked = separator != "," or any('"' in lines[n] for n in data)
        commas = decimal_commas(list(zip_longest(*cells, fillvalue="")) if marked else [], separator, file)
    preamble = tuple(tuple(row) for n, row in rows.items() if n < above)
    return Layout(
        separator, tuple(map(parse_name, texts)), header is not None, preamble, start, width, commas
    )


def _separator(lines: list[str]) -> str:
    bare = [re.sub(r'"[^"]*"', "q", line).strip(" ") for line in lines]
    last = bare[len(bare) // 2 :]  # titles are at the top
    if last and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in last):
        headed = not is_value(bare[0]) and not any("," in line for line in bare if not is_value(line))
        if headed or all(re.match(r"[0-2](,|$)", line) for line in bare):  # one column, with decimal commas
            return ";"
    commas = {line.count(",") for line in bare}
    if len(commas) == 1 and commas != {0} and not re.search(r"[\t;|]", bare[0]):
        return ","  # any other mark is inside the cells, since the first line has none
    for separator in "\t;|,":
        if sum(separator in line for line in last) >= len(last) / 2:
            return separator
    return " " if last and all(re.fullmatch(r"[-+\d.eE]+( +[-+\d.eE]+)+", line) for line in last) else ","


def _split(line: str, separator: str) -> list[str]:
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))
    else:
        cells = line.split(None if separator == " " else separator)
    cells = [quoted[1] if (quoted := _QUOTED.fullmatch(cell)) else cell for cell in map(str.strip, cells)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _unit(cell: str) -> str:
    """Take the brackets off a unit. It is empty where the cell says that there is none."""
    bare = cell[1:-1] if cell[:1] + cell[-1:] in ("()", "[]") else cell
    return "" if re.fullmatch(r"(?i)-*|n/?a|none|no[ _]?units?", bare) else bare


def _is_unit(cell: str) -> bool:
    return bool(known_unit(cell) or _unit(cell) != cell or re.fullmatch(_OTHER_UNITS, cell))


def _are_units(row: list[str]) -> bool:
    return not any(map(is_value, row)) and any(cell and _is_unit(cell) for cell in row)


def _mostly_units(row: list[str]) -> bool:
    cells = list(filter(None, row))
    return 2 * sum(map(_is_unit, cells)) > len(cells)


def _header(rows: dict[int, list[str]], lines: dict[int, str], data: list[int], width: int) -> int | None:
    def fits(n: int) -> bool:
        row = rows[n]
        if re.match(COMMENT, lines[n]):
            return len(row) == width > 1 and not any(map(is_value, row))
        if len(row) == 1 and re.search(r"=|: *\d", row[0]):  # such as `Sample rate: 250 Hz`
            return False
        # Channels may be named 0, 1, 2.
        values = [cell for cell in row if is_value(cell)]
        numbered = len(values) > 1 and values == [str(i + (values[0] == "1")) for i in range(len(values))]
        return len(row) >= min(width, 2) and (not values or (numbered and parse_name(row[0]).is_time))

    def telling(n: int) -> int:
        names = list(map(parse_name, rows[n]))
        timed = any(name.may_be_time and (name.is_time or len(names) > 1) for name in names)
        return 2 * timed + any(signal_of(name)[0] for name in names)

    last = data[-1] if data else max(rows, default=0) + 1
    first = next((n for n in data if len(rows[n]) == width), last)
    candidates = [n for n in rows if n < last and fits(n) and (n < first or telling(n) > 1)]
    # A row of units has the names above it, even where it reads like one of names, as `ms` does.
    named = [n for n in candidates if not _mostly_units(rows[n])] or candidates
    if not named or not (data or any(map(telling, named))):
        return None
    best = max(named, key=lambda n: (telling(n), n))
    return next(n for n in named if rows[n] == rows[best])  # joined files repeat their header


def is_value(cell: str) -> bool:
    """Tell whether a cell is a number, a date or a time, as opposed to a name."""
    return bool(_VALUE.fullmatch(cell if cell.isascii() else " ".join(cell.split())))


def decimal_commas(columns: Sequence[Sequence[str]], separator: str, file: File) -> frozenset[int]:
    """Find the columns in which a comma marks the decimals, and so a point marks the thousands.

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

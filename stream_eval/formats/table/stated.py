"""What a table says of itself, above its header, in a constant column, or in a JSON file beside it."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_eval.errors import InputError
from stream_eval.formats.base import SETTINGS, Context, Inference, squash
from stream_eval.formats.documents import read_json
from stream_eval.formats.table import dates
from stream_eval.formats.table.columns import parse_name
from stream_eval.formats.table.rows import Table
from stream_eval.formats.table.timing import STOPWATCH_S, RowTiming, epoch_unit, per_second

RATE_NAME = r"(sampl(e|ing)(rate|freq(uency)?)|fs|sfreq|srate)(in)?(hz)?"
_START = r"(recording|session)?(start(ed)?|begin)(at|date|time|stamp|utc|unix)*|recorded(at|date)?"
_PAIR = re.compile(r"([^\W\d][\w ()\[\]]*?) *(?:[:=]+[ \t]*|\t+)([^\t]+)")
_HERTZ = re.compile(r"(?i)(\d+(?:[.,]\d{1,2}|\.\d+)?) *(k?)(?:hz|hertz|sps|samples/s\w*)?")


class Fact(NamedTuple):
    value: object
    source: str
    """The source completes a sentence after "because": "a line above the rows says so"."""


class Stated:
    def __init__(self, table: Table) -> None:
        self._facts: dict[str, Fact] = {}
        self.companions: tuple[str, ...] = ()
        for row in table.layout.preamble:
            for key, value in _PAIR.findall("\t".join(row)):
                self._facts[squash(key)] = Fact(value.strip(), "a line above the rows says so")
        self.constant: list[str] = []
        """In these columns every row repeats the start or the rate, as in some public datasets."""
        for i, name in enumerate(table.names):
            cells = table.sample.text[i].drop_nulls()
            if re.fullmatch(f"{RATE_NAME}|{_START}", name.key) and len(cells) > 2 and cells.n_unique() == 1:
                self._facts[name.key] = Fact(cells[0], f"the column {name.text!r} says so")
                self.constant.append(name.text)
        beside = table.file.beside(f"{table.file.path.stem}.json")
        if beside and beside.name != table.file.name:
            try:
                document = read_json(beside, dict[str, object])
            except InputError:
                return  # it is a file like any other then, and its fault is reported as such
            self._facts |= {squash(k): Fact(v, f"{beside.name} says so") for k, v in document.items()}
            if self._find(f"{RATE_NAME}|{_START}|columns|channels|units?"):
                self.companions = (beside.name,)

    def _find(self, pattern: str) -> Fact | None:
        return next((fact for key, fact in self._facts.items() if re.fullmatch(pattern, key)), None)

    def rate(self) -> tuple[str, Inference] | None:
        fact = self._find(RATE_NAME)
        if not fact or not (found := _HERTZ.fullmatch(str(fact.value))):
            return None
        rate = f"{float(found[1].replace(',', '.')) * (1000 if found[2] else 1):.10g}"
        if not re.fullmatch(SETTINGS["rate"][0], rate):
            return None
        return rate, Inference(f"the rate is {rate} Hz", fact.source)

    def named(self, table: Table) -> tuple[Table, list[Inference]]:
        """Give the columns the names and units that are stated for them."""
        names, said = list(table.names), []
        fact = self._find("columns|channels|(column|channel)names|signal|labels")
        if fact and not table.layout.has_header and len(texts := _listed(fact.value)) == len(names):
            names = list(map(parse_name, texts))
            said.append(Inference(f"the columns are {', '.join(texts)}", fact.source))
        fact = self._find("units?")
        for i, name in enumerate(names):
            own = self._facts.get(squash(name.text))
            if own and isinstance(own.value, dict):  # as BIDS describes a column
                source, unit = own.source, own.value.get("Units") or own.value.get("unit")
            elif fact:
                source, unit = fact.source, _unit_for(fact.value, table, i, name.text)
            else:
                continue
            if isinstance(unit, str) and unit and not name.unit:
                names[i] = replace(name, unit=parse_name(f"x [{unit}]").unit)
                said.append(Inference(f"{name.text!r} is in {unit}", source))
        return replace(table, layout=replace(table.layout, names=tuple(names))), said

    def dated(self, timing: RowTiming, table: Table, context: Context) -> RowTiming:
        """Times that count from about zero, placed at the stated start."""
        fact = self._find(_START)
        if timing.kind != "elapsed" or not fact:
            return timing
        t = timing.of(table)
        start = self._start(str(fact.value), context)
        # Later times may be an uptime, unless each row has the start beside its own time.
        latest_s = dates.DAY_S if self.constant else STOPWATCH_S
        if start is None or not np.isfinite(t).any() or not 0 <= np.nanmin(t) < latest_s:
            return timing
        seconds, zoned = start
        timing = timing.mapped("unix" if zoned else "local", lambda t: t + seconds)
        return timing.because(f"the times count from {fact.value}", fact.source)

    def _start(self, text: str, context: Context) -> tuple[float, bool] | None:
        """Give a start's Unix time and whether its zone was stated, if it can be read in only one way."""
        if re.fullmatch(r"\d+(\.\d*)?", text, re.ASCII):
            unit = epoch_unit(float(text))
            return (float(text) / per_second(unit), True) if unit else None
        date, time = self._find("(start)?date"), self._find("(start)?time")
        spellings = [text, *([f"{date.value} {time.value}"] if date and time else [])]
        for stamps in (dates.take_apart(pl.Series([each])) for each in spellings):
            told = context.settings.get("date_order") if len(stamps.orders) > 1 else None
            walls = np.unique(
                [dates.wall_seconds(stamps, each) for each in ([told] if told else stamps.orders)]
            )
            if len(walls := walls[np.isfinite(walls)]) == 1:
                zoned = bool(np.isfinite(stamps.offset_s[0]))
                unix = walls - stamps.offset_s if zoned else dates.Localiser(context.zone)(walls)
                return float(unix[0]), zoned
        return None


def _listed(value: object) -> list[str]:
    items = value if isinstance(value, list) else str(value).split(",")
    return [each.strip() for each in items if isinstance(each, str)]


def _unit_for(units: object, table: Table, column: int, name: str) -> object:
    """Find a column's unit in a table of units by name, in a list of them, or as that of a lone signal."""
    if isinstance(units, dict):
        return units.get(name)
    names, listed = table.names, _listed(units)
    valued = [i for i, each in enumerate(names) if not each.is_time]
    among = list(range(len(names))) if len(listed) == len(names) else valued
    return listed[among.index(column)] if len(listed) == len(among) and column in among else None

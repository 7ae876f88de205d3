"""Units as people spell them, and conversion between those that measure the same thing."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_eval.events import Floats


class _Unit(NamedTuple):
    name: str
    """The one spelling that readers pass on."""
    dimension: str
    factor: float
    offset: float = 0.0
    """A value in the dimension's base unit is `value * factor + offset`."""
    reciprocal: bool = False
    """Resistance is the reciprocal of conductance."""


_PREFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "h": 1e2, "k": 1e3, "M": 1e6}
_PREFIX_WORDS = {"nano": "n", "micro": "u", "milli": "m", "centi": "c", "kilo": "k", "mega": "M"}
# Each unit has the prefixes that it is used with, and its other spellings.
_TABLE = (
    (_Unit("s", "time", 1), "num", "sec secs second seconds"),
    (_Unit("min", "time", 60), "", "minutes"),
    (_Unit("h", "time", 3600), "", "hour hours"),
    (_Unit("hh:mm", "hours and minutes", 1), "", ""),
    (_Unit("mm:ss", "minutes and seconds", 1), "", ""),
    (_Unit("Hz", "rate", 1), "", "1/s"),
    (_Unit("bpm", "rate", 1 / 60), "", "beats/min"),
    (_Unit("1/min", "rate", 1 / 60), "", "/min brpm rpm breaths/min count/min"),
    (_Unit("S", "conductance", 1), "num", "siemens mho mhos"),
    (_Unit("Ohm", "conductance", 1, reciprocal=True), "kM", "ohms Ω"),
    (_Unit("V", "voltage", 1), "num", "volt volts"),
    (_Unit("degC", "temperature", 1), "", "°C C celsius"),
    (_Unit("degF", "temperature", 5 / 9, -32 * 5 / 9), "", "°F F fahrenheit"),
    (_Unit("K", "temperature", 1, -273.15), "", "kelvin"),
    (_Unit("%", "share", 0.01), "", "pct percent"),
    (_Unit("fraction", "share", 1), "", ""),
    (_Unit("g", "acceleration", 9.80665), "m", ""),
    (_Unit("m/s^2", "acceleration", 1), "", "m/s2 m/(s^2)"),
    (_Unit("deg/s", "rotation", np.pi / 180), "", "°/s dps"),
    (_Unit("rad/s", "rotation", 1), "", ""),
    (_Unit("uT", "magnetic field", 1), "", ""),
    (_Unit("Pa", "pressure", 1), "hk", ""),
    (_Unit("mmHg", "pressure", 133.322387), "", ""),
    (_Unit("mbar", "pressure", 100), "", ""),
    (_Unit("m", "length", 1), "umck", ""),
    (_Unit("L", "volume", 1), "umc", ""),
    (_Unit("m/s", "speed", 1), "", ""),
    (_Unit("km/h", "speed", 1 / 3.6), "", ""),
    (_Unit("mph", "speed", 0.44704), "", ""),
)
_UNITS = {
    prefix + spelling: unit._replace(name=prefix + unit.name, factor=unit.factor * _PREFIXES[prefix])
    for unit, prefixes, spellings in _TABLE
    for prefix in ("", *prefixes)
    for spelling in (unit.name, *spellings.split())
}
SECONDS = {unit.name: unit.factor for unit in _UNITS.values() if unit.dimension == "time"}
"""The length of each unit of time."""


@lru_cache(maxsize=1024)
def _meanings(text: str) -> list[_Unit]:
    """Gives a spelling's meanings, the exact one first: `ms` is a time, but in `EDA (ms)` a conductance."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).replace("\u03bc", "u")
    text = re.sub(r"(?i)[\s_]|degrees?", "", text)
    text = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
    text = re.sub(rf"(?i)^({'|'.join(_PREFIX_WORDS)})-?", lambda word: _PREFIX_WORDS[word[1].lower()], text)
    exact = [_UNITS[text]] if text in _UNITS else []
    return exact + [unit for name, unit in _UNITS.items() if name.lower() == text.lower()]


def known_unit(text: str, like: str = "") -> str:
    """Gives a unit's usual spelling, if it is known and measures what `like` does.

    >>> known_unit("milliseconds"), known_unit("us", like="µS")
    ('ms', 'uS')
    """
    like = like or ("s" if text.strip("()[] ") == "S" else "")  # `Time (S)` is not in siemens
    dimensions = [unit.dimension for unit in _meanings(like)[:1]]
    return next((unit.name for unit in _meanings(text) if not like or unit.dimension in dimensions), "")


def contradicts(given: str, wanted: str) -> bool:
    """Tells whether `given` is known to measure something else."""
    return bool(known_unit(given)) and not known_unit(given, like=wanted)


def converter(given: str, wanted: str) -> Callable[[Floats], Floats] | None:
    """Gives the function from one unit to another, unless they are unknown or measure different things.

    >>> converter("nS", "µS")(np.array([2500.0]))
    array([2.5])
    """
    if given == wanted:
        return lambda values: values
    if not wanted or not (name := known_unit(given, like=wanted)):
        return None
    source, target = _UNITS[name], _meanings(wanted)[0]
    if source[1:] == target[1:]:
        return lambda values: values

    def convert(values: Floats) -> Floats:
        base = values * source.factor + source.offset
        if source.reciprocal != target.reciprocal:
            base = 1 / np.where(base > 0, base, np.nan)
        return (base - target.offset) / target.factor

    return convert

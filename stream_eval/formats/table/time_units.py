"""The unit of a column of times: as stated, or else the only one that its size or its pace allows."""

from collections.abc import Collection

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Floats
from stream_eval.formats.base import Context, Inference
from stream_eval.formats.table.dates import DAY_S
from stream_eval.formats.table.rows import Table
from stream_eval.signals import SIGNALS, TEXT_SIGNALS, signal_named
from stream_eval.units import SECONDS, known_unit

EPOCH_S = (4e8, 5e9)  # 1982 to 2128: so narrow that the magnitude tells the unit
RATE_TOLERANCE = 0.1  # of a stated rate; units differ far more
SERIAL_DAYS = (30_000, 70_000)  # 1982 to 2091, as a spreadsheet counts days
FASTEST_READING_HZ = 500.0
INTERVAL_HZ = (0.1, 5.0)
SLOWEST_STEP_S = 100.0  # of a pulse rate or an oximeter
HELD_ROWS = 10  # a rate that stands for this many rows on average may be logged many times a second
ONCE_A_SECOND_MS = (900, 1100)
ROUNDING = 1e-3  # of times written with six decimals, and of the rate that they give


def epoch_unit(value: float) -> str:
    """The unit in which this is a Unix time of our years. Empty if there is none."""
    return next(
        (unit for unit in ("s", "ms", "us", "ns") if EPOCH_S[0] < value * SECONDS[unit] < EPOCH_S[1]), ""
    )


def per_second(unit: str) -> float:
    if unit.endswith("hz"):
        return float(unit[:-2])
    return 1 / SECONDS[unit] if SECONDS[unit] > 1 else round(1 / SECONDS[unit])


def unit_of(table: Table, column: int, context: Context, signals: Collection[str]) -> tuple[str, Inference]:
    name, values = table.layout.names[column], table.sample.numbers[column]
    values = values[np.isfinite(values)]
    told, rate = context.settings.get("time_unit", ""), context.settings.get("rate")
    stated = known_unit(name.unit, like="s") or (known_unit(name.key, like="s") if len(name.key) > 1 else "")
    guessed = False
    if told in SECONDS or told == "excel" or told.endswith("hz"):
        unit, reason = told, "--read or the format says so"
    elif stated:
        unit, reason = stated, "its name says so"
    elif unit := epoch_unit(float(np.median(values))):
        reason = "only then is it a Unix time of these years"
    elif rate and len(values) > 1 and (unit := _unit_at_rate(values, float(rate))):
        reason = f"only then do the rows come at {rate} Hz"
    else:
        unit, reason = _by_pace(table, column, signals)
        guessed = unit != "s"
    counts = {"excel": "days"}.get(unit, f"samples at {unit[:-2]} Hz" if unit.endswith("hz") else unit)
    return unit, Inference(f"{name.text!r} counts {counts}", reason, guessed)


def _unit_at_rate(values: Floats, rate_hz: float) -> str:
    lag = max(1, len(values) // 4)
    step = abs(float(np.median(values[lag:] - values[:-lag]))) / lag
    units = (*SECONDS, f"{rate_hz:g}hz")
    return next((unit for unit in units if abs(step / per_second(unit) * rate_hz - 1) < RATE_TOLERANCE), "")


def _by_pace(table: Table, column: int, signals: Collection[str]) -> tuple[str, str]:
    """The unit, and the reason."""
    times = table.sample.numbers[column]
    distinct = np.unique(times[np.isfinite(times)])
    step = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 0.0
    # The fastest signal sets the pace of the rows. Where both seconds and milliseconds fit it, we ask.
    paces = [(row.rates_hz, row.name) for row in SIGNALS.values() if row.rates_hz and row.name in signals]
    rates_hz, waveform = max(paces, default=((0.0, 0.0), ""))
    # As seconds, such rows would come faster than the table's signals do, or at an odd 1,440 Hz.
    in_days = 0 < step < 1 / (rates_hz[1] or FASTEST_READING_HZ) or round(step * DAY_S, 2) == 60
    if in_days and SERIAL_DAYS[0] < np.median(distinct) < SERIAL_DAYS[1]:
        return "excel", "its values are dates of these years as a spreadsheet counts them"
    if not step or all(signal in TEXT_SIGNALS for signal in signals):
        return "s", "it names no unit, and nothing in the table suggests another"
    if waveform:
        # A packet's samples may share a stamp, or have none.
        rows = int(table.sample.with_numbers().sum())
        fitting = _fitting(step * min(1.0, len(distinct) / rows), *rates_hz)
        fitting = [] if step == 1 and len(distinct) > rows / 2 else fitting  # sample numbers
    elif "ibi" in signals:
        fitting = _fitting(step, *INTERVAL_HZ)
    elif "beats" in signals:  # sample numbers look just like milliseconds
        fitting = [unit for unit in _fitting(step, *INTERVAL_HZ) if unit == "s"]
    elif ONCE_A_SECOND_MS[0] <= step <= ONCE_A_SECOND_MS[1]:
        fitting = ["ms"]
    elif _is_a_whole_rate_in_ms(step):
        return "ms", f"steps of {step:g} are exactly {1000 / step:.0f} Hz in ms, and nothing round in seconds"
    else:
        fitting = ["s"] if step <= 1 or _changes_like_a_pulse(table, column, signals, step) else []
    if len(fitting) != 1:
        file, name = table.file, table.layout.names[column].text
        raise InputError(
            f"{file.name}, column {name!r}: the times go up in steps of {step:g} and name no unit. Give it "
            f"with {file.answer('time_unit', 'ms')}, or s or us, or for sample numbers a rate such as 250Hz."
        )
    return fitting[0], f"steps of {step:g} suit {waveform or ', '.join(sorted(signals))} in no other unit"


def _is_a_whole_rate_in_ms(step: float) -> bool:
    """Rows 7.8125 ms apart come at 128 Hz. Nobody sets a logger to that many seconds."""
    rate_hz = 1000 / step
    return step > 1 and abs(step - round(step, 1)) > ROUNDING and abs(rate_hz - round(rate_hz)) < ROUNDING


def _fitting(step: float, slowest_hz: float, fastest_hz: float) -> list[str]:
    return [unit for unit, per_s in (("s", 1), ("ms", 1000)) if slowest_hz <= per_s / step <= fastest_hz]


def _changes_like_a_pulse(table: Table, column: int, signals: Collection[str], step: float) -> bool:
    """No pulse rate or saturation changes ten times a second, so then the steps are not milliseconds."""
    if step >= SLOWEST_STEP_S or not any(signal_named(each).has_marks for each in signals):
        return False
    others = [values[np.isfinite(values)] for i, values in table.sample.numbers.items() if i != column]
    rows = max(map(len, others), default=0)
    changes = max((np.count_nonzero(np.diff(values)) for values in others), default=0)
    return bool(rows < HELD_ROWS * (changes + HELD_ROWS))

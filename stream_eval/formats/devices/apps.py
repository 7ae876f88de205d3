"""Plain tables whose app must be known to name their columns or to date their times.

Sensor Logger, phyphox and Movesense's apps write a CSV for each sensor. Movesense puts the start in its name.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from stream_eval.events import Floats
from stream_eval.formats import plain
from stream_eval.formats.base import EPOCH_S, Context, Reading, squash
from stream_eval.formats.table.dates import QUARTER_HOUR_S, local_to_unix
from stream_eval.formats.table.rows import Table, open_table, renamed
from stream_eval.formats.table.streams import table_reading

PHONE = "phone"
_SENSORS = {
    "accelerometer": ("acc", "m/s^2"),
    "accelerometeruncalibrated": ("acc", ""),  # g on iOS, m/s^2 on Android
    "totalacceleration": ("acc", "m/s^2"),
    "gyroscope": ("gyro", "rad/s"),
    "gyroscopeuncalibrated": ("gyro", "rad/s"),
    "magnetometer": ("mag", "uT"),
    "magnetometeruncalibrated": ("mag", "uT"),
}
MUSE = "muse"
_PULSE = {"PPG1": "ignore", "PPG2": "ppg_ir", "PPG3": "ppg_red"}  # the first is ambient light
_MOTION_UNITS = {"acc": "g", "gyro": "deg/s"}
MOVESENSE = "movesense"
START_SLACK_S = 60.0  # the time in a file's name may be this far from its first sample
MAX_UPTIME_MS = 2**32
MAX_OFFSET_S = 14 * 3600  # no zone is further from UTC
_START = re.compile(r"(20\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_T](\d\d)[-_:]?(\d\d)[-_:]?(\d\d)(?:\.\d+)?(Z?)")
_ANNOTATIONS = ["timestamp", "type", "content"]
_MOTION = {"acc": ("acc", "m/s^2"), "imu": ("acc", "m/s^2"), "gyro": ("gyro", "deg/s"), "magn": ("mag", "uT")}


def _renamed_keys(table: Table, names: Mapping[str, str]) -> Table:
    """Give new names to the columns that have these keys."""
    return renamed(table, {i: names.get(name.key, name.text) for i, name in enumerate(table.names)})


def read_sensor_logger(table: Table, context: Context) -> list[Reading] | None:
    """Read a file of the Sensor Logger app. It writes one for each sensor, and only the name tells which."""
    if table.column("time") is None:
        return None
    stem = squash(table.file.path.stem)
    sensor = max((name for name in _SENSORS if name in stem), key=len, default="")
    signal, unit = _SENSORS.get(sensor, (stem, ""))
    axes = {axis: f"{signal} {axis}" + (f" [{unit}]" if unit else "") for axis in "xyz"}
    table = _renamed_keys(table, axes | {"secondselapsed": ""})
    (reading,) = plain.read(table, context.assuming({"text": "notes"}))
    return [replace(reading, device=PHONE, layout=f"{sensor} {reading.layout}")]


def read_phyphox(table: Table, context: Context) -> list[Reading] | None:
    """Times count from the start and skip pauses. `meta/time.csv` has the clock at each start."""
    names = table.names
    if not any(name.key == "time" and name.unit == "s" for name in names):
        return None
    context = context.assuming({name.text: "ignore" for name in names if name.key.startswith("absolute")})
    timing, picks, notices = plain.plan(table, context)
    companions: tuple[str, ...] = ()
    if meta := table.file.beside("meta/time.csv"):
        companions = (meta.name, str(meta.path.with_name("device.csv")))
        clocks = open_table(meta, context)
        event, own, unix = map(clocks.column, ("event", "experimenttime", "systemtime"))
        if not (event is None or own is None or unix is None or timing.absolute):
            times = clocks.sample.block((own, unix))
            starts = (clocks.sample.text[event] == "START").fill_null(False).to_numpy()
            if len(times := times[starts & np.isfinite(times).all(axis=1)]):
                timing = timing.resumed(*times.T)
    reading = table_reading(table, timing, picks, context)
    layout = " ".join(sorted(table.keys))
    return [replace(reading, device=PHONE, layout=layout, companions=companions, notices=tuple(notices))]


def read_muse(table: Table, context: Context) -> list[Reading] | None:
    """Read a pulse or motion file of `muselsl record`. Its EEG file is a table like any other."""
    sensor = re.match(r"(acc|gyro)_recording", table.file.path.name.lower())
    if {key for key in table.keys if key.startswith("ppg")} == {"ppg1", "ppg2", "ppg3"}:
        context = context.assuming(_PULSE)
    elif sensor and sum(map(table.keys.count, "xyz")) == 3:
        table = _renamed_keys(
            table, {axis: f"{sensor[1]} {axis} [{_MOTION_UNITS[sensor[1]]}]" for axis in "xyz"}
        )
    else:
        return None
    return [replace(reading, device=MUSE) for reading in plain.read(table, context)]


def read_vu_ams(table: Table, context: Context) -> list[Reading] | None:
    """Read the R peaks that VU-DAMS exports from a VU-AMS recording."""
    time, ibi = table.column("rpeaktime"), table.column("ibi")
    if time is None or ibi is None:
        return None
    return plain.read(renamed(table, {time: "R-peak time", ibi: "ibi"}), context.assuming(date_order="dmy"))


def read_movesense(table: Table, context: Context) -> list[Reading] | None:
    if not (names := _movesense_names(table)):
        return None
    time = table.column("timestamp")
    # Unless they are Unix times, the stamps are the sensor's own milliseconds since it woke.
    if time is not None and not _has_unix_times(table.sample.numbers[time]):
        context = context.assuming(time_unit="ms")
    table = _renamed_keys(table, names)
    timing, picks, notices = plain.plan(table, context)
    began, offset_s = _began(table), None
    first = float(np.nanmin(timing.of(table), initial=np.inf)) if timing.columns else 0.0
    if not timing.columns and (starts := _movesense_starts(table, context)):
        conclusion = "the intervals are summed from the start and from each pause"
        timing = timing.resumed(*starts).because(conclusion, "the app noted them")
    elif began and timing.absolute:
        apart_s = local_to_unix(began, UTC) - first
        if not began.tzinfo and abs(apart_s) < MAX_OFFSET_S + START_SLACK_S:
            nearest = round(apart_s / QUARTER_HOUR_S) * QUARTER_HOUR_S
            offset_s = nearest if abs(apart_s - nearest) < START_SLACK_S else None
    elif began:
        shift_s = local_to_unix(began, began.tzinfo or context.zone) - first
        timing = timing.mapped("unix" if began.tzinfo else "local", lambda t: t + shift_s)
    reading = table_reading(table, timing, picks, context)
    return [replace(reading, device=MOVESENSE, utc_offset_s=offset_s, notices=tuple(notices))]


def read_movesense_annotations(table: Table, context: Context) -> list[Reading] | None:
    if not table.file.path.name.startswith("Annotations-") or table.keys != _ANNOTATIONS:
        return None
    context = context.assuming({"type": "markers", "content": "notes"})
    return [replace(reading, device=MOVESENSE) for reading in plain.read(table, context)]


def _movesense_starts(table: Table, context: Context) -> tuple[Floats, Floats] | None:
    """Give the time recorded so far and Unix time, at the start and after each pause, if they were noted."""
    name = f"Annotations-{table.file.path.name.partition('-')[2]}"
    if not (file := table.file.beside(name) or table.file.beside(f"../{name}")):
        return None
    notes = open_table(file, context)
    if notes.keys != _ANNOTATIONS:
        return None
    t, kinds = notes.sample.numbers[0], notes.sample.text[1].fill_null("").to_numpy()
    starts = t[np.isin(kinds, ("RecordingStart", "RecordingResume"))]
    pauses = t[kinds == "RecordingPause"][: len(starts) - 1]
    if len(pauses) != len(starts) - 1 or not np.isfinite([*starts, *pauses]).all():
        return None
    return np.cumsum([0.0, *(pauses - starts[:-1])]), starts


def _movesense_names(table: Table) -> dict[str, str]:
    """Name a Movesense table's columns. Only the file's name or title tells which sensor they are from."""
    keys = set(table.keys)
    if keys >= {"average", "rrdata"}:
        return {"average": "hr", "rrdata": "rr [ms]"}
    title = " ".join([table.file.path.stem, *(cell for row in table.layout.preamble[:1] for cell in row)])
    if keys >= {"timestamp", "sample"} and "ecg" in title.lower() and "ecg" not in " ".join(keys):
        return {"sample": "ecg"}
    if keys == {"elapsedtime", "ecg"} and MOVESENSE in title.lower():
        return {"elapsedtime": "time [s]", "ecg": "ecg [mV]"}
    sensor = re.search(r"(?i)(acc|imu|gyro|magn)(_stream|[a-z\d]{0,12}-20\d\d_)", title)
    if not sensor or not keys >= {"timestamp", *"xyz"}:
        return {}
    signal, unit = _MOTION[sensor[1].lower()]
    rotation = {f"g{axis}": f"gyro {axis} [deg/s]" for axis in "xyz"}
    return {axis: f"{signal} {axis} [{unit}]" for axis in "xyz"} | rotation


def _has_unix_times(stamps: Floats) -> bool:
    """Tell Unix times from five days' uptime, which is as high but is in whole numbers that never repeat."""
    high = stamps[stamps > EPOCH_S[0]]
    return bool(np.any(high > MAX_UPTIME_MS) or 2 * len(np.unique(high.round())) < len(high))


def _began(table: Table) -> datetime | None:
    if found := _START.search(table.file.path.stem):
        with suppress(ValueError):
            return datetime.fromisoformat("{}-{}-{}T{}:{}:{}{}".format(*found.groups()))
    return None

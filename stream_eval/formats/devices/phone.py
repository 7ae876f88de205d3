"""Phone apps: Sensor Logger and phyphox."""

from dataclasses import replace

import numpy as np

from stream_eval.events import Floats
from stream_eval.formats import plain
from stream_eval.formats.base import Context, Reading, squash
from stream_eval.formats.table.rows import Table, open_table, renamed
from stream_eval.formats.table.streams import table_reading

DEVICE = "phone"
_SENSORS = {
    "accelerometer": ("acc", "m/s^2"),
    "accelerometeruncalibrated": ("acc", ""),  # g on iOS, m/s^2 on Android
    "totalacceleration": ("acc", "m/s^2"),
    "gyroscope": ("gyro", "rad/s"),
    "gyroscopeuncalibrated": ("gyro", "rad/s"),
    "magnetometer": ("mag", "uT"),
    "magnetometeruncalibrated": ("mag", "uT"),
}


def read_sensor_logger(table: Table, context: Context) -> list[Reading] | None:
    """The app writes one file for each sensor, and only the file's name tells which."""
    if table.column("time") is None:
        return None
    stem = squash(table.file.path.stem)
    sensor = max((name for name in _SENSORS if name in stem), key=len, default="")
    signal, unit = _SENSORS.get(sensor, (stem, ""))
    names = {
        i: f"{signal} {name.key}" + (f" [{unit}]" if unit else "")
        if name.key in ("x", "y", "z")
        else name.text
        for i, name in enumerate(table.layout.names)
        if name.key != "secondselapsed"
    }
    (reading,) = plain.read(renamed(table, names), context.assuming({"text": "notes"}))
    return [replace(reading, device=DEVICE, layout=f"{sensor} {reading.layout}")]


def read_phyphox(table: Table, context: Context) -> list[Reading] | None:
    """Times count from the start and skip pauses. `meta/time.csv` has the clock at each start."""
    names = table.layout.names
    if not any(name.key == "time" and name.unit == "s" for name in names):
        return None
    context = context.assuming({name.text: "ignore" for name in names if name.key.startswith("absolute")})
    timing, picks, notices = plain.plan(table, context)
    companions: tuple[str, ...] = ()
    if meta := table.file.beside("meta/time.csv"):
        companions = (meta.name, str(meta.path.with_name("device.csv")))
        own, unix = _starts(open_table(meta, context))
        if len(own) and not timing.absolute:
            timing = timing.resumed(own, unix)
    reading = table_reading(table, timing, picks, context)
    layout = " ".join(sorted(name.key for name in names))
    return [replace(reading, device=DEVICE, layout=layout, companions=companions, notices=tuple(notices))]


def _starts(meta: Table) -> tuple[Floats, Floats]:
    event, own, unix = map(meta.column, ("event", "experimenttime", "systemtime"))
    if event is None or own is None or unix is None:
        return np.empty(0), np.empty(0)
    times = meta.sample.block((own, unix))[(meta.sample.text[event] == "START").fill_null(False).to_numpy()]
    times = times[np.isfinite(times).all(axis=1)]
    return times[:, 0], times[:, 1]

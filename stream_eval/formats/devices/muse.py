"""The pulse and motion files of `muselsl record`. Its EEG file is a table like any other."""

import re
from dataclasses import replace

from stream_eval.formats import plain
from stream_eval.formats.base import Context, Reading
from stream_eval.formats.table.rows import Table, renamed

DEVICE = "muse"
_PULSE = {"PPG1": "ignore", "PPG2": "ppg_ir", "PPG3": "ppg_red"}  # the first is ambient light
_MOTION_UNITS = {"acc": "g", "gyro": "deg/s"}


def read(table: Table, context: Context) -> list[Reading] | None:
    names = table.layout.names
    axes = {i: name.key for i, name in enumerate(names) if name.key in ("x", "y", "z")}
    sensor = re.match(r"(acc|gyro)_recording", table.file.path.name.lower())
    if {name.key for name in names if name.key.startswith("ppg")} == {"ppg1", "ppg2", "ppg3"}:
        context = context.assuming(_PULSE)
    elif sensor and len(axes) == 3:
        motion = {i: f"{sensor[1]} {axis} [{_MOTION_UNITS[sensor[1]]}]" for i, axis in axes.items()}
        table = renamed(table, {i: name.text for i, name in enumerate(names)} | motion)
    else:
        return None
    return [replace(reading, device=DEVICE) for reading in plain.read(table, context)]

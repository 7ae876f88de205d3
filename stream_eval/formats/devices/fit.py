"""FIT files, of Garmin and most other sports watches. Positions and the profile are passed over."""

from array import array
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stream_eval.errors import import_extra
from stream_eval.events import Notice
from stream_eval.formats.base import Context, Reading
from stream_eval.formats.devices.logged import logged_reading
from stream_eval.formats.files import File, Unrecognised, blamed, require_within
from stream_eval.formats.limits import MAX_DOCUMENT_BYTES
from stream_eval.streams.timing.rows import summed_beats

FIT_EPOCH_S = 631_065_600  # FIT counts from 1989-12-31
FIRST_DATE = 0x10000000  # smaller stamps are seconds since the device was switched on
_READINGS = {
    "record": ("hr", "heart_rate"),
    "monitoring": ("hr", "heart_rate"),
    "spo2_data": ("spo2", "reading_spo2"),
}


def read(file: File, context: Context) -> list[Reading]:
    require_within(file, MAX_DOCUMENT_BYTES, "FIT")
    fitdecode = import_extra("fitdecode", "devices")
    log, notices = _Log(), []
    with file.open() as stream, blamed(file, "FIT file"):
        options = {"check_crc": fitdecode.CrcCheck.RAISE, "error_handling": fitdecode.ErrorHandling.IGNORE}
        try:
            for frame in fitdecode.FitReader(stream, processor=None, **options):
                if frame.frame_type == fitdecode.FIT_FRAME_DATA:
                    log.add(frame)
        except fitdecode.FitError as error:
            if not log.values:
                raise
            # A watch whose battery died leaves such a file.
            text = f"{file.name} is cut short or damaged ({error}). What could be decoded is used."
            notices.append(Notice(text, "warning", code="file-damaged"))
    log.stamp_intervals(log.latest_s + 1)
    series = {signal: (np.array(log.times[signal]), np.array(v)) for signal, v in log.values.items() if v}
    if "ibi" in series:
        stamps, intervals_ms = series["ibi"]
        series["ibi"] = (summed_beats(intervals_ms / 1000, stamps), intervals_ms)
    if not (found := logged_reading(file, log.maker, series, context)):
        if log.has_stored_beats:
            raise Unrecognised(
                f"{file.name} has only the heart rates that a strap stored during a swim, which are not "
                "read. Export the activity from Garmin Connect as TCX."
            )
        raise Unrecognised(f"{file.name} is a FIT file with no heart rate, beat intervals or SpO2 in it.")
    return [replace(each, model=log.product, notices=(*each.notices, *notices)) for each in found]


class _Log:
    def __init__(self) -> None:
        self.maker, self.product = "fit", ""
        self.latest, self.latest_s, self.has_stored_beats = 0, 0, False
        self.times: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self.values: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, message: Any) -> None:
        value = partial(message.get_value, fallback=None)
        self.has_stored_beats |= message.name == "hr"
        if message.name == "file_id" and isinstance(value("manufacturer"), str):
            self.maker, self.product = value("manufacturer"), str(value("product") or "")
        elif message.name == "hrv":
            listed = value("time") if isinstance(value("time"), tuple) else (value("time"),)
            # Unused places hold 65.535, or nothing.
            self.values["ibi"].extend(round(1000 * each) for each in listed if each and each < 65)
        elif message.name in (*_READINGS, "event", "monitoring_info"):  # summaries are not in time order
            if isinstance(stamp := value("timestamp"), int):
                self.latest = stamp
            elif isinstance(stamp := value("timestamp_16"), int):  # only the low bits, in all-day files
                self.latest += (stamp - self.latest + 2**15) % 2**16 - 2**15
            else:
                return
            self.latest_s = self.latest + FIT_EPOCH_S if self.latest >= FIRST_DATE else self.latest
            self.stamp_intervals(self.latest_s)
            signal, name = _READINGS.get(message.name, ("", ""))
            if signal and isinstance(reading := value(name), int):
                self.times[signal].append(self.latest_s)
                self.values[signal].append(reading)

    def stamp_intervals(self, stamp: int) -> None:
        """Intervals have no time. They ended before the next message that has one."""
        if waiting := len(self.values.get("ibi", ())) - len(self.times["ibi"]):
            self.times["ibi"].extend([stamp] * waiting)

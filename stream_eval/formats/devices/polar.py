"""Polar's exports: the Polar Sensor Logger app, Polar Flow's CSV, and `.hrm` files."""

import re
from dataclasses import replace
from datetime import datetime

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Stream, chunk
from stream_eval.formats import plain
from stream_eval.formats.base import FAST_WAVEFORMS, Context, Reading, Source, whole_reading
from stream_eval.formats.files import File, require_within
from stream_eval.formats.limits import MAX_DOCUMENT_BYTES
from stream_eval.formats.table import dates
from stream_eval.formats.table.quantities import readings
from stream_eval.formats.table.rows import Table, renamed
from stream_eval.formats.table.streams import table_reading
from stream_eval.streams.intake import is_interval

DEVICE = "polar"
RR_INTERVAL = "238"  # an .hrm file gives this as its interval when it lists beats


def read_sensor_logger(table: Table, context: Context) -> list[Reading] | None:
    names = table.names
    time = next((name for name in names if re.fullmatch(r"phone(datarx)?timestamp", name.key)), None)
    if time is None:
        return None
    blocker = table.column("blocker")
    signals = dict.fromkeys(("channel 0", "channel 1", "channel 2"), "ppg_green")
    signals |= dict.fromkeys(("ambient", "error estimate", "blocker", "contact"), "ignore")
    signals |= dict.fromkeys(("sensor timestamp", "timestamp"), "ignore")
    signals["marker start/stop"] = "markers"
    if any(name.text.endswith("[G]") for name in names):  # gauss, not gravity
        texts = (re.sub(r"^(.) \[G]", r"mag \1 [gauss]", name.text) for name in names)
        table = renamed(table, dict(enumerate(texts)))
    if blocker is not None:
        signals["hr"] = "ignore"  # the HR file has it
    context = context.assuming(signals, time=time.text)
    timing, picks, notices = plain.plan(table, context)
    for at, pick in enumerate(picks):
        if pick.stream.signal in FAST_WAVEFORMS:
            picks[at] = pick.having(stamps="arrival")
        elif pick.stream.signal == "ibi" and blocker is not None:
            # The sensor itself marks the intervals that movement has spoilt.
            picks[at] = pick.where(blocker, lambda blocked: blocked != 1)
    reading = table_reading(table, timing, picks, context)
    named = re.match(r"(?i)polar[ _]([a-z0-9]+)(?:[ _][0-9a-f]{4}([0-9a-f]{4}))?", table.file.path.name)
    # No sensor has both an ECG and a pulse, which tells two apart even after their files were renamed.
    worn = "a chest strap" if table.column("ecg") else "an armband" if table.column("ambient") else ""
    known = {"sensor": worn, "sensor ID": named and named[2]}
    sources = tuple(Source(key, value) for key, value in known.items() if value and not context.named(key))
    model = named[1] if named else ""
    return [replace(reading, device=DEVICE, model=model, sources=sources, notices=tuple(notices))]


def read_flow(table: Table, context: Context) -> list[Reading] | None:
    """Flow's export has two rows that sum up the session, then a row a second, timed from its start."""
    above = table.layout.preamble
    summary = {key.lower(): cell for row in above[:-1] for key, cell in zip(row, above[-1], strict=False)}
    if table.column("samplerate") is None or not {"date", "start time"} <= summary.keys():
        return None
    began = f"{summary['date']} {summary['start time']}"
    start = dates.moment(began, context.settings.get("date_order", "dmy"), context.zone)
    if np.isnan(start):
        raise InputError(
            f"{table.file.name}: {began!r} is not a start time, day first. "
            f"Give {table.file.answer('date_order', 'mdy')}."
        )
    context = context.assuming({"sample rate": "ignore", "pace": "ignore", "temperatures": "ignore"})
    timing, picks, _ = plain.plan(table, context)
    timing = timing.mapped("local", lambda t: t + start)
    return [replace(table_reading(table, timing, picks, context), device=DEVICE)]


def read_flow_intervals(table: Table, context: Context) -> list[Reading]:
    """Read Flow's export of HRV data."""
    context = context.assuming({"duration": "ibi", "offline": "ignore"})
    return [replace(reading, device=DEVICE) for reading in plain.read(table, context)]


def read_hrm(file: File, context: Context) -> list[Reading]:
    require_within(file, MAX_DOCUMENT_BYTES, ".hrm")
    text = b"".join(file.blocks()).decode(errors="replace")
    above, _, rows = text.partition("[HRData]")
    fields = dict(re.findall(r"(?m)^(Date|StartTime|Interval)=(\S+)", above))
    try:
        began = datetime.strptime(f"{fields['Date']} {fields['StartTime']}", "%Y%m%d %H:%M:%S.%f")
        values = np.array(re.findall(r"(?m)^\d{1,9}", rows.partition("[")[0]), dtype=np.float64)
        pace_s = int(fields["Interval"][:9])
    except (KeyError, ValueError) as error:
        raise InputError(
            f"{file.name} lacks a valid Date, StartTime or Interval. Export it again."
        ) from error
    if not len(values):
        raise InputError(f"{file.name} has no rows under [HRData]. Export it again.")
    if fields["Interval"] == RR_INTERVAL:
        stream, t = Stream(DEVICE, "ibi", unit="ms"), np.cumsum(values * is_interval(values)) / 1000
    else:
        stream, t = Stream(DEVICE, "hr", unit="bpm"), np.arange(len(values), dtype=np.float64) * pace_s
    samples = chunk(stream, t + dates.local_to_unix(began, context.zone), values)
    samples = samples[np.isfinite(readings(stream.signal, values))]
    return [replace(whole_reading([samples], context), device=DEVICE, local_time=True)]

"""Every format, in the order in which they are tried. A new one is a file in `devices/` and a line here.

A reader gives None for a file of another format. Each is listed with a sign that its files show, and is
imported only for a file that shows it, so a dataset loads only the readers that it may need.
"""

import re
from collections.abc import Iterable
from importlib import import_module

from stream_eval.formats.base import Context, Reading
from stream_eval.formats.files import File
from stream_eval.formats.refusals import refuse_if_known
from stream_eval.formats.table.rows import Table, open_table

FILE_FORMATS = (
    (r"\.xdf", "devices.xdf.read"),
    (r"\.(hea|dat|atr|mat)", "devices.wfdb_record.read"),
    (r"\.mat", "devices.matlab.read"),
    (r"\.[eb]df", "devices.edf.read"),
    (r"\.hrm", "devices.polar.read_hrm"),
    (r"\.acq", "devices.biopac_acq.read"),
    (r"\.fit", "devices.fit.read"),
    (r"\.json", "devices.garmin_connect.read"),
    (r"\.json", "devices.fitbit.read"),
    (r"\.xml", "devices.apple_health.read"),
    (r"\.json", "states.read_annotations"),
    (r"", "emotibit.raw_file.read"),
)
"""The readers that are given the file itself, by its suffix."""
TABLE_FORMATS = (
    (r"\ttypetag\t|_timesync", "emotibit.parsed_files.read"),
    (r"physio[.\t]", "devices.bids.read"),
    (r"opensignals text file", "devices.opensignals.read"),
    (r"sec/sample", "devices.biopac.read"),
    (r"timestamp[^\t]*cal\b", "devices.shimmer.read"),
    (r"\b(rrdata|sample|elapsedtime|x)\t", "devices.movesense.read"),
    (r"^annotations-", "devices.movesense.read_annotations"),
    (r"\tlead\tleadi\t$", "devices.apple_health.read_ecg"),
    (r"^(?!.*\t(local)?time(stamp)?\t)", "devices.empatica.read"),
    (r"\ttimestampunix\t.*\tmissingvaluereason\t", "devices.empatica.read_minutes"),
    (r"openbci|e[xe]gchannel", "devices.openbci.read"),
    (r"\tcolumn6\t", "devices.brainflow.read"),
    (r"\ttimestamps\t", "devices.muse.read"),
    (r"\tphone(datarx)?timestamp\t", "devices.polar.read_sensor_logger"),
    (r"\tsamplerate\t", "devices.polar.read_flow"),
    (r"\tduration\toffline\t$", "devices.polar.read_flow_intervals"),
    (r"\tsecondselapsed\t", "devices.phone.read_sensor_logger"),
    (r"\t((linear)?acceleration|gyroscope|magneticfield)[xyz]\t", "devices.phone.read_phyphox"),
    (r"\tibicumulative\t", "devices.vu_ams.read"),
    (r"", "states.read_table"),
    (r"", "plain.read"),
)
"""The readers that are given a table, by its `_outline`."""
NOT_RECORDINGS = re.compile(
    r"_cda\.xml$|(^|/)(workout-routes/route_|electrocardiograms/ecg_\d{4}-|clinical-records/)"
    r"|(^|/)(Takeout/Fitbit|Global Export Data)/(?!(.*/)?heart_rate-[^/]*\.json$)"
)
"""The routes, profile and other records in an export of Apple Health or Fitbit. They are never opened."""


def read(file: File, context: Context) -> list[Reading]:
    file.encoding = context.settings.get("encoding", "")
    by_suffix = (reader for sign, reader in FILE_FORMATS if not sign or re.fullmatch(sign, file.suffix))
    if (readings := _first(by_suffix, file, context)) is not None:
        return readings
    refuse_if_known(file)
    table = open_table(file, context)
    outline = _outline(table)
    return _first((name for sign, name in TABLE_FORMATS if re.search(sign, outline)), table, context) or []


def _outline(table: Table) -> str:
    """A table's file name, the cells above its header, and its columns' keys, each followed by a tab."""
    above = (cell for row in table.layout.preamble for cell in row)
    names = table.layout.names
    parts = (table.file.path.name, *above, *(name.text for name in names), *(name.key for name in names))
    return "".join(f"{part}\t" for part in parts).lower()


def _first(readers: Iterable[str], opened: File | Table, context: Context) -> list[Reading] | None:
    for reader in readers:
        module, _, function = f"stream_eval.formats.{reader}".rpartition(".")
        readings: list[Reading] | None = getattr(import_module(module), function)(opened, context)
        if readings is not None:
            return readings
    return None

"""Every format, in the order in which they are tried. A new one is a file in `devices/` and a line here.

A reader gives None for a file of another format. Each is listed with a sign that its files show, and is
imported only for a file that shows it, so a dataset loads only the readers that it may need.
"""

import re
from collections.abc import Iterable
from importlib import import_module

from stream_eval.formats.base import Context, Reading
from stream_eval.formats.files import File, Unrecognised
from stream_eval.formats.table.rows import Table, open_table

FILE_FORMATS = (
    (r"\.xdf", "devices.xdf.read"),
    (r"\.(hea|dat|atr|mat)", "devices.records.read_wfdb"),
    (r"\.mat", "devices.matlab.read"),
    (r"\.[eb]df", "devices.records.read_edf"),
    (r"\.hrm", "devices.polar.read_hrm"),
    (r"\.acq", "devices.biopac.read_acq"),
    (r"\.fit", "devices.fit.read"),
    (r"\.json", "devices.logged.read_garmin"),
    (r"\.json", "devices.logged.read_fitbit"),
    (r"\.xml", "devices.logged.read_apple_health"),
    (r"\.json", "states.read_annotations"),
    (r"", "emotibit.files.read_raw"),
)
"""These readers are given the file itself, and their sign is its suffix."""
TABLE_FORMATS = (
    (r"\ttypetag\t|_timesync", "emotibit.files.read_parsed"),
    (r"physio[.\t]", "devices.bids.read"),
    (r"\t.*opensignals text file", "devices.opensignals.read"),
    (r"sec/sample", "devices.biopac.read"),
    (r"timestamp[^\t]*cal\b", "devices.shimmer.read"),
    (r"\b(rrdata|sample|elapsedtime|x)\t", "devices.apps.read_movesense"),
    (r"^annotations-", "devices.apps.read_movesense_annotations"),
    (r"\tlead\tleadi\t$", "devices.logged.read_apple_ecg"),
    (r"^(?!.*\t(local)?time(stamp)?\t)", "devices.empatica.read"),
    (r"\ttimestampunix\t.*\tmissingvaluereason\t", "devices.empatica.read_minutes"),
    (r"openbci|e[xe]gchannel", "devices.openbci.read"),
    (r"\tcolumn6\t", "devices.brainflow.read"),
    (r"\ttimestamps\t", "devices.apps.read_muse"),
    (r"\tphone(datarx)?timestamp\t", "devices.polar.read_sensor_logger"),
    (r"\tsamplerate\t", "devices.polar.read_flow"),
    (r"\tduration\toffline\t$", "devices.polar.read_flow_intervals"),
    (r"\tsecondselapsed\t", "devices.apps.read_sensor_logger"),
    (r"\t((linear)?acceleration|gyroscope|magneticfield)[xyz]\t", "devices.apps.read_phyphox"),
    (r"\tibicumulative\t", "devices.apps.read_vu_ams"),
    (r"", "states.read_table"),
    (r"", "plain.read"),
)
"""These readers are given a table, and their sign is sought in its `_outline`."""
NOT_RECORDINGS = re.compile(
    r"_cda\.xml$|(^|/)(workout-routes/route_|electrocardiograms/ecg_\d{4}-|clinical-records/)"
    r"|(^|/)(Takeout/Fitbit|Global Export Data)/(?!(.*/)?heart_rate-[^/]*\.json$)"
)
"""An export of Apple Health or Fitbit also has routes, a profile and other records. We never open them."""
START_BYTES = 2**11

_TRACK = (
    "Export the activity as the original FIT file, or take its heart rate out with: "
    "python -c \"import sys, xml.etree.ElementTree as E; print('time,hr'); "
    "[print(p.findtext('{{*}}{time}'), p.findtext('.//{{*}}{rate}', ''), sep=',') "
    "for p in E.parse(sys.argv[1]).iterfind('.//{{*}}{point}')]\" FILE > hr.csv"
)
_FROM_TCX = _TRACK.format(point="Trackpoint", time="Time", rate="Value")
_FROM_GPX = _TRACK.format(point="trkpt", time="time", rate="hr")
_BY_MNE = (
    "Convert it to EDF with MNE-Python and edfio: "
    "python -c \"import sys, mne; mne.io.read_raw(sys.argv[1]).export('recording.edf')\" FILE"
)

# These formats are not read. Each has what it is, its suffixes, how its files start, and the way out.
_KNOWN = (
    ("a TCX activity", ".tcx", rb"(?s)\W*<.*<TrainingCenterDatabase", _FROM_TCX),
    ("a GPX track", ".gpx", rb"(?s)\W*<.*\bgpx\b", _FROM_GPX),
    ("a MATLAB file under another name", "", rb"MATLAB \d\.\d MAT-file", "End its name in .mat."),
    ("part of a BrainVision recording", ".vhdr .vmrk .eeg", rb"\W*Brain ?Vision", f"{_BY_MNE}.vhdr"),
    ("an EEGLAB, FIF or GDF recording", ".set .fdt .fif .gdf", rb"GDF \d", _BY_MNE),
    (
        "LabChart's text",
        "",
        rb"\W*Interval=\t",
        "Replace the lines above its samples with one row of names, the first of them Time (s).",
    ),
    (
        "an EmbracePlus's raw data or another Avro file",
        ".avro",
        rb"Obj\x01",
        "Convert it to CSV with Empatica's script. Its per-minute CSV files open as they are.",
    ),
    (
        "a table of Samsung Health",
        "",
        rb"\W*com\.samsung\.s?health\.",
        "For the days that you need, copy its start_time and heart_rate into a table headed time_utc, hr.",
    ),
    (
        "a file of ActiGraph's activity counts",
        ".agd",
        rb"(?s)\W*Data (Table )?File Created By ActiGraph.*Epoch Period \(hh:mm:ss\) (?!00:00:00)",
        "Counts are no acceleration. Export the raw samples from ActiLife as CSV, with timestamps.",
    ),
    (
        "Garmin Connect's HRV of a night",
        "",
        rb'(?s)\W*\{.*"hrvSummary"',
        "It has only a value for every five minutes. Log beat intervals in an activity's FIT file instead.",
    ),
    ("an HDF5 file", ".h5 .hdf5 .nwb", rb"\x89HDF", "Export its samples as CSV."),
    ("a Numbers workbook", ".numbers", None, "Export it as .xlsx or CSV."),
    ("an archive", ".zip", rb"PK\x03\x04", "Unpack it, or give it alone, with a name that ends in .zip."),
    ("an archive", ".7z .rar .tar .tgz .bz2 .xz .zst", rb"\x1f\x8b", "Unpack it, and give what it holds."),
    ("JSON in no layout that is known", ".json .jsonl", rb'\W*\{\s*"', "Export its samples as CSV."),
    ("XML in no layout that is known", ".xml", rb"\W*<\?xml", "Export its samples as CSV."),
)


def read(file: File, context: Context) -> list[Reading]:
    file.encoding = context.settings.get("encoding", "")
    by_suffix = (reader for sign, reader in FILE_FORMATS if not sign or re.fullmatch(sign, file.suffix))
    if (readings := _first(by_suffix, file, context)) is not None:
        return readings
    start = file.read(START_BYTES)  # a format that is known but not read is named, and not tried as a table
    for kind, suffixes, opening, way_out in _KNOWN:
        if file.suffix in suffixes.split() or (opening and re.match(opening, start)):
            raise Unrecognised(f"{file.name} is {kind}, which is not read. {way_out}")
    table = open_table(file, context)
    outline = _outline(table)
    return _first((name for sign, name in TABLE_FORMATS if re.search(sign, outline)), table, context) or []


def _outline(table: Table) -> str:
    """Join a table's file name, the cells above its header, and its columns' names and keys, with tabs."""
    above = (cell for row in table.layout.preamble for cell in row)
    names = table.names
    parts = (table.file.path.name, *above, *(name.text for name in names), *(name.key for name in names))
    return "".join(f"{part}\t" for part in parts).lower()


def _first(readers: Iterable[str], opened: File | Table, context: Context) -> list[Reading] | None:
    for reader in readers:
        module, _, function = f"stream_eval.formats.{reader}".rpartition(".")
        readings: list[Reading] | None = getattr(import_module(module), function)(opened, context)
        if readings is not None:
            return readings
    return None

"""Files that are known but not read: what each is, and the way to convert it."""

import re

from stream_eval.formats.files import File, Unrecognised

START_BYTES = 2**11

_TRACK = (
    "python -c \"import sys, xml.etree.ElementTree as E; print('time,hr'); "
    "[print(p.findtext('{{*}}{time}'), p.findtext('.//{{*}}{rate}', ''), sep=',') "
    "for p in E.parse(sys.argv[1]).iterfind('.//{{*}}{point}')]\" FILE > hr.csv"
)
_FIT_OR = "Export the activity as the original FIT file, or take its heart rate out with: "
_BY_MNE = (
    "Convert it to EDF with MNE-Python and edfio: "
    "python -c \"import sys, mne; mne.io.read_raw(sys.argv[1]).export('recording.edf')\" FILE"
)

# What it is, its suffixes, how it starts whatever it is called, and the way out.
_KNOWN = (
    (
        "a TCX activity",
        ".tcx",
        rb"(?s)\W*<.*<TrainingCenterDatabase",
        _FIT_OR + _TRACK.format(point="Trackpoint", time="Time", rate="Value"),
    ),
    (
        "a GPX track",
        ".gpx",
        rb"(?s)\W*<.*\bgpx\b",
        _FIT_OR + _TRACK.format(point="trkpt", time="time", rate="hr"),
    ),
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


def refuse_if_known(file: File) -> None:
    """Name a file that no reader has claimed, if its format is known, before it is tried as a table."""
    start = file.read(START_BYTES)
    for kind, suffixes, opening, way_out in _KNOWN:
        if file.suffix in suffixes.split() or (opening and re.match(opening, start)):
            raise Unrecognised(f"{file.name} is {kind}, which is not read. {way_out}")

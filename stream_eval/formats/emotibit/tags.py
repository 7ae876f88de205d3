"""What each of the EmotiBit's sample tags means, and what the Oscilloscope calls it on LSL."""

from dataclasses import dataclass

from stream_eval.events import Stream

RAW_LAYOUT, PARSED_LAYOUT = "raw packets", "parsed"  # the SD card's file is raw, the DataParser's parsed


@dataclass(frozen=True, slots=True)
class Tag:
    code: str
    signal: str
    part: str
    unit: str
    rate_hz: float
    """The rate is the stock firmware's nominal one, or 0 where the tag is irregular."""
    lsl_name: str = ""
    """The name is empty where the Oscilloscope has no outlet for the tag."""
    lsl_type: str = ""

    def stream(self, device: str) -> Stream:
        return Stream(
            device,
            self.signal,
            self.part,
            unit=self.unit,
            rate_hz=self.rate_hz,
            per_beat=self.code == "HR",
            origin=self.code,
        )


def _axes(letter: str, signal: str, unit: str, lsl_type: str) -> list[Tag]:
    return [
        Tag(letter + axis, signal, axis.lower(), unit, 25.0, f"{signal.upper()}_{axis}", lsl_type + axis)
        for axis in "XYZ"
    ]


TAGS = {
    tag.code: tag
    for tag in (
        Tag("PI", "ppg_ir", "", "counts", 25.0, "PPG_IR", "PPGInfrared"),
        Tag("PR", "ppg_red", "", "counts", 25.0, "PPG_RED", "PPGRed"),
        Tag("PG", "ppg_green", "", "counts", 25.0, "PPG_GRN", "PPGGreen"),
        Tag("EA", "eda", "", "uS", 15.0, "EDA", "EDA"),
        Tag("EL", "eda_level", "", "", 15.0),
        Tag("ER", "eda_response", "", "", 15.0),
        Tag("T1", "temperature", "", "degC", 7.5, "TEMP1", "Temperature"),
        Tag("TH", "temperature", "thermopile", "degC", 7.5, "THERM", "Thermopile"),
        Tag("T0", "temperature", "t0", "degC", 7.5),
        Tag("H0", "humidity", "", "%", 7.5),
        *_axes("A", "acc", "g", "Accelerometer"),
        *_axes("G", "gyro", "deg/s", "Gyroscope"),
        *_axes("M", "mag", "uT", "Magnetometer"),
        Tag("BI", "ibi", "", "ms", 0.0),
        Tag("HR", "hr", "", "bpm", 0.0, "HR", "HeartRate"),
        Tag("O2", "spo2", "", "%", 0.0),
        Tag("SA", "scr_amplitude", "", "uS", 0.0, "SCR_AMP", "SCRAmplitude"),
        Tag("SR", "scr_rise_time", "", "s", 0.0, "SCR_RIS", "SCRRiseTime"),
        Tag("SF", "scr_frequency", "", "1/min", 0.0, "SCR_FREQ", "SCRFrequency"),
        Tag("BV", "battery", "voltage", "V", 0.0),
        Tag("B%", "battery", "percent", "%", 0.0),
    )
}
"""This has every tag whose payload is samples, by its code."""

LSL_TAGS = {tag.lsl_name: tag for tag in TAGS.values() if tag.lsl_name}
"""These are the Oscilloscope's 19 outlets, by stream name."""

TEXT_TAGS = {"UN": Tag("UN", "notes", "", "", 0.0), "LM": Tag("LM", "markers", "", "", 0.0)}

ALWAYS_READ = frozenset({"hr", "ibi", "spo2", "notes", "markers"})
"""The device's outputs are always read. A reader may be told to pass over raw sensor signals."""

_BY_SIGNAL = {(tag.signal, tag.part): tag for tag in (*TAGS.values(), *TEXT_TAGS.values())}


def tags_of(stream: Stream, channels: int = 1) -> list[Tag]:
    """List the tag for each leading channel of any device's stream, if an EmotiBit has such a signal."""
    if tag := _BY_SIGNAL.get((stream.signal, stream.part)):
        return [tag]
    if not stream.part and (stream.signal, "x") in _BY_SIGNAL:
        return [_BY_SIGNAL[stream.signal, axis] for axis in "xyz"[:channels]]
    return []

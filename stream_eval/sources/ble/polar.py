"""A Polar H10's ECG and accelerometer, from Polar's measurement data service (PMD)."""

import struct
from dataclasses import dataclass

import numpy as np

from stream_eval.events import Chunk, Event, Floats, Gap, Stream

SERVICE, CONTROL, DATA = (f"fb005c8{n}-02e7-f387-1cad-8acd2d8df0c8" for n in range(3))
START, STOP, REPLY = 2, 3, 0xF0
SUCCESS, ALREADY_SO, SMALL_MTU, CHARGING = 0, 6, 10, 13
RATE, RESOLUTION, RANGE = 0, 1, 2  # These are the settings of a start command.
HEADER = struct.Struct("<BQB")  # A frame starts with its measurement, last nanosecond and format.
MEASUREMENT_BITS = 0x3F

LOST_FRAME = 1.5  # Frames are lost whole, so a wait of this many times a frame's length is a loss.
MAX_RATE_ERROR = 0.1  # A frame whose length is further from nominal than this measures no rate.
RESET_S = 2.0  # If a reconnection changes the delay by more than this, the sensor's clock was reset.
FUTURE_S = 30.0  # A crystal gains less than this in a week.


@dataclass(frozen=True, slots=True)
class Measurement:
    code: int
    signal: str
    channels: tuple[str, ...]
    unit: str
    scale: float
    rate_hz: int
    frame_format: int
    value_bytes: int
    settings: tuple[tuple[int, int], ...]

    def stream(self, device: str) -> Stream:
        return Stream(device, self.signal, "", self.channels, self.unit, float(self.rate_hz))

    def start(self) -> bytes:
        settings = ((RATE, self.rate_hz), *self.settings)
        return bytes([START, self.code]) + b"".join(struct.pack("<BBH", key, 1, v) for key, v in settings)

    def stop(self) -> bytes:
        return bytes([STOP, self.code])


ECG = Measurement(0, "ecg", (), "uV", 1.0, 130, 0, 3, ((RESOLUTION, 14),))
ACC = Measurement(2, "acc", ("x", "y", "z"), "g", 1e-3, 100, 1, 2, ((RESOLUTION, 16), (RANGE, 8)))
MEASUREMENTS = {each.code: each for each in (ECG, ACC)}


def offers_ecg(features: bytes) -> bool:
    """`features` is read from the control point, and its second byte has a bit for each measurement."""
    return len(features) > 1 and bool(features[1] >> ECG.code & 1)


def status_of(reply: bytes, command: bytes) -> int | None:
    """Gives the status, or None if the reply is to another command. A refused packet size names none."""
    if len(reply) > 3 and reply[0] == REPLY and (reply[1:3] == command[:2] or reply[3] == SMALL_MTU):
        return reply[3]
    return None


class Frames:
    """Reads frames by the sensor's clock. That is seldom set, so one constant offset leads to Unix time."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._offset_s: float | None = None
        self._delay_s = 0.0
        self._interrupted = False
        self._last_stamp_s: dict[int, float] = {}
        self._last_t: dict[int, float] = {}
        self._period_s = {code: 1 / each.rate_hz for code, each in MEASUREMENTS.items()}

    def interrupt(self) -> None:
        self._interrupted = True

    def read(self, data: bytes, arrival: float) -> list[Event]:
        """A frame that cannot be read raises `struct.error` or `ValueError`."""
        code, nanoseconds, frame_format = HEADER.unpack_from(data)
        kind = MEASUREMENTS.get(code & MEASUREMENT_BITS)
        if kind is None or frame_format != kind.frame_format or len(data) == HEADER.size:
            raise ValueError("not a frame of an H10's ECG or accelerometer")
        values = _signed(data[HEADER.size :], kind.value_bytes).reshape(-1, len(kind.channels) or 1)
        stream, stamp_s = kind.stream(self._device), nanoseconds / 1e9
        end = stamp_s + self._unix_offset_s(kind.code, stamp_s, arrival)

        count, period_s, lost = len(values), self._period_s[kind.code], 0
        previous = self._last_t.get(kind.code, end - count * period_s)
        if end - previous > LOST_FRAME * count * period_s:
            lost = round((end - previous) / period_s) - count
        elif abs((end - previous) / count * kind.rate_hz - 1) < MAX_RATE_ERROR:
            period_s = self._period_s[kind.code] = (end - previous) / count
        self._last_t[kind.code] = end
        before_s = period_s * np.arange(count - 1, -1, -1)
        samples = Chunk(stream, end - before_s, values * kind.scale, stamp_s - before_s)
        return [Gap(stream, lost), samples] if lost else [samples]

    def _unix_offset_s(self, code: int, stamp_s: float, arrival: float) -> float:
        if self._offset_s is not None:
            delay_s = arrival - stamp_s - self._offset_s
            was_reset = self._interrupted and abs(delay_s - self._delay_s) > RESET_S
            ran_back = stamp_s < self._last_stamp_s.get(code, stamp_s)
            if was_reset or ran_back or delay_s < -FUTURE_S:
                self._offset_s, self._last_stamp_s = None, {}
        if self._offset_s is None:
            self._offset_s = arrival - stamp_s
        self._delay_s = arrival - stamp_s - self._offset_s
        self._last_stamp_s[code], self._interrupted = stamp_s, False
        return self._offset_s


def _signed(data: bytes, size: int) -> Floats:
    """Reads little-endian integers of any size, since numpy has no type for those of 3 bytes."""
    digits = np.frombuffer(data, np.uint8).reshape(-1, size).astype(np.int64)
    half = 1 << (8 * size - 1)
    return np.asarray(((digits @ 256 ** np.arange(size)) ^ half) - half, np.float64)

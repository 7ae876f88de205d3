"""The Bluetooth SIG's heart-rate and pulse-oximeter measurements. A damaged one raises `struct.error`."""

import math
import struct

from stream_eval.events import Event, Gap, Notice, Stream, chunk

HEART_RATE_SERVICE = "0000180d-0000-1000-8000-00805f9b34fb"
HEART_RATE = "00002a37-0000-1000-8000-00805f9b34fb"
OXIMETER_SERVICE = "00001822-0000-1000-8000-00805f9b34fb"
OXIMETER = "00002a5f-0000-1000-8000-00805f9b34fb"
FIRMWARE = "00002a26-0000-1000-8000-00805f9b34fb"

INTERVAL_MS = 1000 / 1024
USUAL_PACE_S = 1.0  # This is assumed until the device has shown its own pace.
NOT_NUMBERS = range(0x07FE, 0x0803)  # These stand for the infinities and "not a number".
WIDE_RATE, CONTACT, SENSES_CONTACT, ENERGY, INTERVALS = 1, 2, 4, 8, 16  # These are a heart rate's flags.
EXTRA_PAIRS, STATUS = 1 | 2, 4  # An oximeter's flags tell of a fast and a slow pair, and of a status.
DISOWNED = 0xE000  # These bits of an oximeter's status mean unavailable, questionable or invalid.


class _Paced:
    """Measurements have no counter, but a connection loses none: only the time between two is lost."""

    def __init__(self) -> None:
        self._first = self._last = math.nan
        self._waits = 0
        self._interrupted = False

    def interrupt(self) -> None:
        """Tells the reader that the connection is a new one."""
        self._interrupted = True

    def _missed(self, arrival: float) -> tuple[float, int]:
        """Gives the time since the last measurement and how many were missed in it, after a reconnection."""
        away_s, missed = 0.0, 0
        if self._interrupted and not math.isnan(self._last):
            pace_s = (self._last - self._first) / self._waits if self._last > self._first else USUAL_PACE_S
            away_s = arrival - self._last
            missed = max(0, round(away_s / pace_s) - 1)
        if self._interrupted or math.isnan(self._first):
            self._first, self._waits, self._interrupted = arrival, 0, False
        else:
            self._waits += 1
        self._last = arrival
        return away_s, missed


class HeartRate(_Paced):
    def __init__(self, device: str) -> None:
        super().__init__()
        self._rate = Stream(device, "hr", unit="bpm", stamps="arrival")
        self._intervals = Stream(device, "ibi", unit="ms", stamps="arrival")
        self._last_interval_ms = math.inf
        self._off_skin_since: float | None = None

    def read(self, data: bytes, arrival: float) -> list[Event]:
        (flags,) = struct.unpack_from("B", data)
        layout = "<x" + ("H" if flags & WIDE_RATE else "B")
        if flags & ENERGY:
            layout += "xx"
        (rate,) = struct.unpack_from(layout, data)
        rest = data[struct.calcsize(layout) :] if flags & INTERVALS else b""
        intervals_ms = [count * INTERVAL_MS for (count,) in struct.iter_unpack("<H", rest)]

        # A strap that is off the skin goes on repeating its last rate.
        on_skin = bool(flags & CONTACT or not flags & SENSES_CONTACT)
        events = self._gaps(arrival, sum(intervals_ms)) + self._contact_news(on_skin, arrival)
        if not on_skin:
            return events
        if rate:
            events.append(chunk(self._rate, [arrival], [rate]))
        if intervals_ms:
            self._last_interval_ms = intervals_ms[-1] or math.inf
            events.append(chunk(self._intervals, [arrival] * len(intervals_ms), intervals_ms))
        return events

    def _contact_news(self, on_skin: bool, arrival: float) -> list[Event]:
        device, since = self._rate.device, self._off_skin_since
        if on_skin == (since is None):
            return []
        self._off_skin_since = None if on_skin else arrival
        if since is None:
            text = f"{device} has no skin contact, so its readings are left out. Wet and tighten the strap."
            return [Notice(text, "warning", device, "no-contact")]
        text = f"{device} had no skin contact for {arrival - since:.0f} s, and those readings were left out."
        return [Notice(text, "info", device, "contact-back", withdraws=("no-contact",))]

    def _gaps(self, arrival: float, delivered_ms: float) -> list[Event]:
        away_s, missed = self._missed(arrival)
        beats = round((1000 * away_s - delivered_ms) / self._last_interval_ms)
        return [
            Gap(each, lost) for each, lost in ((self._rate, missed), (self._intervals, beats)) if lost > 0
        ]


class Oximeter(_Paced):
    """`pulse_part` keeps the oximeter's pulse rate apart from a heart-rate service on the same device."""

    def __init__(self, device: str, pulse_part: str = "") -> None:
        super().__init__()
        self._streams = (
            Stream(device, "spo2", unit="%", stamps="arrival"),
            Stream(device, "hr", pulse_part, unit="bpm", stamps="arrival"),
        )

    def read(self, data: bytes, arrival: float) -> list[Event]:
        flags, *readings = struct.unpack_from("<BHH", data)
        status = 0
        if flags & STATUS:
            pairs = 1 + (flags & EXTRA_PAIRS).bit_count()
            (status,) = struct.unpack_from("<H", data, 1 + 4 * pairs)
        _, missed = self._missed(arrival)
        events: list[Event] = [Gap(stream, missed) for stream in self._streams if missed]
        if not status & DISOWNED:
            for stream, bits in zip(self._streams, readings, strict=True):
                if bits not in NOT_NUMBERS:
                    events.append(chunk(stream, [arrival], [_short_float(bits)]))
        return events


def _short_float(bits: int) -> float:
    """Reads IEEE 11073's SFLOAT: a signed 4-bit power of ten above a signed 12-bit mantissa."""
    exponent, mantissa = ((bits >> 12) ^ 0x8) - 0x8, ((bits & 0xFFF) ^ 0x800) - 0x800
    return float(f"{mantissa}e{exponent}")

"""One open LSL outlet: its samples, on this machine's Unix time."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_eval.events import Chunk, Event, Floats, Gap, Mark, Notice
from stream_eval.formats.messages.lsl_roles import Role, read_info
from stream_eval.network import liblsl
from stream_eval.signals import TEXT_SIGNALS

OPEN_TIMEOUT_S = 2.0
BUFFER_S = 360  # This is liblsl's default.
FAST_BUFFER_SAMPLES = 400_000  # liblsl reserves memory for the whole buffer.
CORRECTION_EVERY_S = 2.0  # liblsl measures the clock correction this often.
CORRECTION_WAIT_S = 3.0  # The first correction takes 0.64 s, and never comes if UDP is blocked.
CORRECTION_NOISE_S = 1e-3  # A smaller change is the noise of the measurement.
CLOCK_RESET_S = 1.0  # A change this large is taken at once.
SLEW = 0.01  # A smaller change is spread out at this rate, so that times never run backwards.
FAR_S = 60.0  # No device delivers this late, so its stamps must be on some other clock.


class Inlet:
    """Opening an inlet blocks for a short time, and raises pylsl's RuntimeErrors. Pulling never blocks."""

    def __init__(self, outlet: Any) -> None:
        self._lsl = liblsl.load()
        rate_hz = outlet.nominal_srate()
        buffer_s = max(1, int(min(BUFFER_S, FAST_BUFFER_SAMPLES / max(1.0, rate_hz))))
        self._capacity = int(buffer_s * (rate_hz or 100))
        # liblsl's own recovery would silently adopt another person's device with the same source id.
        self._inlet = self._lsl.StreamInlet(outlet, max_buflen=buffer_s, recover=False, as_numpy=True)
        self.info = read_info(self._inlet.info(OPEN_TIMEOUT_S), full=True)
        self._inlet.open_stream(OPEN_TIMEOUT_S)
        self.opened_at = time.monotonic()
        self.heard_at: float | None = None
        self.abandoned = False
        self.last_t = math.nan
        """The stream's last sample had this time. At first it is taken from the outlet that was replaced."""
        self.roles: Sequence[Role] = ()
        self._correction_s: float | None = None
        self._measure_at = 0.0
        self._unix_stamps: bool | None = None
        self._added_s = self._marked_s = math.nan
        self._last_raw = -math.inf

    def pull(self, hurry: bool = False) -> list[Event]:
        """Gives what has come since the last call. Raises pylsl's LostError once the outlet is gone.

        The first samples wait for the clock correction, unless this is a `hurry`.
        """
        now = time.monotonic()
        count = self._inlet.samples_available()
        if now >= self._measure_at:
            self._measure(now)
        elif not count:
            return []
        if self._correction_s is None and not hurry and now < self.opened_at + CORRECTION_WAIT_S:
            return []
        values, raw_t = self._inlet.pull_chunk(0.0, 1 << max(0, count - 1).bit_length())
        if not (valid := np.isfinite(raw_t)).all():
            values, raw_t = values[valid], raw_t[valid]
        if not len(raw_t):
            return []
        is_first, self.heard_at = self.heard_at is None, now
        events: list[Event] = self._first_look(float(raw_t[-1])) if is_first else []
        if count >= self._capacity:
            what = "came faster than it was read, and liblsl dropped its oldest samples"
            events.append(self._warn("lsl-overflow", what))
        target_s = 0.0 if self._unix_stamps else (self._correction_s or 0.0) + liblsl.unix_minus_lsl_s()
        if target_s != self._marked_s:
            self._marked_s = target_s
            events += [Mark(role.stream, "correction", target_s) for role in self.roles]
        t = raw_t + self._addend_s(raw_t, target_s)
        if is_first and (missed := (t[0] - self.last_t) * self.info.rate_hz - 1) >= 1:
            events += [Gap(role.stream, round(missed)) for role in self.roles]
        self.last_t = float(t[-1])
        return events + [Chunk(role.stream, t, _block(values, role), raw_t) for role in self.roles]

    def _measure(self, now: float) -> None:
        try:
            measured_s = self._inlet.time_correction(0.0)
        except self._lsl.util.TimeoutError:
            waiting = now < self.opened_at + CORRECTION_WAIT_S
            self._measure_at = now if waiting else now + CORRECTION_EVERY_S
            return
        self._measure_at = now + CORRECTION_EVERY_S
        if self._correction_s is None or abs(measured_s - self._correction_s) >= CORRECTION_NOISE_S:
            self._correction_s = measured_s

    def _first_look(self, stamp: float) -> list[Event]:
        """Finds out which clock the sender stamps with."""
        ahead_of_unix_s = stamp - time.time()
        ahead_of_lsl_s = stamp + (self._correction_s or 0.0) - self._lsl.local_clock()
        self._unix_stamps = not self.info.published and abs(ahead_of_unix_s) < abs(ahead_of_lsl_s)
        if self._correction_s is None and not self._unix_stamps:
            self._correction_s = -ahead_of_lsl_s
            what = "answers no clock probes, so its clock was set by arrival: allow UDP between the hosts"
            return [self._warn("lsl-no-probes", what)]
        ahead_s = ahead_of_unix_s if self._unix_stamps else ahead_of_lsl_s
        if abs(ahead_s) > FAR_S and self.info.rate_hz and not self.info.published:
            return [self._warn("lsl-far-clock", f"is stamped {ahead_s:+,.0f} s from this machine's clock")]
        return []

    def _addend_s(self, raw_t: Floats, target_s: float) -> Floats | float:
        change_s, last_raw = target_s - self._added_s, self._last_raw
        self._last_raw = float(raw_t[-1])
        if not 0 < abs(change_s) < CLOCK_RESET_S:
            self._added_s = target_s
            return target_s
        room_s = SLEW * np.maximum(raw_t - last_raw, 0)
        added_s: Floats = self._added_s + np.clip(change_s, -room_s, room_s)
        self._added_s = float(added_s[-1])
        return added_s

    def _warn(self, code: str, what: str) -> Notice:
        device = self.roles[0].stream.device if self.roles else ""
        return Notice(f"LSL stream {self.info.public_name} {what}.", "warning", device, code)


def _block(values: NDArray[Any], role: Role) -> NDArray[Any]:
    block = values[:, role.columns]
    if block.dtype != object and role.stream.signal not in TEXT_SIGNALS:
        return block.astype(np.float64, order="C")
    texts = [v.decode(errors="replace") if isinstance(v, bytes) else f"{v:.15g}" for v in block.flat]
    return np.array(texts, dtype=object).reshape(block.shape)

"""What to simulate, and what was true."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Stream, chunk

DEVICE, REFERENCE = "emotibit", "cyton"
MIN_DURATION_S = 10.0  # room for the opening taps
MAX_DURATION_S = 100_000.0  # over a day, and a few gigabytes: all of it is held in memory
HEART_RATES_BPM = (30.0, 180.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class Scenario:
    """One person wearing an EmotiBit and a Cyton. Spans and moments are in seconds from the start.

    A pair of numbers beside a field's type is the range that is allowed.
    """

    seed: Annotated[int, (0, np.inf)] = 0
    duration_s: Annotated[float, (MIN_DURATION_S, MAX_DURATION_S)] = 180.0
    start: float = 1_750_000_000.0
    """Unix time on the EmotiBit's clock, which is taken to be right."""

    # The person
    heart_rate_bpm: Annotated[float, HEART_RATES_BPM] = 68.0
    """The heart beats at this rate while the person sits."""
    variability: Annotated[float, (0, 3)] = 1.0
    """1 is an ordinary heart, 0.1 a very steady one."""
    pulse_travel_s: float = 0.22
    """The mean time from the R peak to the pulse's steepest edge."""
    posture_s: Annotated[float | None, (5, np.inf)] = 45.0
    """Time spent sitting, then standing, and so on. None stays seated."""
    walking: tuple[float, float] | None = None
    running: tuple[float, float] | None = None
    """Where the two overlap, the person runs."""
    walking_spm: Annotated[float, (40, 240)] = 108.0
    running_spm: Annotated[float, (40, 240)] = 160.0
    """Cadence, in steps a minute."""
    ppg_motion: Annotated[float, (0, 20)] = 0.0
    """How much walking and running disturb the PPG. 1 is a typical wrist, and 3 a bad one."""
    pulse_strength: Annotated[float, (0, 10)] = 1.0
    """1 is a warm fingertip, 0.02 is as faint as real EmotiBits often record, and 0 is no pulse."""
    premature: Annotated[float, (0, 0.5)] = 0.0
    """The share of beats that are ventricular: early, wide, with a weak pulse and a pause after."""
    premature_height: Annotated[float, (-5, 5)] = 1.2
    """The height of their R wave against a normal one's. A negative one points down."""
    responses_per_min: Annotated[float, (0, 60)] = 5.0
    """Spontaneous skin responses when seated."""
    taps: Literal["both", "start", "none"] = "both"
    """The devices are tapped three times at the start, and for `both` three more times near the end."""
    even_taps: bool = False
    desaturation: float = 0.0
    """How many points SpO2 dips in the middle of the run."""
    noise: float = 1.0
    """This scales the noise of every sensor."""

    # What the EmotiBit gives
    motion: bool = True
    pulse: bool = True
    """Whether it gives its raw PPG."""
    interference: tuple[float, float] | None = None
    """A steady line in every colour of the PPG, in Hz and counts. Real ones have some 10 counts."""
    beats: bool = True
    """Whether it gives HR and BI, as its firmware computes them."""
    other_sensors: bool = True
    labels: bool = True
    """An imperfect classifier's postures, and the true ones on the reference."""
    oximeter: bool = False
    """SpO2 readings typed as notes."""
    device_loss: Annotated[float, (0, 1)] = 0.0
    """The share of its batches that never arrive."""
    responses_missed: Annotated[float, (0, 1)] = 0.0
    """The share of skin responses that do not show where it sits."""
    temperature_bias_c: Annotated[float, (-10, 10)] = 0.4
    """How far its board warms its thermometer."""

    # The EmotiBit's counter and time syncs, which only its raw packets show
    counter_error: Annotated[float, (-0.2, 0.2)] = 0.0
    """-0.03 is a millisecond counter that runs 3% slow."""
    first_sync_s: Annotated[float, (0, np.inf)] = 0.0
    """No time request is answered before this."""
    sync_every: Annotated[int, (1, np.inf)] = 1
    """One request in so many is answered. There is one every 5.1 s."""
    sync_delay_s: Annotated[float, (0, 5)] = 0.0
    """This is added to each answer's round trip."""

    # What the reference gives, besides ECG and acceleration
    skin_reference: bool = False
    """Whether it records skin conductance and temperature."""
    detached: tuple[float, float] | None = None
    """When its skin electrodes are off."""

    # The reference's clock and link
    offset_s: float = 3.2
    """The reference's clock minus the EmotiBit's, at the start."""
    drift_ppm: float = 80.0
    step: tuple[float, float] | None = None
    """When its clock jumps, and by how many seconds."""
    dropout: tuple[float, float] | None = None
    loss: Annotated[float, (0, 1)] = 0.0
    """The share of its samples that never arrive."""
    jitter_s: Annotated[float, (0, 10)] = 0.0005
    """The mean delay before a sample is stamped."""
    burst: Annotated[int, (1, 2500)] = 1
    """This many ECG samples arrive together, under one stamp."""

    def __post_init__(self) -> None:
        for field in fields(self):
            for low, high in get_args(field.type)[1:] if get_origin(field.type) is Annotated else ():
                if (value := getattr(self, field.name)) is not None and not low <= value <= high:
                    raise InputError(
                        f"A scenario's {field.name} must be from {low:g} to {high:g}, not {value}."
                    )

    def offset_after(self, elapsed_s: Any) -> Any:
        jump_at_s, jump_s = self.step or (0.0, 0.0)
        return self.offset_s + self.drift_ppm * 1e-6 * elapsed_s + jump_s * (elapsed_s >= jump_at_s)


class Responses(NamedTuple):
    """Skin-conductance responses, each as it would be by itself."""

    onset: Floats
    peak: Floats
    amplitude_us: Floats

    def shifted(self, by_s: float) -> "Responses":
        return Responses(self.onset + by_s, self.peak + by_s, self.amplitude_us)


@dataclass(frozen=True, slots=True, eq=False)
class Truth:
    """Times are Unix seconds on the EmotiBit's clock."""

    scenario: Scenario
    beats: Floats
    """The times of the R peaks."""
    pulses: Floats
    """For each beat, the steepest fall of the PPG counts."""
    reported_delay_s: float
    """The median time from an R peak to the beat that the firmware reports."""
    taps: Floats
    postures: tuple[tuple[float, str], ...]
    """Each posture holds from its time until the next."""
    spo2_t: Floats
    spo2: Floats
    premature: NDArray[np.bool_]
    """For each beat, whether it is premature."""
    steps: Floats
    """The times of the footfalls."""
    responses: Responses
    """The skin's responses where the reference's electrodes sit."""
    device_responses: Responses
    """The responses where the EmotiBit sits are smaller, and some are missing."""
    temperature_t: Floats
    temperature_c: Floats

    @property
    def pulse_delay_s(self) -> float:
        """Gives the median time from an R peak to its pulse."""
        return float(np.median(self.pulses - self.beats))

    def offset_s(self, t: Any) -> Any:
        """Gives the reference's clock minus the EmotiBit's, at one EmotiBit time or an array of them."""
        return self.scenario.offset_after(t - self.scenario.start)

    def labels(self) -> Chunk:
        """Gives the postures on the reference's clock, closed by an empty label."""
        t, labels = zip(*self.postures, (self.scenario.start + self.scenario.duration_s, ""), strict=True)
        return chunk(Stream(REFERENCE, "labels"), np.array(t) + self.offset_s(np.array(t)), labels)

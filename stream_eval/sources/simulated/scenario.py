"""What to simulate, and what was true."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Stream, chunk

DEVICE, REFERENCE = "emotibit", "cyton"
MIN_DURATION_S = 10.0  # this leaves room for the opening taps
MAX_DURATION_S = 100_000.0  # this is over a day, and all of its few gigabytes are held in memory
HEART_RATES_BPM = (30.0, 180.0)


@dataclass(frozen=True, slots=True, kw_only=True)
class Scenario:
    """One person wearing an EmotiBit and a Cyton. Spans and moments are in seconds from the start.

    A pair of numbers beside a field's type is the range that is allowed.
    """

    seed: Annotated[int, (0, np.inf)] = 0
    duration_s: Annotated[float, (MIN_DURATION_S, MAX_DURATION_S)] = 180.0
    start: float = 1_750_000_000.0
    """The run starts at this Unix time on the EmotiBit's clock, which is taken to be right."""

    # The person
    heart_rate_bpm: Annotated[float, HEART_RATES_BPM] = 68.0
    """The heart beats at this rate while the person sits."""
    variability: Annotated[float, (0, 3)] = 1.0
    """An ordinary heart has a variability of 1, and a very steady one 0.1."""
    pulse_travel_s: float = 0.22
    """The pulse's steepest edge comes this long after the R peak, on average."""
    posture_s: Annotated[float | None, (5, np.inf)] = 45.0
    """The person sits for this long, then stands for as long, and so on. With None they stay seated."""
    walking: tuple[float, float] | None = None
    running: tuple[float, float] | None = None
    """Where the spans of walking and running overlap, the person runs."""
    walking_spm: Annotated[float, (40, 240)] = 108.0
    running_spm: Annotated[float, (40, 240)] = 160.0
    """Both cadences are in steps a minute."""
    ppg_motion: Annotated[float, (0, 20)] = 0.0
    """Walking and running disturb the PPG by this much. A typical wrist has 1, and a bad one 3."""
    pulse_strength: Annotated[float, (0, 10)] = 1.0
    """A warm fingertip has a strength of 1, real EmotiBits often record only 0.02, and 0 is no pulse."""
    premature: Annotated[float, (0, 0.5)] = 0.0
    """This share of the beats is ventricular: early, wide, with a weak pulse and a pause after."""
    premature_height: Annotated[float, (-5, 5)] = 1.2
    """A premature R wave is this many times as high as a normal one. A negative one points down."""
    responses_per_min: Annotated[float, (0, 60)] = 5.0
    """The skin has this many spontaneous responses while the person sits."""
    taps: Literal["both", "start", "none"] = "both"
    """The devices are tapped three times at the start, and for `both` three more times near the end."""
    even_taps: bool = False
    desaturation: float = 0.0
    """SpO2 dips by this many points in the middle of the run."""
    noise: float = 1.0
    """This scales the noise of every sensor."""

    # What the EmotiBit gives
    motion: bool = True
    pulse: bool = True
    """The EmotiBit gives its raw PPG."""
    interference: tuple[float, float] | None = None
    """A steady line of these Hz and counts is in every colour of the PPG. Real ones have some 10 counts."""
    beats: bool = True
    """The EmotiBit gives HR and BI, as its firmware computes them."""
    other_sensors: bool = True
    labels: bool = True
    """The EmotiBit gives an imperfect classifier's postures, and the reference gives the true ones."""
    oximeter: bool = False
    """SpO2 readings are typed as notes."""
    device_loss: Annotated[float, (0, 1)] = 0.0
    """This share of the EmotiBit's batches never arrives."""
    responses_missed: Annotated[float, (0, 1)] = 0.0
    """This share of the skin's responses does not show where the EmotiBit sits."""
    temperature_bias_c: Annotated[float, (-10, 10)] = 0.4
    """The EmotiBit's board warms its thermometer by this much."""

    # The EmotiBit's counter and time syncs, which only its raw packets show
    counter_error: Annotated[float, (-0.2, 0.2)] = 0.0
    """With an error of -0.03, the millisecond counter runs 3% slow."""
    first_sync_s: Annotated[float, (0, np.inf)] = 0.0
    """No time request is answered before this."""
    sync_every: Annotated[int, (1, np.inf)] = 1
    """One request in so many is answered. There is one every 5.1 s."""
    sync_delay_s: Annotated[float, (0, 5)] = 0.0
    """This is added to each answer's round trip."""

    # What the reference gives, besides ECG and acceleration
    skin_reference: bool = False
    """The reference records skin conductance and temperature."""
    detached: tuple[float, float] | None = None
    """The reference's skin electrodes are off during this span."""

    # The reference's clock and link
    offset_s: float = 3.2
    """The reference's clock is this far ahead of the EmotiBit's at the start."""
    drift_ppm: float = 80.0
    step: tuple[float, float] | None = None
    """The reference's clock jumps at this moment, by this many seconds."""
    dropout: tuple[float, float] | None = None
    loss: Annotated[float, (0, 1)] = 0.0
    """This share of the reference's samples never arrives."""
    jitter_s: Annotated[float, (0, 10)] = 0.0005
    """A sample is stamped this long after it was taken, on average."""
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
    """Each beat is timed by its R peak."""
    pulses: Floats
    """Each beat's pulse is timed by the steepest fall of the PPG counts."""
    reported_delay_s: float
    """The beat that the firmware reports comes this long after the R peak, as a median."""
    taps: Floats
    postures: tuple[tuple[float, str], ...]
    """Each posture holds from its time until the next."""
    spo2_t: Floats
    spo2: Floats
    premature: NDArray[np.bool_]
    """A beat that is premature has True here."""
    steps: Floats
    """A foot strikes the ground at each of these times."""
    responses: Responses
    """These are the skin's responses where the reference's electrodes sit."""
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

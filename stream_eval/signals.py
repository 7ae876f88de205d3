"""What every signal is. Readers, intake, scorers and reports all look here."""

import math
import re
from dataclasses import dataclass
from enum import Enum

PPG_SIGNALS = ("ppg_ir", "ppg_green", "ppg_red")  # in order of preference for finding pulses
MOTION_SIGNALS = ("acc", "gyro", "mag")  # each has the axes x, y and z
PROCEDURE = "procedure"  # the operator's marks: see `events.ProcedureMark`
SILENCE_S = 3.0  # no stream is silent sooner than this, since links deliver in bursts


class Kind(Enum):
    WAVEFORM = "waveform"
    """Sampled at a steady rate."""
    READING = "reading"
    """A value that stands until the next one, at whatever pace."""
    EVENT = "event"
    """Something that happened at one moment, such as a heartbeat."""
    TEXT = "text"


@dataclass(frozen=True, slots=True)
class Signal:
    name: str
    kind: Kind
    title: str
    """The title is written as it stands inside a sentence."""
    unit: str = ""
    """Its values are converted to this unit. `units` knows the others that it may come in."""
    valid: tuple[float, float] = (-math.inf, math.inf)
    """Outside this range, and at its lower end, a device means "no reading"."""
    plausible: tuple[float, float] = (-math.inf, math.inf)
    """A body can show these values. A reference is not believed outside them."""
    scored: bool = False
    main_figure: str = "mae"
    """The field of its score that stands for the whole score."""
    epoch_s: float = 5.0
    hold_s: float = 10.0
    """A value stands this long when no other follows, unless the stream's own pace is slower."""
    slowest_pace_s: float = 300.0
    """A stream that waits longer than this between values is silent, however regularly it does so."""
    tolerance: float | None = None
    tolerance_share: float = 0.0
    """An epoch is within tolerance if its error is within the greater of the two."""
    narrow_sd: float = 0.0
    """A reference that varies less than this cannot tell a good device from a constant."""
    caveat: str = ""
    """A reader of its score must know this."""
    names: str = ""
    """Its other names in files and streams, as a pattern for their lower-case letters and digits."""
    comes_in: tuple[str, ...] = ()
    """Other units that it is often written in without saying so. A stated unit may be any that converts."""
    usual: tuple[float, float] = (-math.inf, math.inf)
    """A column whose median is outside this range is another quantity, or in another unit. A poor device must
    be scored all the same, so the range is wider than `plausible`."""
    rates_hz: tuple[float, float] | None = None
    """The rates at which a waveform is sampled. They tell whether its times count seconds or milliseconds."""

    @property
    def has_marks(self) -> bool:
        """Tells whether some values mean "no reading". Readers then keep its unit, so that they show."""
        return self.valid[1] < math.inf

    def describe_tolerance(self) -> str:
        share = f" or {self.tolerance_share:.0%}" if self.tolerance_share else ""
        return "" if self.tolerance is None else f"±{self.tolerance:g} {self.unit}{share}"


_TWO_SITES = "Two sites of one body differ in level by nature, so the level is neither passed nor failed."

SITE = r"(finger|hand|palm|wrist|ear(lobe)?|chest|foot)?"
_LEAD = r"(lead|ml)?i{1,3}|av[rlf]|v[1-9]|(la|ra|ll|rl|vx){2}"
_MODULE = r"100[a-e](mri)?"  # Biopac's amplifiers, such as ECG100C
_AS_RECORDED = rf"(raw|signal|data|values?|wave(form)?|clean|filtered|{_MODULE})?"
_HEALTHKIT = r"(hkquantitytypeidentifier)?"
_PPG_HZ, _EXG_HZ, _MOTION_HZ = (8.0, 2100.0), (8.0, 5000.0), (0.9, 1700.0)

SIGNALS = {
    signal.name: signal
    for signal in (
        Signal(
            "hr",
            Kind.READING,
            "heart rate",
            "bpm",
            valid=(0, 400),
            plausible=(24, 250),  # which also leaves out the 255 that means "no reading"
            scored=True,
            hold_s=5.0,  # two beats of a very slow heart, with a margin
            slowest_pace_s=60.0,
            tolerance=5.0,  # with its share, from IEC 60601-2-27
            tolerance_share=0.1,
            narrow_sd=3.0,
            names=rf"{_HEALTHKIT}(inst\w*|avg|mean|ref\w*)?"
            r"(hr|heartrate|pulserate|pulse|puls|pr|bpm|beatsperminute|herzfrequenz)(bpm)?",
            usual=(20, 300),
        ),
        Signal(
            "beats", Kind.EVENT, "beats", scored=True, main_figure="f1", names=r"(r|ecgr)?peaks?|beat|qrs"
        ),
        Signal(
            "ibi",
            Kind.EVENT,
            "beat intervals",
            "ms",
            names=r"(rr|rri|rtor|ibi|nn|nni|pp|ppi|bi|beatinterval|interbeat)(intervals?|data)?(ms)?",
            comes_in=("s", "us"),
            usual=(120, 5000),
            valid=(120, 60_000),
            scored=True,
            epoch_s=60.0,
        ),
        Signal(
            "rmssd",
            Kind.READING,
            "RMSSD",
            "ms",
            names="[hp]rvrmssd",
            valid=(0, 60_000),
            scored=True,
            epoch_s=60.0,
        ),
        Signal(
            "sdnn",
            Kind.READING,
            "SDNN",
            "ms",
            names="[hp]rvsdnn",
            valid=(0, 60_000),
            scored=True,
            epoch_s=60.0,
        ),
        Signal(
            "spo2",
            Kind.READING,
            "SpO2",
            "%",
            valid=(0, 100.5),
            plausible=(40, 100.5),
            scored=True,
            main_figure="arms",  # by which oximeters are judged
            slowest_pace_s=60.0,
            tolerance=3.0,
            narrow_sd=2.0,
            names=rf"sp02|sao2|o2sat\w*|{_HEALTHKIT}oxygen(saturation|level)?|bloodoxygen|saturation",
            comes_in=("fraction",),
            usual=(1.5, math.inf),
        ),
        Signal(
            "resp_rate",
            Kind.READING,
            "respiration rate",
            "1/min",
            valid=(0, 150),
            plausible=(3, 80),
            scored=True,
            epoch_s=30.0,  # several breaths
            hold_s=15.0,
            tolerance=2.0,
            narrow_sd=1.0,
            names=rf"{_HEALTHKIT}(resp(iration|iratory)?|breath(ing)?)rate|rr|br|brpm|breathsperminute",
            usual=(3, 80),
        ),
        Signal(
            "eda",
            Kind.WAVEFORM,
            "skin conductance",
            "µS",
            plausible=(0.01, 100),
            scored=True,
            hold_s=2.0,
            caveat=_TWO_SITES,
            names=rf"{SITE}(eda|gsr|skinconductance|electrodermalactivity)(scl|cal|clean|signal|{_MODULE})?",
            comes_in=("nS",),
            usual=(-math.inf, 100),
            rates_hz=(0.2, 2100.0),
        ),
        Signal("scr", Kind.EVENT, "skin responses", "µS", scored=True, main_figure="f1"),
        Signal(
            "temperature",
            Kind.READING,
            "temperature",
            "°C",
            plausible=(10, 45),
            scored=True,
            narrow_sd=0.1,
            names=r"(skin|body|core|wrist)?(te?mp|temperatures?)",
            comes_in=("degF",),
            usual=(-20, 60),
        ),
        Signal(
            "labels",
            Kind.TEXT,
            "labels",
            scored=True,
            main_figure="balanced_accuracy",
            names=r"label|activity|state|class|conditions?|stage|predictions?|predicted(label)?|trialtype",
        ),
        Signal("statements", Kind.TEXT, "statements", scored=True, main_figure="f1", names="statement"),
        Signal("markers", Kind.TEXT, "markers", names=r"markers?(\d+|channel)?|events?|triggers?|stim"),
        Signal("notes", Kind.TEXT, "notes", names="note|comments?"),
        Signal(
            "ppg_ir",
            Kind.WAVEFORM,
            "infrared PPG",
            names=r"(ppg)?(ir|infrared)|pleth\w*|pulsewave(form)?",
            rates_hz=_PPG_HZ,
        ),
        Signal(
            "ppg_green",
            Kind.WAVEFORM,
            "green PPG",
            names=rf"(ppg)?(green|grn)|{SITE}(ppg|bvp)({_AS_RECORDED}|\d+)",
            rates_hz=_PPG_HZ,
        ),
        Signal("ppg_red", Kind.WAVEFORM, "red PPG", names="red", rates_hz=_PPG_HZ),
        Signal(
            "ecg",
            Kind.WAVEFORM,
            "ECG",
            names=rf"{SITE}(ecg|ekg)({_AS_RECORDED}|lead\w*|ch\w*|\d+(ecg\d)?|{_LEAD})"
            r"|(lead|ml)i{1,3}|iii?|av[rlf]",
            rates_hz=_EXG_HZ,
        ),
        Signal("eeg", Kind.WAVEFORM, "EEG", names=r"eeg\w*", rates_hz=_EXG_HZ),
        Signal(
            "acc",
            Kind.WAVEFORM,
            "acceleration",
            names=r"a|(linear|user|total)?acc(el(eration|erometer)?)?|gf",
            comes_in=("g", "mg", "m/s^2"),
            rates_hz=_MOTION_HZ,
        ),
        Signal(
            "gyro",
            Kind.WAVEFORM,
            "rotation",
            names=r"g|gyro?(scope)?|rotationrate",
            comes_in=("deg/s", "rad/s"),
            rates_hz=_MOTION_HZ,
        ),
        Signal(
            "mag",
            Kind.WAVEFORM,
            "magnetic field",
            names=r"m|mag(n|netometer|neticfield)?",
            comes_in=("uT",),
            rates_hz=_MOTION_HZ,
        ),
        Signal("scr_amplitude", Kind.EVENT, "amplitude of skin responses", "µS"),
        Signal("scr_rise_time", Kind.EVENT, "rise time of skin responses", "s"),
        Signal("scr_frequency", Kind.READING, "rate of skin responses", "1/min"),
        Signal("eda_level", Kind.WAVEFORM, "EDA circuit's level"),
        Signal("eda_response", Kind.WAVEFORM, "EDA circuit's response"),
        Signal("battery", Kind.READING, "battery", names="batt?"),
        Signal(PROCEDURE, Kind.EVENT, "procedure"),
    )
}
"""The signals stand in the order in which scores are shown."""

WAVEFORMS = frozenset(name for name, signal in SIGNALS.items() if signal.kind is Kind.WAVEFORM)
TEXT_SIGNALS = frozenset(name for name, signal in SIGNALS.items() if signal.kind is Kind.TEXT)
BEAT_INTERVAL_S = (60 / SIGNALS["hr"].plausible[1], 60 / SIGNALS["hr"].plausible[0])
"""The shortest and the longest time between two heartbeats."""


def signals_called(key: str) -> list[Signal]:
    """Gives the signals that a name's lower-case letters and digits may mean, the likeliest first."""
    return [
        each
        for each in SIGNALS.values()
        if each.name != PROCEDURE
        and (key == each.name.replace("_", "") or (each.names and re.fullmatch(each.names, key)))
    ]


def signal_named(name: str) -> Signal:
    """A name that is not in the table is a reading, and is scored if both sides have it."""
    return SIGNALS.get(name) or Signal(name, Kind.READING, name, scored=True)

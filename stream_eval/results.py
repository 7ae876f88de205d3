"""What the evaluator answers. These types are the JSON result, field for field.

A figure that could not be computed is None, never 0.
"""

from functools import cached_property
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import msgspec
from msgspec import Struct

from stream_eval.errors import import_extra
from stream_eval.events import DEVICE, Notice, Settings
from stream_eval.timeline import Timeline

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

State: TypeAlias = Literal["searching", "locked", "holding", "off"]
Basis: TypeAlias = Literal["shared", "manual", "motion", "pulse", "beats", "eda"]
Convention: TypeAlias = Literal["beats", "clock"]
MethodName: TypeAlias = Literal[
    "readings", "variability", "skin", "intervals", "beats", "responses", "labels", "trials"
]
Cause: TypeAlias = Literal["", "clock", "reference", "device", "stuck", "short", "early", "paused"]
"""Why some time was not scored, or was no answer.

- `clock`: the clock was not known, or for a score that matches beats, they were not lined up.
- `reference`: the reference was bad or missing.
- `device`: the device was silent, which counts against it.
- `stuck`: the device gave one value while the reference moved. That is scored, and counts against it too.
- `short`: the step or the run was shorter than half an epoch or window.
- `early`: an algorithm's first window was not yet full.
- `paused`: the operator had paused. Such time is no part of the run, and has no rows.
"""
Interval: TypeAlias = tuple[float, float]
"""Low and high end of a 95% interval, or start and end of a span of time."""
Z_95 = 1.959963984540054


class BaseScore(Struct, frozen=True, kw_only=True, tag_field="kind"):
    scored: str = ""
    """This names what was scored: `device`, a user's algorithm, or one that starts with `built-in`."""
    duration_s: float | None = None
    """Time that was scored."""
    coverage: float | None = None
    """Share of the run that was scored."""
    availability: float | None = None
    """Share of the time with a good reference in which the device gave a value."""
    withheld: str | None = None
    """A doubt about the clock or the reference. The score then supports neither a pass nor a fail."""
    no_pass: str | None = None
    """A doubt about the device, such as its silence. The score can then fail, but cannot pass."""
    excused_by: str | None = None
    """The `--from` and `--to` that would excuse the device's silence as a late start or an early stop."""
    lookahead_s: float | None = None
    """A value usually had this much data after its own stamp. For a device's own output it is not known."""


class AgreementScore(BaseScore, frozen=True, kw_only=True, tag="agreement"):
    """Agreement of a quantity over epochs. Errors are device minus reference."""

    n: int
    mae: float
    rmse: float
    arms: float
    """RMSE, as oximetry calls it."""
    mape: float | None
    bias: float
    mae_ci: Interval | None
    bias_ci: Interval | None
    limits: Interval | None
    """Bland-Altman limits of agreement."""
    within_tolerance: float | None
    slope: float | None
    intercept: float | None
    pearson: float | None
    spearman: float | None
    kendall: float | None
    concordance: float | None
    reference_range: Interval
    constant_mae: float
    constant_rmse: float
    """The yardstick: the error of the best constant."""
    narrow_range: bool
    unit: str = ""
    tolerance: str = ""
    convention: Convention = "clock"
    clock_mae: float | None = None
    """The error with only the clock corrected, where the clock is known by itself."""
    latency_s: float | None = None
    mae_without_latency: float | None = None
    """The error if the device's curve is moved back by its latency. It is never the headline."""
    verdict: str | None = None
    device_mean: float | None = None
    reference_mean: float | None = None
    epoch_s: float | None = None
    """The length of an epoch or window; None for matched intervals."""
    pace_s: float | None = None
    """The usual time between the device's values, where that is long enough to have stretched their hold."""
    phasic_r: float | None = None
    phasic_lag_s: float | None = None
    """For `eda`, these are the phasic parts' correlation at their best lag, and how far the device trails."""
    device_dropped: float | None = None
    reference_dropped: float | None = None
    uncleaned_mae: float | None = None
    """For `ibi`, `rmssd` and `sdnn`: the share of each side's intervals that cleaning dropped, and the error
    if none is."""


class CountScore(BaseScore, frozen=True, kw_only=True, tag="counts"):
    """Matches of beats, skin responses or statements."""

    tp: int
    fp: int
    fn: int
    precision: float | None
    recall: float | None
    f1: float | None
    chance_f1: float | None = None
    """For beats: the F1 that as many beats would get if they had nothing to do with the reference's."""
    delay_s: float | None = None
    """For beats, this delay was removed on top of the alignment's offset."""
    device_per_min: float | None = None
    reference_per_min: float | None = None
    device_amplitude: float | None = None
    reference_amplitude: float | None = None
    amplitude_mae: float | None = None
    amplitude_r: float | None = None
    """For `scr`, these are each side's rate of responses, and the amplitudes of the matched ones in µS."""


class LabelScore(BaseScore, frozen=True, kw_only=True, tag="labels"):
    """Labels by duration, or trials by count."""

    classes: list[str]
    confusion: list[list[float]]
    """Rows are the truth and columns the prediction, both in the order of `classes`."""
    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    f1: dict[str, float]
    kappa: float | None
    chance: float
    chance_ci: Interval | None = None
    trials: int | None = None
    decision_latency_s: float | None = None


Score: TypeAlias = AgreementScore | CountScore | LabelScore
Scores: TypeAlias = dict[str, Score | None]
"""The keys are names of signals, in the order of `signals.SIGNALS`."""


class TrackEntry(Struct, frozen=True, gc=False):
    """What was known of the clock at device time `t`."""

    t: float
    state: State
    offset_s: float | None
    uncertainty_s: float | None = None
    drift_ppm: float | None = None
    basis: Basis | None = None


class Tap(Struct, frozen=True):
    t: float
    reference_t: float


class Alignment(Struct, frozen=True, kw_only=True):
    state: State
    basis: Basis | None = None
    offset_s: float | None = None
    """Reference minus device, in hindsight, at the device's first sample."""
    drift_ppm: float | None = None
    uncertainty_s: float | None = None
    """Half the width of the offset's 95% interval."""
    includes_beat_delay: bool = False
    """Heart evidence alone cannot tell the clock offset from the delay of the device's beats."""
    beat_delay_s: float | None = None
    """The device's beats come this long after the reference's, where the clock is known by itself."""
    zone_s: float = 0.0
    """The part of the offset that is a time zone."""
    clock_steps: list[tuple[float, float]] = []
    """Device time and size of each step."""
    taps: list[Tap] = []
    model: list[tuple[float, float]] = []
    """Device time and offset in hindsight: straight between the points, constant beyond them."""
    applied_model: list[tuple[float, float]] = []
    """Where a clock jumped back and that was undone, this is the model between the mended times."""
    track: list[TrackEntry] = []


class Epochs(Struct, frozen=True):
    """The table of one quantity from one source, as columns. Each second of the run is in exactly one row.

    A result from before release 0.3.0 has only the first three columns.
    """

    t: list[float]
    """The start of the row, on the device's clock."""
    device: list[float | None]
    reference: list[float | None]
    """Each side's mean, or its count of beats or skin responses. A row is scored if it has both values."""
    end: list[float] = []
    reference_t: list[float | None] = []
    """The start of the row on the reference's clock, by which the rows of two devices can be paired."""
    step: list[str] = []
    reference_s: list[float] = []
    """The seconds with a good reference. They are 0 in a row that has a cause other than the device."""
    answered_s: list[float] = []
    """The device answered for this many of the seconds with a good reference."""
    scored_s: list[float] = []
    cause: list[Cause] = []
    further: dict[str, list[float | None]] = {}
    """The method's own columns, such as `matched`. Each is a count or a sum, so that rows can be added."""
    method: MethodName = "readings"
    scored: str = ""
    epoch_s: float | None = None
    withheld: str | None = None
    no_pass: str | None = None
    """The doubts that the rows cannot show, about the clock, the heart or the procedure."""

    @property
    def is_curve(self) -> bool:
        """Tells whether the two sides' values are what is scored, rather than a summary of matches."""
        return self.method in ("readings", "variability", "skin")


class Sides(Struct, frozen=True):
    """One figure, as the device and as the reference have it."""

    device: float | None
    reference: float | None


class Step(Struct, frozen=True):
    """A labelled span of the run, on the device's clock, scored by itself."""

    label: str
    start: float
    end: float
    scores: Scores
    figures: dict[str, Sides] = {}
    """The figures of the step as a whole, where it is long enough: `hr` (bpm), `rmssd` and `sdnn` (ms),
    `pnn50` (%), `lf` and `hf` (ms²), `eda` (µS), `scr_rate` (per minute) and `scr_amplitude` (µS)."""


class Change(Struct, frozen=True):
    """How one of a step's `figures` moved from the step before."""

    figure: str
    before: str
    after: str
    device: float
    reference: float
    same_way: bool


class LeftOut(Struct, frozen=True):
    """A span of the run, on the device's clock, in which the headline was not scored or not answered."""

    start: float
    end: float
    cause: Cause


class Difference(Struct, frozen=True):
    """Absolute error of an algorithm minus that of `against`, on the epochs that both answered."""

    against: str
    n: int
    mae: float
    ci: Interval | None


class AlgorithmResult(Struct, frozen=True, kw_only=True):
    name: str
    scores: Scores
    differences: dict[str, Difference] = {}
    epochs: dict[str, Epochs] = {}
    steps: list[Step] = []
    code: str = ""
    """A digest of its source file, where it has one."""
    compute_s: float | None = None
    failures: int = 0


class Pairing(Struct, frozen=True, kw_only=True):
    device: str
    reference: str
    alignment: Alignment
    scores: Scores
    """Final scores: of the first algorithm given that yields the quantity, else the device's or built-in."""
    live_scores: Scores
    algorithms: list[AlgorithmResult] = []
    """Everything that was scored side by side, the device's own output included. Empty with no algorithm."""
    steps: list[Step] = []
    """The steps are in order of time. A label that comes again is listed again."""
    changes: list[Change] = []
    epochs: dict[str, Epochs] = {}
    span: Interval | None = None
    """The run on the device's clock: what `coverage` is a share of."""
    left_out: list[LeftOut] = []

    @property
    def sources(self) -> list[AlgorithmResult]:
        """Gives the device's own output and each algorithm alike, also where there is no algorithm."""
        own = AlgorithmResult(name=DEVICE, scores=self.scores, epochs=self.epochs, steps=self.steps)
        return self.algorithms or [own]


class StreamSummary(Struct, frozen=True, kw_only=True):
    device: str
    signal: str
    part: str = ""
    algorithm: str = ""
    channels: tuple[str, ...] = ()
    unit: str = ""
    clock: str = "unix"
    samples: int = 0
    rate_hz: float | None = None
    """The rate is measured, and not the declared one."""
    start: float | None = None
    end: float | None = None
    lost: int = 0
    late: int = 0


class RunInfo(Struct, frozen=True, kw_only=True):
    """Which run this was. Empty where it is not known."""

    dataset: str = ""
    run_id: str = ""
    procedure: str = ""
    version: str = ""
    subject: str = ""
    session: str = ""
    zone: str = ""
    simulated: bool = False


class Scoring(Struct, frozen=True, kw_only=True):
    """How a result was scored. Two results can be compared only if this is equal."""

    rules: int = 1
    """It rises whenever a release changes what a score means."""
    align: str = "auto"
    from_s: float | None = None
    to_s: float | None = None
    epoch_s: float | None = None
    hrv_window_s: float | None = None
    hrv_cleaning: bool = True


RULES = 2


def scoring_of(settings: Settings) -> Scoring:
    chosen = {name: getattr(settings, name) for name in Scoring.__struct_fields__ if name != "rules"}
    return Scoring(rules=RULES, **chosen)


class Gate(Struct, frozen=True):
    """What was asked for with `--require`, and a reason for each way in which the result fell short."""

    required: list[str]
    passed: bool
    unmet: list[str]


def _reports(module: str) -> Any:
    """Finds a module that shows a result. It is looked up by name when needed, as a plug-in is."""
    return import_module(f"stream_eval.reports.{module}")


class Result(Struct, frozen=True, kw_only=True, dict=True):
    pairings: list[Pairing]
    streams: list[StreamSummary]
    notices: list[Notice]
    run: RunInfo = RunInfo()
    scoring: Scoring | None = None
    """It is None in a result from before release 0.3.0, whose scores cannot be compared with today's."""
    gate: Gate | None = None

    @cached_property
    def timelines(self) -> list[Timeline]:
        """A run fills this if it is asked to keep timelines. No JSON, copy or pickle has them."""
        return []

    def timeline(self, pairing: Pairing) -> Timeline | None:
        return next((each for each in self.timelines if each.reference == pairing.reference), None)

    def changed(self, **fields: Any) -> "Result":
        """Gives a copy with these fields, which keeps the timelines."""
        copy = msgspec.structs.replace(self, **fields)
        copy.timelines.extend(self.timelines)
        return copy

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    def rows(self) -> list[dict[str, Any]]:
        """Gives a row for each pairing, source and quantity, with every figure that is a plain value."""
        return [
            {"device": pairing.device, "reference": pairing.reference, "quantity": quantity}
            | {
                k: v
                for k, v in msgspec.structs.asdict(score).items()
                if isinstance(v, str | int | float | None)
            }
            for pairing in self.pairings
            for source in pairing.sources
            for quantity, score in source.scores.items()
            if score is not None
        ]

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.rows(), infer_schema_length=None)

    def to_pandas(self) -> Any:
        return import_extra("pandas", "pandas").DataFrame(self.rows())

    def plot(
        self, quantity: str | None = None, reference: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draws the reference and all that was scored against it. The default is the first quantity."""
        return cast("Axes", _reports("pictures").in_notebook(self, quantity, reference, ax))

    def report(self, folder: str | PathLike[str] = "report") -> Path:
        """Writes what `--out` does, and gives the path of the page."""
        return Path(_reports("html.page").write_report(self, folder)[0])

    def __str__(self) -> str:
        return str(_reports("scorecard").as_text(self))

    def _repr_html_(self) -> str:
        return str(_reports("html.page").as_html(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


Figures: TypeAlias = dict[str, dict[str, float | None]]
"""The cheap running figures, by quantity: `mae`, `rmse`, `mape`, `bias`; `precision`, `recall`, `f1`;
`balanced_accuracy`, `macro_f1`; each with `coverage` where it applies."""


class Update(Struct, frozen=True, kw_only=True):
    """One pairing's running state at the end of an epoch. It is never revised."""

    device: str
    reference: str
    clock: TrackEntry
    convention: Convention
    scores: Figures
    recent: Figures
    """These are the same figures as `scores`, over the last minute."""
    algorithms: dict[str, Figures] = {}
    scored: dict[str, str] = {}
    """Whose output each score is of."""

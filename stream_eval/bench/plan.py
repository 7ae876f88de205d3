"""Everything that can be chosen about a benchmark."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stream_eval.datasets.dataset import ReadOptions
from stream_eval.errors import InputError
from stream_eval.events import AlignChoice

EVALUATIONS = ("intra-session", "inter-session", "inter-subject")
MAX_REPETITIONS = 1000  # enough for a permutation test; every job is held in memory
MAX_SEED = 2**31  # with the repetition added, it stays a seed that scikit-learn takes


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    datasets: Sequence[str] = ()
    """Keep only datasets whose name holds one of these patterns."""
    evaluations: Sequence[str] = ("intra-session",)
    repetitions: int = 1
    folds: int = 5
    seed: int = 0
    shuffle_labels: bool = False
    paradigm: str | None = None
    """The paradigm is `p300`, `left-right`, or None to go by the markers. The next four fields amend it."""
    window_s: tuple[float, float] | None = None
    band_hz: tuple[float, float] | None = None
    classes: Mapping[str, str] = field(default_factory=dict)
    channels: Sequence[str] = ()
    read: ReadOptions = field(default_factory=ReadOptions)
    align: AlignChoice | None = None
    offset_s: float | Mapping[str, float] | None = None
    """`align` and `offset_s` are for algorithms, and work as in `evaluate`."""
    workers: int = -1
    """This many processes do the work. With -1 there is one on each core."""
    scheduler: str | None = None
    out: Path | None = None
    save: Path | None = None

    def __post_init__(self) -> None:
        if not self.evaluations or not set(self.evaluations) <= set(EVALUATIONS):
            raise InputError(f"Choose --evaluation from: {', '.join(EVALUATIONS)}, all.")
        if not 1 <= self.repetitions <= MAX_REPETITIONS:
            raise InputError(f"-r must be from 1 to {MAX_REPETITIONS}.")
        if self.folds < 2:
            raise InputError("--folds must be at least 2: one part trains and another tests.")
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(f"--seed must be from 0 to {MAX_SEED}.")
        if len(set(self.classes.values())) == 1:
            raise InputError("--classes needs at least two classes, as in 1=left,2=right.")
        if self.out and self.out.suffix.lower() in (".csv", ".parquet"):
            raise InputError(
                f"--out names a folder, which gets both CSV and Parquet. Try --out {self.out.stem}"
            )

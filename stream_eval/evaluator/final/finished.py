"""All that the final pass knows of a pairing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stream_eval.align.aligner import Findings
from stream_eval.align.evidence import Evidence
from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.device import Extent
from stream_eval.evaluator.plan import PairingPlan
from stream_eval.evaluator.run import Limits
from stream_eval.events import Cost, Settings, Stream
from stream_eval.results import TrackEntry
from stream_eval.scorers.statements import RunningStatements
from stream_eval.streams.series import Series


@dataclass(frozen=True, slots=True, kw_only=True)
class Finished:
    plan: PairingPlan
    settings: Settings
    device: Extent
    reference: Extent
    comparisons: Sequence[Comparison[Series]]
    evidence: Evidence
    findings: Findings
    track: Sequence[TrackEntry]
    stand_in_s: float
    """The offset that serves if there is no lock."""
    statements: RunningStatements
    limits: Limits
    labels: tuple[Stream, Series] | None
    """The labels that mark the steps are the operator's, or else the reference's."""
    costs: Mapping[str, Cost]
    interrupted: bool
    """A replay was stopped before its end."""

"""When a score may be relied on, and what may then be said."""

from msgspec.structs import replace

from stream_eval.results import AgreementScore, LabelScore, Score

MIN_DURATION_S = 60.0
MIN_TRIALS = 20
MIN_COVERAGE = 0.7
MIN_AVAILABILITY = 0.8  # a device cannot pass by answering only when it is sure
CTA_MAPE = 10.0
UNFINISHED = "the procedure was stopped before its end"
NEVER_ALIGNED = "the clocks were never aligned"


def _doubt(score: Score) -> str | None:
    if isinstance(score, LabelScore) and score.chance == 1:
        return "only one true class was scored"
    if isinstance(score, LabelScore) and score.trials is not None:
        return f"fewer than {MIN_TRIALS} trials" if score.trials < MIN_TRIALS else None
    if (score.duration_s or 0) < MIN_DURATION_S:
        return f"under {MIN_DURATION_S:.0f} s was scored"
    if (score.availability or 0) < MIN_AVAILABILITY:
        return f"the device answered under {MIN_AVAILABILITY:.0%} of the time"
    # Labels cover only what was labelled, which is the experimenter's choice.
    if not isinstance(score, LabelScore) and (score.coverage or 0) < MIN_COVERAGE:
        return f"under {MIN_COVERAGE:.0%} of the overlap was scored"
    return None


def judged(score: Score, quantity: str, name: str, doubt: str | None) -> Score:
    score = replace(score, scored=name, withheld=doubt or _doubt(score))
    if (
        quantity == "hr"
        and isinstance(score, AgreementScore)
        and not score.withheld
        and score.mape is not None
    ):
        side = "within" if score.mape <= CTA_MAPE else "outside"
        return replace(score, verdict=f"{side} the {CTA_MAPE:.0f}% MAPE used by CTA-2065, on this recording")
    return score

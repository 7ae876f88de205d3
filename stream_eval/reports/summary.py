"""A line for each quantity, and what to mind in reading them. The terminal and the page give it a look."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stream_eval.events import Notice
from stream_eval.reports import wording as w
from stream_eval.reports.headline import HRV, Line, no_better_than_constant, unscored, verdict_line
from stream_eval.results import AgreementScore, CountScore, LabelScore, Pairing, Score
from stream_eval.signals import signal_named

WITHHELD_MARK, NO_PASS_MARK = "?", "!"
COVERAGE_HEADING = "time scored"
MUCH_DROPPED = 0.05  # beyond this share of intervals, HRV describes the cleaning as much as the heart
LEAST_LAG_S = 0.05  # a shorter lag would be shown as 0.0 s
_OF_A_DROPOUT = ("link-lost", "gone-silent", "resumed", "no-answer", "emotibit-busy", "no-broker")


class Row(NamedTuple):
    """One quantity at a glance."""

    title: str
    score: Line
    remark: str
    coverage: str


def overview(pairing: Pairing) -> Iterator[Row]:
    for quantity, score in pairing.scores.items():
        if score is None:
            why = unscored(pairing, quantity)
            yield Row(w.title(quantity), Line("not scored", why.tone), why.text, "")
        else:
            coverage = "" if score.coverage is None else w.share(score.coverage)
            yield Row(w.title(quantity), _marked(quantity, score), _remark(quantity, score), coverage)


def _marked(quantity: str, score: Score) -> Line:
    text = w.figures(score, signal_named(quantity).main_figure)
    if isinstance(score, LabelScore):
        text = f"{score.balanced_accuracy:.0%} right"
    elif isinstance(score, AgreementScore) and score.phasic_r is not None:
        text = w.figures(score, "phasic_r")
    if score.withheld:
        return Line(f"{text} {WITHHELD_MARK}", "caution")
    if score.no_pass:
        return Line(f"{text} {NO_PASS_MARK}", "bad")
    verdict = verdict_line(score)
    return Line(text, verdict.tone if verdict else "main")


def _remark(quantity: str, score: Score) -> str:
    if isinstance(score, LabelScore):
        return f"balanced; guessing gives {score.chance:.0%}"
    if isinstance(score, CountScore):
        chance = None if score.chance_f1 is None else f"chance {score.chance_f1:.2f}"
        return w.joined(chance, f"{score.fn} of {score.tp + score.fn} missed, {score.fp} false")
    if quantity == "hr":
        if lag_explains_error(score):
            without = f"{w.amount(score.mae_without_latency, score.unit)} without its {lag(score)}"
            return w.joined(w.figure_value("mape", score.mape), without)
        return w.figures(score, "mape", "bias")
    if quantity == "ibi" or score.device_mean is None or score.reference_mean is None:
        return w.figures(score, "bias")
    return f"mean {w.amount(score.device_mean)} against {w.amount(score.reference_mean, score.unit)}"


def lag(score: AgreementScore) -> str | None:
    """Gives words such as "0.8 s lag", unless the lag is too short to speak of."""
    if score.latency_s is None or abs(score.latency_s) < LEAST_LAG_S:
        return None
    return f"{abs(score.latency_s):.1f} s {'lag' if score.latency_s > 0 else 'lead'}"


def lag_explains_error(score: AgreementScore) -> bool:
    return (
        bool(lag(score)) and score.mae_without_latency is not None and score.mae_without_latency < score.mae
    )


def _doubts(pairing: Pairing) -> Iterator[tuple[str, Line]]:
    """Explains each mark once, for all the scores that have it."""
    scores = {quantity: score for quantity, score in pairing.scores.items() if score}
    shared: dict[tuple[bool, str], list[str]] = {}
    for quantity, score in scores.items():
        if reason := score.withheld or score.no_pass:
            shared.setdefault((bool(score.withheld), reason.rstrip(".")), []).append(w.noun(quantity))
    for (withheld, reason), nouns in shared.items():
        text = (
            f"{'All scores' if len(nouns) == len(scores) > 1 else w.capitalised(w.listed(nouns))}: {reason}."
        )
        if withheld:
            yield f"{WITHHELD_MARK} No verdict", Line(text, "caution")
        else:
            yield f"{NO_PASS_MARK} Cannot pass", Line(text, "bad")


def cautions(quantity: str, score: Score) -> Iterator[str]:
    """Says what makes a score mean less than it seems to."""
    if not isinstance(score, AgreementScore):
        return
    if caveat := signal_named(quantity).caveat:
        yield caveat
    elif quantity in HRV:
        if (score.device_dropped or 0) > MUCH_DROPPED and score.uncleaned_mae is not None:
            yield (
                f"Cleaning dropped {score.device_dropped:.0%} of the device's intervals. With none dropped, "
                f"MAE is {w.amount(score.uncleaned_mae, score.unit)}."
            )
    elif score.narrow_range:
        if score.mae <= (signal_named(quantity).tolerance or math.inf):  # a large error shows enough
            reach = w.amounts(score.reference_range, score.unit)
            yield f"While scored, the reference hardly varied ({reach}), so a small error shows little."
    elif no_better_than_constant(quantity, score):
        yield w.against_constant("mae", score.constant_mae, score.unit, beaten=False)


def notes(pairing: Pairing) -> list[tuple[str, Line]]:
    """Gives the lines under the overview, each with its heading."""
    found = list(_doubts(pairing))
    for quantity, score in pairing.scores.items():
        # The three HRV scores share one cleaning, which is told once.
        if score and quantity not in ("ibi", "sdnn"):
            found += [(w.title(quantity), Line(text, "caution")) for text in cautions(quantity, score)]
    found += [("Clock", line) for line in clock(pairing)]
    if source := _sources(pairing):
        found.append(("Scored", Line(source, "quiet")))
    return found


def _sources(pairing: Pairing) -> str:
    """Says where the values came from, unless all are the device's own."""
    nouns: dict[str, list[str]] = {}
    for quantity, score in pairing.scores.items():
        if score:
            name = w.full_name(quantity, score.scored, pairing.device)
            if name != pairing.device and score.lookahead_s and quantity == next(iter(pairing.scores)):
                name += f", which looks {score.lookahead_s:.1f} s ahead"
            nouns.setdefault(name, []).append(w.noun(quantity))
    others = [f"{w.listed(each)} from {name}" for name, each in nouns.items() if name != pairing.device]
    if not others:
        return ""
    if pairing.device in nouns:
        others.append(f"the rest from {pairing.device} itself")
    return f"{w.capitalised('; '.join(others))}."


def clock(pairing: Pairing) -> list[Line]:
    """Keeps the clock offset and the beat delay apart, where the evidence allows."""
    alignment, device, reference = pairing.alignment, pairing.device, pairing.reference
    if alignment.basis == "shared":
        lines = [Line("Both use one clock.")]
    elif w.never_locked(alignment):
        return []  # the headline has said so
    elif alignment.offset_s is None or alignment.basis is None:
        lines = [Line("Timestamps were taken as given, as you asked.")]
    else:
        size = w.offset(abs(alignment.offset_s), alignment.uncertainty_s, None).removeprefix("+")
        way = "ahead" if alignment.offset_s >= 0 else "behind"
        source = "as you gave" if alignment.basis == "manual" else f"found from {w.EVIDENCE[alignment.basis]}"
        lines = [Line(f"{reference} is {size} {way}, {source}.")]
    if alignment.drift_ppm is not None and round(alignment.drift_ppm):
        way = "gains" if alignment.drift_ppm > 0 else "loses"
        hourly = w.amount(abs(alignment.drift_ppm) * 3600e-6, "s")
        lines.append(Line(f"It {way} {hourly} an hour ({alignment.drift_ppm:+.0f} ppm).", "quiet"))
    if alignment.zone_s:
        lines.append(Line(f"{abs(alignment.zone_s) / 3600:g} h of that is a time zone.", "caution"))
    if alignment.clock_steps:
        sizes = w.listed(f"{size:+.2f} s" for _, size in alignment.clock_steps)
        lines.append(Line(f"A clock jumped during the run, by {sizes}.", "caution"))
    delay_s = w.beat_delay_s(pairing)
    if alignment.includes_beat_delay:
        lines.append(Line("The offset includes the time a pulse takes to arrive and be found.", "quiet"))
    if delay_s:
        way = "later" if delay_s >= 0 else "earlier"
        lines.append(
            Line(f"Beats come {abs(delay_s):.3f} s {way} on {device}, which is allowed for.", "quiet")
        )
    return lines


def condensed(notices: Sequence[Notice]) -> list[Notice]:
    """Tells the comings and goings of each link once, since they would bury every other notice."""
    latest: dict[str, str] = {}
    losses: Counter[str] = Counter()
    for notice in notices:
        # The LSL streams of one device are reported lost one after another.
        if notice.code == "link-lost" and latest.get(notice.device) != "link-lost":
            losses[notice.device] += 1
        if notice.code in ("link-up", "link-lost"):
            latest[notice.device] = notice.code
    kept = []
    for notice in notices:
        if notice.code == "link-lost":
            kept.append(_count(notice.device, losses[notice.device], latest[notice.device] == "link-up"))
        elif notice.code != "link-up" and not (notice.device in losses and notice.code in _OF_A_DROPOUT):
            kept.append(notice)
    return list(dict.fromkeys(kept))


def _count(device: str, times: int, is_back: bool) -> Notice:
    how_often = "once" if times == 1 else w.counted(times, "time")
    ending = "came back" if is_back else "was down at the end"
    return Notice(f"The link to {device} was lost {how_often}, and {ending}.", "warning", device, "link-lost")

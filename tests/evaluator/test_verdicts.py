"""The eight rules, each on both sides of its threshold. A device never gains from being bad or silent."""

import numpy as np
import pytest

from stream_eval.evaluator import verdicts
from stream_eval.evaluator.notices import MAX_NOTICES
from stream_eval.evaluator.table import Table, rows_of
from stream_eval.evaluator.verdicts import Doubts, Seconds, shortfalls
from stream_eval.events import OPERATOR, Notice, ProcedureMark, Stream, chunk
from stream_eval.signals import PROCEDURE, SIGNALS
from tests.pieces import (
    HEART_ONLY,
    as_live,
    device,
    heartbeats,
    noticed,
    reference,
    run,
    score,
    scores,
    simulated,
)

T = np.arange(0.0, 601.0)
RATE = 75 + 8 * np.sin(T / 7) + 6 * np.sin(T / 31)
ALWAYS = T >= 0


def rates(device_when=ALWAYS, reference_when=ALWAYS, error=0.0, **more):
    return [
        device("hr", T[device_when], (RATE + error)[device_when], **more),
        reference("hr", T[reference_when], RATE[reference_when]),
    ]


def operator(signal, t, v):
    return chunk(Stream(OPERATOR, signal, clock="shared"), t, v)


def procedure(*marks):
    t, values = zip(*sorted([(0, ProcedureMark.STARTED), (600, ProcedureMark.FINISHED), *marks]), strict=True)
    return [operator(PROCEDURE, t, values), operator("labels", [0, 250, 310, 600], ["sit", "run", "sit", ""])]


def pairing(*wholes, **settings):
    return score(list(wholes), **{"align": "none"} | settings).pairings[0]


def passed(score):
    return not score.withheld and not score.no_pass and score.verdict.startswith("within")


def causes(found):
    return [(each.start, each.end, each.cause) for each in found.left_out]


def test_a_good_device_passes():
    assert passed(scores(*rates())["hr"]) and passed(scores(*rates(), *procedure())["hr"])


@pytest.mark.parametrize(("share", "word"), [(0.099, "within"), (0.101, "outside")])
def test_the_pass_limit_is_ten_percent(share, word):
    got = scores(*rates(error=share * RATE))["hr"]
    assert got.verdict == f"{word} the 10% MAPE used by CTA-2065, on this recording"


def test_silence_takes_away_a_pass_but_never_a_fail():
    assert scores(*rates(device_when=T < 200, error=0.101 * RATE))["hr"].verdict.startswith("outside")
    assert scores(*rates(device_when=T < 200, error=0.099 * RATE))["hr"].verdict.startswith(
        "not passed, as usable"
    )


@pytest.mark.parametrize(
    ("seconds", "doubts"),
    [
        (Seconds(100, 70, 63), Doubts()),
        (Seconds(100, 69.9, 69.9), Doubts(verdicts.NO_REFERENCE)),
        (Seconds(100, 70, 62.9), Doubts(None, verdicts.SILENT)),
        (Seconds(60, 60, 60), Doubts()),
        (Seconds(60, 59.9, 59.9), Doubts(verdicts.UNDER_A_MINUTE)),
        (Seconds(100, 60, 60, 60, without_clock=21), Doubts(verdicts.NO_CLOCK)),
        (Seconds(100, 60, 60, 60, without_clock=19), Doubts(verdicts.NO_REFERENCE)),
        (Seconds(100, 60, 60, 60, too_short=21), Doubts(verdicts.TOO_SHORT)),
        (Seconds(100, 60, 0, 0, too_short=19), Doubts(verdicts.NO_REFERENCE, verdicts.SILENT)),
    ],
)
def test_the_two_numbers(seconds, doubts):
    assert shortfalls("hr", seconds) == doubts


def test_no_rows_have_no_seconds_and_no_shares():
    nothing = verdicts.seconds_of({})
    assert (tuple(nothing), nothing.coverage, nothing.availability) == ((0,) * 7, None, None)


def test_labels_need_no_share_of_the_run_and_a_pool_no_minute():
    assert shortfalls("labels", Seconds(100, 10, 10)) == shortfalls("hr", Seconds(9, 9, 9), 0) == Doubts()


# Rule 1: the run.


def test_the_run_is_all_that_either_side_recorded_and_labels_never_shorten_it():
    found = pairing(*rates(T < 100, T >= 20), reference("labels", [30, 90], ["sit", ""]))
    assert found.span == (0, 600) and found.scores["hr"].no_pass
    assert causes(found) == [(0, 20, "reference"), (105, 600, "device")]


def test_an_all_day_log_is_cut_to_the_other_side():
    found = pairing(*rates(reference_when=(T >= 100) & (T <= 200), all_day=True))
    assert found.span == (100, 200) and passed(found.scores["hr"])
    log = reference("hr", T, RATE, all_day=True)
    assert pairing(rates(device_when=T <= 100)[0], log).span == (0, 100)
    assert pairing(*rates(T <= 100, T <= 200, all_day=True)).scores["hr"].no_pass


def test_the_user_may_choose_the_span():
    wholes = rates(reference_when=T < 200, error=30 * (T < 50))
    result = score(wholes, align="none", from_s=50.0, to_s=199.0)
    chosen = result.pairings[0]
    assert passed(chosen.scores["hr"]) and chosen.span == (50, 199)
    assert chosen.scores["hr"].mae == chosen.live_scores["hr"].mae == 0
    assert (result.scoring.from_s, result.scoring.to_s) == (50, 199)
    assert not passed(scores(*wholes, from_s=50.0, to_s=500.0)["hr"])


def test_a_pause_and_the_time_before_the_start_are_not_scored():
    marks = [(40, ProcedureMark.STARTED), (100, ProcedureMark.PAUSED), (200, ProcedureMark.RESUMED)]
    found = pairing(*procedure(*marks), *rates(error=50 * ((T < 40) | ((T >= 100) & (T < 200)))))
    assert passed(found.scores["hr"]) and found.scores["hr"].coverage == 1
    assert found.scores["hr"].mae == found.live_scores["hr"].mae == 0
    assert causes(found) == [(100, 200, "paused")]


def test_the_device_is_not_blamed_for_a_replay_that_was_interrupted():
    stopped = Notice("stopped", "warning", code="replay-stopped")
    got = run([*rates(T < 100, T < 145), stopped], align="none")[0].pairings[0].scores["hr"]
    assert (got.withheld, got.no_pass, got.availability) == (verdicts.INTERRUPTED, None, 1)


# Rules 2 and 3: the reference must be good, and the device must answer.


@pytest.mark.parametrize(("start", "withheld"), [(175, None), (185, verdicts.NO_REFERENCE)])
def test_a_strap_may_be_put_on_late(start, withheld):
    got = scores(*rates(reference_when=start <= T))["hr"]
    assert (got.withheld, got.no_pass, got.verdict is None) == (withheld, None, bool(withheld))
    assert got.coverage == pytest.approx(1 - start / 600)


@pytest.mark.parametrize(
    ("when", "excuse"),
    [
        (T >= 55, "passes"),
        (T >= 65, "--from 0"),
        (T <= 540, "passes"),
        (T <= 525, "--to 530"),
        ((T >= 40) & (T <= 555), "--from 0 --to 520"),
        ((T < 200) | (T > 280), None),
        ((T >= 100) & ((T < 200) | (T >= 250)), "--from 0"),
        ((T >= 100) & ((T < 200) | (T >= 260)), None),
    ],
)
def test_a_silent_device_loses_its_pass_and_is_told_what_would_excuse_it(when, excuse):
    got = scores(*rates(device_when=when))["hr"]
    assert not got.withheld and ("passes" if passed(got) else got.excused_by) == excuse


def test_a_zero_ends_the_value_before_it_and_a_step_of_zeros_has_no_error():
    slow = T % 10 == 0
    zeros = device("hr", T[slow], np.where((T >= 250) & (T < 310), 0, RATE)[slow])
    found = pairing(zeros, rates()[1], *procedure())
    assert [step.scores["hr"] is None for step in found.steps] == [False, True, False]
    assert causes(found) == [(250, 310, "device")]


@pytest.mark.parametrize(
    ("length_s", "swing", "stuck"), [(60, 7.6, True), (55, 7.6, False), (60, 7.2, False)]
)
def test_one_value_for_a_minute_while_the_reference_moves_is_scored_but_no_answer(length_s, swing, stuck):
    frozen = (T >= 100) & (100 + length_s > T)
    true = np.where(frozen, 75 + swing * ((T >= 130) - 0.5), RATE)
    found = pairing(device("hr", T, np.where(frozen, 75, RATE)), reference("hr", T, true))
    assert causes(found) == [(100, 160, "stuck")] * stuck
    assert (found.scores["hr"].coverage, found.scores["hr"].availability) == (1, 0.9 if stuck else 1)


@pytest.mark.parametrize(("stuck_s", "reason"), [(50, verdicts.SILENT), (51, verdicts.STUCK)])
def test_the_larger_cause_of_too_few_answers_is_the_one_that_is_named(stuck_s, reason):
    assert shortfalls("hr", Seconds(run=600, reference=600, answered=500, stuck=stuck_s)).no_pass == reason
    assert scores(device("hr", T, 0 * T + 75), rates()[1])["hr"].no_pass == verdicts.STUCK


@pytest.mark.parametrize(("wobble", "stuck"), [(1e-6, True), (1e-4, False)])
def test_only_rounding_counts_as_the_same_value(wobble, stuck):
    got = scores(device("hr", T, 75 + wobble * (T // 5 % 2)), rates()[1])["hr"]
    assert got.availability == (0 if stuck else 1)


@pytest.mark.parametrize(("window_s", "availability"), [(100, 1), (50, 500 / 550), (0, 500 / 600)])
def test_an_algorithms_first_window_is_not_held_against_it(window_s, availability):
    late = rates(device_when=T >= 100, algorithm="mine", window_s=window_s)[0]
    found = pairing(late, *rates())
    assert found.scores["hr"].availability == pytest.approx(availability)
    assert found.left_out[0].cause == ("early" if window_s else "device")


@pytest.mark.parametrize("dies", ["emotibit", "cyton"])
def test_a_link_that_dies_halfway_through_a_live_procedure_gives_no_pass(dies):
    wholes, truth = simulated(duration_s=200, **HEART_ONLY)
    start = truth.scenario.start
    marks = operator(PROCEDURE, [start + 1, start + 199], [ProcedureMark.STARTED, ProcedureMark.FINISHED])
    alive = [w[w.t < start + 100] if w.stream.device == dies else w for w in wholes]
    found = run(as_live([*alive, marks]))[0].pairings[0]
    for got in (found.scores["hr"], found.live_scores["hr"]):
        assert got.coverage < 0.55 and (got.no_pass if dies == "emotibit" else got.withheld)


# Rule 4: a device's pace is not silence.


def test_a_fitbits_pace_is_not_silence_even_when_it_changes():
    uneven = np.isin(T, np.cumsum(np.random.default_rng(0).choice([5, 5, 5, 10, 15], 120))) | (T == 0)
    watch = scores(*rates(device_when=uneven))["hr"]
    assert watch.availability == 1 and watch.pace_s == 5 and not watch.no_pass
    assert scores(*rates(device_when=uneven | (T < 200)))["hr"].availability > 0.93


@pytest.mark.parametrize(("pace_s", "availability"), [(60, 1), (100, 0.65)])
def test_a_pace_has_a_limit(pace_s, availability):
    got = scores(*rates(device_when=T % pace_s == 0))["hr"]
    assert got.availability == pytest.approx(availability) and got.pace_s == pace_s


def test_a_rare_gap_is_silence_and_so_is_the_time_after_a_lone_value():
    assert scores(*rates(device_when=T % 100 < 81))["hr"].availability == pytest.approx(0.85)
    assert scores(*rates(T == 0, T <= 100))["hr"].availability == pytest.approx(0.05)


# Rule 5: each step is judged by itself.


def test_each_step_is_judged_by_itself():
    hard = (T > 250) & (T < 280)
    silent, blind = (
        pairing(*rates(device_when=~hard), *procedure()),
        pairing(*rates(ALWAYS, ~hard), *procedure()),
    )
    assert passed(silent.scores["hr"]) and passed(blind.scores["hr"])
    assert [step.scores["hr"].no_pass for step in silent.steps] == [None, verdicts.SILENT, None]
    assert [step.scores["hr"].withheld for step in blind.steps] == [None, verdicts.NO_REFERENCE, None]


def test_a_procedure_with_a_step_skipped_cannot_pass():
    found = pairing(*rates(), *procedure((260, ProcedureMark.SKIPPED)))
    assert {each.scores["hr"].no_pass for each in [found, *found.steps]} == {verdicts.SKIPPED}


@pytest.mark.parametrize(("length_s", "steps"), [(10, 1), (9.9, 0)])
def test_a_brief_label_is_no_step(length_s, steps):
    assert len(pairing(*rates(), operator("labels", [100, 100 + length_s], ["tap", ""])).steps) == steps


def test_any_number_of_steps_is_scored():
    t = np.arange(1500.0)
    labels = reference("labels", t[::10], [f"step {k}" for k in range(150)])
    found = pairing(device("hr", t, t % 9 + 60), reference("hr", t, t % 9 + 60), labels)
    assert len(found.steps) == 149 and all(step.scores["hr"].mae == 0 for step in found.steps)


# Rules 6 and 7: the clock and the heart.


def test_an_unconfirmed_clock_withholds_every_verdict_and_keeps_the_figures():
    found = pairing(*rates(error=20), *procedure(), align="auto")
    for each in [found, *found.steps]:
        assert (each.scores["hr"].withheld, each.scores["hr"].mae) == (
            verdicts.NEVER_ALIGNED,
            pytest.approx(20),
        )


def test_a_given_offset_is_checked_over_every_lag():
    beats = heartbeats(0, 600)
    result = score([device("beats", beats), reference("beats", beats + 100)], align="none")
    assert result.pairings[0].scores["hr"].withheld and noticed(result, "offset-contradicted")


def test_another_persons_heart_cannot_pass_in_any_step():
    own, other = heartbeats(0, 620), heartbeats(1, 620)
    assert passed(scores(device("beats", own), reference("beats", own))["hr"])
    found = pairing(device("beats", other), reference("beats", own), *procedure())
    for each in [found, *found.steps]:
        assert each.scores["hr"].mape < 10 and each.scores["hr"].no_pass == verdicts.ANOTHER_HEART


def test_a_heart_too_steady_to_lock_is_still_one_heart():
    paced = np.arange(0, 600, 0.8)
    assert passed(scores(device("beats", paced + 0.3), reference("beats", paced))["hr"])
    assert scores(device("beats", paced * 1.02), reference("beats", paced))["hr"].no_pass


def test_rate_curves_prove_nothing_either_way():
    assert passed(scores(device("hr", T, RATE[::-1] / 4 + 56), reference("hr", T, RATE))["hr"])


# Labels and trials have their own least amounts.


@pytest.mark.parametrize(("trials", "withheld"), [(20, None), (19, "there were fewer than 20 trials")])
def test_twenty_trials_are_enough(trials, withheld):
    asked, truth = np.arange(trials) * 2.0, (["left", "right"] * 10)[:trials]
    got = scores(device("labels", asked + 1, truth), reference("markers", asked, truth))["labels"]
    assert (got.trials, got.withheld, got.no_pass) == (trials, withheld, None)


@pytest.mark.parametrize(("end", "withheld"), [(60, None), (59, verdicts.UNDER_A_MINUTE)])
def test_a_minute_of_labels_is_enough(end, withheld):
    labels = [0, 30, end], ["sit", "stand", ""]
    assert scores(device("labels", *labels), reference("labels", *labels))["labels"].withheld == withheld


def test_one_true_class_is_no_test():
    got = scores(device("labels", [0, 90], ["sit", ""]), reference("labels", [0, 90], ["sit", ""]))["labels"]
    assert got.withheld == "only one true class was scored"


@pytest.mark.parametrize(
    ("length_s", "answered_s", "hidden"), [(20, 9, True), (20, 10, False), (9, 0, False), (10, 0, True)]
)
def test_silence_cannot_hide_a_hard_class(length_s, answered_s, hidden):
    truth = reference("labels", [0, 200, 300, 300 + length_s, 600], ["sit", "stand", "fall", "sit", ""])
    said = device("labels", [0, 300 + answered_s, 300 + length_s, 600], ["sit", "", "sit", ""])
    assert scores(said, truth)["labels"].no_pass == (
        "there was no answer for most of the class fall" if hidden else None
    )


def test_no_flood_of_notices_hides_an_error():
    flood = [Notice("again", "warning")] * (MAX_NOTICES + 50)
    result, _ = run([*flood, Notice("it crashed", "error", code="crash"), *rates()], align="none")
    assert noticed(result, "crash") and len(result.notices) < MAX_NOTICES + 5


def test_beats_that_fit_nowhere_are_given_no_delay():
    beats = device("beats", heartbeats(1, bpm=64)), reference("beats", heartbeats(2, bpm=79))
    result = score(list(beats), offset_s=0.0)
    (found,) = result.pairings
    assert found.scores["beats"].no_pass == verdicts.ANOTHER_HEART
    assert (found.scores["beats"].delay_s, found.alignment.beat_delay_s) == (0, None)
    assert not noticed(result, "delay-unsettled")


def test_a_second_pause_is_left_out_by_itself():
    marks = [(100, "PAUSED"), (150, "RESUMED"), (400, "PAUSED"), (420, "RESUMED")]
    found = pairing(*rates(), *procedure(*((t, ProcedureMark[name]) for t, name in marks)))
    assert causes(found) == [(100, 150, "paused"), (400, 420, "paused")]


@pytest.mark.parametrize(("repeats", "stuck"), [(1, False), (2, True)])
def test_a_slow_device_is_stuck_only_once_it_repeats_a_value(repeats, stuck):
    t = np.arange(0.0, 600, 40)
    said = np.where((t >= 200) & (t < 200 + 40 * repeats), 60, 61 + t / 40)
    found = pairing(device("hr", t, said), reference("hr", T, RATE))
    assert ("stuck" in found.epochs["hr"].cause) == stuck


def test_a_procedure_is_the_run_even_where_neither_side_recorded():
    early = T <= 500
    found = pairing(*rates(early, early), procedure()[0])
    assert found.span == (0, 600)


@pytest.mark.parametrize(("silent", "options"), [([0], "--from 5"), ([19], "--to 95"), ([0, 9, 10], "")])
def test_an_excuse_cuts_off_the_silent_ends_and_nothing_more(silent, options):
    rows = rows_of(5.0 * np.arange(21), np.full(20, 5.0), 5.0 * ~np.isin(np.arange(20), silent))
    assert verdicts.excuse(rows, 0.0) == options


@pytest.mark.parametrize(("length_s", "stuck"), [(59.5, False), (60, True)])
def test_a_value_is_stuck_from_a_full_minute_on_at_the_start_of_a_run_too(length_s, stuck):
    edges, true = np.array([0, 30, length_s, 90]), np.array([60.0, 90, 90])
    seconds = np.diff(edges)
    rows = rows_of(edges, seconds, seconds, device=np.array([75.0, 75, 90]), reference=true)
    found = verdicts.with_stuck(Table(rows, {}), SIGNALS["hr"], None)
    assert list(found.rows["cause"] == "stuck") == [stuck, stuck, False]

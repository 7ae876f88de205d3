import asyncio
import io
import logging
import os
import re
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.console import Console
from rich.segment import Segment

from stream_eval.events import Notice
from stream_eval.results import Epochs, StreamSummary
from stream_eval.signals import SIGNALS
from stream_eval.sinks.base import Phase, Status
from stream_eval.sinks.checks import Bell
from stream_eval.sinks.dashboard import Display
from stream_eval.sinks.dashboard.controls import Controls
from stream_eval.sinks.dashboard.draw import braille
from stream_eval.sinks.dashboard.view import frame
from stream_eval.sinks.procedure import Guide
from stream_eval.sinks.status_lines import ProgressBar
from stream_eval.snapshot import Snapshot
from tests.sinks import shown
from tests.sinks.test_procedure import SHORT

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
BUSY = Status(
    title="hold-breath_v1.0.0", live=True, elapsed_s=100, recording="recordings/run", label="hold",
    prompt="Hold your breath.", remaining_s=12.2, warning="Stop if you feel light-headed.",
    phase=Phase.RUNNING,
)  # fmt: skip


def screen(snapshot, status=BUSY, width=80, height=24, controls=None):
    console = Console(
        file=io.StringIO(), width=width, height=height, force_terminal=True, legacy_windows=False
    )
    lines = frame(console, status, snapshot, controls or Controls(), [])
    assert Segment.get_shape(lines) == (width, height)
    assert {Segment.get_line_length(line) for line in lines} == {width}
    return "\n".join("".join(segment.text for segment in line) for line in lines)


def words(text):
    return re.sub(" +", " ", text)


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
def test_everything_is_on_one_screen(size):
    text = words(screen(shown.snapshot(), BUSY, *size))
    for fact in ("● REC", "1:40", "Hold your breath. 0:13 left", "light-headed", "LOCKED",
                 "offset -2.500 ± 0.010 s · drift +3 ppm", "ECG", "sit 67% 33%", "sit went quiet", "p pause",
                 "heart rate MAE, bpm 2.21 2.21 98%", "SpO2 Arms, % 1.90"):  # fmt: skip
        assert fact in text
    titles = [f"{signal.title} (MAE|F1|Arms)" for name, signal in SIGNALS.items() if name in shown.FIGURES]
    places = [re.search(title, text).start() for title in titles]
    assert len(places) == 9 and places == sorted(places)
    assert len(re.findall("[⠁-⣿]", text)) > 40


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
def test_the_check_screen_has_rates_quality_traces_the_lock_and_what_to_fix(size):
    snapshot = shown.changed(shown.snapshot(), "ecg", quality=0.4)
    text = words(screen(snapshot, Status(phase=Phase.CHECKING, unheard=["oximeter"], elapsed_s=9), *size))
    for fact in ("PPG 25.0 Hz 0.5% good", "ECG 25.0 Hz 0.5% poor", "LOCKED", "cyton ECG last",
                 "emotibit PPG last",
                 "emotibit EDA", "oximeter no data", "To fix: Nothing has come from oximeter",
                 "40% of its beats are usable", "Enter start"):  # fmt: skip
        assert fact in text
    assert len(re.findall("[⠁-⣿]", text)) > 80


def test_the_check_screen_lists_a_device_from_its_first_sample_and_says_what_is_awaited():
    snapshot, waiting = shown.snapshot(["h10"]), Notice("Waiting for h10's ECG.", code="ecg-awaited")
    snapshot = shown.changed(snapshot, "ecg", summary=StreamSummary(device="h10", signal="spo2"), trace=None)
    text = words(screen(replace(snapshot, notices=[waiting]), Status(phase=Phase.CHECKING)))
    assert "│ h10 │" in text and "│ SpO2" in text and waiting.text in text


def test_a_tall_window_shows_the_scored_output_once_and_the_others_below():
    snapshot = shown.snapshot()
    (pairing,) = snapshot.pairings
    own = {"hr": shown.FIGURES["hr"]}
    algorithms = {"device": {"hr": {"mae": 9.0}}, "mine": own}
    update = replace(pairing.update, scores=own, algorithms=algorithms, scored={"hr": "mine"})
    text = words(screen(replace(snapshot, pairings=[replace(pairing, update=update)]), BUSY, 160, 45))
    assert "output of device" in text and "bpm 9.00" in text and "output of mine" not in text


def test_an_algorithms_score_is_not_shown_as_the_devices():
    snapshot = shown.snapshot()
    (pairing,) = snapshot.pairings
    algorithms = {"device": {"hr": {"mae": 9.0}}, "mine": {"hr": shown.FIGURES["hr"]}}
    update = replace(pairing.update, algorithms=algorithms, scored={"hr": "mine"})
    text = screen(replace(snapshot, pairings=[replace(pairing, update=update)]))
    assert "heart rate from mine" in text and "⠒⠒ mine" in text


def test_the_devices_own_score_is_not_credited_to_a_built_in_stage():
    snapshot = shown.snapshot()
    (pairing,) = snapshot.pairings
    scr, eda = {"scr": shown.FIGURES["scr"]}, {"eda": shown.FIGURES["eda"]}
    update = replace(pairing.update, algorithms={"built-in skin responses": scr | eda, "device": scr})
    assert "─ Scores ─" in screen(replace(snapshot, pairings=[replace(pairing, update=update)]))


def test_skin_conductance_is_judged_by_its_phasic_part_as_on_the_scorecard():
    snapshot = shown.snapshot()
    (pairing,) = snapshot.pairings
    update = replace(pairing.update, scores={"eda": {"mae": 3.9, "phasic_r": 0.98, "coverage": 1.0}})
    text = words(screen(replace(snapshot, pairings=[replace(pairing, update=update)])))
    assert "skin conductance phasic r 0.98 100%" in text


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
def test_a_long_warning_keeps_its_way_out(size):
    log = [Notice("Earlier."), Notice(f"{'It does not connect. ' * 8}Do-this.", "warning")]
    assert "Do-this." in screen(replace(shown.snapshot(), notices=log), BUSY, *size)


def test_a_run_with_no_reference_says_so_once_every_device_is_heard():
    alone = shown.snapshot(references=())
    assert "NO REFERENCE" in screen(alone)
    waiting = screen(alone, Status(live=True, phase=Phase.CHECKING, unheard=["h10"]))
    assert "Waiting for h10." in waiting and not re.search("NO REFERENCE|[Tt]o fix", waiting)


def test_a_reading_is_acknowledged():
    controls = Controls(ask_about_readings=False)
    assert "saved" not in screen(shown.snapshot(), controls=controls)
    for key in "97\r":
        controls.press(key, shown.Run())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stream_eval.sinks.dashboard.controls.SAVED_SHOWN_S", float("inf"))
        assert "r repeat “97” ✓ saved" in words(screen(shown.snapshot(), Status(), controls=controls))


def test_traces_are_one_key_away():
    controls = Controls()
    assert "Traces" not in screen(shown.snapshot(), controls=controls)
    controls.press("t", shown.Run())
    assert "Traces" in screen(shown.snapshot(), controls=controls)


def test_a_trace_keeps_a_peak_of_one_sample_and_leaves_a_gap_empty():
    t = np.arange(0, 4, 0.002)
    t = t[(t < 2.5) | (t > 3.5)]
    top, bottom = braille(t, (np.arange(len(t)) == 520) * 1.0, 4.0, 0.0, 16, 2)
    assert top.strip() == "⡇" and top.index("⡇") == 4
    assert bottom[11:13] == "  " and " " not in bottom[:10] + bottom[14:]


@given(st.lists(st.floats(-1e9, 1e9) | st.just(float("nan")), min_size=2, max_size=30), st.integers(1, 9))
def test_any_samples_give_a_trace_that_fits(values, columns):
    rows = braille(np.arange(len(values)) / 4, np.array(values), 3.0, 0.0, columns, 2)
    assert len(rows) == 2 and max(map(len, rows)) <= columns


def test_typed_readings_show_as_being_on_the_devices_clock():
    snapshot = shown.snapshot(["notes"])
    snapshot = shown.changed(
        snapshot, "ecg", summary=StreamSummary(device="notes", signal="spo2", part="notes")
    )
    assert "SAME CLOCK notes typed readings are on emotibit's clock" in words(screen(snapshot))


def test_the_bell_rings_once_for_a_step_and_once_for_a_silence():
    bell, flowing = Bell(), shown.snapshot()
    silent = shown.changed(flowing, "ecg", stalled=True)
    course = [(0, flowing), (1, flowing), (1, flowing), (1, silent), (1, silent), (1, flowing), (1, silent)]
    rung = [bell.is_due(Status(step_changes=count), snapshot) for count, snapshot in course]
    assert rung == [False, True, False, True, False, False, True]


@given(
    st.integers(1, 200), st.integers(1, 60), st.integers(0, 4), st.text(max_size=200), st.sampled_from(Phase)
)
def test_any_terminal_and_any_text_give_a_whole_frame(width, height, references, text, phase):
    text += shown.HOSTILE
    status = Status(title=text, prompt=text, warning=text, label=text, recording_error=text, phase=phase)
    snapshot = shown.snapshot([f"{text}{i}" for i in range(references)], text)
    assert "\x1b" not in screen(snapshot, status, width, height)


@pytest.mark.parametrize("values", [[], [None], [0.0], [70.0] * 3, [70.0, None, 72.0], [-1e-9, 1e9]])
def test_curves_that_are_short_flat_or_broken(values):
    snapshot = shown.snapshot()
    curves = {"hr": Epochs([5.0 * i for i in range(len(values))], values, values)}
    text = screen(replace(snapshot, pairings=[replace(snapshot.pairings[0], curves=curves)]))
    assert ("latest" in text) == any(value is not None for value in values)


def test_a_recording_error_is_the_first_thing_on_screen():
    status = Status(live=True, recording="here", recording_error="The disk is full.")
    assert (
        "RECORDING ERROR: The disk is full."
        in screen(Snapshot("emotibit", [], [], []), status).splitlines()[1]
    )


def test_advice_and_a_stalled_stream_show_even_in_a_crowd():
    snapshot = shown.snapshot(list("abcdefgh"))
    streams = [*snapshot.streams[:-1], replace(snapshot.streams[-1], stalled=True, age_s=7.5)]
    pairing = replace(snapshot.pairings[0], clock=None, advice="Tap the devices together.")
    text = re.sub(" +", " ", screen(replace(snapshot, streams=streams, pairings=[pairing])))
    assert "SEARCHING a clock offset not known yet. Tap the devices together." in text
    assert "NO DATA from h" in text and re.search(r"│ h (│.*ECG )?silent", text, re.DOTALL)


class Terminal:
    """A real pseudo-terminal as stdin and stderr."""

    def __init__(self, monkeypatch):
        self.master, self.slave = os.openpty()
        self.seen, self._grown = b"", asyncio.Event()
        for name, mode in (("stdin", "r"), ("stderr", "w")):
            monkeypatch.setattr(sys, name, os.fdopen(self.slave, mode, encoding="utf-8", closefd=False))
        for name, value in {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "12"}.items():
            monkeypatch.setenv(name, value)
        asyncio.get_running_loop().add_reader(self.master, self._read)

    def _read(self):
        self.seen += os.read(self.master, 65536)
        self._grown.set()

    async def shows(self, text):
        async with asyncio.timeout(60):
            while text.encode() not in self.seen:
                self._grown.clear()
                await self._grown.wait()


@posix
async def test_on_a_real_terminal(monkeypatch):
    import termios

    terminal, run = Terminal(monkeypatch), shown.Run()
    monkeypatch.setenv("NO_COLOR", "1")
    logger = logging.getLogger("chatty")
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler()])
    before = termios.tcgetattr(terminal.slave)
    task = asyncio.create_task(Display(Controls()).run(run))
    await terminal.shows("LOCKED")
    logger.error("logged\x1b[2J")
    os.write(terminal.master, "n\x1b[Aé\r".encode())
    await terminal.shows("repeat")
    task.cancel()
    await terminal.shows("logged [2J\r\n")
    during, after = terminal.seen.split(b"\x1b[?1049l")
    assert run.asked == [("note", "é")]
    assert termios.tcgetattr(terminal.slave) == before
    assert b"\n" not in during and b"logged" in after and b"\x1b[?25h" in after
    assert not re.search(rb"\x1b\[(\d+;)*[349]\d[;m]", during)


@posix
async def test_ctrl_c_stops_the_run_even_in_the_middle_of_a_note(monkeypatch):
    terminal, run = Terminal(monkeypatch), shown.Run()
    task = asyncio.create_task(Display(Controls()).run(run))
    await terminal.shows("LOCKED")
    os.write(terminal.master, b"nab\x03c")
    await terminal.shows("abc")
    task.cancel()
    assert run.asked == [("stop", "")]


@posix
@pytest.mark.parametrize("part", ["screen.frame", "screen.Dashboard._paint", "controls.Controls.press"])
async def test_a_dashboard_that_fails_says_so_and_the_steps_start_unattended(monkeypatch, part):
    def fail(*_):
        raise OSError("no good")

    terminal, run, guide = Terminal(monkeypatch), shown.Run(), Guide(SHORT)
    monkeypatch.setattr("stream_eval.sinks.procedure.SETTLE_S", 0)
    tasks = [asyncio.create_task(sink.run(run)) for sink in (Display(Controls(guide)), guide)]
    await terminal.shows("press Enter")
    monkeypatch.setattr(f"stream_eval.sinks.dashboard.{part}", fail)
    os.write(terminal.master, b"t")
    await terminal.shows("NOW: Step 1 of 2")
    await terminal.shows("\a")
    for task in tasks:
        task.cancel()
    assert b"The dashboard failed (OSError: no good)" in terminal.seen.split(b"\x1b[?1049l")[1]


@posix
async def test_the_progress_bar_leaves_nothing_behind(monkeypatch):
    terminal = Terminal(monkeypatch)
    task = asyncio.create_task(ProgressBar().run(shown.Run(progress=0.5)))
    await terminal.shows("50%")
    task.cancel()
    await terminal.shows(" " * 40 + "\r")
    assert b"\n" not in terminal.seen


async def test_without_a_terminal_there_are_plain_lines_on_stderr(capsys, monkeypatch):
    monkeypatch.setattr("stream_eval.sinks.status_lines.LINE_S", 0)
    run = shown.Run(prompt="Sit.", recording_error="full\x1b[2J", elapsed_s=65)
    await ProgressBar().run(run)
    task = asyncio.create_task(Display(Controls()).run(run))
    await asyncio.sleep(0)
    await asyncio.get_running_loop().shutdown_default_executor()
    task.cancel()
    out, err = capsys.readouterr()
    assert out == "" and "\x1b" not in err
    for fact in ("[1:05] NOW: Sit.", "RECORDING ERROR: full", "warning: sit went quiet",
                 "cyton: locked, offset -2.500", "heart rate MAE 2.21 bpm (98% of the time scored)",
                 "RMSSD MAE", "skin responses F1", "temperature MAE 0.40 °C"):  # fmt: skip
        assert fact in err

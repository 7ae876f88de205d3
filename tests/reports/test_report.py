import base64
import csv
import re
from html.parser import HTMLParser
from pathlib import Path

import msgspec
import numpy as np
import pytest
from matplotlib.figure import Figure
from msgspec.structs import replace

from stream_eval.errors import InputError
from stream_eval.events import Notice
from stream_eval.reports import figures
from stream_eval.reports.html.page import write_report
from stream_eval.reports.methods import compared, methods
from stream_eval.results import Alignment, Epochs, Gate, Result
from tests.reports import built

NAME = f"={built.HOSTILE}/../心"
FULL = built.full(NAME)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return write_report(FULL, tmp_path_factory.mktemp("report"))


def test_every_figure_is_a_file_in_the_folder(written):
    assert {path.parent for path in written} == {written[0].parent}
    assert [path.name for path in written[:3]] == ["report.html", "result.json", "epochs.csv"]
    kinds = [
        f"{quantity}_{kind}" for quantity in ("hr", "spo2") for kind in ("curves", "scatter", "bland-altman")
    ]
    assert [path.stem.split("_", 1)[1] for path in written[3:]] == [*kinds, "labels_confusion", "alignment"]
    assert msgspec.json.decode(written[1].read_bytes(), type=Result).pairings == FULL.pairings


def test_the_page_holds_its_figures_and_leads_nowhere_else(written):
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed(written[0].read_text(encoding="utf-8"))
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert [base64.b64decode(src.removeprefix("data:image/png;base64,")) for src in sources] == [
        path.read_bytes() for path in written[3:]
    ]
    anchors = {f"#{attributes['id']}" for _, attributes in tags if "id" in attributes}
    assert {attributes["href"] for tag, attributes in tags if tag == "a"} == anchors
    page = "".join(text)
    assert "<script>" in page and "SIMULATED DATA" in page
    assert re.search(r"Methods\s+The data were simulated\.", page)


def test_the_epochs_give_the_scores_back_and_hold_no_formula(written):
    with written[2].open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["quantity"] == "hr"]
    for scored, mae in (("device", 2), (f"'{NAME}", 1)):
        errors = [
            abs(float(r["device_value"]) - float(r["reference_value"])) for r in rows if r["scored"] == scored
        ]
        assert (len(errors), sum(errors) / 60) == (60, pytest.approx(mae))
    assert [row["step"] for row in rows[29:31]] == [f"'{NAME}", "stand"]


def test_variability_and_skin_have_their_figures_tables_and_methods(tmp_path):
    written = write_report(built.result(built.skin_and_variability()), tmp_path)
    assert {"cyton_rmssd_steps.png", "cyton_eda_steps.png", "cyton_eda_curves.png"} <= {
        p.name for p in written
    }
    page = " ".join(re.sub(r"<[^>]*>", " ", written[0].read_text(encoding="utf-8")).split())
    for fact in (
        "rest 50.0 / 45.0 – / 800",
        "rest → sums -0.50 +1.00 no",
        "no usable answer Skin conductance 5:00 4:30 0:30",
        "correlation of 0.83, at a lag of 0.25 s",
        "This dropped 12.0% of the device&#x27;s and 1.0% of the reference&#x27;s intervals",
        "Two sites of one body differ in level",
        "a value about every 300 s",
        "doi:10.3758/s13428-019-01263-9",
        "doi:10.1080/03091902.2019.1640306",
        "Cannot pass RMSSD: the device was silent",
        "No verdict Skin responses: the reference was mostly bad",
    ):
        assert fact in page


def test_the_matched_beats_are_exported_in_order_of_time(tmp_path):
    write_report(built.with_timeline(NAME), tmp_path)
    with (tmp_path / "beats.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["match"] for row in rows[200:205]] == ["matched", "missed", "matched", "false", "matched"]
    assert len(rows) == 301 and rows[201]["device_t"] == rows[203]["reference_t"] == ""
    assert float(rows[0]["device_t"]) - float(rows[0]["reference_t"]) == pytest.approx(0.01, abs=1e-4)
    assert rows[0]["step"] == rows[0]["reference"] == f"'{NAME}"


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "result.json").write_text("mine")
    empty = Result(pairings=[], streams=[], notices=[])
    assert [write_report(empty, tmp_path)[0].parent.name for _ in range(2)] == ["report-2", "report-3"]
    assert (tmp_path / "result.json").read_text() == "mine"
    with pytest.raises(InputError, match="another folder"):
        write_report(empty, tmp_path / "result.json")


def test_a_silent_device_still_gets_its_curves(tmp_path):
    pairing = built.pairing(
        alignment=Alignment(state="searching"),
        scores={"hr": None},
        epochs={"hr": Epochs([0.0, 5.0, 50.0], [None] * 3, [70.0, None, 71.0])},
    )
    written = write_report(built.result(pairing), tmp_path)
    assert [path.name for path in written[3:]] == ["cyton_hr_curves.png"]
    assert "could not be aligned" in written[0].read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("alignment", "said"),
    [
        (built.pairing().alignment, "the motion that both devices felt"),
        (Alignment(state="locked", basis="beats", offset_s=1, includes_beat_delay=True), "cannot separate"),
        (Alignment(state="searching"), "could not be established"),
        (Alignment(state="off"), "No alignment was attempted"),
        (Alignment(state="off", basis="manual", offset_s=2), "was set to +2.000 s"),
        (Alignment(state="off", basis="shared", offset_s=0), "one clock"),
    ],
)
def test_methods_state_only_what_was_done(alignment, said):
    pairing = built.pairing(alignment=alignment)
    text = " ".join(
        methods(built.result(replace(pairing, scores={"hr": pairing.scores["hr"], "beats": None})))
    )
    assert said in text and "epochs of 5 s" in text and "lasted 300 s" in text
    assert ("cross-correlating" in text) == (alignment.state == "locked")
    assert "150 ms" not in text and "simulated" not in text


def test_methods_name_an_allowance_only_where_the_table_has_it():
    def said(**causes):
        return " ".join(methods(built.result(built.pairing(epochs={"hr": built.epochs(**causes)}))))

    assert "own interval" not in said() and "70%" in said() and "90%" in said()
    for cause, words in (
        ("reference", "was excluded"),
        ("stuck", "stood for a minute"),
        ("early", "first window"),
    ):
        assert words in said(**{cause: [0]}) and words not in said()
    assert "own interval" in " ".join(compared(["ring"], ["strap"], ["ibi"]))
    assert "--" not in said() and "MAE" not in said()


def test_a_figure_shades_its_own_rows_over_the_whole_run():
    rows = built.epochs(device=range(24), stuck=range(36, 48))
    axes = built.result(built.pairing(epochs={"hr": rows})).plot(ax=Figure().add_subplot())
    shaded = [tuple(path.get_extents().intervalx) for each in axes.collections for path in each.get_paths()]
    assert axes.get_xlim() == (0, 5) and shaded == [(0, 2), (3, 4)]
    assert [each.get_text() for each in axes.get_legend().texts][2:] == [
        "no usable answer",
        "stuck on one value",
    ]


def test_no_label_is_cut_off():
    name, kept = "a very long name of a device, 心拍計 " * 3, []
    tiny = figures.Cloud(np.arange(9) * 1e-6 - 5e-5, np.zeros(9))

    @figures.plot(figures.SQUARE)
    def drawn(axes):
        figures.bland_altman.draw(axes, figures.PairedValues(name, name, [tiny]), 0, None)
        kept.append(axes.figure)

    drawn(name)
    with figures.styled():
        box = kept[0].get_tightbbox()
    assert min(box.x0, box.y0) >= 0 and box.x1 <= figures.SQUARE[0] and box.y1 <= figures.SQUARE[1]


def test_no_file_holds_a_folder_of_the_computer(tmp_path):
    said = "It cannot open /home/ada/secret study/model.bin or C:\\Users\\ada\\x.csv."
    result = built.result(notices=[Notice(said, "error")]).changed(gate=Gate(["hr.mae<1"], False, [said]))
    written = {path.name: path.read_bytes() for path in write_report(result, tmp_path)}
    assert b"model.bin" in written["result.json"]
    assert not any(b"secret study" in each or b"\\ada" in each for each in written.values())


def test_a_result_of_an_earlier_release_still_prints_and_reports(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures/format-2/simulated-result.json"
    result = msgspec.json.decode(stored.read_bytes(), type=Result)
    assert "An earlier release scored this" in str(result)
    assert "70%" not in " ".join(methods(result))
    assert result.report(tmp_path).with_name(f"{result.pairings[0].reference}_hr_curves.png").exists()

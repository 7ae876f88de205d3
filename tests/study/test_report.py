import csv
import json
import re
from xml.etree import ElementTree

import matplotlib
import pytest

from stream_eval import InputError, compare
from tests.study.made import run

HOSTILE = "=[/bold]<script>$\\x$|\x1b[2J"


@pytest.fixture(scope="module")
def study():
    runs = [run(k, labels=["sit", HOSTILE]) for k in range(2)]
    runs += [
        run(2, HOSTILE, labels=["sit", HOSTILE]),
        run(3, procedure="freeform", dataset=HOSTILE),
    ]
    return compare(runs)


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    return study.report(tmp_path_factory.mktemp("study")).parent


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_page_accounts_for_every_run_and_cites_its_methods(folder):
    page = (folder / "report.html").read_text("utf-8")
    for said in ("In 3 subjects", "1 run was left out", "freeform", "doi:10.1080/", "Glossary", "ICC"):
        assert said in page
    assert page.count("<script") == 1 and "\x1b" not in page  # that one unfolds the page for printing
    assert page.count("<svg") == 4 and page.index(">Results</h2>") < page.index(">What went in</h2>")


def test_every_table_and_plot_of_a_person_leads_to_a_page_with_the_timeline(study, folder):
    page = (folder / "report.html").read_text("utf-8")
    files = {f"runs/{path.name}" for path in (folder / "runs").glob("*.html")}
    assert len(files) == len(study.runs) and set(re.findall(r'href="(runs/[^"]*)', page)) == files
    for part in re.findall(r"(?s)<svg.*?</svg>|<table><thead><tr><th>(?:run|subject)<.*?</table>", page):
        assert len(set(re.findall(r'href="(runs/[^"]*)', part))) >= 3
    for name in files:
        own = (folder / name).read_text("utf-8")
        assert 'class="timeline"' in own and 'src="timeline.js"' in own and len(own) < 200_000
    assert "Plotly" in (folder / "runs/timeline.js").read_text("utf-8")


def test_figures_are_valid_svg(folder):
    for name in ("bland-altman", "scatter", "subjects", "runs"):
        assert "3 subjects" in "".join(
            ElementTree.parse(folder / f"hr_emotibit_{name}.svg").getroot().itertext()
        )


def test_the_epochs_table_reproduces_the_pools(folder):
    epochs, pools = table(folder / "epochs.csv"), table(folder / "pools.csv")
    assert len(epochs) == 4 * 24
    for pool in pools:
        own = [row for row in epochs if row["pooled"] == "True" and pool["step"] in ("", row["step"])]
        bias = sum(float(row["device_value"]) - float(row["reference_value"]) for row in own) / len(own)
        assert (len(own), bias) == (int(pool["n"]), pytest.approx(float(pool["bias"])))
    assert not any(
        cell.startswith("=") for file in folder.glob("*.csv") for row in table(file) for cell in row.values()
    )


def test_in_a_notebook(study):
    matplotlib.use("agg")
    assert study._repr_html_().count("<tr>") == 2
    assert "MAE 2.00 bpm" in repr(study)
    assert (
        study.to_polars()["mean"].to_list()
        == study.to_pandas()["mean"].tolist()
        == [p.mean for p in study.pools]
    )
    bland_altman, *_ = study.plot()
    assert sum(len(line.get_xdata()) for line in bland_altman.lines[:2]) == 72
    matplotlib.pyplot.close("all")
    with pytest.raises(InputError, match="hr from emotibit"):
        study.plot("spo2")


def test_replay_accepts_a_run_by_its_name_and_no_file_holds_a_folder(cli, tmp_path):
    cli("compare", ".", "--example")
    for path in (tmp_path / "P02").rglob("*.*"):
        path.write_bytes(b"\0")  # these runs now fail, and their errors must name no folder
    study = compare(tmp_path / "study.toml", workers=1)
    folder = study.report(tmp_path / "results").parent
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in folder.rglob("*.*"))
    replayed = json.loads(cli("replay", study.runs[0].name, "--json").stdout)
    assert replayed["pairings"][0]["scores"]["hr"]["mae"] == study.runs[0].outputs[0].score.mae

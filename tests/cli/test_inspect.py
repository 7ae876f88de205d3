import json
import zipfile

from tests.formats.reading import T0, packets


def test_inspect_and_export_keep_text_as_text(cli, tmp_path):
    with zipfile.ZipFile(tmp_path / "sit_v1.0.0_strap.zip", "w") as archive:
        archive.writestr("emotibit-data/EmotiBit.csv", packets())
        archive.writestr(
            "../../strap-data/a.csv", f"time,hr,note,[/x]\x1b[2J\n{T0},60,=1+1,1\n{T0 + 1},61,,2\n"
        )
    shown = cli("inspect", "sit_v1.0.0_strap.zip", "--export", "out").stdout
    assert "emotibit/ppg_ir" in shown and "Release convention: followed" in shown and "\x1b" not in shown
    assert {path.name for path in tmp_path.iterdir()} == {"out", "sit_v1.0.0_strap.zip"}
    assert "'=1+1" in (tmp_path / "out/strap-data/strap_notes.csv").read_text()
    assert (
        "nothing is overwritten" in cli("inspect", "sit_v1.0.0_strap.zip", "--export", "out", status=2).stderr
    )
    again = json.loads(cli("inspect", "out", "--json").stdout)
    samples = {each["signal"]: each["samples"] for each in again["streams"]}
    assert (samples["ppg_ir"], samples["hr"], again["convention"]["followed"]) == (300, 2, False)


def test_a_mistyped_answer_is_refused(cli, tmp_path):
    (tmp_path / "a.csv").write_text("time,hr\n1,60\n")
    assert "dmy, mdy or ymd" in cli("inspect", "a.csv", "--read", "date_order=day", status=2).stderr


def test_every_inference_is_shown_with_its_reason(cli, tmp_path):
    (tmp_path / "a.csv").write_text("t,RR,user\n0,0.81,7\n790,0.79,7\n1610,0.82,7\n")
    shown = cli("inspect", "a.csv").stdout
    inferred = json.loads(cli("inspect", "a.csv", "--json").stdout)["inferred"]
    assert [each["conclusion"] for each in inferred] == [
        "'t' is the time",
        "'t' counts ms",
        "'user' hold(s) no quantity",
        "'RR' is ibi",
        "the unit of ibi is s",
    ]
    assert all(shown.count(f"{each['conclusion']}, because {each['reason']}") == 1 for each in inferred)

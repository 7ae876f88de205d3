import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from stream_eval.datasets.release import check_release
from stream_eval.errors import InputError

SAMPLE = Path(__file__).parents[2] / "recordings" / "simulated-sit-stand_v1.0.0_cyton.zip"


def check(*paths):
    return check_release(paths, [path.name for path in paths])


def test_a_release_has_its_tag_checksums_and_scores(cli, tmp_path):
    options = ("--changes", "<b>New</b>", "--source", "https://example.org/a>b", "--out", "out", "--json")
    release = json.loads(cli("release", SAMPLE, *options).stdout)
    digest = hashlib.sha256(SAMPLE.read_bytes()).hexdigest()
    text = (tmp_path / "out/RELEASE.md").read_text("utf-8")
    assert (release["tag"], release["description"]) == ("simulated-sit-stand_v1.0.0", text)
    assert (tmp_path / "out/SHA256SUMS").read_text() == f"{digest}  {SAMPLE.name}\n"
    for fact in (digest, "Heart rate: MAE", "| simulated |", r"\<b\>New", "<https://example.org/a%3Eb>"):
        assert fact in text


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("run.zip", "is not named"),
        ("sit_v1.0.0.zip", "is not named"),
        ("sit_v1.0.0_cyton (1).zip", "is not named"),
        ("freeform_v0.0.0_cyton.zip", "no procedure"),
        ("simulated-sit-stand_v1.1.0_cyton.zip", "cannot share a release"),
        (SAMPLE.name, "the same file"),
    ],
)
def test_names_are_checked(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        check(SAMPLE, shutil.copy(SAMPLE, tmp_path / name))


def test_a_loose_layout_is_a_warning(tmp_path):
    assert check(SAMPLE)[0].warnings == []
    (asset,) = check(shutil.copy(SAMPLE, tmp_path / "sit_v1.0.0_muse.zip"))
    assert "no muse-data folder" in asset.warnings[0]


def test_a_recording_keeps_its_name_and_its_content(cli, tmp_path):
    cli("replay", SAMPLE, "--record")
    (recorded,) = tmp_path.rglob("*.zip")
    assert check(recorded)[0].warnings == []
    with pytest.raises(InputError, match="was recorded as"):
        check(shutil.copy(recorded, tmp_path / "other_v1.0.0_cyton.zip"))
    edited = tmp_path / recorded.name
    with zipfile.ZipFile(recorded) as old, zipfile.ZipFile(edited, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name) + b"\n" * name.endswith("ecg.csv"))
    with pytest.raises(InputError, match="has changed"):
        check(edited)


def test_a_procedure_that_was_stopped_is_warned_of_whichever_release_recorded_it(cli):
    path = Path(__file__).parents[1] / "fixtures/format-1-notes/simulated_v1.0.0_notes.zip"
    assert "its procedure was not followed to the end" in cli("release", path).stderr

import pytest

from stream_eval.datasets.procedures import load_procedure
from stream_eval.errors import InputError
from tests.conftest import ROOT

STEP = '[[steps]]\nlabel = "rest"\nduration_s = 60\nprompt = "Rest."\n'


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "procedures").mkdir()

    def write(file, name="rest", version="1.0.0", steps=STEP):
        path = tmp_path / "procedures" / file
        path.write_text(f'name = "{name}"\nversion = "{version}"\n{steps}')
        return path

    return write


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        ("tapping", [30, 3, 15]),
        ("sit-stand-sit", [210, 5, 210, 5, 210]),
        ("walk-run-walk", [180, 360, 180]),
        ("hold-breath", [180, 15, 60, 30, 120, 45, 120, 60, 180]),
        ("breathe-count-sniff", [300, 180, 120, 180, 120, 30, 30, 30, 30]),
    ],
)
def test_shipped(name, seconds):
    procedure = load_procedure(f"{name}_v1.0.0")
    assert [step.duration_s for step in procedure.steps] == seconds
    assert (procedure.name, procedure.version, procedure.duration_s) == (name, "1.0.0", sum(seconds))
    assert ("90%" in procedure.warning) == (name == "hold-breath")


def test_tapping_goes_round_a_test_unlabelled():
    procedure = load_procedure("walk-run-walk+tapping")
    assert [step.label for step in procedure.steps] == ["", "", "", "walk", "run", "walk", "", "", ""]
    assert (procedure.name, procedure.duration_s) == ("walk-run-walk", 720 + 2 * 48)


def test_a_bare_name_is_the_newest_by_number(own):
    path = own("rest_v1.9.0.toml", version="1.9.0")
    own("rest_v1.10.0.toml", version="1.10.0")
    assert load_procedure("Rest").version == "1.10.0"
    assert load_procedure("rest_v1.9.0") == load_procedure(path)


def test_an_unknown_name_lists_the_known():
    with pytest.raises(InputError, match=r"no procedure 'tapping_v9\.0\.0'.*tapping_v1\.0\.0"):
        load_procedure("tapping_v9.0.0")


@pytest.mark.parametrize(
    ("file", "fields", "cause"),
    [
        ("rest_v2.0.0.toml", {}, "says that it is rest_v1.0.0"),
        ("mine.toml", {"name": "tapping"}, "other steps than the shipped"),
        ("mine.toml", {"name": "../up"}, "name"),
        ("mine.toml", {"version": "1.0"}, "version"),
        ("mine.toml", {"steps": "steps = []"}, "steps"),
        ("mine.toml", {"steps": STEP.replace("60", "0")}, "duration_s"),
        ("mine.toml", {"steps": STEP.replace("60", "nan")}, "duration_s"),
        ("mine.toml", {"steps": STEP.replace("label", "lable")}, "lable"),
    ],
)
def test_faults_are_named(own, file, fields, cause):
    with pytest.raises(InputError, match=f"{file}.*{cause}"):
        load_procedure(own(file, **fields))


def test_the_manuals_procedure_loads(own):
    page = (ROOT / "docs" / "experiment.md").read_text(encoding="utf-8")
    own("arm-raise_v1.0.0.toml").write_text(page.split("```toml")[1].split("```")[0], encoding="utf-8")
    assert load_procedure("arm-raise").duration_s == 65

import shutil
import tomllib

import pytest

from stream_eval.errors import InputError
from stream_eval.study.draft import write_draft
from stream_eval.study.example import write_example
from stream_eval.study.study_file import read_study_file


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return write_example(tmp_path_factory.mktemp("example"), people=2).parent


@pytest.mark.parametrize(
    ("layout", "people", "pattern"),
    [
        ("{who}/{what}.csv", ("P01", "P02"), "{subject}/ring.csv"),
        ("{who}/{what}.csv", ("ann", "bo"), "{subject}/ring.csv"),
        ("{what}_{who}.csv", ("01", "02"), "ring_{subject}.csv"),
        ("{who}/{what}_hr.csv", ("A1", "A2"), "{subject}/ring_hr.csv"),
        ("data-1/{what}/Subject_{who}.csv", ("1", "12"), "data-1/ring/Subject_{subject}.csv"),
        ("{who}_{what}_2025-06-0{n}_10{n}5.csv", ("S1", "S2"), "{subject}_ring_*.csv"),
        (
            "sub-{who}/ses-{n}/sub-{who}_{what}.csv",
            ("01", "02"),
            "sub-{subject}/ses-{session}/sub-{subject}_ring.csv",
        ),
    ],
)
def test_a_draft_finds_people_devices_and_steps(example, tmp_path, layout, people, pattern):
    for n, who in enumerate(people, 1):
        for file in (example / f"P0{n}").iterdir():
            target = tmp_path / layout.format(who=who, what=file.stem, n=n)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
    (tmp_path / "meta.tsv").write_text("age\tcode\n" + "".join(f"30\t{who}\n" for who in people))
    path, questions = write_draft(tmp_path)
    draft = tomllib.loads(path.read_text())
    assert (draft["reference"], draft["devices"]["ring"]["files"]) == ("strap", [pattern])
    assert draft["participants"] == {"file": "meta.tsv", "id": "code", "by": []}
    assert len(questions) == 2 and "watch gives no beats" in questions[0] and "whose clock" in questions[1]
    path.write_text(path.read_text().replace('clock = ""', 'clock = "watch"'))
    visits = read_study_file(path).visits
    assert sorted(visit.subject for visit in visits) == sorted(people)
    assert all([len(own) for own in (*v.files.values(), v.steps)] == [1, 1, 1, 1] for v in visits)


def test_a_draft_asks_about_what_it_cannot_read(tmp_path):
    (tmp_path / "a.csv").write_text("time,value\n1,800\n2,810\n3,790\n")
    (tmp_path / "b.csv").write_bytes(bytes(range(256)))
    questions = " ".join(write_draft(tmp_path)[1])
    assert all(
        each in questions for each in ("Which of a, b", "'value'", "b.csv is not text", "No file of steps")
    )


def test_nothing_is_overwritten(example):
    for write in (write_draft, write_example):
        with pytest.raises(InputError, match="nothing is overwritten"):
            write(example)

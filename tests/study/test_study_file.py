"""What a study file says, and what is wrong with one, is known before any recording is read."""

import pytest

from stream_eval.errors import InputError
from stream_eval.study.design import Device
from stream_eval.study.participants import read_participants
from stream_eval.study.study_file import in_its_words, read_study_file

STUDY = """reference = "strap"
[devices.strap]
files = ["{subject}/strap.csv"]
[devices.watch]
files = "{subject}/Watch/*.csv"
placement = "wrist"
"""
FILES = ("P1/strap.csv", "P1/Watch/a.csv", "P2/strap.csv", "P2/Watch/b.csv")
PEOPLE = '[participants]\nfile = "people.csv"\nid = "id"\nby = ["skin"]\n'


def study(folder, text=STUDY, files=FILES, people="id,skin\nP1,a\nP2,b\n", **options):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "people.csv").write_text(people)
    (folder / "study.toml").write_text(text)
    return read_study_file(folder / "study.toml", **options)


def counts(read):
    return {(v.subject, v.session): [len(own) for own in v.files.values()] for v in read.visits}


def test_nobody_vanishes(tmp_path):
    more = (
        "P2/watch/c.CSV",
        "P3/STRAP.csv",
        "P10/notes.txt",
        "code/run.py",
        "out/study.json",
        "out/strap.csv",
    )
    read = study(tmp_path, STUDY + PEOPLE, (*FILES[:3], *more), "id,skin\np01,a\nP2,b\nP3,\nP4,a\n")
    assert counts(read) == {
        ("P1", ""): [1, 1],
        ("P2", ""): [1, 1],
        ("P3", ""): [1, 0],
        ("P10", ""): [0, 0],
        ("P4", ""): [0, 0],
    }
    assert {name: row["skin"] for name, row in read.design.participants.items()} == {
        "P1": "a",
        "P2": "b",
        "P3": "",
        "P4": "a",
    }
    assert (read.design.reference, read.design.devices) == (Device("strap"), (Device("watch", "wrist"),))


def test_a_pattern_without_a_session_or_a_subject_serves_all(tmp_path):
    text = STUDY.replace("{subject}/strap", "{subject}/{subject}_{session}").replace(
        "{subject}/Watch/*", "log"
    )
    read = study(tmp_path, text, ("P1/P1_a.csv", "P1/P1_b_2.csv", "P1/P2_c.csv", "P2/P2_a.csv", "log.csv"))
    assert counts(read) == {("P1", "a"): [1, 1], ("P1", "b_2"): [1, 1], ("P2", "a"): [1, 1]}


def test_a_session_that_most_people_had_is_a_row_for_the_person_who_lacks_it(tmp_path):
    text = STUDY.replace("{subject}/strap", "{subject}_{session}").replace("{subject}/Watch/*", "log")
    read = study(tmp_path, text, ("P1_a.csv", "P1_b.csv", "P2_a.csv", "P2_B.csv", "P3_a.csv", "log.csv"))
    assert counts(read)["P3", "b"] == [0, 1] and len(read.visits) == 6


def test_advice_about_options_is_given_in_the_files_own_words():
    said = in_its_words('Give --align none, or --offset vu=S, --read rr=ibi. Or --read "a b:x=hr".')
    assert said == 'Give align = "none", or offset = S, read = ["rr=ibi"]. Or read = ["a b:x=hr"].'


def test_a_wildcard_does_not_take_the_steps_for_the_devices_own_labels(tmp_path):
    steps = '[steps]\nfile = "{subject}/Watch/log.csv"\nclock = "Watch"\n[conditions]\nRest = "Rest-*"\n'
    read = study(tmp_path, STUDY + steps, (*FILES, "P1/Watch/log.csv"))
    assert [(len(v.files["watch"]), len(v.steps)) for v in read.visits] == [(1, 1), (1, 0)]
    assert [read.design.conditions_of(step) for step in ("rest-1", "arrest-1")] == [["rest"], []]


def test_a_file_belongs_to_the_pattern_that_fits_it_most_closely(tmp_path):
    text = STUDY.replace("/strap", "_ecg").replace("/Watch/*", "") + PEOPLE
    read = study(tmp_path, text, ("P1.csv", "P1_ecg.csv", "P2.csv", "P2_ecg.csv"))
    assert counts(read) == {("P1", ""): [1, 1], ("P2", ""): [1, 1]}


def test_another_reference_can_be_chosen(tmp_path):
    assert study(tmp_path, reference="watch").design.devices == (Device("strap"),)
    with pytest.raises(InputError, match="offsets are against strap"):
        study(tmp_path, STUDY + '[devices.ring]\nfiles = "P1/strap.csv"\noffset = 1', reference="watch")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (STUDY.replace("placement", "placment"), r"\[devices.watch\]: placment is not a key.*Is placement"),
        (STUDY + "epoch = 10", "Put epoch at the top"),
        ('algorithm = "x.py:f"\n' + STUDY, "can name no code"),
        (STUDY + 'algorithms = ["x.py:f"]', "can name no code"),
        (STUDY.replace('reference = "strap"', ""), "reference is missing"),
        (STUDY.replace('= "strap"', '= "polar"'), "'polar', but the devices are strap, watch"),
        (
            STUDY.replace("/strap.csv", "/rr.csv"),
            r"matches nothing: there is no rr.csv in .*P1, which has Wat",
        ),
        (STUDY.replace("{subject}/strap", "data/{subject}/x"), "there is no data in"),
        (STUDY.replace("{subject}/strap", "{person}/strap"), "has {person}"),
        (STUDY.replace("{subject}/strap", "{subject}*/strap"), "where a name ends"),
        (STUDY + 'offset = "soon"', "offset"),
        (STUDY + 'offset = 1\nalign = "none"', "both offset and align"),
        (STUDY + 'read = ["hr"]', "KEY=VALUE"),
        (STUDY + 'read = ["x=pulse"]', "a column can be"),
        (STUDY + 'timezone = "Mars"', "no such zone"),
        (STUDY.replace("devices.watch", "devices.operator"), "name is taken"),
        (STUDY + '[steps]\nfile = "P1/strap.csv"\nclock = "phone"', r"\[steps\]: clock is 'phone'"),
        (STUDY + '[conditions]\nrest = ["a"]', r"no \[steps\]"),
        (STUDY + PEOPLE.replace('"skin"', '"sex"'), "one column named sex. Its columns are: id, skin"),
    ],
)
def test_a_mistake_is_told_with_its_place(tmp_path, text, said):
    with pytest.raises(InputError, match=f"study.toml: .*{said}"):
        study(tmp_path, text)


@pytest.mark.parametrize(
    ("people", "said"), [("id,skin\nP1,a\n", "files of P2, but no such"), ("id,skin\nP1,a\nP01,b\n", "twice")]
)
def test_everyone_is_in_the_table_once(tmp_path, people, said):
    with pytest.raises(InputError, match=said):
        study(tmp_path, STUDY + PEOPLE, people=people)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_of_participants_as_people_save_it(tmp_path, separator, encoding):
    rows = [
        "Our people",
        "",
        "ID | Sex|Note",
        'P1|Female|"tall, née X"',
        "||",
        "P2|female",
        "P3|n/a|",
        "Total|3",
    ]
    (path := tmp_path / "people.csv").write_bytes("\r\n".join(rows).replace("|", separator).encode(encoding))
    assert read_participants(path, "id", ["sex"]) == {
        "P1": {"sex": "Female", "Note": "tall, née X"},
        "P2": {"sex": "Female", "Note": ""},
        "P3": {"sex": "", "Note": ""},
    }

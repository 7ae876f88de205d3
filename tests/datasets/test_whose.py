import numpy as np
import pytest

from stream_eval.errors import InputError
from stream_eval.events import Notice
from stream_eval.formats.base import condensed
from tests.formats.reading import T0, heartbeat, lines, read, saved


def rates(start, header="time,hr,user", whose=11, first=60, count=5):
    return lines(header, [(start + i, first + i % 9, whose) for i in range(count)])


@pytest.mark.parametrize(
    ("column", "second", "refused"),
    [
        ("user", "watch-data/b.csv", "two people"),
        ("user", "strap-data/b.csv", "two people"),
        ("device", "watch-data/b.csv", "two sensors"),
        ("device", "strap-data/b.csv", ""),
    ],
)
def test_files_of_two_people_or_sensors_are_not_one_run(tmp_path, column, second, refused):
    saved(tmp_path, rates(T0, f"time,hr,{column}", 11), "watch-data/a.csv")
    saved(tmp_path, rates(T0 + 9, f"time,hr,{column}", 12), second)
    if refused:
        with pytest.raises(InputError, match=f"{refused}.*'1.' and '1.'.*--read {column}=ignore"):
            read(tmp_path)
    got = read(tmp_path, {column: "ignore"} if refused else {})
    assert sum(len(each.t) for each in got.streams.values()) == 10


def test_a_second_person_is_found_far_into_a_file(tmp_path):
    text = rates(T0, count=20_000) + rates(T0 + 20_000, "", 12)
    with pytest.raises(InputError, match="several people"):
        read(saved(tmp_path, text))


def test_files_with_one_start_are_copies_or_two_recordings(tmp_path):
    saved(tmp_path, rates(T0), "run1.csv")
    saved(tmp_path, rates(T0, count=8), "run2.csv")
    assert len(read(tmp_path)["hr"].t) == 8
    saved(tmp_path, rates(T0, first=70), "run2.csv")
    with pytest.raises(InputError, match="same time with different samples"):
        read(tmp_path)


def test_renamed_files_of_two_polar_sensors(tmp_path):
    stamps = [f"2025-03-15T00:53:20.{i:03}" for i in range(0, 100, 10)]
    saved(tmp_path, lines("Phone timestamp;ecg [uV]", [(t, 1) for t in stamps], ";"), "a.txt")
    saved(tmp_path, lines("Phone timestamp;channel 0;ambient", [(t, 1, 2) for t in stamps], ";"), "b.txt")
    with pytest.raises(InputError, match=r"two sensors.*chest strap.*armband"):
        read(tmp_path)


def test_a_rate_beside_a_pulse_and_an_ecg_belongs_to_neither(tmp_path):
    rows = [(i / 250, np.sin(i / 30), v, 75) for i, v in enumerate(heartbeat(2))]
    path = saved(tmp_path, lines("time,ppg,ecg,hr", rows))
    with pytest.raises(InputError, match="hr_from=pulse"):
        read(path, any_device=False)
    assert "data/hr" in read(path, {"hr_from": "pulse"}, any_device=False).streams
    assert "ecg/hr" in read(path, {"hr_from": "ecg"}, any_device=False).streams
    assert "hr" not in read(path, {"hr": "ignore"}, any_device=False).signals


def test_a_name_does_not_make_a_dataset_simulated(tmp_path):
    assert not read(saved(tmp_path, rates(T0), "simulated-apnea.csv")).dataset.info.simulated


def test_a_stream_that_ends_up_empty_is_a_warning(tmp_path):
    got = read(saved(tmp_path, lines("time,hr,rr", [(T0 + i, 60, 0) for i in range(5)])))
    assert "no usable samples of ibi" in got.notices


def test_notices_of_one_kind_come_once():
    texts = [f"day {i}.csv: left out {i * 999:,} row(s)." for i in (1, 2, 3)] + ["day 4.csv: it is empty."]
    assert [each.text for each in condensed(Notice(text, code="c") for text in texts)] == [
        "day 1.csv: left out 999 row(s). The same goes for 2 more.",
        "day 4.csv: it is empty.",
    ]

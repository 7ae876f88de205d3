"""FIT, Garmin Connect, Fitbit and Apple Health."""

import json
import zipfile

import numpy as np
import pytest

from stream_eval.errors import InputError
from tests.formats.devices.exports import FIT_EPOCH, activity, apple_health, fit, fitbit, records
from tests.formats.reading import T0, lines, read, saved

DAY_S = 86_400
NOW = int(T0) - FIT_EPOCH
STRAP = lines("time,hr", [(T0 + i, 60 + i % 7) for i in range(601)])


@pytest.mark.parametrize("every_s", [1, 5])
def test_fit_intervals_are_put_at_their_beats_through_losses(tmp_path, every_s):
    beats = 0.3 + np.cumsum(np.random.default_rng(1).uniform(0.45, 0.6, 700))
    received = np.ones(700, bool)
    received[[200, *range(400, 440)]] = False
    found = read(saved(tmp_path, fit(activity(beats, received, 375, every_s)), "a.fit"))
    assert found.signals == {"hr", "ibi"} and found.dataset.device == "garmin"
    error = found["ibi"].t - T0 - beats[received][1:]
    assert np.mean(np.abs(error) < 0.1) > 0.97
    # Between the losses, each beat follows the last by exactly its interval.
    assert np.sum(np.abs(np.diff(found["ibi"].t) - found["ibi"].v[1:, 0] / 1000) > 1e-4) <= 8


def test_fit_all_day_files_have_short_stamps_that_wrap(tmp_path):
    start = NOW // 2**16 * 2**16 + 2**16 - 90
    rates = [("monitoring", (start + 60 * i) % 2**16, bpm) for i, bpm in enumerate([61, 0, 63, 255, 65])]
    found = read(saved(tmp_path, fit([("monitoring_info", start), *rates, ("spo2_data", NOW, 96)]), "a.FIT"))
    assert (found["hr"].t - FIT_EPOCH - start).tolist() == [0, 60, 120, 240] and found["spo2"].t.tolist() == [
        T0
    ]


def test_fit_cut_short_keeps_what_it_has_and_one_with_no_heart_says_so(tmp_path):
    found = read(saved(tmp_path, fit([("record", NOW + i, 70, 0) for i in range(9)])[:-7], "a.fit"))
    assert len(found["hr"].t) == 8 and "cut short" in found.notices
    with pytest.raises(InputError, match="no heart rate"):
        read(saved(tmp_path, fit([("record", NOW, 255, 0)]), "b.fit"))


def test_a_real_fit_file(data):
    found = read(data / "field/indoor-trainer.fit")
    assert found.signals == {"hr"} and len(found["hr"].t) == 2263 and found["hr"].t[0] == 1_320_238_459


NIGHT = [{"value": value, "startGMT": int(T0 + 120 * i) * 1000} for i, value in enumerate([60, None, 62])]
PAIRS = [[each["startGMT"], each["value"]] for each in NIGHT]
KEYS = ["directLatitude", "directHeartRate", "directTimestamp"]


@pytest.mark.parametrize(
    "document",
    [
        NIGHT,
        {"dailySleepDTO": {}, "sleepStress": [{"value": 9, "startGMT": 1}], "sleepHeartRate": NIGHT},
        {"userProfilePK": 1, "heartRateValues": PAIRS},
        [{"heartRateValues": None}, {"heartRateValues": PAIRS[::-1]}],
        {
            "metricDescriptors": [{"key": key, "metricsIndex": i} for i, key in enumerate(KEYS)],
            "activityDetailMetrics": [{"metrics": [51.5, value, t]} for t, value in PAIRS],
        },
    ],
)
def test_garmin_connect(tmp_path, document):
    found = read(saved(tmp_path, json.dumps(document), "a.json"))
    assert set(found.streams) == {"garmin/hr"}
    assert (found["hr"].t - T0).tolist() == [0, 240] and found["hr"].v[:, 0].tolist() == [60, 62]


def test_a_garmin_list_that_could_be_stress_is_asked_about(tmp_path):
    listed = [{"value": 55, "startGMT": int(T0 + 180 * i) * 1000} for i in range(5)]
    with pytest.raises(InputError, match="--read value=hr"):
        read(saved(tmp_path, json.dumps(listed), "a.json"))
    assert read(tmp_path / "a.json", {"value": "hr"}).signals == {"hr"}


def test_a_fitbit_export_is_in_utc_and_only_its_heart_rates_of_the_run_are_opened(tmp_path):
    folder = "Takeout/Fitbit/Global Export Data"
    saved(tmp_path, fitbit(T0 - 3000 + 10 * np.arange(600)), f"{folder}/heart_rate-2025-03-15.json")
    saved(tmp_path, fitbit([T0])[:-9], f"{folder}/heart_rate-2024-01-01.json")
    saved(tmp_path, STRAP, "Takeout/Fitbit/Your Profile/Profile.csv")
    saved(tmp_path, STRAP, "strap-data/hr.csv")
    found = read(tmp_path, timezone="Asia/Tokyo")
    assert len(found.streams) == 2 and "Not opened" in found.notices
    assert (found["fitbit/hr"].t[[0, -1]] - T0).tolist() == [-30, 630]


def test_fitbits_api_gives_local_times_of_day(tmp_path):
    points = [{"time": "23:59:50", "value": 60}, {"time": "00:00:05", "value": 61}]
    response = {"activities-heart": [{"dateTime": "today"}], "activities-heart-intraday": {"dataset": points}}
    with pytest.raises(InputError, match="--read date="):
        read(saved(tmp_path, json.dumps(response), "a.json"))
    found = read(tmp_path / "a.json", {"date": "2025-03-14"}, timezone="-01:00")
    assert (found["hr"].t - T0).tolist() == [390, 405]


def test_apple_health_is_cut_to_the_other_device_and_names_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr("stream_eval.formats.files.BLOCK_BYTES", 1000)
    body = (
        records(T0 + 300 * np.arange(-3, 6))
        + records([T0 - 400 * DAY_S])
        + records([T0], 55, "RestingHeartRate")
    )
    body += records([T0 + 5], 0.97, "OxygenSaturation") + records([T0], 80, source="Polar Flow")
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("apple_health_export/export.xml", apple_health(body).replace("\n", ""))
        archive.writestr("apple_health_export/workout-routes/route_2025-03-15_1.00am.gpx", "<gpx/>")
        archive.writestr("apple_health_export/electrocardiograms/ecg_2025-03-15.csv", "Name,Anna\n")
        archive.writestr("strap-data/hr.csv", STRAP)
    found = read(tmp_path / "export.zip")
    assert set(found.streams) == {"apple_watch/hr", "apple_watch/spo2", "polar-flow/hr", "strap/hr"}
    assert (found["apple_watch/hr"].t - T0).tolist() == [0, 300, 600] and found["spo2"].v.tolist() == [[97]]
    assert "Anna" not in found.notices and "Not read" not in found.notices


def test_apple_health_tells_the_zone_of_a_device_that_names_none(tmp_path):
    saved(tmp_path, apple_health(records([T0 - 3600, T0, T0 + 3600])), "export.xml")
    saved(tmp_path, "time,hr\n2025-03-15 01:53:20,60\n2025-03-15 01:53:21,61\n", "strap.csv")
    assert read(tmp_path)["apple_watch/hr"].t.tolist() == [T0]


def test_apple_health_alone_or_from_another_time_gives_its_last_month(tmp_path):
    saved(tmp_path, apple_health(records(T0 - DAY_S * np.array([400, 20, 10]))), "export.xml")
    assert len(read(tmp_path)["hr"].t) == 2
    saved(tmp_path, STRAP, "strap.csv")
    assert "has nothing from 2025-03-15 00:52" in read(tmp_path).notices


def test_xml_entities_are_never_expanded_and_a_broken_document_type_does_no_harm(tmp_path):
    secret = saved(tmp_path, "99", "secret.txt")
    laughs = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">\n' for i in range(9))
    declared = f'<!ENTITY e0 "7">\n{laughs}<!ENTITY file SYSTEM "{secret.as_uri()}">\n<!ATTLIST RightEye\n'
    body = records([T0]) + "".join(records([T0 + 1], value) for value in ("&e0;", "&e9;", "&file;"))
    found = read(saved(tmp_path, apple_health(body, declared), "export.xml"))
    assert found["hr"].v.tolist() == [[70]] and "left out 3 record" in found.notices


def test_an_apple_watchs_ecg(tmp_path):
    above = "Recorded Date,2025-03-15 01:53:20 +0100\nSample Rate,512 hertz\n\nLead,Lead I\nUnit,µV\n\n"
    ecg = read(saved(tmp_path, above + "-12.5\n14.25\n", "ecg_2025-03-15.csv"))["apple_watch/ecg"]
    assert (ecg.t - T0).tolist() == [0, 1 / 512] and ecg.v[:, 0].tolist() == [-12.5, 14.25]


def test_polar_flows_intervals(tmp_path):
    found = read(saved(tmp_path, "duration,offline\n800,false\n900,false\n"))
    assert found["polar/ibi"].t.tolist() == [0.8, 1.7]

import numpy as np
import pytest
from scipy.io import savemat

from stream_eval.errors import InputError
from tests.formats.reading import heartbeat, read

ECG = heartbeat(4)
ROWS = np.arange(6.0)[:, None] + ECG
BEATS = np.cumsum([1.0, 0.98, 1.03, 1.01, 0.97])


def opened(folder, variables, answers):
    savemat(folder / "a.mat", variables, do_compression=True)
    return read(folder / "a.mat", answers, any_device=False)


@pytest.mark.parametrize("matrix", [ROWS, ROWS.T], ids=["rows", "columns"])
def test_answers_name_the_rows_of_a_matrix(tmp_path, matrix):
    answers = {"sig1": "ecg", "sig2": "ppg_green", "sig4-6": "acc[g]", "rate": "250"}
    got = opened(tmp_path, {"sig": matrix}, answers)
    assert got.streams.keys() == {"ecg/ecg", "a/ppg_green", "a/acc"} and "no column" not in got.notices
    np.testing.assert_array_equal(got["acc"].v, ROWS[3:].T)
    assert got["acc"].stream.unit == "g" and got["ecg"].t[-1] == 999 / 250


def test_beats_from_an_ecg_are_the_reference_and_the_rest_is_one_device(tmp_path):
    variables = {"wave": ROWS[:3], "motion": ROWS[:3, :500], "timeECG": BEATS, "bpmECG": 60 / BEATS}
    answers = {"wave": "ppg_green", "motion": "acc", "timeECG": "beats", "rate": "50", "motion:rate": "25"}
    got = opened(tmp_path, variables, answers)
    assert (got.dataset.device, got.dataset.references) == ("a", ("ecg",))
    assert got["ecg/beats"].t.tolist() == BEATS.tolist()
    assert (got["a/ppg_green"].t[1], got["a/acc"].t[1]) == (0.02, 0.04)


def test_a_struct_that_names_its_signal_and_its_rate_needs_no_answer(tmp_path):
    got = opened(tmp_path, {"data": {"ecg": ECG, "fs": 250, "who": "text"}}, {})
    np.testing.assert_array_equal(got["ecg"].v[:, 0], ECG)
    assert got["ecg"].t[1] == 0.004


def test_a_variable_of_times_times_the_others(tmp_path):
    got = opened(tmp_path, {"t": 7 + np.arange(1000) / 250, "lead": ECG}, {"lead": "ecg"})
    assert got["ecg"].t[[0, -1]].tolist() == [7, 7 + 999 / 250]


def test_unnamed_variables_are_listed_and_version_7_3_is_named(tmp_path):
    with pytest.raises(InputError, match=r"sig \(6 by 1,000\).*--read sig=SIGNAL"):
        opened(tmp_path, {"sig": ROWS}, {})
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    with pytest.raises(InputError, match=r"version 7\.3.*-v7"):
        read(tmp_path / "a.mat")

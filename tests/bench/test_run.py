import shutil
from pathlib import Path

import mne
import numpy as np
import polars as pl
import pytest
from distributed import LocalCluster
from sklearn.model_selection import cross_validate

from examples.bench import simulate_eeg
from stream_eval.bench import classifiers
from stream_eval.bench.folds import JoinedTrials, split
from stream_eval.bench.run import benchmark
from stream_eval.bench.trials import PARADIGMS, from_epochs
from stream_eval.errors import InputError

SOLVER = Path(simulate_eeg.__file__).with_name("solver.py")
ALL = ("intra-session", "inter-session", "inter-subject")


def figures(report):
    return [{name: value for name, value in row.items() if name != "time_s"} for row in report.rows]


def epochs_of(seed, n=60, size=0.9):
    """Simulated evoked responses, in volts."""
    random = np.random.default_rng(seed)
    codes = random.permutation(np.arange(n) % 3 == 0) + 1
    x = random.normal(size=(n, 3, 16)) + size * (codes == 2)[:, None, None] * np.hanning(16) * [[2], [1], [0]]
    events = np.c_[np.arange(n) * 100, np.zeros(n, int), codes]
    info = mne.create_info(["Cz", "Pz", "Oz"], 20, "eeg")
    return mne.EpochsArray(x * 1e-6, info, events, event_id={"NonTarget": 1, "Target": 2}, verbose=False)


def test_every_solver_finds_imagery_and_dummy_does_not(imagery, left_right):
    report = benchmark(imagery, evaluations=["inter-subject"], **left_right)
    scores = {item["solver"]: item["balanced_accuracy"] for item in report.summary}
    assert scores.pop("dummy") == 0.5
    assert list(scores) == ["lda", "mdm", "csp-lda", "tangent-svm"]
    assert min(scores.values()) > 0.75
    assert report.settings["paradigm"] == "left-right"


@pytest.mark.parametrize("evaluation", ["intra-session", "inter-session"])
def test_figures_are_scikit_learns_on_the_same_folds(evaluation):
    sessions = 1 if evaluation == "intra-session" else 3
    recordings = [each for k in range(sessions) for each in from_epochs(epochs_of(k), 1, k)]
    report = benchmark(recordings, ["*"], evaluations=[evaluation], seed=3, workers=1)
    pool = JoinedTrials(recordings)
    folds = [(fold.train, fold.test) for fold in split(pool, evaluation, pool.y, 5, 3)]
    for item in report.summary:
        estimator = classifiers.build(item["solver"], evoked=True, classes=2)
        scoring = ("balanced_accuracy", "accuracy")
        oracle = cross_validate(
            estimator, pool.x.astype(float), pool.y, cv=folds, scoring=scoring, return_train_score=True
        )
        rows = report.to_polars().filter(solver=item["solver"])
        assert rows["balanced_accuracy"].to_list() == pytest.approx(oracle["test_balanced_accuracy"])
        assert rows["test_accuracy"].to_list() == pytest.approx(oracle["test_accuracy"])
        assert rows["train_accuracy"].to_list() == pytest.approx(oracle["train_accuracy"])
        assert item["balanced_accuracy"] == pytest.approx(oracle["test_balanced_accuracy"].mean())
        assert (item["balanced_accuracy"] > item["chance_high"]) == (item["solver"] != "dummy")


def test_shuffled_labels_score_at_chance(imagery, left_right):
    (item,) = benchmark(imagery, ["lda"], shuffle_labels=True, repetitions=5, **left_right).summary
    assert item["chance_low"] < item["balanced_accuracy"] < item["chance_high"] < 0.6
    assert item["rows"] == 4 * 5 * 5


def test_real_p300_is_found_unless_shuffled(data):
    real, shuffled = (
        benchmark(data / "p300", ["lda"], datasets=["sub-01"], shuffle_labels=flag, workers=1).summary[0]
        for flag in (False, True)
    )
    assert (
        shuffled["chance_low"]
        < shuffled["balanced_accuracy"]
        < real["chance_high"]
        < real["balanced_accuracy"]
    )


def test_the_seed_decides_the_folds(imagery, left_right):
    def run(**options):
        report = benchmark(imagery, ["LDA"], datasets=["SUB-01*ses-02"], **left_right, **options)
        return [(row["n_train"], row["balanced_accuracy"], row["train_accuracy"]) for row in report.rows]

    assert run(repetitions=2) == run(seed=0) + run(seed=1)
    assert run(seed=0) != run(seed=1)


def test_one_process_joblib_and_dask_give_the_same_rows(imagery, left_right, cluster_can_start):
    def run(**options):
        return figures(
            benchmark(imagery, ["lda", f"{SOLVER}:logistic"], evaluations=ALL, **left_right | options)
        )

    alone = run()
    assert not [row["error"] for row in alone if row["error"]]
    assert run(workers=2) == alone
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        assert run(scheduler=cluster.scheduler_address) == alone


def test_bad_datasets_fail_only_their_own_rows(imagery, left_right, tmp_path):
    folder = shutil.copytree(imagery, tmp_path / "data")
    for subject in (3, 4, 5):
        (folder / f"sub-0{subject}").mkdir()
    (folder / "sub-03" / "broken.zip").write_bytes(b"PK\x03\x04")
    simulate_eeg.imagery(1, 10).drop("AF7").write_csv(folder / "sub-04" / "muse.csv")
    simulate_eeg.imagery(2, 10).with_columns(pl.col("Marker0") * 7).write_csv(folder / "sub-05" / "muse.csv")
    shutil.copy(next(imagery.rglob("*.zip")), folder / "nobody.zip")
    clean, mixed = (
        benchmark(each, ["lda"], evaluations=["inter-subject"], **left_right) for each in (imagery, folder)
    )
    assert [row for row in figures(mixed) if not row["error"]] == figures(clean)
    errors = {row["dataset"]: row["error"] for row in mixed.rows if row["error"]}
    assert errors.keys() == {"sub-03/broken.zip", "sub-04", "sub-05", "nobody.zip"}
    assert "--channels" in errors["sub-04"]
    assert "14, 7" in errors["sub-05"]
    assert "subject is not known" in errors["nobody.zip"]


def test_a_recording_copied_to_another_subject_never_trains_its_twin(imagery, left_right, tmp_path):
    for subject in "12":
        shutil.copytree(imagery / "sub-01" / "ses-01", tmp_path / f"sub-{subject}")
    report = benchmark(tmp_path, ["lda"], evaluations=["inter-subject"], **left_right)
    assert ["copied recordings" in row["error"] for row in report.rows] == [True, True]


def test_column_order_and_gaps_do_no_harm(left_right, tmp_path):
    def run(name, change):
        for subject in (1, 2):
            (folder := tmp_path / name / f"sub-{subject}").mkdir(parents=True)
            table = simulate_eeg.imagery(subject, 20)
            (change(table) if subject == 2 else table).write_csv(folder / "muse.csv")
        return benchmark(tmp_path / name, ["lda"], evaluations=["inter-subject"], **left_right)

    reordered = run(
        "reordered", lambda table: table.select("timestamps", "TP10", "AF8", "AF7", "TP9", "Marker0")
    )
    assert figures(reordered) == figures(run("plain", lambda table: table))
    holed = run("holed", lambda table: pl.concat([table[:800], table[900:]]))
    assert [row["n_test"] for row in holed.rows] == [20, 19]
    assert any("1 of 20 trials" in notice.text for notice in holed.notices)


def test_an_interrupted_run_resumes_but_never_with_stale_rows(imagery, left_right, tmp_path):
    folder = shutil.copytree(imagery / "sub-01", tmp_path / "sub-01")
    solver = Path(shutil.copy(SOLVER, tmp_path))

    def run(**options):
        return benchmark(folder, [f"{solver}:logistic"], **left_right | {"out": tmp_path / "out"} | options)

    def interrupt(stage, done, total):
        if (stage, done) == ("intra-session", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(progress=interrupt)
    resumed = run()
    assert (resumed.reused, figures(resumed)) == (3, figures(run(out=None)))
    assert [run(**change).reused for change in ({}, {"band_hz": (8, 30)}, {"seed": 1})] == [10, 0, 0]
    shutil.copy(next((imagery / "sub-02").rglob("*.zip")), folder / "ses-02")
    assert run().reused == 5
    solver.write_text(solver.read_text().replace("np.log(trials.var(axis=2))", "trials.max(axis=2)"))
    changed = run()
    assert changed.reused == 0
    assert figures(changed)[:5] != figures(resumed)[:5]


def test_epochs_of_many_subjects_with_their_own_labels():
    epochs = mne.concatenate_epochs([epochs_of(1), epochs_of(2)], verbose=False)
    labels = np.where(epochs.events[:, 2] == 2, "rare", "common")
    recordings = from_epochs(epochs, np.repeat([7, 8], 60), "0train", labels=labels)
    rows = benchmark(recordings, ["lda"], evaluations=["inter-subject"], workers=1).rows
    assert [(row["subject"], row["n_test"], row["classes"]) for row in rows] == [
        ("7", 60, "common, rare"),
        ("8", 60, "common, rare"),
    ]
    with pytest.raises(InputError, match="120 epochs"):
        from_epochs(epochs, [7, 8])


@pytest.mark.parametrize(("marker", "name"), [("Left Hand", "left"), ("770.0", "right"), ("rest", None)])
def test_markers_as_people_spell_them(marker, name):
    assert PARADIGMS["left-right"].class_of(marker) == name

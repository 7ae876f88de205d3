"""A study file from its files to its runs, with and without the cache."""

import shutil

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from stream_eval import InputError, compare, evaluate
from stream_eval.evaluator.channel import Channel
from stream_eval.sources.simulated import Scenario, simulate
from stream_eval.study import example
from stream_eval.study.replaying import Replayer

START = Scenario().start + 86_400  # of P01


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(example, "STEP_S", 40)
        return example.write_example(tmp_path_factory.mktemp("written"), people=2).parent


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "study")


@pytest.fixture
def replays(monkeypatch):
    """The names of the runs that are read and aligned."""
    names, align = [], Replayer.align

    def counted(self, source, *rest):
        names.append(source.info.dataset if hasattr(source, "info") else source.name)
        return align(self, source, *rest)

    monkeypatch.setattr(Replayer, "align", counted)
    return names


def change(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def runs(source, **options):
    return {run.name: run for run in compare(source, workers=1, **options).runs}


def stored(found):
    return msgspec.json.decode(msgspec.json.encode([replace(run, recalled=False) for run in found.values()]))


def step_starts(run):
    return [step.start - START for step in run.outputs[0].steps]


@pytest.mark.parametrize(("clock", "shift_s"), [("watch", 0), ("strap", -example.PHONE_AHEAD_S)])
def test_steps_reach_each_device_from_the_named_clock(folder, clock, shift_s):
    change(folder / "study.toml", 'clock = "watch"', f'clock = "{clock}"')
    ring = np.loadtxt(folder / "P01/ring.csv", delimiter=",", skiprows=1) + np.array([3600, 0])
    np.savetxt(folder / "P01/ring.csv", ring, "%.3f", ",", header="time,ibi [ms]", comments="")
    found, logged = runs(folder), np.array([8, 48, 88, 128])
    assert step_starts(found["P01/watch"]) == pytest.approx(logged + shift_s)
    # The ring's clock is found from its pulses, which come about 0.2 s after the beats.
    assert step_starts(found["P01/ring"]) == pytest.approx(logged + shift_s + 3600.2, abs=0.1)


def test_relative_steps_count_from_the_start_of_the_named_clock(folder):
    (folder / "P01/steps.csv").write_text("label,start,end\nSit,10,70\nwalk,70,130\n")
    found = runs(folder)
    assert step_starts(found["P01/watch"]) == pytest.approx([18, 78])  # its first reading is 8 s in
    assert step_starts(found["P01/ring"]) == pytest.approx([18.2, 78.2], abs=0.1)


def test_what_is_missing_is_a_row_and_harms_no_other_device(folder):
    whole = runs(folder)
    (folder / "P01/watch.csv").write_text("")
    shutil.copytree(folder / "P02", folder / "P03")
    (folder / "P02/ring.csv").unlink()
    (folder / "P03/steps.csv").unlink()
    change(folder / "participants.csv", "P02", "P03,1,a\nP04,1,a\nP02")
    study = compare(folder / "study.toml", workers=1)
    found = {run.name: run for run in study.runs}
    said = {name: run.left_out for name, run in found.items() if run.left_out}
    assert said.keys() == {"P01/watch", "P02/ring", "P03/ring", "P03/watch", "P04/ring", "P04/watch"}
    assert "P01/watch.csv is empty" in said["P01/watch"] and "ring has no file" in said["P02/ring"]
    assert "no files of steps" in said["P03/ring"] and "strap has no file" in said["P04/watch"]
    assert (found["P04/watch"].info.subject, found["P04/watch"].device) == ("P04", "watch")
    assert all(stored({0: found[name]}) == stored({0: whole[name]}) for name in ("P01/ring", "P02/watch"))
    assert any("left out" in each for each in study.unmet)


def test_a_device_is_not_scored_against_its_own_samples(folder):
    change(folder / "study.toml", "/ring.csv", "/s*p.csv")
    assert "the same samples from P01/strap.csv" in runs(folder)["P01/ring"].left_out


@pytest.mark.parametrize(
    ("options", "said"),
    [({"epoch_s": 0.1}, "^--epoch"), ({"subjects": ["a"]}, "--subject"), ({"device": "x"}, "ring, watch")],
)
def test_a_wrong_option_is_told_before_any_work(folder, replays, options, said):
    with pytest.raises(InputError, match=said):
        runs(folder, **options)
    assert not replays


def test_a_reference_is_read_once_and_gives_each_device_what_replay_does(tmp_path, monkeypatch):
    made = simulate(Scenario(duration_s=90, other_sensors=False, labels=False))
    streams = {each.stream.signal: each for each in (*made.device, made.reference[0])}
    for signal in ("ecg", "ibi", "ppg_green"):
        table = np.c_[streams[signal].t, streams[signal].v]
        np.savetxt(tmp_path / f"{signal}.csv", table, "%.4f", ",", header=f"time,{signal}", comments="")
    sections = [f'[devices.{name}]\nfiles = "{name}.csv"' for name in ("ecg", "ibi", "ppg_green")]
    (tmp_path / "s.toml").write_text("\n".join(['reference = "ecg"', *sections]))
    pushed, push = [], Channel.push
    monkeypatch.setattr(Channel, "push", lambda self, chunk: pushed.append(chunk) or push(self, chunk))
    found = runs(tmp_path / "s.toml")
    assert sum(len(each.t) for each in pushed if each.stream.signal == "ecg") == len(streams["ecg"].t)
    for name in ("ibi", "ppg_green"):
        (alone,) = evaluate(tmp_path, device=name, reference="ecg").pairings
        assert {each.kind.quantity: each.score for each in found[f"s/{name}"].outputs} == alone.scores


def test_the_cache_gives_what_a_fresh_run_does_and_is_never_stale(folder, replays, tmp_path):
    def again(**options):
        replays.clear()
        found = runs(folder, cache=tmp_path / "out", **options)
        redone = list(replays)
        assert stored(found) == stored(runs(folder, **options))
        return redone, [name for name, run in found.items() if run.recalled]

    assert len(again()[0]) == 4 and not (tmp_path / "out").exists()
    change(folder / "study.toml", '"rest-*"', '"rest-1"')
    change(folder / "participants.csv", "IV-VI", "V")
    assert again() == ([], ["P01/ring", "P01/watch", "P02/ring", "P02/watch"])
    change(folder / "P02/steps.csv", "walk", "stroll")
    assert again(epoch_s=10, hrv_window_s=20, hrv_cleaning=False) == ([], [])
    change(folder / "P01/watch.csv", "0,8", "0,9")
    change(folder / "P02/strap.csv", "0,8", "0,9")
    assert again()[0] == ["P01/watch", "P02/ring", "P02/watch"]
    change(folder / "study.toml", "offset = 4.2", "offset = 4.3")
    assert again()[0] == ["P01/watch", "P02/watch"]
    for file in (tmp_path / "out.cache").glob("?" * 64):
        file.write_bytes(file.read_bytes()[:-9] + bytes(9) + b"x")
    assert len(again()[0]) == 4


def test_an_interrupted_study_resumes(folder, replays, tmp_path):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runs(folder, cache=tmp_path / "out", progress=interrupt)
    assert len(runs(folder, cache=tmp_path / "out")) == len(replays) == 4


def test_a_dataset_is_cut_again_from_the_cache_for_every_quantity(tmp_path, replays):
    path = tmp_path / "sit_v1.0.0_cyton.zip"
    simulate(Scenario(duration_s=100, skin_reference=True)).write(path)
    runs(path, cache=tmp_path / "out")
    (run,) = runs(path, cache=tmp_path / "out", epoch_s=10).values()
    assert len(replays) == 1
    assert {each.kind.quantity: each.score for each in run.outputs if each.headline} == (
        evaluate(path, epoch_s=10).pairings[0].scores
    )


def test_two_devices_can_share_a_matlab_file(tmp_path):
    from scipy.io import savemat

    made = simulate(Scenario(duration_s=90, other_sensors=False))
    pulse = next(each for each in made.device if each.stream.signal == "ppg_green")
    savemat(tmp_path / "S_1.mat", {"sig": pulse.v.T, "timeECG": made.truth.beats - pulse.t[0] + 3})
    (tmp_path / "study.toml").write_text(
        'reference = "holter"\n[devices.holter]\nfiles = "S_{subject}.mat"\nread = "timeECG=beats"\n'
        '[devices.wrist]\nfiles = "S_{subject}.mat"\nread = ["sig=ppg_green", "rate=25"]\n'
    )
    study = compare(tmp_path, workers=1)
    assert study.pool("hr").mean < 2
    assert study.runs[0].references["holter"].alignment.offset_s == pytest.approx(2.8, abs=0.1)


def test_each_subjects_predictions_are_scored_and_watched_by_the_cache(folder, tmp_path):
    def bias():
        options = {"predictions": {"mine": "{name}/mine.csv"}, "device": "watch", "cache": tmp_path / "out"}
        return compare(folder, workers=1, **options).pool("hr", scored="mine").bias

    def predict(plus):
        for person in folder.glob("P[0-9]*"):
            rates = np.loadtxt(person / "watch.csv", delimiter=",", skiprows=1) + np.array([0, plus])
            np.savetxt(person / "mine.csv", rates, "%.0f", ",", header="time,hr", comments="")

    predict(0)
    before = bias()
    predict(10)
    assert bias() == pytest.approx(before + 10)


def test_a_cluster_gives_the_same_runs_and_fills_the_cache(folder, tmp_path, replays, cluster_can_start):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        found = runs(folder, scheduler=cluster.scheduler_address, cache=tmp_path / "out")
    replays.clear()
    runs(folder, cache=tmp_path / "out", epoch_s=10)
    assert not replays and stored(found) == stored(runs(folder))


def test_of_a_log_that_serves_everyone_only_each_persons_time_is_read(folder, monkeypatch):
    times = np.arange(START - 3600, START + 2 * 86_400, 5).astype("datetime64[s]").tolist()
    log = [{"dateTime": f"{t:%m/%d/%y %H:%M:%S}", "value": {"bpm": 70, "confidence": 2}} for t in times]
    (folder / "heart_rate-2025-06-16.json").write_bytes(msgspec.json.encode(log))
    change(folder / "study.toml", "{subject}/watch.csv", "heart_rate-*.json")
    lengths, study_run = [], Replayer.study_run

    def measured(self, name, aligned):
        lengths.append(np.ptp(aligned.pairings[0].recorded))
        return study_run(self, name, aligned)

    monkeypatch.setattr(Replayer, "study_run", measured)
    assert [run.outputs[0].score.coverage for run in runs(folder, device="watch").values()] == [1, 1]
    assert lengths == pytest.approx([240, 240], abs=15)  # the strap's time, and a margin at each end

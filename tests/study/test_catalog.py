from stream_eval.study import catalog


def names(folder, files, **options):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"pairings": []}' if "stored" in name else "")
    return [entry.name for entry in catalog.find(folder, **options)]


def test_each_dataset_is_found_once(tmp_path):
    files = (
        "participants.csv",
        "sub-a/ses-1/x.zip",
        "sub-a/ses-1/x/muse-data/muse.csv",
        "sub-b/ses-2/unpacked/muse-data/muse.csv",
        "sub-d/sit_v1.0.0_polar/emotibit/EmotiBit.csv",
        "sub-d/sit_v1.0.0_polar/polar/rr.txt",
        "xdf/1.xdf",
        "xdf/2.xdf",
        "loose/sub-c_ses-3.ZIP",
        "__MACOSX/x.zip",
        "bench/rows-1.csv",
        "bench/summary-1.json",
        f"bench.cache/{catalog.CACHE_TAG}",
        "results/pools.csv",
        f"results/{catalog.STUDY_FILE}",
        "report/result.json",
        "report/epochs.csv",
    )
    assert names(tmp_path, files) == [
        "loose/sub-c_ses-3.ZIP",
        "sub-a/ses-1/x.zip",
        "sub-b/ses-2/unpacked",
        "sub-d/sit_v1.0.0_polar",
        "xdf/1.xdf",
        "xdf/2.xdf",
    ]


def test_results_are_told_from_other_json(tmp_path):
    files = ("dataset_description.json", "stored.json", "report/result.json", "report/epochs.csv", "a.zip")
    assert names(tmp_path, files, results=True) == ["a.zip", "report/result.json", "stored.json"]


def test_a_persons_folder_with_nothing_readable_is_a_run(tmp_path):
    files = (
        "P01/a.zip",
        "P02/notes.docx",
        "photos/a.png",
        "named/ann/a.zip",
        "named/bo/a.pdf",
        "named/docs/a",
    )
    (tmp_path / "P03").mkdir()
    assert names(tmp_path / "named", [f"../{name}" for name in files]) == ["ann/a.zip", "bo"]
    (tmp_path / "named").rename(tmp_path / ".named")
    assert names(tmp_path, ()) == ["P01/a.zip", "P02", "P03"]


def test_a_record_is_read_with_the_files_that_its_header_names(tmp_path):
    files = {"r.hea": "r/1 1 360\npart 10\n", "part.hea": "part 1 360\nx.dat 16\n", "x.dat": "", "r.atr": ""}
    for name, text in (files | {"other.dat": ""}).items():
        (tmp_path / name).write_text(text)
    assert {file.name for file in catalog.files_read_with(tmp_path / "r.hea")} == files.keys()

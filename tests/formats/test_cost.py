import subprocess
import sys

import numpy as np

from stream_eval import evaluate
from tests.formats.reading import T0, lines, saved


def test_a_plain_table_loads_no_maker_s_reader(tmp_path):
    script = (
        "import sys, pathlib; from stream_eval.datasets.open import open_dataset;"
        "open_dataset(pathlib.Path(sys.argv[1])); print([m for m in sys.modules if 'formats.devices.' in m])"
    )
    path = saved(tmp_path, "time,hr\n0,60\n1,61\n")
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == "[]"


def test_time_far_from_the_chosen_span_is_not_worked_through(tmp_path):
    t = np.arange(0, 20_000, 5)
    for name, error in (("watch", 1), ("strap", 0)):
        saved(tmp_path, lines("time,hr", zip(T0 + t, 60 + t % 7 + error, strict=True)), f"{name}.csv")
    (pairing,) = evaluate(tmp_path, device="watch", align="none", from_s=9000, to_s=9300).pairings
    assert (pairing.scores["hr"].n, pairing.live_scores["hr"].n, pairing.scores["hr"].mae) == (60, 60, 1)
    assert len(pairing.alignment.track) < 200

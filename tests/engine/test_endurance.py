import numpy as np
import pytest

from benchmarks.endurance import endure


def test_over_bad_links_every_sample_is_recorded_or_counted_as_lost(tmp_path):
    scenario, result, accounts = endure(tmp_path, hours=2, hour_s=250)

    for name, account in accounts.items():
        assert account.dropped and account.balances, (name, account)
        if name.startswith("cyton"):  # its messages are recorded however late they come
            assert account.recorded == account.sent - account.dropped
        elif account.regular:  # a gap's length tells exactly how many samples it held
            assert account.unaccounted == 0
    said = " ".join(notice.text for notice in result.notices)
    for fault in ("restarted", "emotibit was silent", "cyton was silent", "Repeated messages"):
        assert fault in said
    [pairing] = result.pairings
    t, offset_s = np.array(pairing.alignment.model).T
    assert offset_s == pytest.approx(scenario.offset_after(t - scenario.start), abs=0.02)
    assert pairing.scores["hr"].coverage > 0.5

import os
from functools import partial

import numpy as np
import pytest
from distributed import LocalCluster

from stream_eval.study.workers import DIED, Failure, Workers


@pytest.mark.parametrize("count", [1, 2])
def test_a_worker_that_dies_fails_its_own_job_only(count):
    work = [partial(abs, -k) for k in range(8)]
    work[2], work[6] = partial(os._exit, 3), partial(int, "x")
    outcomes = list(Workers(count).each("", work, isolate=True))
    found = dict(outcomes)
    assert (len(outcomes), found.pop(2)) == (8, Failure(DIED))
    assert "ValueError" in found.pop(6).message
    assert found == {k: k for k in (0, 1, 3, 4, 5, 7)}


def test_on_a_cluster_too(cluster_can_start):
    work = [partial(np.sum, np.arange(4)), partial(os._exit, 3), partial(os.getpid)]
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(
        n_workers=1, threads_per_worker=1, scheduler_kwargs={"allowed_failures": 0}, **local
    ) as cluster:
        found = dict(Workers(scheduler=cluster.scheduler_address).each("", work))
    assert (found[0], found[1]) == (6, Failure(DIED))
    assert isinstance(found[2], int) and found[2] != os.getpid()

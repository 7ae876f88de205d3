"""What holds for any study: its exported table gives its figures, and no source changes another's."""

import io

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import asdict
from scipy import stats

from stream_eval import compare
from stream_eval.study.report import export
from tests.study import made
from tests.study.test_agreement import pingouins_icc

LABELS = ["sit", "walk", "", "sit"]


def random_runs(seed, algorithms):
    """Devices and references fail for stretches, some clocks are unconfirmed, and people come again."""
    runs = []
    for k in range(9):
        rng = np.random.default_rng([seed, k])
        n, lost = 4 * rng.integers(6, 12), rng.integers(0, 50, (4, 2))
        reference = rng.normal(rng.normal(80, 10), 8, n)
        values = reference + rng.normal(rng.normal(0, 3, (4, 1)), [[0], [2], [3], [4]], (4, n))
        values[0] = reference
        for row, (start, length) in zip(values, lost, strict=True):
            row[start * (rng.random() < 0.7) :][: length * (rng.random() < 0.5)] = np.nan
        hr = {
            "withheld": "never aligned" if rng.random() < 0.2 else None,
            "convention": str(rng.choice(["beats", "clock"])),
        }
        given = {"a": values[2], "b": values[3] if k % 4 else None}
        own = {name: given[name] for name in algorithms}
        runs.append(made.result(values[1], values[0], f"s{rng.integers(6)}", hr, LABELS, own))
    return runs


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("seed", range(4))
def test_every_pooled_figure_can_be_recomputed_from_the_exported_table(seed):
    study = compare(random_runs(seed, "ab"))
    table = pd.read_csv(io.BytesIO(export.epochs_csv(study)))
    table["error"], table["length"] = table.device_value - table.reference_value, table.end - table.t
    table["size"], table["percent"] = table.error.abs(), 100 * (table.error / table.reference_value).abs()
    assert len(study.pools) == 9
    for pool in study.pools:
        rows = table[table.pooled & (table.scored == pool.kind.scored)]
        rows = rows[rows.step == pool.step] if pool.step else rows
        rows = rows[rows.groupby("run").reference_s.transform("sum") > 0]
        runs, people = (rows.groupby(key).sum(numeric_only=True) for key in ("run", "subject"))
        doubted = (runs.reference_s < 0.7 * runs.length) | (runs.unconfirmed > 0)
        assert (pool.runs, pool.subjects, pool.left_out + pool.apart) == (
            len(runs),
            len(people),
            9 - len(runs),
        )
        assert (pool.withheld, pool.unconfirmed) == (doubted.sum(), (runs.unconfirmed > 0).sum())
        assert pool.no_pass == (runs.answered_s < 0.9 * runs.reference_s).sum()
        assert pool.availability == pytest.approx((people.answered_s / people.reference_s).mean())
        assert pool.figures["coverage"] == pytest.approx((people.scored_s / people.length).mean())

        pairs = rows.dropna(subset="error")
        means = pairs.groupby("subject")[["size", "percent", "error"]].mean()
        low, high = stats.ttest_1samp(means["size"], 0).confidence_interval()
        assert (pool.answering, pool.n) == (len(means), len(pairs))
        assert (pool.mean, pool.mape, *pool.ci) == pytest.approx(
            (means["size"].mean(), means.percent.mean(), max(low, 0), high)
        )
        assert pool.confirmed_mean == pytest.approx(
            pairs[~pairs.unconfirmed].groupby("subject")["size"].mean().mean()
        )
        assert (pool.bias, pool.device_mean) == pytest.approx((pairs.error.mean(), pairs.device_value.mean()))
        groups = [own.to_numpy() for _, own in pairs.groupby("subject").error]
        sizes = np.array(list(map(len, groups)))
        within = sum(len(own) * own.var() for own in groups) / (sizes.sum() - len(sizes))
        divisor = (sizes.sum() ** 2 - sizes @ sizes) / ((len(sizes) - 1) * sizes.sum())
        between = within * max(stats.f_oneway(*groups).statistic - 1, 0) / divisor
        assert pool.limits[1] == pytest.approx(pool.bias + 1.959964 * np.sqrt(within + between))
        if pool is study.pools[0]:
            assert pool.icc == pytest.approx(
                pingouins_icc(pairs.device_value.to_numpy(), pairs.reference_value.to_numpy())
            )


@pytest.mark.parametrize("seed", range(8))
def test_adding_a_source_changes_no_figure_or_count_of_another(seed):
    def figures(algorithms, scored):
        study = compare(random_runs(seed, algorithms))
        pools = [pool for pool in (*study.pools, *study.step_figures) if pool.kind.scored == scored]
        changes = [each for each in study.changes if each.kind.scored == scored]
        return [asdict(pool) | {"headline": None} for pool in pools], changes

    assert figures("", "device")[0] and figures("", "device") == figures("a", "device") == figures(
        "ba", "device"
    )
    assert figures("a", "a") == figures("ba", "a") and figures("b", "b") == figures("ab", "b")

"""How often the stated 95% interval holds the true offset, over simulated runs.

python benchmarks/uncertainty.py [RUNS]
"""

import sys
from collections import defaultdict

import numpy as np

import stream_eval
from stream_eval.sources.simulated import Scenario, simulate

EVIDENCE = {
    "taps": {},
    "raw pulse": {"motion": False, "taps": "none"},
    "reported beats": {"motion": False, "taps": "none", "pulse": False},
}


def one(seed, evidence):
    rng = np.random.default_rng(seed)
    scenario = Scenario(
        seed=5000 + seed,
        duration_s=rng.uniform(90, 480),
        offset_s=rng.uniform(-25, 25),
        drift_ppm=rng.normal(0, 150),
        heart_rate_bpm=rng.uniform(55, 100),
        variability=rng.uniform(0.5, 1.5),
        noise=rng.uniform(0.5, 3),
        jitter_s=rng.uniform(0, 0.01),
        device_loss=rng.choice([0, 0.02]),
        other_sensors=False,
        labels=False,
        **evidence,
    )
    simulation = simulate(scenario)
    truth, found = simulation.truth, stream_eval.evaluate(simulation.dataset()).pairings[0].alignment
    if found.offset_s is None:
        return [np.nan] * 3
    delay_s = {"motion": 0, "pulse": truth.pulse_delay_s, "beats": truth.reported_delay_s}[found.basis]
    first = next((entry.t for entry in found.track if entry.offset_s is not None), np.nan)
    return [abs(found.offset_s - scenario.offset_s + delay_s), found.uncertainty_s, first - scenario.start]


def main(runs=300):
    rows = defaultdict(list)
    for seed in range(int(runs)):
        name = list(EVIDENCE)[seed % len(EVIDENCE)]
        rows[name].append(one(seed, EVIDENCE[name]))
    rows["all"] = [row for each in rows.values() for row in each]
    print("| Evidence | Locked | Interval holds | Median error | Median stated | Median first lock |")
    print("|---|---|---|---|---|---|")
    for name, each in rows.items():
        error, stated, first = np.array([row for row in each if np.isfinite(row[0])]).T
        print(
            f"| {name} | {len(error)} of {len(each)} | {np.mean(error <= stated):.1%} "
            f"| {np.median(error) * 1e3:.1f} ms | ±{np.median(stated) * 1e3:.0f} ms "
            f"| {np.nanmedian(first):.0f} s |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

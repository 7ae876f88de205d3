"""Results made from pairs of values, for the tests of a study. The evaluator's own scorers score them."""

from dataclasses import replace as with_fields

import numpy as np
from msgspec.structs import replace

from stream_eval import results as r
from stream_eval.evaluator import methods
from stream_eval.evaluator.comparisons import Comparison
from stream_eval.evaluator.table import Table, as_epochs, rows_of
from stream_eval.evaluator.verdicts import Doubts
from stream_eval.signals import signal_named

START = 1_700_000_000.0


def values(seed, error, n=24):
    """Every error has the same size."""
    rng = np.random.default_rng(seed)
    reference = rng.normal(70, 8, n)
    return reference + error * rng.choice([-1, 1], n), reference


def source(name, device, reference, labels=(), quantity="hr", epoch_s=5.0, start=START, **about):
    """`labels` share the epochs evenly. NaN is silence in `device`, and a bad reference in `reference`."""
    edges, good = start + epoch_s * np.arange(len(device) + 1), np.isfinite(reference)
    seconds = epoch_s * good, epoch_s * (good & np.isfinite(device))
    rows = rows_of(edges, *seconds, device=device, reference=reference, reference_t=edges[:-1])
    rows["step"] = np.full(len(device), "", object)
    doubts = Doubts(about.pop("withheld", None), about.pop("no_pass", None))
    comparison = Comparison("", quantity, "readings", name, {}, {}, signal_named(quantity).unit)
    table, steps = Table(rows, {}), []

    def scores(part):
        score = methods.score(with_fields(comparison, epoch_s=epoch_s), part, doubts)
        return {quantity: score and replace(score, **{"convention": "beats"} | about)}

    for label, part in zip(labels, np.array_split(range(len(device)), len(labels) or 1), strict=False):
        rows["step"][part], span = label, edges[[part[0], part[-1] + 1]].tolist()
        own = scores(table.between(*span))
        figures = {key: r.Sides(x.device_mean, x.reference_mean) for key, x in own.items() if x}
        steps.append(r.Step(label, *span, own, figures))
    epochs = as_epochs(rows, scored=name, epoch_s=epoch_s, **doubts._asdict())
    return r.AlgorithmResult(name=name, scores=scores(table), epochs={quantity: epochs}, steps=steps)


def result(device, reference, subject, hr=None, labels=(), algorithms=None, against="cyton", **run):
    """`hr` are options of `source`. `algorithms` are values by name, or None for one that gave none."""
    hr, name = dict(hr or {}), run.pop("device_name", "emotibit")
    listed = [source(hr.pop("scored", "device"), device, reference, labels, **hr)]
    for algorithm, said in (algorithms or {}).items():
        nothing = r.AlgorithmResult(name=algorithm, scores={})
        listed.append(nothing if said is None else source(algorithm, said, reference, labels, **hr))
    headline = next((row for row in listed[1:] if row.scores), listed[0])
    pairing = r.Pairing(
        device=name,
        reference=against,
        alignment=r.Alignment(state="locked", basis="motion", offset_s=0.5),
        scores=headline.scores,
        live_scores={},
        epochs=headline.epochs,
        algorithms=listed if algorithms else [],
        steps=headline.steps,
    )
    scoring = r.Scoring(rules=r.RULES, **run.pop("scoring", {}))
    info = r.RunInfo(**{"procedure": "sit", "version": "1.0.0", "subject": subject} | run)
    return r.Result(pairings=[pairing], streams=[], notices=[], run=info, scoring=scoring)


def run(seed, subject=None, error=None, **options):
    """Its MAE is one more than its seed, unless `error` says otherwise."""
    subject = f"s{seed}" if subject is None else subject
    return result(*values(seed, 1.0 + seed if error is None else error), subject, **options)


def with_algorithms(seed, **errors):
    device, reference = values(seed, 1.0 + seed)
    algorithms = {name: None if error is None else reference + error for name, error in errors.items()}
    return result(device, reference, f"s{seed}", algorithms=algorithms)


def changed(made, **fields):
    return replace(made, pairings=[replace(made.pairings[0], **fields)])

"""The tables of a run: algorithms side by side, steps, time left out, statistics and streams."""

from stream_eval.reports import epochs
from stream_eval.reports import wording as w
from stream_eval.reports.tables import TextGrid
from stream_eval.results import AgreementScore, Difference, LabelScore, Pairing, Result, Score, Sides
from stream_eval.signals import signal_named


def algorithms(pairing: Pairing, every_quantity: bool = True) -> dict[str, TextGrid]:
    """Gives a table for each quantity that an algorithm gave, or only for the first that each one gave."""
    quantities: dict[str, None] = {}
    for each in pairing.algorithms:
        if each.name != "device":
            quantities |= dict.fromkeys(list(each.scores)[: None if every_quantity else 1])
    if not quantities:  # every algorithm failed, which is shown beside the device's first score
        quantities = dict.fromkeys([quantity for each in pairing.algorithms for quantity in each.scores][:1])
    return {
        quantity: _side_by_side(pairing, quantity, index == 0) for index, quantity in enumerate(quantities)
    }


def _side_by_side(pairing: Pairing, quantity: str, with_empty: bool) -> TextGrid:
    """`with_empty` also lists the algorithms that gave nothing at all."""
    rows, against = [], ""
    for each in pairing.algorithms:
        if quantity not in each.scores and (each.scores or not with_empty):
            continue
        score, difference = each.scores.get(quantity), each.differences.get(quantity)
        name, ahead_s = epochs.scored_by(each, quantity, pairing.device), getattr(score, "lookahead_s", None)
        if difference:
            against = w.full_name(quantity, difference.against, pairing.device)
        rows.append(
            [
                f"{name} ({each.failures} failed)" if each.failures else name,
                w.figures(score, signal_named(quantity).main_figure) + _chance(score) if score else w.MISSING,
                w.share(score.coverage if score else None),
                w.MISSING if ahead_s is None else f"{ahead_s:.1f} s",
                _difference(difference, getattr(score, "unit", "")),
                "" if each.compute_s is None else f"{each.compute_s:.2f} s",
            ]
        )
    note = "Looks ahead: how much later data a value used, where that is known."
    if against:
        note += f" Extra error: MAE minus that of {against}, where both answered (95% CI)."
    header = ["from", "score", "time scored", "looks ahead", "extra error", "compute"]
    return TextGrid(f"{w.title(quantity)}, side by side", header, rows, note)


def _chance(score: Score) -> str:
    chance = getattr(score, "chance_f1", None)
    return "" if chance is None else f", chance {chance:.2f}"


def _difference(difference: Difference | None, unit: str) -> str:
    if difference is None:
        return ""
    return w.signed(difference.mae, unit) + (f" ({w.amounts(difference.ci)})" if difference.ci else "")


def steps(pairing: Pairing, max_quantities: int | None = None) -> TextGrid:
    # Within one step there is one true label, for which balanced accuracy means nothing.
    quantities = [
        quantity
        for quantity, score in pairing.scores.items()
        if not isinstance(score, LabelScore) and any(step.scores.get(quantity) for step in pairing.steps)
    ][:max_quantities]
    rows = [
        [step.label, w.clock(round(step.end - step.start))]
        + [_step_score(quantity, step.scores.get(quantity)) for quantity in quantities]
        for step in pairing.steps
        if quantities
    ]
    note = "In brackets: how much of the step was scored. ? marks no verdict, and ! no pass."
    return TextGrid(
        "By step", ["step", "length", *(_step_heading(pairing, each) for each in quantities)], rows, note
    )


def _step_heading(pairing: Pairing, quantity: str) -> str:
    score = next(found for step in pairing.steps if (found := step.scores.get(quantity)))
    heading = f"{w.title(quantity)} {w.FIGURES[signal_named(quantity).main_figure]}"
    return w.in_unit(heading, score.unit) if isinstance(score, AgreementScore) else heading


def _step_score(quantity: str, score: Score | None) -> str:
    if score is None:
        return w.MISSING
    name, mark = signal_named(quantity).main_figure, " ?" if score.withheld else " !" if score.no_pass else ""
    return f"{w.figure_value(name, getattr(score, name))}{mark}{_chance(score)} ({w.share(score.coverage)})"


def step_figures(pairing: Pairing, names: tuple[str, ...]) -> TextGrid:
    """`names` chooses among the keys of `Step.figures`."""
    found = [name for name in names if any(name in step.figures for step in pairing.steps)]
    rows = [
        [step.label, *(_sides(step.figures.get(name)) for name in found)]
        for step in pairing.steps
        if step.figures.keys() & set(found)
    ]
    note = f"{pairing.device} / {pairing.reference}. A dash: too little good data in the step."
    return TextGrid("Each step as a whole", ["step", *(w.STEP_FIGURES[name] for name in found)], rows, note)


def _sides(sides: Sides | None) -> str:
    if sides is None:
        return w.MISSING
    return f"{w.amount(sides.device)} / {w.amount(sides.reference)}"


def changes(pairing: Pairing, names: tuple[str, ...]) -> TextGrid:
    found = [change for name in names for change in pairing.changes if change.figure == name]
    rows = [
        [
            w.STEP_FIGURES[change.figure],
            f"{change.before} → {change.after}",
            w.signed(change.device),
            w.signed(change.reference),
            "yes" if change.same_way else "no",
        ]
        for change in found
    ]
    note = f"Both moved the same way in {sum(change.same_way for change in found)} of {len(found)}."
    header = ["figure", "steps", pairing.device, pairing.reference, "same way"]
    return TextGrid("Change from step to step", header, rows, note)


def time_spent(pairing: Pairing) -> TextGrid:
    """Adds up each quantity's rows by cause, so it counts exactly what that quantity's figure shades."""
    rows = []
    for quantity in pairing.epochs:
        seconds, table = epochs.seconds(pairing, quantity), epochs.rows(pairing, quantity)
        if table and seconds.run:
            lengths_s = table.edges[1:] - table.edges[:-1]
            lost_s = {cause: lengths_s[table.cause == cause].sum() for cause in epochs.CAUSES}
            compared_s = lengths_s[(table.cause == "") | (table.cause == "stuck")].sum()
            times_s = [seconds.run, seconds.scored, compared_s - seconds.scored, *lost_s.values()]
            rows.append([w.title(quantity), *(w.clock(round(s)) if round(s) else "" for s in times_s)])
    header = ["", "run", "scored", "gaps inside epochs", *(words for words, _ in epochs.CAUSES.values())]
    note = (
        "Time with no usable answer counts against the device. So does time stuck on one value, which is "
        "also scored. A pause is no part of the run."
    )
    return TextGrid("Where the time went", header, rows, note)


def statistics(pairing: Pairing, quantities: tuple[str, ...]) -> TextGrid:
    columns = {}
    for quantity in quantities:
        final, live = pairing.scores.get(quantity), pairing.live_scores.get(quantity)
        if isinstance(final, AgreementScore):
            columns[w.with_unit(quantity)] = _statistics(
                final, live, w.label(quantity, final.scored, pairing.device)
            )
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [[name, *(column.get(name, w.MISSING) for column in columns.values())] for name in names]
    return TextGrid("All statistics", ["", *columns], rows)


def _statistics(score: AgreementScore, live: Score | None, source: str) -> dict[str, str]:
    found = {
        "From": source,
        "Pairs of values": f"{score.n:,}",
        "MAE (95% CI)": f"{w.amount(score.mae)} ({w.amounts(score.mae_ci)})",
        "RMSE": w.amount(score.rmse),
        "MAPE, %": w.amount(score.mape),
        "Bias (95% CI)": f"{w.signed(score.bias)} ({w.amounts(score.bias_ci)})",
        "Limits of agreement": w.amounts(score.limits),
        "Slope, intercept": f"{w.number(score.slope, 'z.3f')}, {w.amount(score.intercept)}",
        "Pearson, Spearman, Kendall": ", ".join(
            w.number(r, "z.3f") for r in (score.pearson, score.spearman, score.kendall)
        ),
        "Lin's concordance": w.number(score.concordance, "z.3f"),
    }
    if score.tolerance:
        found[f"Within {score.tolerance}"] = w.share(score.within_tolerance)
    if isinstance(live, AgreementScore):
        found["MAE with the clock as known during the run"] = w.amount(live.mae)
    return found


def streams(result: Result) -> TextGrid:
    rows = [
        [
            each.device,
            " ".join(filter(None, (each.algorithm, each.signal, each.part))),
            f"{each.samples:,}",
            w.number(each.rate_hz),
            w.MISSING if each.start is None or each.end is None else w.clock(each.end - each.start),
            f"{each.lost:,}",
            f"{each.late:,}",
        ]
        for each in result.streams
    ]
    return TextGrid("Streams", ["device", "signal", "samples", "rate, Hz", "length", "lost", "late"], rows)

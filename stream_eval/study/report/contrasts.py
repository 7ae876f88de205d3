"""The tables that set things against each other: devices, subgroups, bounds, choices and steps."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import fmean, stdev

from stream_eval.reports import wording as w
from stream_eval.reports.tables import TextGrid
from stream_eval.study.differences import PairedDifference
from stream_eval.study.findings import Findings
from stream_eval.study.report import words
from stream_eval.study.report.grids import WHOLE_RUN, Row, agreement, counts, grid, score, step_name, with_ci
from stream_eval.study.sensitivity import AS_SCORED
from stream_eval.study.subgroups import MIN_LEVEL_SUBJECTS, levels

MAX_LEVELS = 8  # a column with this many, or with one for each person, holds names or notes, and is not shown
UNITS = {"mape": "%", "availability": "points"}


def side_by_side(study: Findings) -> Iterator[TextGrid]:
    """Gives each quantity that has several devices, algorithms or procedures, with a column for each."""
    for quantity, group in groupby(study.pools, lambda pool: pool.quantity):
        pools = list(group)
        rows: dict[str, Row] = {}
        for pool in pools:
            cell = f"{words.estimate(pool.kind, pool.mean, pool.ci)}; {w.share(pool.availability)}"
            rows.setdefault(step_name(pool), {"step": step_name(pool)})[f"{pool.source} "] = cell
        if len({pool.source for pool in pools}) > 1:
            note = "Each cell has the mean over subjects, its 95% interval, and the availability."
            yield grid(
                f"{w.title(quantity)} side by side: {words.figure_name(pools[0].kind)}", rows.values(), note
            )


def differences(found: Sequence[PairedDifference]) -> TextGrid:
    rows = (
        {
            "": f"{w.title(each.quantity)} {words.figure_name(each.kind)}",
            "pair": " − ".join(each.sources),
            "step": each.step or WHOLE_RUN,
            "difference (95% CI)": words.estimate(each.kind, each.mean, each.ci),
            "first better": f"{each.better} of {each.subjects}",
            "available": ", ".join(map(w.share, each.availabilities)),
            "look-ahead, s": ", ".join(map(w.amount, each.lookaheads_s))
            * (each.lookaheads_s != (None, None)),
        }
        for each in found
    )
    note = "Over subjects, on the epochs that both answered. Scores of matched beats are taken whole."
    return grid("Paired differences", rows, note)


def bounds(study: Findings) -> TextGrid:
    rows = (
        {
            "bound": each.bound,
            "from": each.source,
            "subjects": each.subjects,
            "available": w.share(each.availability),
            "figure (95% CI)": w.amounts(each.value, each.unit)
            if isinstance(each.value, tuple)
            else with_ci(each.value, each.ci, each.unit),
            "outcome": "; ".join(filter(None, (each.outcome, each.remark))),
        }
        for each in study.bounds
    )
    note = "A bound is met if the whole interval is within it, missed if none of it is, and otherwise open."
    return grid("Bounds that were set beforehand", rows, note)


def participants(study: Findings) -> TextGrid:
    subjects, design = list(dict.fromkeys(run.subject for run in study.runs)), study.design
    rows: list[Row] = []
    for column in dict.fromkeys(name for row in design.participants.values() for name in row):
        people = levels(design, column, subjects)
        numbers = [
            float(level) for level, own in people.items() if re.fullmatch(r"\d+(\.\d+)?", level) for _ in own
        ]
        if column not in design.by and len(numbers) > 1:
            text = f"mean {w.amount(fmean(numbers))}, SD {w.amount(stdev(numbers))}"
            text += f", range {min(numbers):g} to {max(numbers):g}"
            rows.append({"": column, "level": text, "subjects": len(numbers)})
        elif column in design.by or len(people) < min(MAX_LEVELS, len(subjects)):
            rows += [{"": column, "level": level, "subjects": len(own)} for level, own in people.items()]
    return grid(f"Participants ({len(subjects)})", rows)


def subgroups(study: Findings) -> Iterator[TextGrid]:
    """Gives for each column and source its levels, and then the differences between them."""
    for (by, kind, source), pools in groupby(study.subgroups, lambda pool: (pool.by, pool.kind, pool.source)):
        about = f"{w.title(kind.quantity)} from {source} by {by}"
        rows = (
            {"step": step_name(pool), "level": f"{pool.level}{' (too few with a figure)' * pool.too_few}"}
            | counts(pool)
            | {"mean (95% CI)": score(pool)}
            | agreement(pool)
            for pool in pools
        )
        note = f"A level with under {MIN_LEVEL_SUBJECTS} people who have a figure is compared with no other."
        yield grid(about, rows, note)
        gaps: dict[object, Row] = {}
        for each in (x for x in study.level_differences if (x.by, x.kind) == (by, kind)):
            row: Row = {"step": each.step or WHOLE_RUN, "levels": f"{each.level} − {each.against}"}
            name, times = w.FIGURES.get(each.of, each.of), 100 if each.of == "availability" else 1
            cell = with_ci(times * each.mean, (times * each.ci[0], times * each.ci[1]))
            gaps.setdefault(tuple(row.values()), row)[w.in_unit(name, UNITS.get(each.of, kind.unit))] = cell
        yield grid(f"{about}: differences", gaps.values(), "Means over subjects, with Welch's 95% intervals.")


def sensitivity(study: Findings) -> TextGrid:
    rows = (
        {
            "": f"{w.title(each.kind.quantity)} from {each.source}" * (each.choice == AS_SCORED),
            "choice": each.choice,
            "subjects": each.subjects,
            "available": w.share(each.availability),
            "MAE (95% CI)": with_ci(each.mean, each.ci, each.kind.unit),
        }
        for each in study.sensitivity
    )
    return grid("How the error moves with the choices made", rows, "Over the whole run.")


def step_figures(study: Findings) -> TextGrid:
    rows = (
        {"": w.STEP_FIGURES[pool.quantity], "from": pool.source, "step": step_name(pool)}
        | counts(pool)
        | {"device": w.amount(pool.device_mean), "reference": w.amount(pool.reference_mean)}
        | agreement(pool)
        | {"limits of the ratio": w.span(pool.ratio_limits) if pool.ratio_limits else ""}
        for pool in study.step_figures
    )
    return grid("Figures of each step as a whole", rows, "Each run gives one pair of values.")


def changes(study: Findings) -> TextGrid:
    available = {(pool.kind, pool.step): w.share(pool.availability) for pool in study.step_figures}
    rows = (
        {
            "": w.STEP_FIGURES[each.figure],
            "from": each.source,
            "steps": f"{each.before} → {each.after}",
            "available": " → ".join(available.get((each.kind, x), "") for x in (each.before, each.after)),
            "left out": each.left_out or "",
            "device": with_ci(each.device, each.device_ci),
            "reference": with_ci(each.reference, each.reference_ci),
            "same direction": f"{each.same_way} of {each.subjects}",
        }
        for each in study.changes
    )
    return grid("Changes from step to step", rows, "Means over subjects, with 95% intervals.")


def sections(study: Findings) -> dict[str, list[TextGrid]]:
    """Gives all of these tables that have anything in them, by heading."""
    found = {
        "Bounds": [bounds(study)],
        "Side by side": [*side_by_side(study), differences([*study.device_differences, *study.differences])],
        "Participants and subgroups": [participants(study), *subgroups(study)],
        "Sensitivity": [sensitivity(study)],
        "Steps as a whole": [step_figures(study), changes(study)],
    }
    return {name: filled for name, own in found.items() if (filled := [each for each in own if each.rows])}

"""The page of a study: how it went, the results, the runs and the methods. Each run links to its own page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from stream_eval.reports import wording as w
from stream_eval.reports.files import distinct
from stream_eval.reports.headline import Line
from stream_eval.reports.html import page as run_page
from stream_eval.reports.html.markup import Picture, Section, document, element, figure, table, text
from stream_eval.reports.tables import TextGrid
from stream_eval.study.findings import Findings
from stream_eval.study.groups import Member
from stream_eval.study.pooling import Pool
from stream_eval.study.report import contrasts, grids, methods, words
from stream_eval.text import file_name

RUNS_FOLDER = "runs"
MAX_OPEN_ROWS = 12  # a longer table of contrasts is folded


class Drawn(NamedTuple):
    by_pool: list[list[Picture]]
    """These are in the order of the study's `filled_pools`."""
    comparisons: dict[str, bytes]
    """Each quantity has a PNG with all its sources side by side, by file name."""


def addresses(study: Findings) -> dict[str, str]:
    """Gives the file of each run that has a page, by the run's name."""
    found: dict[str, str] = {}
    for run in study.runs:
        if run.page:
            found[run.name] = distinct(f"{RUNS_FOLDER}/{file_name(run.name)}.html", found.values())
    return found


def worst_first(own: Sequence[Member]) -> list[Member]:
    """A run with no figure at all is the worst."""

    def merit(member: Member) -> tuple[bool, float]:
        name = member.output.kind.figure
        value = member.part.figures().get(name)
        return value is not None, (value or 0.0) * (-1 if name in w.ERRORS else 1)

    return sorted(own, key=merit)


def subject_links(own: Sequence[Member], files: Mapping[str, str]) -> dict[str, str]:
    """A subject who has several runs in a pool leads to the worst of them."""
    runs = (each.run for each in reversed(worst_first(own)))
    return {words.subject_name(run.subject): files[run.name] for run in runs if run.name in files}


def page(study: Findings, drawn: Drawn, files: Mapping[str, str]) -> str:
    outcome, *paragraphs = words.summary(study)
    pictures = {pool.kind: own for pool, own in zip(study.filled_pools, drawn.by_pool, strict=True)}
    sections: list[Section] = [
        ("Results", [table(grids.overview(study)), *(text("p", x) for x in paragraphs)])
    ]
    others = {heading: list(map(_table, tables)) for heading, tables in contrasts.sections(study).items()}
    sections += [
        (heading, others.pop(heading)) for heading in ("Bounds", "Side by side") if heading in others
    ]
    quantities = dict.fromkeys(pool.quantity for pool in study.pools)
    for k, (quantity, scores) in enumerate(zip(quantities, grids.scores_of_runs(study), strict=True)):
        parts = []
        for pool in (each for each in study.whole_run_pools if each.quantity == quantity):
            heading = f"{w.title(quantity)} from {pool.source}"
            content = _of_pool(study, pool, pictures.get(pool.kind, ()), files)
            parts += [_folded(heading, content)] if k else [text("h3", heading), *content]
        parts.append(
            _folded(f"{w.title(quantity)} in each run, pooled or not", [table(scores, {"run": files})])
        )
        sections.append((w.title(quantity), parts))
    sections += others.items()
    warnings = grids.grid("", ({"run": run.name, "warning": x} for run in study.runs for x in run.warnings))
    runs = [table(grids.account(study), {"run": files})]
    if warnings.rows:
        runs.append(_folded(w.counted(len(warnings.rows), "warning"), [table(warnings, {"run": files})]))
    sections += [
        ("What went in", runs),
        *run_page.closing(methods.methods(study), run_page.TERMS | methods.TERMS),
    ]
    procedures = {run.info.procedure for run in study.runs if run.outputs}
    title = w.joined("Validation study", procedures.pop() if len(procedures) == 1 else None)
    return document(title, _opening(study, outcome), sections)


def short_table(study: Findings) -> str:
    """Gives what a notebook shows."""
    lead = [*words.banners(study), words.summary(study)[0]]
    return "".join([*(text("p", each) for each in lead), table(grids.overview(study))])


def _opening(study: Findings, outcome: str) -> Iterator[str]:
    gate = [Line(each, "bad" if study.unmet else "good") for each in words.gate_lines(study)]
    return run_page.leading([*gate, Line(outcome)], study.simulated)


def _folded(heading: str, content: Iterable[str]) -> str:
    return element("details", [text("summary", heading), *content])


def _table(grid: TextGrid) -> str:
    if len(grid.rows) <= MAX_OPEN_ROWS:
        return table(grid)
    return _folded(grid.title, [table(replace(grid, title=""))])


def _of_pool(
    study: Findings, pool: Pool, pictures: Sequence[Picture], files: Mapping[str, str]
) -> Iterator[str]:
    yield text("p", " ".join(words.in_full(pool, study.pools)))
    if pool.subjects:
        yield from map(table, grids.by_step([each for each in study.pools if each.kind == pool.kind]))
        yield element("div", map(figure, pictures), "pair")
        people = table(grids.by_subject(pool), {"subject": subject_links(study.members[pool.kind], files)})
        yield _folded("Each subject, and further figures", [people, table(grids.further(pool))])

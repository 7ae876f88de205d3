"""The page of a study: how it went, the runs, each quantity, the methods and the terms."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from stream_eval.reports import wording as w
from stream_eval.reports.html import page as run_page
from stream_eval.reports.html.markup import Picture, document, element, figure, table, text
from stream_eval.study.findings import Findings
from stream_eval.study.outputs import ScoreKind
from stream_eval.study.pooling import Pool
from stream_eval.study.report import contrasts, grids, methods, words


def page(study: Findings, pictures: Mapping[ScoreKind, Sequence[Picture]]) -> str:
    body = [*_opening(study), table(grids.overview(study))]
    body += [text("h2", "What went in"), table(grids.account(study)), _warnings(study)]
    unpooled = []
    quantities = dict.fromkeys(pool.quantity for pool in study.pools)
    for quantity, scores in zip(quantities, grids.scores_of_runs(study), strict=True):
        pools = [pool for pool in study.whole_run_pools if pool.quantity == quantity]
        of_runs = _folded(f"{w.title(quantity)} in each run, pooled or not", [table(scores)])
        if any(pool.subjects for pool in pools):
            for pool in pools:
                body += _section(study, pool, pictures.get(pool.kind, ()))
            body.append(of_runs)
        else:
            unpooled.append(of_runs)
    if unpooled:
        body += [text("h2", "Quantities that no run could be pooled for"), *unpooled]
    for heading, tables in contrasts.sections(study).items():
        body += [text("h2", heading), *map(table, tables)]
    body += run_page.closing(methods.methods(study), run_page.TERMS | methods.TERMS)
    procedures = {run.info.procedure for run in study.runs if run.outputs}
    title = w.joined("Validation study", procedures.pop() if len(procedures) == 1 else None)
    return document(title, body)


def short_table(study: Findings) -> str:
    """For a notebook."""
    lead = [*words.banners(study), words.summary(study)[0]]
    return "".join([*(text("p", each) for each in lead), table(grids.overview(study))])


def _opening(study: Findings) -> Iterator[str]:
    outcome, *paragraphs = words.summary(study)
    yield text("p", outcome, "outcome")
    if study.simulated:
        yield run_page.SIMULATED_BANNER
    yield from (text("p", each, "banner" if study.unmet else "main good") for each in words.gate_lines(study))
    yield from (text("p", each) for each in paragraphs)


def _folded(heading: str, content: Iterable[str]) -> str:
    return element("details", [text("summary", heading), *content])


def _warnings(study: Findings) -> str:
    items = [text("li", f"{run.name}: {each}", "warning") for run in study.runs for each in run.warnings]
    return (
        _folded(f"{w.counted(len(items), 'warning')} from the runs", [element("ul", items)]) if items else ""
    )


def _section(study: Findings, pool: Pool, pictures: Sequence[Picture]) -> Iterator[str]:
    yield text("h2", f"{w.title(pool.quantity)} from {pool.source}")
    sentences = words.in_full(pool, study.pools)
    if sentences[0] != words.summary(study)[0]:  # or the page has opened with them
        yield text("p", " ".join(sentences))
    if pool.subjects:
        yield from map(table, grids.by_step([each for each in study.pools if each.kind == pool.kind]))
        yield element("div", map(figure, pictures), "pair")
        tables = table(grids.by_subject(pool)), table(grids.further(pool))
        yield _folded("Each subject, and further figures", tables)

"""The report of a run: its page, and the figures, the result and the tables that lie beside it."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from stream_eval.reports import details, exports, grids, summary
from stream_eval.reports import wording as w
from stream_eval.reports.files import RESULT_FILE, distinct, write_new
from stream_eval.reports.headline import HRV, Line, headline
from stream_eval.reports.html import timeline
from stream_eval.reports.html.markup import Picture, Section, document, element, figure, link, table, text
from stream_eval.reports.methods import cited_in, methods
from stream_eval.results import Pairing, Result
from stream_eval.text import file_name, without_folders

# These quantities share a section, with these figures of steps. Any other has a section of its own.
_FAMILIES = {
    "Heart rate and beats": (("hr", "beats"), ()),
    "Heart-rate variability": (HRV, w.HRV_FIGURES),
    "Skin conductance and responses": (("eda", "scr"), w.EDA_FIGURES),
}
SCRIPT_FILE = "timeline.js"
TERMS = {
    "Epoch": "A short, fixed stretch of time over which each side is averaged before the two are compared.",
    "MAE, MAPE": "The mean size of the error, in the quantity's unit and as a percentage of the reference.",
    "RMSE, Arms": "The root of the mean squared error, which weighs large errors more.",
    "Lag": "How far a heart rate trails the reference's, mostly through smoothing. It counts as error.",
    "Bias": "The mean error, device minus reference.",
    "Limits of agreement": "The range in which 95% of errors are expected.",
    "F1": "1 if every event was matched; missed and false ones lower it.",
    "RMSSD, SDNN": "How much beat intervals vary: from one to the next, and about their mean.",
    "Phasic": "The quick part of skin conductance, left when its slow level is taken away.",
    "Balanced accuracy": "The share that was right, averaged over the reference's labels.",
}


def sections(result: Result, pictures: Sequence[Mapping[str, Sequence[Picture]]] = ()) -> list[Section]:
    """`pictures` has the figures of each pairing, by quantity. The runs of a study do without them."""
    found: list[Section] = []
    for k, pairing in enumerate(result.pairings):
        side_by_side = {quantity: table(grid) for quantity, grid in grids.algorithms(pairing).items()}
        # The first quantity's table stands above the timeline, and the others in their own sections.
        parts = [overview(pairing), side_by_side.pop(next(iter(pairing.scores), ""), "")]
        parts += [
            timeline.section(result, pairing),
            table(grids.time_spent(pairing)),
            table(grids.steps(pairing)),
        ]
        found.append((f"{pairing.device} against {pairing.reference}", parts))
        found += _families(pairing, pictures[k] if pictures else {}, side_by_side)
    found.append(("The data", [_notices(result, ("info",)), table(grids.streams(result))]))
    return [*found, *closing(methods(result), TERMS)]


def opening(result: Result) -> list[str]:
    return [*leading(headline(result), result.run.simulated), _notices(result, ("error", "warning"))]


def leading(lines: Sequence[Line], simulated: bool) -> Iterator[str]:
    for k, line in enumerate(lines):
        yield text("p", line.text, f"{'further' if k else 'outcome'} {line.tone}")
    if simulated:
        yield text("p", f"{w.SIMULATED}: these scores say nothing about a real device.", "banner")


def closing(paragraphs: Sequence[str], terms: Mapping[str, str]) -> Iterator[Section]:
    """Gives the methods with the works that they cite, and a glossary."""
    parts = [element("div", (text("p", each) for each in paragraphs), "methods")]
    if cited := cited_in(paragraphs):
        parts += [text("h3", "References"), element("ul", (text("li", each) for each in cited), "quiet")]
    yield "Methods", parts
    yield "Glossary", [_facts((term, Line(terms[term])) for term in sorted(terms, key=str.casefold))]


def _notices(result: Result, levels: Sequence[str]) -> str:
    items = [
        text("li", notice.text if level == "info" else f"{level.capitalize()}: {notice.text}", level)
        for level in levels
        for notice in summary.condensed(result.notices)
        if notice.level == level
    ]
    return element("ul", items, "notices") if items else ""


def overview(pairing: Pairing) -> str:
    head = element("tr", (text("th", name) for name in ("", "score", "", summary.COVERAGE_HEADING)))
    rows = [
        element("tr", [text("td", title), text("td", score, f"main {tone}"), *(text("td", x) for x in rest)])
        for title, (score, tone), *rest in summary.overview(pairing)
    ]
    return element("div", [element("table", [head, *rows]), _facts(summary.notes(pairing))], "overview")


def _facts(rows: Iterable[tuple[str, Line]]) -> str:
    lines: dict[str, list[str]] = {}
    for heading, line in rows:
        lines.setdefault(heading, []).append(text("span", line.text, line.tone))
    return element("dl", (text("dt", heading) + element("dd", spans) for heading, spans in lines.items()))


def _families(
    pairing: Pairing, pictures: Mapping[str, Sequence[Picture]], side_by_side: Mapping[str, str]
) -> Iterator[Section]:
    families: dict[str, list[str]] = {}
    for quantity in pairing.scores:
        shared = (name for name, (members, _) in _FAMILIES.items() if quantity in members)
        families.setdefault(next(shared, w.title(quantity)), []).append(quantity)
    for title, quantities in families.items():
        step_figures = _FAMILIES.get(title, ((), ()))[1]
        cards = (
            [text("h3", w.title(each)), *(text("p", *line) for line in details.lines(each, pairing))]
            for each in quantities
        )
        parts = [
            element("div", (element("div", card, "card") for card in cards), "pair"),
            *(side_by_side.get(each, "") for each in quantities),
            element("div", (figure(one) for each in quantities for one in pictures.get(each, ())), "pair"),
            table(grids.step_figures(pairing, step_figures)),
            table(grids.changes(pairing, step_figures)),
            table(grids.statistics(pairing, tuple(quantities))),
        ]
        yield title, parts
    if others := [one for name, drawn in pictures.items() if name not in pairing.scores for one in drawn]:
        yield "The clocks", map(figure, others)


def publishable(result: Result) -> Result:
    """Takes the folders of the user's computer out of every message."""
    notices = [dataclasses.replace(each, text=without_folders(each.text)) for each in result.notices]
    gate = result.gate and replace(result.gate, unmet=list(map(without_folders, result.gate.unmet)))
    return result.changed(notices=notices, gate=gate)


def page_in_study(name: str, result: Result) -> bytes:
    """Makes a run's page without figures, which take longer than its scoring. It needs `SCRIPT_FILE`."""
    lead = [element("p", [link("Back to the study", "../report.html")]), *opening(result)]
    return document(name, lead, sections(result), script_file=SCRIPT_FILE).encode(errors="replace")


def write_report(result: Result, folder: str | PathLike[str]) -> list[Path]:
    """Gives the files written, the page first. They go into a new subfolder if `folder` holds a report."""
    from stream_eval.reports.pictures import pictures  # the runs of a study do without matplotlib

    result = publishable(result)
    drawn = [pictures(result, pairing) for pairing in result.pairings]
    title = w.run_title(result.run) or "Validation report"
    html = document(title, opening(result), sections(result, drawn), timeline.script())
    files = {"report.html": html.encode(errors="replace"), RESULT_FILE: result.to_json().encode()}
    files |= exports.tables(result)
    for pairing, by_quantity in zip(result.pairings, drawn, strict=True):
        for picture in chain.from_iterable(by_quantity.values()):
            files[distinct(f"{file_name(pairing.reference)}_{picture.file}", files)] = picture.image
    return write_new(files, Path(folder), "report")


def as_html(result: Result) -> str:
    """Gives what a notebook shows."""
    pairings = (text("h4", f"{p.device} against {p.reference}") + overview(p) for p in result.pairings)
    return "".join([*opening(result), *pairings])

"""The report of a run: a self-contained page, its figures, the result and the tables behind it."""

import dataclasses
from itertools import chain
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from stream_eval.reports import exports
from stream_eval.reports import wording as w
from stream_eval.reports.files import RESULT_FILE, distinct, write_new
from stream_eval.reports.html import page, timeline
from stream_eval.reports.html.markup import document, element, link
from stream_eval.results import Result
from stream_eval.text import file_name, without_folders

SCRIPT_FILE = "timeline.js"


def publishable(result: Result) -> Result:
    """Takes the folders of the user's computer out of every message."""
    notices = [dataclasses.replace(each, text=without_folders(each.text)) for each in result.notices]
    gate = result.gate and replace(result.gate, unmet=list(map(without_folders, result.gate.unmet)))
    return result.changed(notices=notices, gate=gate)


def page_in_study(name: str, result: Result) -> bytes:
    """Makes a run's page without figures, which take longer than its scoring. It needs `SCRIPT_FILE`."""
    lead = [element("p", [link("Back to the study", "../report.html")]), *page.opening(result)]
    return document(name, lead, page.sections(result), script_file=SCRIPT_FILE).encode(errors="replace")


def write_report(result: Result, folder: str | PathLike[str]) -> list[Path]:
    """Gives the files written, the page first. They go into a new subfolder if `folder` holds a report."""
    from stream_eval.reports.pictures import pictures  # the runs of a study do without matplotlib

    result = publishable(result)
    drawn = [pictures(result, pairing) for pairing in result.pairings]
    title = w.run_title(result.run) or "Validation report"
    html = document(title, page.opening(result), page.sections(result, drawn), timeline.script())
    files = {"report.html": html.encode(errors="replace"), RESULT_FILE: result.to_json().encode()}
    files |= exports.tables(result)
    for pairing, by_quantity in zip(result.pairings, drawn, strict=True):
        for picture in chain.from_iterable(by_quantity.values()):
            files[distinct(f"{file_name(pairing.reference)}_{picture.file}", files)] = picture.image
    return write_new(files, Path(folder), "report")

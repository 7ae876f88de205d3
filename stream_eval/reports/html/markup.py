"""The parts that pages are made of. Text is escaped here, and a page may load nothing."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import NamedTuple

from stream_eval.reports.tables import TextGrid
from stream_eval.text import printable

_POLICY = "default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'"
# A browser prints only what is unfolded.
_UNFOLD = 'onbeforeprint = () => document.querySelectorAll("details").forEach((each) => (each.open = true))'

Section = tuple[str, Iterable[str]]
"""A heading, and the markup under it."""


class Picture(NamedTuple):
    file: str
    """The name ends in .png or .svg."""
    caption: str
    image: bytes
    wide: bool = False


def resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def document(
    title: str, lead: Iterable[str], sections: Sequence[Section], script: str = "", script_file: str = ""
) -> str:
    """Makes a page with contents. The browser is told to run only the script that is given, or its file."""
    scripts = list(filter(None, [_UNFOLD, script]))
    digests = (b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts)
    policy = f"{_POLICY}; script-src " + " ".join(f"'sha256-{digest}'" for digest in digests)
    ending = "".join(element("script", [each]) for each in scripts)
    if script_file:
        policy, ending = f"{policy} 'self' file:", f'{ending}<script src="{script_file}"></script>'
    contents = element("nav", (link(heading, f"#part-{k}") for k, (heading, _) in enumerate(sections)))
    parts = (
        f'<h2 id="part-{k}">{escape(printable(heading))}</h2>\n{"".join(content)}'
        for k, (heading, content) in enumerate(sections)
    )
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<link rel="icon" href="data:,">\n'
        f"{text('title', title)}<style>\n{resource('page.css')}</style>\n"
        f"{element('main', [text('h1', title), *lead, contents, *parts])}{ending}</html>\n"
    )


def text(tag: str, content: str, kind: str = "", **data: object) -> str:
    return element(tag, [escape(printable(content))], kind, **data)


def element(tag: str, children: Iterable[str], kind: str = "", **data: object) -> str:
    """`children` are markup already. `kind` is the class, and `data` gives `data-` attributes."""
    attributes = f' class="{kind}"' if kind else ""
    attributes += "".join(f' data-{name}="{escape(str(value))}"' for name, value in data.items())
    return f"<{tag}{attributes}>{''.join(children)}</{tag}>\n"


def link(content: str, address: str) -> str:
    return f'<a href="{escape(address)}">{escape(printable(content))}</a>\n'


def figure(picture: Picture) -> str:
    if picture.file.endswith(".svg"):  # its links work only if it is part of the page
        image = "<svg" + picture.image.decode(errors="replace").partition("<svg")[2].replace(
            ' target="_blank"', ""
        )
    else:
        source = f"data:image/png;base64,{b64encode(picture.image).decode()}"
        image = f'<img alt="{escape(picture.caption)}" src="{source}">'
    parts = [element("div", [image]), text("figcaption", picture.caption)]
    return element("figure", parts, "wide" if picture.wide else "")


def table(
    grid: TextGrid, links: Mapping[str, Mapping[str, str]] = {}, first_cells: Sequence[str] = ()
) -> str:
    """`links` has addresses by column and text. `first_cells` is markup to stand in the first column."""
    if not grid.rows:
        return ""
    header, *body = grid.cells()

    def cell(column: str, content: str) -> str:
        address = links.get(column, {}).get(content)
        return element("td", [link(content, address)]) if address else text("td", content)

    rows = [list(map(cell, header, row)) for row in body]
    for row, markup in zip(rows, first_cells, strict=False):
        row[0] = element("td", [markup])
    head = element("thead", [element("tr", (text("th", name) for name in header))])
    whole = element("div", [element("table", [head, *(element("tr", row) for row in rows)])], "scroll")
    return text("h3", grid.title) + whole + (text("p", grid.note, "quiet") if grid.note else "")

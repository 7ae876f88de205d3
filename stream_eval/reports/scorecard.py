"""The final result in the terminal, to be read in five seconds."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rich.console import Console, Group, RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from stream_eval.reports import summary
from stream_eval.reports import wording as w
from stream_eval.reports.headline import Line, headline
from stream_eval.reports.tables import TextGrid, plain, to_rich
from stream_eval.results import Pairing, Result

TITLE_WIDTH = 16  # "Skin conductance"
MAX_WIDTH, TEXT_COLUMNS = 100, 80
MAX_ROWS = 24  # a screenful; a run of marked trials can have thousands of steps
MAX_STEP_QUANTITIES = 3  # more do not fit in 80 columns
LEVELS = {"error": "bold red", "warning": "yellow", "info": "dim"}
_TONES = {"main": "bold", "good": "green", "bad": "red", "caution": "yellow", "plain": "", "quiet": "dim"}


def print_scorecard(result: Result, console: Console, in_detail: bool = False) -> None:
    for part in _parts(result, in_detail):
        console.print(part, width=min(console.width, MAX_WIDTH))


def as_text(result: Result) -> str:
    file = io.StringIO()
    print_scorecard(result, Console(file=file, width=TEXT_COLUMNS, force_jupyter=False, color_system=None))
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def _parts(result: Result, in_detail: bool) -> Iterator[RenderableType]:
    heading = plain(w.run_title(result.run), "dim")
    if result.run.simulated:
        heading = Text.assemble((f" {w.SIMULATED} ", "bold reverse magenta"), " ", heading)
    if heading:
        yield heading
    for k, line in enumerate(headline(result)):
        yield plain(line.text, _TONES[line.tone] + ("" if k else " bold"))
    for pairing in result.pairings:
        for part in _pairing(pairing, in_detail):
            yield ""
            yield part
    # When the offset was first found adds little to the line on the clock.
    shown = (
        result.notices if in_detail else [n for n in summary.condensed(result.notices) if n.code != "locked"]
    )
    if shown:
        yield ""
        notices = _facts(())
        for notice in sorted(shown, key=lambda notice: list(LEVELS).index(notice.level)):
            style = LEVELS[notice.level]
            notices.add_row(plain(notice.level.capitalize(), style), plain(notice.text, style))
        yield notices


def _pairing(pairing: Pairing, in_detail: bool) -> Iterator[RenderableType]:
    yield _overview(pairing)
    yield _facts(summary.notes(pairing))
    if in_detail or pairing.algorithms:  # a plain replay has no need of these modules
        from stream_eval.reports import details, grids

        tables = list(grids.algorithms(pairing, every_quantity=in_detail).values())
        if in_detail:
            for quantity in pairing.scores:
                yield _facts((w.title(quantity), line) for line in details.lines(quantity, pairing))
            tables += [
                grids.steps(pairing, MAX_STEP_QUANTITIES),
                grids.step_figures(pairing, w.HRV_FIGURES),
                grids.step_figures(pairing, w.EDA_FIGURES),
                grids.changes(pairing, tuple(w.STEP_FIGURES)),
                grids.time_spent(pairing),
            ]
        yield from (to_rich(_cut(grid)) for grid in tables if grid.rows)


def _cut(grid: TextGrid) -> TextGrid:
    if len(grid.rows) <= MAX_ROWS:
        return grid
    note = f"{grid.note} {len(grid.rows) - MAX_ROWS} more rows are in the report."
    return replace(grid, rows=grid.rows[:MAX_ROWS], note=note)


def _overview(pairing: Pairing) -> RenderableType:
    table = Table.grid(padding=(0, 2, 0, 0), expand=True)
    table.add_column(width=TITLE_WIDTH, overflow="fold")
    table.add_column(no_wrap=True)
    table.add_column(ratio=1, overflow="fold")
    table.add_column(justify="right", no_wrap=True)
    for title, score, remark, coverage in summary.overview(pairing):
        table.add_row(
            plain(title, "cyan"), plain(score.text, f"bold {_TONES[score.tone]}"), plain(remark), coverage
        )
    heading = Table.grid(padding=(0, 1, 0, 0), expand=True)
    heading.add_column(ratio=1)
    heading.add_row(
        Rule(plain(f"{pairing.device} against {pairing.reference}", "bold"), align="left", style="dim"),
        plain(summary.COVERAGE_HEADING, "dim"),
    )
    return Group(heading, table)


def _facts(rows: Iterable[tuple[str, Line]]) -> Table:
    """A heading is shown once for the lines in a row that share it."""
    table = Table.grid(padding=(0, 2, 0, 0))
    table.add_column(width=TITLE_WIDTH, overflow="fold")
    table.add_column(overflow="fold")
    last = ""
    for heading, line in rows:
        table.add_row(plain("" if heading == last else heading, "cyan"), plain(line.text, _TONES[line.tone]))
        last = heading
    return table

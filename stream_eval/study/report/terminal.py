"""A study in the terminal. Its report has the rest."""

from rich.console import Console

from stream_eval.reports.tables import plain, to_rich
from stream_eval.reports.wording import SIMULATED
from stream_eval.study.findings import Findings
from stream_eval.study.report import contrasts, grids, words

MAX_RUNS_SHOWN = 40  # a longer list would push the summary off the screen


def print_study(study: Findings, console: Console) -> None:
    if study.simulated:
        console.print(plain(SIMULATED, "bold yellow"))
    outcome, *paragraphs = words.summary(study)
    for text in (plain(outcome, "bold"), *map(plain, paragraphs)):
        console.print(text, "", sep="\n")
    tables = [next(grids.scores_of_runs(study))]
    if study.filled_pools:
        pools = [
            each for each in study.pools if each.step is None or each.quantity == study.pools[0].quantity
        ]
        pairs = contrasts.differences(
            [x for x in (*study.device_differences, *study.differences) if not x.step]
        )
        runs = tables if len(study.runs) <= MAX_RUNS_SHOWN else []
        tables = [grids.overview(study, pools, narrow=True), pairs, *runs, contrasts.bounds(study)]
    for grid in tables:
        if grid.rows:
            console.print(to_rich(grid), "")

"""What `compare` answers: a study's findings, and the ways to show them."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from rich.console import Console

from stream_eval.errors import InputError, import_extra
from stream_eval.reports.tables import plain, to_markdown, to_rich
from stream_eval.reports.wording import SIMULATED
from stream_eval.study.cache import Cache
from stream_eval.study.findings import Findings
from stream_eval.study.pooling import Pool
from stream_eval.study.report import contrasts, export, grids, words
from stream_eval.text import printable

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

MAX_RUNS_SHOWN = 40  # a longer list would push the summary off the screen


@dataclass(frozen=True, repr=False, kw_only=True)
class Study(Findings):
    cache: Cache = field(default_factory=lambda: Cache(None))

    @property
    def summary(self) -> list[str]:
        """Gives paragraphs that say how it went."""
        return words.summary(self)

    @property
    def gate_lines(self) -> list[str]:
        return words.gate_lines(self)

    def pool(
        self, quantity: str, step: str | None = None, scored: str | None = None, device: str | None = None
    ) -> Pool:
        """Gives the first such pool, which is a headline's. Raises `KeyError` if there is none."""
        for pool in self.pools:
            named = scored in (None, pool.kind.scored) and device in (None, pool.kind.device)
            if named and (pool.quantity, pool.step) == (quantity, step):
                return pool
        raise KeyError((quantity, step, scored, device))

    def document(self) -> dict[str, Any]:
        """Gives what `--json` prints."""
        return export.document(self)

    def to_json(self) -> str:
        return msgspec.json.encode(self.document()).decode()

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(export.plain_rows(self.pools), infer_schema_length=None)

    def to_pandas(self) -> Any:
        return import_extra("pandas", "pandas").DataFrame(export.plain_rows(self.pools))

    def plot(self, quantity: str | None = None, scored: str | None = None) -> "list[Axes]":
        """Draws the Bland-Altman plot, the scatter plot and each subject's score of the first such pool."""
        from stream_eval.study.report.figures import at_a_glance

        for pool in self.filled_pools:
            if quantity in (None, pool.quantity) and scored in (None, pool.kind.scored, pool.source):
                return at_a_glance(self, pool)
        known = ", ".join(f"{pool.quantity} from {pool.source}" for pool in self.filled_pools)
        raise InputError(f"There is no such pool to plot. This study has: {known or 'none'}.")

    def report(self, folder: str | PathLike[str]) -> Path:
        """Writes the page, its figures and its tables, and gives the page. Nothing is overwritten."""
        return export.write_report(self, Path(folder), self.cache)[0]

    def show(self, console: Console) -> None:
        """Prints what fits a terminal. The report has the rest."""
        if self.simulated:
            console.print(plain(SIMULATED, "bold yellow"))
        for k, paragraph in enumerate(self.summary):
            console.print(plain(paragraph, "" if k else "bold"), "", sep="\n")
        tables = [next(grids.scores_of_runs(self))]
        if self.filled_pools:
            pools = [x for x in self.pools if x.step is None or x.quantity == self.pools[0].quantity]
            pairs = [x for x in (*self.device_differences, *self.differences) if not x.step]
            runs = tables if len(self.runs) <= MAX_RUNS_SHOWN else []
            overview = grids.overview(self, pools, narrow=True)
            tables = [overview, contrasts.differences(pairs), *runs, contrasts.bounds(self)]
        for grid in tables:
            if grid.rows:
                console.print(to_rich(grid), "")

    def __repr__(self) -> str:
        lead = [*words.banners(self), self.summary[0]]
        return "\n\n".join([*map(printable, lead), to_markdown(grids.overview(self))])

    def _repr_html_(self) -> str:
        from stream_eval.study.report.page import short_table

        return short_table(self)

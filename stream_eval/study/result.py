"""What `compare` answers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import asdict

from stream_eval.errors import InputError, import_extra
from stream_eval.reports import wording as w
from stream_eval.study.design import Design
from stream_eval.study.differences import PairedDifference
from stream_eval.study.pooling import Pool
from stream_eval.study.report import words
from stream_eval.study.runs import StudyRun
from stream_eval.study.step_figures import PooledChange

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Study:
    runs: list[StudyRun]
    pools: list[Pool]
    differences: list[PairedDifference]
    step_figures: list[Pool]
    changes: list[PooledChange]
    settings: dict[str, Any] = field(default_factory=dict)
    """The options that were given."""
    unmet: list[str] = field(default_factory=list)
    """Why a requirement or the baseline was not met."""
    design: Design = field(default_factory=Design)

    @cached_property
    def summary(self) -> list[str]:
        """Paragraphs that say how it went."""
        return words.summary(self.runs, self.pools, self.differences)

    @property
    def simulated(self) -> bool:
        return any(run.info.simulated for run in self.runs)

    @property
    def whole_run_pools(self) -> list[Pool]:
        return [pool for pool in self.pools if pool.step is None]

    @property
    def filled_pools(self) -> list[Pool]:
        """The whole-run pools that have a subject."""
        return [pool for pool in self.whole_run_pools if pool.subjects]

    @property
    def gate_lines(self) -> list[str]:
        """What came of the requirements and the baseline, if any were given."""
        if self.unmet:
            return [f"Not met: {each}." for each in self.unmet]
        gates = [*self.settings.get("require", ())]
        if self.settings.get("baseline"):
            gates.append("no worse than the baseline")
        return [f"Met: {w.listed(gates)}."] if gates else []

    @property
    def banners(self) -> list[str]:
        """What must be read before any figure."""
        return [w.SIMULATED, *self.gate_lines] if self.simulated else self.gate_lines

    def pool(self, quantity: str, step: str | None = None, scored: str | None = None) -> Pool:
        """The headline's pool, or that of the algorithm so named. Raises `KeyError` if there is none."""
        for pool in self.pools:
            if (pool.quantity, pool.step) == (quantity, step) and scored in (None, pool.kind.scored):
                return pool
        raise KeyError((quantity, step, scored))

    def outcome(self, run: StudyRun) -> list[str]:
        """What became of a run, in sentences."""
        if run.left_out:
            return [f"Left out: {run.left_out.rstrip('.')}."]
        doubts = self._doubts.get(run.name, {})
        pooled = [output for output in run.outputs if not run.not_pooled(output)]
        sentences = ["Pooled."] if pooled else []
        for (verb, reason), names in doubts.items():
            where = (
                "every pool" if verb == "Left out of" and not pooled and len(doubts) == 1 else w.listed(names)
            )
            sentences.append(f"{verb} {where}: {reason.rstrip('.')}.")
        repeated = dict.fromkeys(output.same_as for output in run.outputs if output.same_as)
        sentences += [f"Not counted again: {each}." for each in repeated]
        return sentences + [f"Error: {fault}." for fault in run.faults]

    @cached_property
    def _doubts(self) -> dict[str, dict[tuple[str, str], dict[str, None]]]:
        """By run, then by verb and reason: the pools concerned. A step adds only what is its own."""
        found: dict[str, dict[tuple[str, str], dict[str, None]]] = {}
        said = set()
        for pool in self.pools:
            name = w.noun(pool.quantity)
            if not pool.headline:
                name += f" from {words.source(pool.kind, self.pools)}"
            for verb, reasons in (
                ("Left out of", pool.left_out_runs),
                ("Cannot pass for", pool.no_pass_runs),
            ):
                for each in reasons:
                    if pool.step is None:
                        said.add((each.run, pool.kind, verb))
                    elif (each.run, pool.kind, verb) in said:
                        continue
                    where = f"{name} in {pool.step}" if pool.step else name
                    found.setdefault(each.run, {}).setdefault((verb, each.reason), {})[where] = None
        return found

    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "summary": self.summary,
            "unmet": self.unmet,
            "pools": list(map(_with_kind, self.pools)),
            "differences": list(map(_with_kind, self.differences)),
            "step_figures": list(map(_with_kind, self.step_figures)),
            "changes": self.changes,
            "runs": [
                {
                    "name": run.name,
                    "subject": run.subject,
                    "run": run.info,
                    "replayed": run.replayed,
                    "outcome": " ".join(self.outcome(run)),
                    "warnings": run.warnings,
                }
                for run in self.runs
            ],
            "rows": list(self.scores()),
            "settings": self.settings,
        }

    def to_json(self) -> str:
        return msgspec.json.encode(self.document()).decode()

    def scores(self) -> Iterator[dict[str, Any]]:
        """The whole-run score of each run, reference, quantity and source."""
        for run in self.runs:
            for output in run.outputs:
                yield {
                    "name": run.name,
                    "version": run.info.version,
                    "subject": run.subject,
                    "reference": output.reference,
                    "kind": output.kind,
                    "value": getattr(output.score, output.kind.figure, None),
                    "not_pooled": run.not_pooled(output),
                    "score": output.score,
                }

    def rows(self) -> list[dict[str, Any]]:
        """One row of plain values for each pool."""
        from stream_eval.study.report.export import pool_rows

        return pool_rows(self.pools)

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.rows(), infer_schema_length=None)

    def to_pandas(self) -> Any:
        return import_extra("pandas", "pandas").DataFrame(self.rows())

    def plot(self, quantity: str | None = None, scored: str | None = None) -> "list[Axes]":
        """The Bland-Altman plot, the scatter plot and each subject's score. By default, of the first pool."""
        from stream_eval.study.report.figures import at_a_glance

        for pool in self.filled_pools:
            if quantity in (None, pool.quantity) and scored in (None, pool.kind.scored):
                return at_a_glance(self, pool)
        known = ", ".join(f"{pool.quantity} from {pool.kind.scored}" for pool in self.filled_pools)
        raise InputError(f"There is no such pool to plot. This study has: {known or 'none'}.")

    def report(self, folder: str | PathLike[str]) -> Path:
        """Writes the page, its figures and its tables, and gives the page. Nothing is overwritten."""
        from stream_eval.study.report.export import write_report

        return write_report(self, Path(folder))[0]

    def __repr__(self) -> str:
        from stream_eval.reports.tables import to_markdown
        from stream_eval.study.report.grids import overview
        from stream_eval.text import printable

        return "\n\n".join([*map(printable, [*self.banners, self.summary[0]]), to_markdown(overview(self))])

    def _repr_html_(self) -> str:
        from stream_eval.study.report.page import short_table

        return short_table(self)


def _with_kind(item: Pool | PairedDifference) -> dict[str, Any]:
    return asdict(item.kind) | asdict(item)

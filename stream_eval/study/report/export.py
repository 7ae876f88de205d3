"""The files of a study: its page, its figures, its JSON, and its tables as CSV."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict

from stream_eval.reports.exports import epoch_columns, stacked_csv
from stream_eval.reports.files import write_new
from stream_eval.reports.html import timeline
from stream_eval.reports.html.page import SCRIPT_FILE
from stream_eval.reports.tables import markdown_text, to_csv, to_markdown
from stream_eval.study.cache import Cache
from stream_eval.study.catalog import STUDY_FILE
from stream_eval.study.findings import Findings
from stream_eval.study.outputs import Output
from stream_eval.study.report import contrasts, grids, page, words
from stream_eval.study.runs import StudyRun

Row = dict[str, Any]
LISTS = (
    "pools", "differences", "device_differences", "subgroups", "level_differences", "sensitivity",
    "step_figures", "changes", "bounds",
)  # fmt: skip
"""Each of these is a key of the JSON, and a CSV file."""


def document(study: Findings) -> dict[str, Any]:
    outcomes = words.outcomes(study)
    runs = [
        {"name": run.name, "subject": run.subject, "run": run.info, "scoring": run.scoring}
        | {"replayed": run.replayed, "outcome": outcomes[run.name], "warnings": run.warnings}
        for run in study.runs
    ]
    found: dict[str, Any] = {name: list(map(_with_kind, getattr(study, name))) for name in LISTS}
    for row in found["device_differences"]:
        row["against"] = row["against"].device
    found |= {"runs": runs, "rows": list(_scores(study)), "settings": study.settings}
    return {"summary": words.summary(study), "unmet": study.unmet} | found


def _with_kind(item: Any) -> Row:
    """Gives an item's fields with those of its kind. Where both have one, the item's own is kept."""
    return (asdict(item.kind) if hasattr(item, "kind") else {}) | asdict(item)


def _scores(study: Findings) -> Iterator[Row]:
    """Gives the whole-run score of each run, reference, quantity and source."""
    for run in study.runs:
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


def write_report(study: Findings, folder: Path, cache: Cache) -> list[Path]:
    """Gives the files written, the page first. If `folder` holds a study, they go into a new subfolder."""
    whole, addresses = document(study), page.addresses(study)
    # Drawing takes longer than all the rest of a rerun, and most changes to a study leave its figures alone.
    drawn_from = study.filled_pools, [(run.subject, run.digest) for run in study.runs], addresses
    entry = cache.entry("figures", drawn_from)
    if (drawn := entry.recall(page.Drawn)) is None:
        from stream_eval.study.report.figures import drawn_for

        entry.keep(drawn := drawn_for(study, addresses))
    tables = [grids.overview(study, study.pools), *chain(*contrasts.sections(study).values())]
    tables += [*grids.scores_of_runs(study), grids.account(study)]
    markdown = [*map(markdown_text, [*words.banners(study), *whole["summary"]]), *map(to_markdown, tables)]
    files = {
        "report.html": page.page(study, drawn, addresses).encode(errors="replace"),
        STUDY_FILE: msgspec.json.encode(whole),
        "comparison.md": ("\n\n".join(markdown) + "\n").encode(errors="replace"),
        "epochs.csv": epochs_csv(study),
    }
    for name, rows in _tables(study, whole).items():
        if rows:
            files[f"{name}.csv"] = to_csv(rows[0], map(dict.values, rows))
    files |= {picture.file: picture.image for each in drawn.by_pool for picture in each} | drawn.comparisons
    if addresses:
        files |= {addresses[run.name]: run.page for run in study.runs if run.page}
        files[f"{page.RUNS_FOLDER}/{SCRIPT_FILE}"] = timeline.script().encode()
    return write_new(files, folder, "study")


def _tables(study: Findings, whole: Mapping[str, Any]) -> dict[str, list[Row]]:
    return {name: plain_rows(getattr(study, name)) for name in LISTS} | {
        "subjects": [
            asdict(pool.kind) | {"step": pool.step} | asdict(each)
            for pool in study.pools
            for each in pool.by_subject
        ],
        "runs": [
            {"run": x["name"]} | asdict(x["run"]) | {"subject": x["subject"], "outcome": x["outcome"]}
            for x in whole["runs"]
        ],
        "scores": _flat(
            row | asdict(row["kind"]) | (asdict(row["score"]) if row["score"] else {})
            for row in whole["rows"]
        ),
    }


def plain_rows(items: Sequence[Any]) -> list[Row]:
    """Gives a row of plain values for each item. A pool's further figures have columns too."""
    rows = list(map(_with_kind, items))
    for row in rows:
        row |= {name: value for name, value in row.get("figures", {}).items() if name not in row}
        row |= {f"runs_by_{name}": count for name, count in row.get("conventions", {}).items()}
        if "sources" in row:
            against = row["against"]
            row |= {"against": against.scored, "against_device": against.device, "against_code": against.code}
    return _flat(rows)


def _flat(rows: Iterable[Row]) -> list[Row]:
    """Keeps the plain values, makes two columns of a pair, and gives all rows the same columns."""
    found = []
    for fields in rows:
        found.append(row := Row())
        for name, value in fields.items():
            if name.endswith(("ci", "limits", "_range")) and not isinstance(value, bool):
                row[f"{name}_low"], row[f"{name}_high"] = value or (None, None)
            elif isinstance(value, tuple):
                row[f"{name}_first"], row[f"{name}_second"] = value
            elif isinstance(value, str | int | float | None):
                row[name] = value
    columns = dict.fromkeys(name for row in found for name in row)
    return [columns | row for row in found]


def epochs_csv(study: Findings) -> bytes:
    """Writes every run's table whole. The tables are unpacked one at a time, which bounds the memory."""
    outputs = [(run, output) for run in study.runs for output in run.outputs]
    return stacked_csv(lambda: ((_about(run, each), epoch_columns(each.table)) for run, each in outputs))


def _about(run: StudyRun, output: Output) -> Row:
    row: Row = {"run": run.name, "subject": run.subject, "reference": output.reference}
    row |= {
        name: getattr(output.kind, name) for name in ("procedure", "device", "quantity", "scored", "epoch_s")
    }
    row["convention"] = getattr(output.score, "convention", "")
    return row | {"pooled": not run.not_pooled(output), "unconfirmed": output.unconfirmed}

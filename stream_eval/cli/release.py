"""`stream-eval release`: check datasets and describe their release."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_eval.cli import common
from stream_eval.cli.common import argument, option, print_json, say
from stream_eval.errors import InputError
from stream_eval.text import printable

if TYPE_CHECKING:
    from stream_eval.datasets.release import Asset
    from stream_eval.study.result import Study


def command(
    paths: list[Path] = argument("Release zips of one procedure version.", "DATASET..."),
    changes: str = option("--changes TEXT", "What is new in this release.", ""),
    source: str = option("--source URL", "Where the procedure's source is, at this tag.", ""),
    subjects: list[str] = common.SUBJECTS,
    out: Path | None = option("--out DIR", "Write RELEASE.md and SHA256SUMS here."),
    json: bool = common.JSON,
) -> None:
    """Check the names and layout of datasets, and describe their release in Markdown.

    The description has the tag, the checksums and the scores. Nothing is uploaded.
    """
    from urllib.parse import quote

    from stream_eval.datasets.release import check_release
    from stream_eval.evaluator.verdicts import SKIPPED, UNFINISHED
    from stream_eval.reports.files import write_new
    from stream_eval.study.catalog import short_names
    from stream_eval.study.comparing import compare

    if source and not source.startswith(("https://", "http://")):
        raise InputError(f"--source {source} is not a web address. Give one that starts with https://.")
    assets = check_release(paths, short_names(paths))
    study = compare(paths, subjects=subjects)
    for asset, run in zip(assets, study.runs, strict=True):
        if not run.outputs:
            raise InputError(f"{run.name} cannot be released, as it has no score: {run.left_out}")
        if any(output.inherited.no_pass in (UNFINISHED, SKIPPED) for output in run.outputs):
            asset.warnings.append("its procedure was not followed to the end")
    description = _describe(assets, study, changes, quote(source, safe=":/?#&=%@+"))
    for asset in assets:
        for warning in asset.warnings:
            say(f"Warning: {asset.name}: {warning}.")
    if out:
        sums = "".join(f"{asset.sha256}  {printable(asset.name)}\n" for asset in assets)
        written = write_new({"RELEASE.md": description.encode(), "SHA256SUMS": sums.encode()}, out, "release")
        say(f"Wrote {', '.join(map(str, written))}")
    if json:
        print_json(
            {"tag": assets[0].tag, "description": description, "datasets": assets, "scores": study.document()}
        )
    else:
        click.echo(description.encode(), nl=False)


def _describe(assets: list["Asset"], study: "Study", changes: str, source: str) -> str:
    from stream_eval.reports.tables import TextGrid, markdown_text, to_markdown
    from stream_eval.study.report import grids

    tag = assets[0].tag
    references = ", ".join(dict.fromkeys(asset.reference for asset in assets))
    rows = [
        [asset.name, "simulated" if run.info.simulated else "", f"{asset.bytes:,}", asset.sha256]
        for asset, run in zip(assets, study.runs, strict=True)
    ]
    parts = [
        f"# {markdown_text(tag)}",
        f"Tag: `{tag}`",
        markdown_text(
            f"Datasets that follow {tag}, with ground truth from {references}. Their scores can be "
            f"compared with those of any {tag.rsplit('.', 2)[0]}.x.x release. Raw files can be scored only "
            "against files of the same dataset."
        ),
        changes and f"### Changes\n\n{markdown_text(changes)}",
        source and f"Source at this release: <{source}>",
        to_markdown(TextGrid("Datasets", ["file", "data", "bytes", "SHA-256"], rows)),
        to_markdown(grids.overview(study)),
        *map(to_markdown, grids.scores_of_runs(study)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"

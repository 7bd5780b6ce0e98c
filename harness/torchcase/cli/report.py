"""Defines `torchcase report`, which compares result files with a baseline and prints or posts a report."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from torchcase.case.project import find_root
from torchcase.cli.parameters import PATH
from torchcase_reports.errors import UserError
from torchcase_reports.render.comment import LIMIT, configured_links, configured_template, render_comment
from torchcase_reports.render.json_report import render_json
from torchcase_reports.render.page import render_page
from torchcase_reports.settings.report import read_settings
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.loading import load_history, load_run


@click.command("report")
@click.argument("results", nargs=-1, required=True, type=PATH)
@click.option("--base", multiple=True, type=PATH, metavar="FILE", help="Results of the baseline. Repeatable.")
@click.option(
    "--history",
    multiple=True,
    type=PATH,
    metavar="FILE",
    help="Results of recent trunk commits, to show flakiness. Repeatable.",
)
@click.option(
    "--format", "form", type=click.Choice(("markdown", "html", "json")), default="markdown", show_default=True
)
@click.option("--post", metavar="OWNER/REPO#N", help="Also post the comment, using GITHUB_TOKEN.")
@click.option("--dry-run", is_flag=True, help="With --post: change nothing on GitHub.")
def command(
    results: Sequence[Path],
    base: Sequence[Path],
    history: Sequence[Path],
    form: str,
    post: str | None,
    dry_run: bool,
) -> int:
    """Say which failures a change caused. Exits 1 if a failure blocks it, or if something did not run.

    RESULTS are results.json or JUnit XML files of one commit, or folders that hold them.
    """
    if dry_run and post is None:
        raise UserError("--dry-run goes with --post. Without --post, `report` only prints.")
    root = find_root(Path.cwd())
    settings = read_settings(root)
    head = load_run(results)
    baseline = load_run(base) if base else None
    decided = triage(
        head,
        baseline,
        load_history(history),
        unstable=settings.unstable,
        changed_results=settings.report.changed_results,
    )

    def comment(limit: int) -> str:
        links, template = configured_links(settings.report), configured_template(settings.report, root)
        return render_comment(decided, links=links, template=template, limit=limit)

    if form == "markdown":
        report = comment(LIMIT)
    else:
        report = render_json(decided) if form == "json" else render_page(decided)
    # UTF-8 whatever the locale: the output is usually a file.
    sys.stdout.flush()
    sys.stdout.buffer.write(report.encode())
    sys.stdout.flush()
    if post is not None:
        from torchcase_reports.bot.steps.post import post_report

        post_report(post, decided, comment, dry_run=dry_run, root=root)
    return 0 if decided.status == "clear" else 1

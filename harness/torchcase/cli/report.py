"""Say which failures a change caused. Exits 1 if a failure blocks it, or if something did not run."""

import argparse
import sys
from pathlib import Path

from torchcase.case.project import find_root
from torchcase_reports.errors import UserError
from torchcase_reports.render.comment import LIMIT, configured_links, configured_template, render_comment
from torchcase_reports.render.json_report import render_json
from torchcase_reports.render.page import render_page
from torchcase_reports.settings.report import read_settings
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.loading import load_history, load_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="+",
        type=Path,
        metavar="RESULTS",
        help="results.json or JUnit XML files of one commit, or folders that hold them",
    )
    for flag, meaning in (
        ("--base", "the baseline"),
        ("--history", "recent trunk commits, to show flakiness"),
    ):
        parser.add_argument(
            flag,
            action="append",
            default=[],
            type=Path,
            metavar="FILE",
            help=f"results of {meaning}; repeatable",
        )
    parser.add_argument(
        "--format", choices=("markdown", "html", "json"), default="markdown", help="default: markdown"
    )
    parser.add_argument("--post", metavar="OWNER/REPO#N", help="also post the comment, using GITHUB_TOKEN")
    parser.add_argument("--dry-run", action="store_true", help="with --post: change nothing on GitHub")


def execute(options: argparse.Namespace) -> int:
    if options.dry_run and options.post is None:
        raise UserError("--dry-run goes with --post. Without --post, `report` only prints.")
    root = find_root(Path.cwd())
    settings = read_settings(root)
    decided = triage(
        load_run(options.results),
        load_run(options.base) if options.base else None,
        load_history(options.history),
        unstable=settings.unstable,
    )

    def comment(limit: int) -> str:
        template = configured_template(settings.report, root)
        return render_comment(
            decided, links=configured_links(settings.report), template=template, limit=limit
        )

    if options.format == "markdown":
        report = comment(LIMIT)
    else:
        report = render_json(decided) if options.format == "json" else render_page(decided)
    # UTF-8 whatever the locale: the output is usually a file.
    sys.stdout.flush()
    sys.stdout.buffer.write(report.encode())
    sys.stdout.flush()
    if options.post is not None:
        from torchcase_reports.bot.post import post_report

        post_report(options.post, decided, comment, dry_run=options.dry_run, root=root)
    return 0 if decided.status == "clear" else 1

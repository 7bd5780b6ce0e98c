"""The steps of the GitHub workflows that `torchcase init` writes, driven by the GITHUB_* variables."""

import argparse
import os
from pathlib import Path

from torchcase_reports.bot.actions import ActionStep
from torchcase_reports.bot.events import answer_event
from torchcase_reports.bot.plan import plan
from torchcase_reports.bot.summary import summarize


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "step",
        nargs="?",
        choices=("answer", "plan", "summarize"),
        default="answer",
        help="answer the event (the default), plan the matrix of jobs, or summarize one job's results",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print what would be written, and write nothing"
    )
    parser.add_argument(
        "--results",
        type=Path,
        default=Path("torchcase-results/results.json"),
        metavar="FILE",
        help="the file to summarize (default: %(default)s)",
    )


def execute(options: argparse.Namespace) -> int:
    outputs = ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY") if options.dry_run else ()
    step = ActionStep({name: value for name, value in os.environ.items() if name not in outputs})
    if options.step == "plan":
        plan(step)
    elif options.step == "summarize":
        summarize(step, options.results)
    else:
        answer_event(step, dry_run=options.dry_run)
    return 0

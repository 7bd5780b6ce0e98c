"""Defines `torchcase bot`, the command that the GitHub workflows run."""

import os
from pathlib import Path

import click

from torchcase.cli.parameters import PATH
from torchcase_reports.bot.github.actions import ActionStep
from torchcase_reports.bot.steps.answer import answer_event
from torchcase_reports.bot.steps.plan import plan
from torchcase_reports.bot.steps.summarize import summarize


@click.command("bot")
@click.argument("name", type=click.Choice(("answer", "plan", "summarize")), default="answer")
@click.option("--dry-run", is_flag=True, help="Print what would be written, and write nothing.")
@click.option(
    "--results",
    type=PATH,
    default="torchcase-results/results.json",
    show_default=True,
    metavar="FILE",
    help="The file to summarize.",
)
def command(name: str, dry_run: bool, results: Path) -> None:
    """The steps of the GitHub workflows that `torchcase init` writes, driven by the GITHUB_* variables.

    `answer` answers the event, and is the default. `plan` plans the matrix of jobs. `summarize` sums up one
    job's results.
    """
    outputs = ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY") if dry_run else ()
    step = ActionStep({key: value for key, value in os.environ.items() if key not in outputs})
    if name == "plan":
        plan(step)
    elif name == "summarize":
        summarize(step, results)
    else:
        answer_event(step, dry_run=dry_run)

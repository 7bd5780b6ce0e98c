"""Defines `torchcase new`, which writes a case from a template or from a bug report."""

import re
import shlex
import sys
from pathlib import Path

import click

from torchcase.author.new.conversion import Conversion, convert
from torchcase.author.new.report import load_report
from torchcase.case.project import is_case_name
from torchcase.cli.output_file import OutputFile, force_option
from torchcase.cli.parameters import PATH, PATH_TEXT
from torchcase_reports.errors import UserError

TEMPLATE = '''\
"""Say here, in one sentence, what goes wrong."""

# /// script
# [tool.torchcase]
# modes = ["eager", "compile.inductor", "export.nonstrict"]
# # issue = "owner/repo#123"
# # compile = { fullgraph = true }
# # expect = { raises = "IndexError" }  # What must hold in eager too.
# ///
import torch


# A function, or an instance of nn.Module. Keep the reporter's code as it is: small edits hide these bugs.
# It needs no asserts, since every mode is compared with eager.
def model(x):
    return torch.relu(x) + 1


# The arguments of one call. For several, write `calls = [(x,), (y,)]` instead.
args = (torch.randn(4, requires_grad=True),)
'''
# What a terminal would act on, or what would make code read differently from how it runs.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@click.command("new")
@click.argument("path", type=PATH)
@click.option(
    "--from",
    "report",
    type=PATH_TEXT,
    metavar="REPORT",
    help="A script, an issue's Markdown, owner/repo#N or its URL, or - for standard input.",
)
@click.option("--pick", type=int, metavar="N", help="Which of the report's programs to convert.")
@force_option()
def command(path: Path, report: str | None, pick: int | None, force: bool) -> int:
    """Write a case: a commented one that runs, or one converted from a bug report. Nothing is run.

    PATH is the file to write, such as cases/NAME.py.
    """
    if not is_case_name(path):
        raise UserError(
            f"{path}: a case's name ends in .py, is not conftest.py and starts with neither `_` nor a dot. "
            "Choose another, such as cases/NAME.py."
        )
    output = OutputFile(path, force)
    if report is not None:
        case = convert(load_report(report), 1 if pick is None else pick)
    elif pick is None:
        case = Conversion(TEMPLATE, ())
    else:
        raise UserError("--pick chooses among a report's programs. Add --from REPORT.")
    output.write(case.text)
    print(_visible(case.text), flush=True)
    for note in case.notes:
        print(_visible(note), file=sys.stderr, flush=True)
    advice = "Edit it" if report is None else "It holds the reporter's code and has not been run. Read it"
    print(f"Wrote {output.path}. {advice}, then:\n  torchcase run {shlex.quote(str(output.path))}")
    return 0


def _visible(text: str) -> str:
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)

"""From a report to a case, or to the lines that stand in the way."""

import ast
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from torchcase.author.new import torch_api
from torchcase.author.new.blocks import Script, find_code
from torchcase.author.new.claims import read_claims
from torchcase.author.new.draft import write_draft
from torchcase.author.new.experiments import Experiment, find_experiments
from torchcase.author.new.flow import DataFlow
from torchcase.author.new.notes import Remark, Unconvertible
from torchcase.author.new.report import BugReport
from torchcase.author.new.tracer import trace
from torchcase_reports.errors import UserError

_MAX_LISTED = 8


@dataclass(frozen=True)
class Conversion:
    text: str
    # Each starts with the report's name and a line number.
    remarks: tuple[str, ...]


def convert(report: BugReport, pick: int = 1) -> Conversion:
    """`pick` counts the report's programs from the likeliest. Raises UserError."""
    script = find_code(report.text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _convert(report, script, pick)
    except RecursionError:
        raise UserError(f"{report.name}: its code is nested too deeply to convert. Shorten it.") from None


def _convert(report: BugReport, script: Script, pick: int) -> Conversion:
    others: list[Remark] = []
    try:
        flow = DataFlow(trace(script))
        claims = read_claims(script, report.title)
        experiments = find_experiments(script, claims, flow)
        if not experiments:
            raise _nothing_found(report, script, flow)
        if not 1 <= pick <= len(experiments):
            raise UserError(
                f"--pick {pick}: the programs in {report.name} count from 1 to {len(experiments)}."
            )
        others = [_offer(number, found) for number, found in enumerate(experiments, 1) if number != pick]
        draft = write_draft(experiments[pick - 1], script, claims, flow, report.issue)
    except Unconvertible as problem:
        lines = _located(report, (problem.note, *script.notes, *others[:_MAX_LISTED]))
        raise UserError("\n".join(("cannot convert the report, so no case was written.", *lines))) from None
    notes = sorted({*script.notes, *flow.trace.notes, *draft.notes})
    return Conversion(draft.text, _located(report, (*notes, *others[:_MAX_LISTED])))


def _offer(number: int, experiment: Experiment) -> Remark:
    details = [*experiment.modes, *(f"{key}={value}" for key, value in experiment.first.options.items())]
    text = f"the report also runs `{experiment.label}` ({', '.join(details)}): --pick {number} converts that"
    return Remark(experiment.line, text)


def _nothing_found(report: BugReport, script: Script, flow: DataFlow) -> Exception:
    nodes = (node for block in script.blocks for statement in block for node in ast.walk(statement))
    for node in nodes:
        if isinstance(node, ast.expr) and flow.path(node) in torch_api.CAPTURING:
            text = "cannot tell what this compiles or exports, or with which inputs. Do that at the top level"
            return Unconvertible(node.lineno, text)
    if script.notes:
        return UserError("\n".join(_located(report, script.notes)))
    missing = "call of torch.compile or torch.export" if script.blocks else "Python code"
    return UserError(
        f"{report.name}: found no {missing} in it. Add the reproducer, or start from `torchcase new PATH`."
    )


def _located(report: BugReport, notes: Iterable[Remark]) -> tuple[str, ...]:
    return tuple(re.sub(r"\u00b7\d+", "", f"{report.name}:{note.line}: {note.text}.") for note in notes)

"""Says whether a case that the project has already holds a finding."""

import ast
import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchcase.case.declaration import Case
from torchcase.case.header import read_source
from torchcase.case.preamble import preamble
from torchcase.case.project import Project, absolute, case_files
from torchcase.experiment.processes import Workspace
from torchcase.explore.find.cause import Cause, Harm, symptom_in
from torchcase.explore.find.confirm import Found, called_operators, cause_of, subject_of
from torchcase.explore.find.leads import Lead
from torchcase.explore.find.screen import planned_cell
from torchcase.explore.find.variations import contexts
from torchcase.explore.shrink.start import header_keys
from torchcase.judge.engine import Engine
from torchcase.modes import mode_named
from torchcase.modes.mode import Mode
from torchcase.syntax.parsing import parse
from torchcase_reports.errors import UserError
from torchcase_reports.formats.fingerprint import fingerprint_of


@dataclass(frozen=True)
class ExistingCase:
    """A case that may fail."""

    name: str
    title: str
    # Without its `known` entries.
    source: str
    # The checks that those are for. Empty if it has none, and so may fail in any way.
    checks: frozenset[str]


def existing_cases(project: Project, given: Sequence[Case], out: Path) -> list[ExistingCase]:
    """Returns those of the given cases and the project's that have `known` entries, and all in `out`."""
    cases = list(given)
    for file in case_files(map(absolute, (*project.case_paths, out))):
        # A case that cannot be read holds nothing.
        with contextlib.suppress(UserError):
            cases += project.read_case(file).programs()
    found = {}
    for case in cases:
        was_found = bool(case.header_lines) and case.path.is_relative_to(absolute(out))
        if (case.header.known or was_found) and not case.header.ranks:
            keys = {key: one for key, one in header_keys(case, "cpu").items() if key != "issue"}
            source = preamble("", (), keys) + ast.unparse(parse(read_source(case.path, case.name)))
            found[source] = ExistingCase(
                case.name, case.title, source, frozenset(one.check for one in case.header.known)
            )
    return list(found.values())


def holder_of(workspace: Workspace, found: Found, cases: Sequence[ExistingCase]) -> str:
    """Returns the name of a case with the same cause, or ""."""
    mode, cause = mode_named(found.lead.mode), found.cause
    for case in cases:
        if case.checks and found.finding.check not in case.checks:
            continue
        is_twin = _is_twin(case, found.lead)
        # Running a case in eager is cheap, and compiling it is not.
        is_related = _called(workspace, case.source, mode) & (cause.called | cause.lowered)
        may_hold = is_twin or is_related or cause.symptom.harm is Harm.ERROR
        for one in _causes(workspace, case.source, mode) if may_hold else ():
            if cause.is_same(replace(one, program=case.name)) or (is_twin and one.symptom == cause.symptom):
                return case.name
    return ""


def _is_twin(case: ExistingCase, lead: Lead) -> bool:
    """Says whether it came from the same program by a like change. Its operators may have shrunk away."""
    if case.title.startswith(subject_of(lead)):
        return True
    prefix, needs = f"{lead.variant.start.name} with ", set(lead.needs) - {contexts.GRADIENTS.label}
    named = case.title.removeprefix(prefix).partition(": ")[0].split(", ")
    return case.title.startswith(prefix) and not needs.isdisjoint(named)


@functools.cache
def _called(workspace: Workspace, source: str, mode: Mode) -> frozenset[str]:
    return called_operators(workspace, source, mode)


@functools.cache
def _causes(workspace: Workspace, source: str, mode: Mode) -> list[Cause]:
    cell = Engine(workspace.machine).run(planned_cell(workspace, source, mode))
    symptoms = {symptom_in(fingerprint_of(one), one.detail): one for one in reversed(cell.findings)}
    called = _called(workspace, source, mode)
    return [
        cause_of(workspace, source, mode, symptom, one, called)
        for symptom, one in symptoms.items()
        if symptom
    ]

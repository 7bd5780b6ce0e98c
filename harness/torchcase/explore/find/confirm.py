"""Takes a lead to a finding: drops the changes that it does not need, and runs the rest as a cell."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchcase.experiment.processes import Workspace
from torchcase.explore.find.cause import MEMORY_KINDS, Cause, Harm, Symptom, symptom_in, telling
from torchcase.explore.find.leads import Lead, width_for
from torchcase.explore.find.program import Kind, Program, ProgramVariant
from torchcase.explore.find.screen import Screen, Sighting, checker_of, is_refusal, planned_cell
from torchcase.explore.find.source import Rounds, case_code, keys_of
from torchcase.explore.find.variations.values import OWN, rounds_of
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.trees import statements
from torchcase.explore.shrink.writing import case_text, experiment_text
from torchcase.judge.engine import Engine
from torchcase.modes import eager_mode, mode_named, stages_up_to
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.samples import OperatorLog
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.formats.fingerprint import fingerprint_of
from torchcase_reports.formats.results import Finding

_COUNTS = re.compile(r", call 1| \([\d,]+ of .*")


@dataclass(frozen=True)
class Found:
    """A case that fails in a cell of its own."""

    # With only the changes and the values that it needs.
    lead: Lead
    finding: Finding
    cause: Cause
    text: str


def confirm(workspace: Workspace, lead: Lead) -> Found | None:
    mode = mode_named(lead.mode)
    if lead.symptom.harm is Harm.UNREFUSED and not first_showing(workspace, lead, [[lead.program]]):
        return None
    for one in (*_with_fewer_changes(workspace, lead), lead):
        if not first_showing(workspace, one, [[one.program]]):
            continue
        if found := examined(workspace, one, draft_of(workspace, one.program, mode, lead.symptom)):
            return found
    return None


def first_showing(workspace: Workspace, lead: Lead, members: Sequence[Rounds]) -> Sighting | None:
    """Returns the first of the members that shows the lead's symptom, with the first values that do."""
    mode, symptom = mode_named(lead.mode), lead.symptom
    is_alone = symptom.is_an_ending or any(one.kind is Kind.GUARDED for one in lead.variant.changes)
    width = 1 if is_alone else width_for(workspace, lead.variant.start, mode)
    screen = Screen(workspace, mode, width)
    usable = []
    for number, (rounds, errors) in enumerate(zip(members, screen.refusals(members), strict=True)):
        if symptom.harm is Harm.UNREFUSED:
            kept = [one for one, error in zip(rounds, errors, strict=True) if is_refusal(error)][:1]
        else:
            kept = [one for one, error in zip(rounds, errors, strict=True) if not error]
        usable += [(number, kept)] if kept else []
    for first in range(0, len(usable), width):
        part = usable[first : first + width]
        showing = [
            one for one in screen.run([rounds for _, rounds in part]).sightings if one.symptom == symptom
        ]
        if showing:
            best = min(showing, key=lambda one: one.member)
            return replace(best, member=part[best.member][0])
    return None


def draft_of(workspace: Workspace, program: Program, mode: Mode, symptom: Symptom) -> Draft:
    draft = Draft.of(statements(case_code([program])), keys_of(program), mode.name)
    if symptom.harm is Harm.UNREFUSED:
        calls = checker_of(workspace, experiment_text(draft), mode).reference.answer.calls
        draft = draft.with_keys(
            expect=next(({"raises": call.raised.name} for call in calls if call.raised), None)
        )
    return draft.with_keys(devices=["cpu"]) if mode.emulates_gpu else draft


def examined(workspace: Workspace, lead: Lead, draft: Draft) -> Found | None:
    """Runs the draft as an ordinary cell. Returns None unless it fails as the lead did, by torch's fault."""
    mode, source = mode_named(lead.mode), experiment_text(draft)
    in_eager = _operators(workspace, source, eager_mode(), mode)
    if in_eager.undefined or _skips_its_own_check(workspace, lead, source) or _is_let_off(workspace, lead):
        return None
    cell = Engine(workspace.machine).run(planned_cell(workspace, source, mode))
    for finding in cell.findings if cell.verdict == "fail" else ():
        symptom = symptom_in(fingerprint_of(finding), finding.detail)
        if symptom and symptom.confirms(lead.symptom) and finding.stage != "eager":
            changes = lead.variant.changes
            cause = replace(
                cause_of(workspace, source, mode, symptom, finding, telling(in_eager.names)),
                program="" if lead.variant.start.is_torchs else lead.variant.start.name,
                traits=lead.traits - {Kind.GRADIENTS},
                is_about_memory=any(one.kind in MEMORY_KINDS for one in changes),
            )
            return Found(lead, finding, cause, _text(lead, finding, draft))
    return None


def _skips_its_own_check(workspace: Workspace, lead: Lead, source: str) -> bool:
    """Says whether the program's own `raise` is gone under Dynamo alone, as behind `is_compiling()`."""
    if lead.symptom.harm is not Harm.UNREFUSED:
        return False
    dynamo = stages_up_to(mode_named(lead.mode))[0]
    checker = checker_of(workspace, source, dynamo)
    is_own = any(call.raised and call.raised.is_programs_own for call in checker.reference.answer.calls)
    return is_own and not any(call.raised for call in checker.check(dynamo).observation.answer.calls)


def _is_let_off(workspace: Workspace, lead: Lead) -> bool:
    """Says whether eager takes the variant's dtype or number only because a tensor has no elements."""
    filled = {
        place: one.resized(tuple(size or 2 for size in one.shape or ()))
        for place, one in lead.program.inputs.tensors.items()
        if not one.size
    }
    is_odd = any(one.kind.is_dtype or one.kind is Kind.NUMBER for one in lead.variant.changes)
    if lead.refusal or not (filled and is_odd):
        return False
    (errors,) = Screen(workspace, mode_named(lead.mode), 1).refusals([[lead.program.with_operands(filled)]])
    return is_refusal(errors[0])


def cause_of(
    workspace: Workspace, source: str, mode: Mode, symptom: Symptom, finding: Finding, called: frozenset[str]
) -> Cause:
    is_inductors = finding.stage == "inductor" and symptom.harm not in (Harm.ERROR, Harm.CRASH)
    lowered = _operators(workspace, source, mode, mode).names if is_inductors else []
    return Cause(symptom, called, telling(lowered))


def called_operators(workspace: Workspace, source: str, mode: Mode) -> frozenset[str]:
    return telling(_operators(workspace, source, eager_mode(), mode).names)


def _operators(workspace: Workspace, source: str, run_in: Mode, mode: Mode) -> OperatorLog:
    (run,) = checker_of(workspace, source, mode).runs.of(run_in, Variant(logs_operators=True))
    return run.answer.operators or OperatorLog()


def _with_fewer_changes(workspace: Workspace, lead: Lead) -> list[Lead]:
    """Returns the lead with the fewest of its changes that still show its symptom, if it needs not all."""
    changes = lead.variant.changes
    subsets = (one for count in range(len(changes)) for one in itertools.combinations(changes, count))
    variants = [ProgramVariant(lead.variant.start, one, lead.variant.seed) for one in subsets]
    rounds = [rounds_of(one.program(), one.seed) for one in variants]
    # The special values may be needless too.
    wanted = [
        {name: one[name] for name in dict.fromkeys((OWN, lead.values)) if name in one} for one in rounds
    ]
    sighting = first_showing(workspace, lead, [list(one.values()) for one in wanted])
    if sighting is None:
        return []
    values = next((name for name, one in wanted[sighting.member].items() if one is sighting.program), OWN)
    return [replace(lead, variant=variants[sighting.member], program=sighting.program, values=values)]


def subject_of(lead: Lead) -> str:
    """Returns the start of the title of the lead's case."""
    return lead.variant.start.name + (f" with {', '.join(lead.needs)}:" if lead.needs else ":")


def _text(lead: Lead, finding: Finding, draft: Draft) -> str:
    start, title = lead.variant.start, f"{subject_of(lead)} {_COUNTS.sub('', finding.message)}"
    if draft.packages & start.neighbours:
        # The case will not lie beside the modules that the original imports from its own folder.
        imports = "".join(f"import {name}\n" for name in draft.keys.get("preload", ()))
        first = statements(f"import sys\nsys.path.append({start.folder!r})\n{imports}")
        futures = [one for one in draft.tree.body if getattr(one, "module", "") == "__future__"]
        rest = [one for one in draft.tree.body if one not in futures]
        draft = Draft.of([*futures, *first, *rest], draft.with_keys(preload=None).keys, draft.mode)
    return case_text(draft, title, start.dependencies)

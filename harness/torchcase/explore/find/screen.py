"""Runs many variants as one graph, and says which of them differ from eager."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from torchcase.case.preamble import preamble
from torchcase.checks.base.difference import Difference
from torchcase.experiment.processes import Workspace, saved_case
from torchcase.experiment.screening import screened
from torchcase.explore.find.cause import Symptom, symptom_of
from torchcase.explore.find.program import Program
from torchcase.explore.find.source import (
    Rounds,
    attempts_source,
    batch_source,
    case_code,
    keys_of,
    members_named,
)
from torchcase.judge.checker import Checker
from torchcase.judge.outcome import CheckedRun
from torchcase.modes.mode import Mode
from torchcase.plan.cells import Planned, for_modes

# Eager may loop on a NaN, or take a huge value for a size.
_EAGER_LIMITS = {"timeout": 15, "memory": "3GiB"}
_NO_RESULT = "no result"


@dataclass(frozen=True)
class Sighting:
    """A difference in one member of a batch."""

    member: int
    program: Program
    symptom: Symptom
    # The index of the element that is furthest off, if that is in a tensor.
    worst: tuple[int, ...] = ()


@dataclass
class Screened:
    sightings: list[Sighting] = field(default_factory=list)
    # The members that the mode compiled or exported, each with how many of its sets of values ran.
    judged: dict[int, int] = field(default_factory=dict)


def planned_cell(workspace: Workspace, source: str, mode: Mode) -> Planned:
    workspace.scratch.clear()
    case = for_modes(saved_case(source, workspace.scratch.work), [mode.name])
    return Planned(case, mode, "cpu", workspace.interpreter)


def checker_of(workspace: Workspace, source: str, mode: Mode) -> Checker:
    return Checker.of(workspace.machine, planned_cell(workspace, source, mode))


def alone_source(rounds: Rounds) -> str:
    return preamble("", (), keys_of(rounds[0])) + case_code(rounds)


class Screen:
    """Screens programs in one mode. Each member is one program, with one or more sets of values."""

    def __init__(self, workspace: Workspace, mode: Mode, width: int) -> None:
        self._workspace = workspace
        self._mode = mode
        # How many members may share a graph.
        self._width = width

    def refusals(self, members: Sequence[Rounds]) -> list[list[str]]:
        """Returns eager's error for each set of values of each member, or "" where it has none."""
        errors: dict[int, list[str]] = {}
        for group in _sharing_a_graph(members):
            errors |= self._attempted(members, group)
        return [errors[number] for number in range(len(members))]

    def run(self, members: Sequence[Rounds]) -> Screened:
        """Compares the members with eager. One that eager refuses takes a graph of its own to no purpose."""
        result = Screened()
        for group in _sharing_a_graph(members):
            for first in range(0, len(group), self._width):
                self._run(members, group[first : first + self._width], result)
        return result

    def _attempted(self, members: Sequence[Rounds], group: list[int]) -> dict[int, list[str]]:
        program = members[group[0]][0]
        limits = _EAGER_LIMITS if program.start.is_torchs else {}
        source = attempts_source([members[number] for number in group], keys_of(program) | limits)
        run = checker_of(self._workspace, source, self._mode).reference
        if run.completed and not any(call.raised for call in run.answer.calls):
            errors = {}
            for number, call in zip(group, run.answer.calls, strict=True):
                texts = [node.text.strip("'\"") for node in call.output["output"].children.values()]
                count = len(members[number][0].earlier)
                # Without the earlier calls, the later ones are not what was planned.
                errors[number] = [_NO_RESULT] * len(members[number]) if any(texts[:count]) else texts[count:]
            return errors
        if len(group) == 1:
            return {group[0]: [_NO_RESULT] * len(members[group[0]])}
        culprit = group[run.death.call - 1] if run.death and run.death.call else None
        if culprit is None:
            return self._attempted(members, group[::2]) | self._attempted(members, group[1::2])
        rest = self._attempted(members, [number for number in group if number != culprit])
        return rest | {culprit: [_NO_RESULT] * len(members[culprit])}

    def _run(self, members: Sequence[Rounds], group: list[int], result: Screened) -> None:
        chosen = [members[number] for number in group]
        source = alone_source(chosen[0]) if len(group) == 1 else batch_source(chosen, keys_of(chosen[0][0]))
        checker = checker_of(self._workspace, source, self._mode)
        # Dozens of torch's decompositions turn an infinity into NaN, and would bury all else.
        keeps_infinities = not chosen[0][0].start.is_torchs
        checked = screened(checker, self._mode, keeps_infinities) if checker.reference.completed else None
        differences = checked.outcome.differences if checked else []
        has_run = bool(checked and (checked.observation.completed or checked.observation.death))
        eager_raised = any(call.raised for call in checker.reference.answer.calls)
        if len(group) == 1:
            has_limit = any(found.check in ("timeout", "memory") for found in differences)
            if checked and has_run and not has_limit:
                result.judged |= _rounds_run(group, members, checked)
            result.sightings += _sightings(group[0], chosen[0], differences)
        elif not has_run or eager_raised or not all(map(_member_of, differences)):
            for part in _parts(group, differences):
                self._run(members, part, result)
        elif checked:
            result.judged |= _rounds_run(group, members, checked)
            for position, number in enumerate(group):
                own = [found for found in differences if _member_of(found) == {position}]
                result.sightings += _sightings(number, chosen[position], own)


def is_refusal(error: str) -> bool:
    """Says whether eager raised this error, as opposed to dying or never getting to the call."""
    return error not in ("", _NO_RESULT)


def _rounds_run(group: list[int], members: Sequence[Rounds], checked: CheckedRun) -> dict[int, int]:
    """Counts each member's sets of values up to the first error. With no graph, eager only met itself."""
    graphs, differences = checked.observation.answer.graphs, checked.outcome.differences
    endings = [one.call for one in differences if one.check in ("raises", "crash")]
    if graphs and not graphs.count and not endings:
        return {}
    earlier = len(members[group[0]][0].earlier)
    return {
        number: max(1, min([len(members[number]), *(call - earlier for call in endings)])) for number in group
    }


def _sharing_a_graph(members: Sequence[Rounds]) -> list[list[int]]:
    groups: dict[object, list[int]] = {}
    for number, (program, *_) in enumerate(members):
        learns = any(one.requires_grad for one in program.inputs.operands) or program.start.sample.is_module
        key = program.start.setup, program.context, program.grad, len(program.earlier), learns
        groups.setdefault(key, []).append(number)
    return list(groups.values())


def _member_of(found: Difference) -> set[int]:
    """Returns the member that a difference is in, unless it ended the call or is in what they all share."""
    return members_named(found.place) if found.check != "raises" else set()


def _parts(group: list[int], differences: Sequence[Difference]) -> list[list[int]]:
    """Splits a batch that failed as a whole: around the member that the error names, or else in halves."""
    if any(found.check == "timeout" for found in differences):
        return [[number] for number in group]
    named = {one for found in differences if found.check == "raises" for one in members_named(found.detail)}
    if len(named) == 1 and (position := named.pop()) < len(group):
        return [[group[position]], group[:position] + group[position + 1 :]]
    return [group[: len(group) // 2], group[len(group) // 2 :]]


def _sightings(member: int, rounds: Rounds, differences: Sequence[Difference]) -> Iterator[Sighting]:
    """Yields each symptom once, with the first values that show it."""
    seen, earlier = set(), len(rounds[0].earlier)
    symptoms = [(found, symptom) for found in differences if (symptom := symptom_of(found))]
    worst_in = {
        found.call: symptom.harm for found, symptom in sorted(symptoms, key=lambda pair: -pair[1].harm)
    }
    for found, symptom in sorted(symptoms, key=lambda pair: pair[0].call):
        # What else is wrong in the same call likely has the same cause.
        follows = worst_in[found.call] < symptom.harm and not symptom.is_an_ending
        if symptom not in seen and not follows:
            seen.add(symptom)
            program = rounds[min(max(found.call - 1 - earlier, 0), len(rounds) - 1)]
            if 0 < found.call <= earlier:
                program = replace(program, inputs=program.earlier[found.call - 1], earlier=())
            yield Sighting(member, program, symptom, found.elements.worst if found.elements else ())

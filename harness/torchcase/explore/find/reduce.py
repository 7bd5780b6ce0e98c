"""Makes a finding small: first its tensors, many tries to a graph, and then with `shrink` its program."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy

from torchcase.experiment.pool import OutOfTime, Pool
from torchcase.experiment.processes import Workspace
from torchcase.experiment.question import Goal
from torchcase.explore.find.cause import Harm
from torchcase.explore.find.confirm import Found, draft_of, examined, first_showing
from torchcase.explore.find.leads import Lead
from torchcase.explore.find.program import Number, Operand, Program, number_type
from torchcase.explore.find.screen import planned_cell
from torchcase.explore.find.variations.sizes import Dimensions, linked_dimensions
from torchcase.explore.shrink.parts import parts
from torchcase.explore.shrink.reduce import Reduction
from torchcase.explore.shrink.search import Search
from torchcase.explore.shrink.writing import experiment_text
from torchcase.modes import mode_named
from torchcase.worker.protocol.samples import MAX_ELEMENTS
from torchcase_reports.formats.fingerprint import fingerprint_of
from torchcase_reports.formats.results import EAGER

_STEPS = 3
_MAX_TRIES = 12
# An error or a crash needs a graph for each try.
_MAX_TRIES_ALONE = 3


def with_small_tensors(workspace: Workspace, found: Found) -> Found:
    lead, worst = found.lead, found.finding.elements.worst if found.finding.elements else ()
    program = lead.program
    for _ in range(0 if program.earlier else _STEPS):
        smaller = _distinct(lead, _smaller(program, worst), program)
        if not (sighting := first_showing(workspace, lead, [[one] for one in smaller])):
            break
        program, worst = sighting.program, sighting.worst
    for _ in range(_STEPS):
        plainer = _distinct(lead, _plainer(program), program)
        members = [[one] for one in plainer] if lead.symptom.is_an_ending else [plainer] * bool(plainer)
        if not (sighting := first_showing(workspace, lead, members)):
            break
        program = sighting.program
    if program is lead.program:
        return found
    draft = draft_of(workspace, program, mode_named(lead.mode), lead.symptom)
    return examined(workspace, replace(lead, program=program), draft) or found


def has_long_program(found: Found) -> bool:
    start = found.lead.variant.start
    is_long = start.is_long or (not start.is_torchs and len(found.cause.called) > 1)
    # A smaller program could make eager raise for any other reason.
    return is_long and found.lead.symptom.harm is not Harm.UNREFUSED


def with_small_program(workspace: Workspace, found: Found, seconds: float) -> Found:
    mode = mode_named(found.lead.mode)
    whole = draft_of(workspace, found.lead.program, mode, found.lead.symptom)
    planned = planned_cell(workspace, experiment_text(whole), mode)
    goal = Goal(fingerprint_of(found.finding), "kind")
    search = Search(
        Pool(workspace, 1, time.monotonic() + seconds, planned, goal), lambda: None, lambda _: None
    )
    with contextlib.suppress(OutOfTime):
        if search.take_first([whole]):
            search.take_first_smaller(parts(whole, search.transcript(whole, EAGER).invoked))
            Reduction(search, lambda draft: draft).run()
    smaller = examined(workspace, found.lead, search.best) if search.history else None
    return smaller or found


def _distinct(lead: Lead, programs: Iterator[Program], present: Program) -> list[Program]:
    by_text = {repr(one.inputs): one for one in programs}
    by_text.pop(repr(present.inputs), None)
    return list(by_text.values())[: _MAX_TRIES_ALONE if lead.symptom.is_an_ending else _MAX_TRIES]


def _smaller(program: Program, worst: tuple[int, ...]) -> Iterator[Program]:
    """Yields the program with slices of its tensors, the smallest first."""
    tensors = program.inputs.tensors
    for width in (1, 2):
        changed = {place: _around(worst, one, width) for place, one in tensors.items()}
        yield program.with_operands(changed)
    options = []
    for dimensions in linked_dimensions(program):
        place, dimension = dimensions[0]
        size = (tensors[place].shape or ())[dimension]
        for width in {1, 2, (size + 1) // 2}:
            options += [
                _with_slice(program, dimensions, first, width)
                for first in {0, size - width, *worst}
                if 0 <= first <= size - width < size
            ]
    yield from sorted(options, key=lambda one: sum(each.size for each in one.inputs.operands))


def _around(worst: tuple[int, ...], operand: Operand, width: int) -> Operand:
    """Slices the operand at the output's worst element, matching dimensions from the last."""
    dimensions = reversed(range(len(operand.shape or ())))
    return _sliced(operand, dict(zip(dimensions, reversed(worst), strict=False)), width)


def _with_slice(program: Program, dimensions: Dimensions, first: int, width: int) -> Program:
    changed = {
        place: _sliced(one, {n: first for at, n in dimensions if at == place}, width)
        for place, one in program.inputs.tensors.items()
    }
    return program.with_operands(changed)


def _sliced(operand: Operand, firsts: dict[int, int], width: int) -> Operand:
    """Keeps `width` elements in each of these dimensions, from its first or as near to that as they fit."""
    shape = operand.shape or ()
    starts = {n: max(0, min(first, shape[n] - width)) for n, first in firsts.items()}
    index = tuple(
        slice(starts[n], starts[n] + width) if n in starts else slice(None) for n in range(len(shape))
    )
    kept = numpy.asarray(numpy.arange(operand.size).reshape(shape)[index])
    elements = operand.filled(max(1, len(operand.elements)))
    return replace(
        operand,
        shape=kept.shape,
        elements=tuple(elements[one % len(elements)] for one in kept.flat[:MAX_ELEMENTS]),
    )


def _plainer(program: Program) -> Iterator[Program]:
    """Yields the program with values that are quicker to read, the plainest first."""
    tensors = {place: one for place, one in program.inputs.tensors.items() if one.elements}

    def changed(elements: Mapping[int, tuple[Number, ...]]) -> Program:
        operands = {place: replace(tensors[place], elements=new) for place, new in elements.items()}
        return program.with_operands(operands)

    ones = {place: (number_type(one.dtype)(1),) for place, one in tensors.items()}
    yield changed(ones)
    yield from (changed({place: new}) for place, new in ones.items())
    for count in (1, 2, 3, 7):
        yield changed({place: one.elements[:count] for place, one in tensors.items()})
    for digits in (1, 2):
        floats = {place: one.elements for place, one in tensors.items() if one.is_float}
        yield changed(
            {place: tuple(float(f"{one:.{digits}g}") for one in old) for place, old in floats.items()}
        )
    for place, one in tensors.items():
        yield changed({place: one.elements[len(one.elements) // 2 :]})

"""Screens one batch in a process of the pool, and returns what is worth confirming."""

import functools
from collections import Counter
from dataclasses import dataclass, field

from torchcase.experiment.processes import FILE_NAME, Workspace
from torchcase.explore.find.cause import Harm, Symptom, gist
from torchcase.explore.find.plan import Batch
from torchcase.explore.find.program import Program, ProgramVariant, Start
from torchcase.explore.find.screen import Screen, alone_source, is_refusal, planned_cell
from torchcase.explore.find.variations.values import HUGE, NOT_FINITE, OWN, rounds_of
from torchcase.judge.engine import Engine
from torchcase.modes import mode_named, stages_up_to
from torchcase.modes.mode import Mode
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import Cell

_TRIVIAL = "\nmodel = lambda x: x.sin() + 1\nargs = (torch.ones(3),)\n"
_MAX_WIDTH = 24
# Beyond this many operators in a graph, a further member saves no time.
_GRAPH_NODES = 150
_BROAD_VALUES = {**dict.fromkeys(NOT_FINITE, "not finite"), **dict.fromkeys(HUGE, "huge")}


@dataclass(frozen=True)
class Lead:
    """A variant that may show a bug."""

    variant: ProgramVariant
    mode: str
    symptom: Symptom
    program: Program
    # The kind of values that it was seen with.
    values: str
    # For one that eager refuses: the gist of eager's error.
    refusal: str = ""

    @property
    def traits(self) -> frozenset[str]:
        """Returns its `needs` in broad terms, under which one bug stays the same."""
        kinds: set[str] = {change.kind for change in self.variant.changes if not change.kind.is_dtype}
        dtypes = {change.label for change in self.variant.changes if change.kind.is_dtype}
        kinds |= {"a float dtype" if "float" in label else "another dtype" for label in dtypes}
        return frozenset({*kinds, _BROAD_VALUES.get(self.values, self.values)} - {OWN})

    @property
    def needs(self) -> list[str]:
        return [*(one.label for one in self.variant.changes), *({self.values} - {OWN})]


@dataclass
class BatchResult:
    leads: list[Lead] = field(default_factory=list)
    # The variants that ran in the mode, each with its kinds of values.
    judged: list[tuple[ProgramVariant, list[str]]] = field(default_factory=list)
    # How many did not, by the reason.
    left_out: Counter[str] = field(default_factory=Counter)
    # Why this mode, or this program in it, cannot be searched at all.
    obstacle: str = ""


def screen_batch(workspace: Workspace, batch: Batch) -> BatchResult:
    try:
        return _screened(workspace, batch)
    except UserError as error:
        return BatchResult(obstacle=f"its variants cannot be written as a case: {error}")


def _screened(workspace: Workspace, batch: Batch) -> BatchResult:
    mode, start = mode_named(batch.mode), batch.variants[0].start
    plain = plain_cell(workspace, start, mode)
    if plain.verdict != "pass":
        said = f"it fails as it is: {plain.findings[0].message}" if plain.findings else plain.reason
        said = said.partition("\n")[0].removeprefix(f"{FILE_NAME}: ")
        return BatchResult(obstacle=said.replace("importing the case", "in a scratch folder, importing it"))
    width = 1 if batch.tests_guards else width_for(workspace, start, mode)
    screen = Screen(workspace, _for_guards(mode) if batch.tests_guards else mode, width)
    rounds = [rounds_of(one.program(), one.seed) for one in batch.variants]
    if batch.tests_guards:
        rounds = [{OWN: one[OWN]} for one in rounds]
    result = BatchResult()
    accepted: list[tuple[ProgramVariant, dict[str, Program]]] = []
    refusals = screen.refusals([list(one.values()) for one in rounds])
    for variant, programs, errors in zip(batch.variants, rounds, refusals, strict=True):
        by_values = dict(zip(programs, errors, strict=True))
        # Each error once, with the first values that bring it.
        refused = {gist(error): values for values, error in reversed(by_values.items()) if is_refusal(error)}
        result.leads += [
            Lead(variant, mode.name, Symptom(Harm.UNREFUSED), programs[values], values, error)
            for error, values in refused.items()
            if error and not mode.traces
        ]
        if kept := {values: programs[values] for values, error in by_values.items() if not error}:
            accepted.append((variant, kept))
    screened = screen.run([list(programs.values()) for _, programs in accepted])
    for sighting in screened.sightings:
        variant, programs = accepted[sighting.member]
        values = next((name for name, one in programs.items() if one is sighting.program), OWN)
        result.leads.append(Lead(variant, mode.name, sighting.symptom, sighting.program, values))
    for number, count in sorted(screened.judged.items()):
        variant, programs = accepted[number]
        result.judged.append((variant, list(programs)[:count]))
    result.left_out["refused by eager"] = len(batch.variants) - len(accepted)
    result.left_out["with no graph, unsupported or over a limit"] = len(accepted) - len(screened.judged)
    return result


def plain_cell(workspace: Workspace, start: Start, mode: Mode) -> Cell:
    """Runs the user's program as it is. For torch's samples it only shows that the mode works here."""
    return _cell(
        workspace, start.setup + _TRIVIAL if start.is_torchs else alone_source([start.program()]), mode
    )


def width_for(workspace: Workspace, start: Start, mode: Mode) -> int:
    """Returns how many variants can share a graph. After a graph break they would recompile each other."""
    cell = plain_cell(workspace, start, mode)
    if cell.graphs and cell.graphs > 1:
        return 1
    return max(1, min(_MAX_WIDTH, _GRAPH_NODES // max(1, cell.cost.nodes if cell.cost else 0)))


@functools.cache
def _cell(workspace: Workspace, source: str, mode: Mode) -> Cell:
    return Engine(workspace.machine).run(planned_cell(workspace, source, mode))


def _for_guards(mode: Mode) -> Mode:
    """Returns the cheapest mode that has all the guards of this one."""
    return next((stage for stage in stages_up_to(mode) if stage.stage == "aot_autograd"), mode)

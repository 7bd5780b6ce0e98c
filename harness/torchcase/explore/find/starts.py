"""Makes starting points from cases, scripts, a project's tests and torch's samples."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import structs

from torchcase.case.declaration import Case
from torchcase.checks.base.words import listing
from torchcase.execute.machine import Machine
from torchcase.explore.find.program import Start
from torchcase.explore.find.standalone import start_of
from torchcase.explore.shrink.parts import CONSTRUCTOR_ARGUMENTS
from torchcase.explore.shrink.start import import_folder, whole_draft
from torchcase.interpreters.choice import Interpreter
from torchcase.judge.checker import Checker
from torchcase.modes import eager_mode, listed_modes, mode_named
from torchcase.modes.at_site import mode_at
from torchcase.modes.patterns import is_glob
from torchcase.plan.cells import Planned, for_modes
from torchcase.worker.protocol.exploring import Transcript
from torchcase.worker.protocol.samples import Sample
from torchcase_reports.formats.results import EAGER

_OPERATOR_MODE = "compile.inductor"
_OPERATOR_TIMEOUT = 90
# Many tests call one function in one way.
_MAX_OF_ONE_CALLEE = 3


class Starts:
    """Finds the starting points of one search. Each group of them can share a graph."""

    def __init__(
        self, machine: Machine, interpreter: Interpreter, modes: Sequence[str], deadline: float
    ) -> None:
        self.names: set[str] = set()
        self.subjects: dict[str, None] = {}
        self.programs_left = 0
        # Why each program gave none.
        self.left_out: dict[str, str] = {}
        self._machine = machine
        self._interpreter = interpreter
        self._modes = modes
        self._deadline = deadline
        self._callees: Counter[tuple[str, str]] = Counter()

    def groups(self, programs: Sequence[Case], globs: Sequence[str], seed: int) -> Iterator[list[Start]]:
        """Runs each program in eager when its turn comes. One that gives nothing yields an empty group."""
        self.programs_left = len(programs)
        if globs:
            yield self._noted(self._of_torch(globs, seed))
        for case in programs:
            name = case.name + case.combination.suffix
            starts, reason = self._of_program(for_modes(case, self._chosen(())))
            self.programs_left -= 1
            if reason:
                self.left_out[name] = reason
            yield from [[start] for start in self._noted(starts)] or [[]]
        # Its servers would hold a gigabyte for nothing.
        self._machine.close()

    def _noted(self, starts: list[Start]) -> list[Start]:
        self.names.update(start.name for start in starts)
        self.subjects |= dict.fromkeys(start.subject(mode) for start in starts for mode in start.modes)
        return starts

    def _of_torch(self, globs: Sequence[str], seed: int) -> list[Start]:
        modes = self._chosen(listed_modes() if self._modes else [_OPERATOR_MODE])
        if not modes:
            self.left_out["torch's samples"] = "--mode names no mode that compiles or exports"
            return []
        keys, listed = {"timeout": _OPERATOR_TIMEOUT}, self._machine.samples(self._interpreter, globs, seed)
        self.left_out |= {listing(names): reason for reason, names in listed.left_out.items()}
        return [
            Start(sample.name, _stem(sample.name.removeprefix("nn.functional.")), sample, modes, keys=keys)
            for sample in listed.samples
        ]

    def _of_program(self, case: Case) -> tuple[list[Start], str]:
        """Returns the program's starting points, or else why it has none."""
        if case.header.ranks or "cpu" not in case.header.devices:
            return [], "it needs ranks or a GPU"
        planned = Planned(case, eager_mode(), "cpu", self._interpreter)
        # A slow test must not hold up the end of the search.
        timeout = min(case.header.timeout, max(1, self._deadline - time.monotonic()))
        limited = replace(case, header=structs.replace(case.header, timeout=timeout))
        checker = Checker.of(self._machine, replace(planned, case=limited))
        if death := checker.reference.death:
            return [], f"in eager, {death.cause}"
        if not checker.has_reference:
            error = checker.reference.answer.setup_error
            return [], error.message.partition("\n")[0] if error else "it fails in eager, or compiles nothing"
        modes = self._modes_of(checker)
        if not modes:
            return [], "it has no mode to search. Name one with --mode"
        transcript = checker.runs.transcript(eager_mode())
        samples = _usable(transcript, case)
        if not samples and case.header.script:
            # A closure has no name to call it by. The graphs that Dynamo makes of it do.
            samples = _usable(checker.runs.transcript(mode_named("compile.eager")), case)
        if not samples:
            return [], "it has no call with tensors whose function and arguments can be written as source"
        whole = whole_draft(planned, transcript)
        chosen = [one for one in samples if self._is_new(one, case)] if case.header.script else samples[:1]
        starts = (start_of(case, whole, one, transcript, modes) for one in chosen)
        return [self._with_neighbours(start, import_folder(case), transcript) for start in starts], ""

    def _with_neighbours(self, start: Start, folder: Path, transcript: Transcript) -> Start:
        if folder in self._machine.import_paths:
            return start
        beside = (name for name, file in transcript.modules.items() if folder in Path(file).parents[:2])
        return replace(
            start, folder=os.path.relpath(folder, self._machine.root), neighbours=frozenset(beside)
        )

    def _is_new(self, sample: Sample, case: Case) -> bool:
        """Says whether it is another call than those so far, of a function or class that has had few."""
        # Each script is a `__main__` of its own.
        callee = sample.definition or sample.callee.replace("__main__", _stem(case.name))
        kind = sample.definition or CONSTRUCTOR_ARGUMENTS.sub("", callee), sample.method
        call = callee, f"{sample.method} {sample.args} {sample.keywords}"
        if self._callees[kind] >= _MAX_OF_ONE_CALLEE or self._callees[call]:
            return False
        self._callees.update((kind, call))
        return True

    def _modes_of(self, checker: Checker) -> tuple[str, ...]:
        """Returns the modes to search. A script's `as_written` stands for those of its sites."""
        header, own = checker.runs.case.header, []
        for mode in map(mode_named, header.modes):
            sites = checker.reference.answer.sites if mode.recipe.as_written else [None]
            own += [mode_at(mode, site).name if mode.recipe.as_written else mode.name for site in sites]
        targets = {name: checker.target(mode_named(name)) for name in self._chosen(own)}
        return tuple(
            name for name, one in targets.items() if not any(skip.applies_to(one) for skip in header.skip)
        )

    def _chosen(self, own: Iterable[str]) -> tuple[str, ...]:
        """Applies --mode as `run` does: a glob picks among a program's own modes, and a name adds one."""
        picked = [
            name for name in own if not self._modes or any(fnmatchcase(name, one) for one in self._modes)
        ]
        names = dict.fromkeys((*picked, *(one for one in self._modes if not is_glob(one))))
        return tuple(name for name in names if name != EAGER and not mode_named(name).recipe.as_written)


def _usable(transcript: Transcript, case: Case) -> list[Sample]:
    # A script's helpers that get no tensor are seldom compiled.
    return [
        sample
        for sample in transcript.samples
        if any(one.shape is not None or not case.header.script for one in sample.operands)
    ]


def _stem(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")

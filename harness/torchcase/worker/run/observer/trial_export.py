"""Exports a site's program for one call, when a script runs in an export mode.

Export does not replay Python's side effects, on which a script's later lines may rely. So the exported
program only makes a trial call. That is recorded and undone, and the script gets eager's result.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from ... import torch_compat
from ...protocol.scripts import ExportRecord
from ...record import generators, global_flags, graphs
from ...record.arguments import Arguments
from ...record.modules import naming
from ...record.progress import Progress
from ...record.recorder import Callee
from ...record.snapshot import find_tensors
from .. import modes, state
from ..context import RunContext
from ..export_effects import recording_effects
from ..program import Program
from ..rollback import rolled_back
from ..sites.registry import TrackedProgram

_EXPORTABLE = (torch.Tensor, int, float, str, type(None))


@dataclass(frozen=True)
class _Exported:
    """An exported program, and the `_signature` of the calls that it is right for."""

    signature: object
    callee: Callee


class TrialExports:
    """The exports made so far for each program, each reused while what it baked in stays the same."""

    def __init__(self, context: RunContext, exports: list[ExportRecord]) -> None:
        self.detached: dict[str, None] = {}
        self._context = context
        self._exports = exports
        self._made: dict[TrackedProgram, list[_Exported]] = {}

    @contextlib.contextmanager
    def trial(self, tracked: TrackedProgram, program: Program, arguments: Arguments) -> Iterator[Callee]:
        """Yields the exported program for this call, and afterwards undoes what the call did."""
        given, device = arguments.by_path(), self._context.job.device
        outer = state.outer_values(program, given.values())
        program = replace(program, outer=outer)
        touched = (program.model, *given.values(), *outer.values())
        signature = self._signature(program, arguments)
        made = self._made.setdefault(tracked, [])
        found = next((one for one in made if one.signature == signature), None)
        if found is None:
            with generators.preserved(device), rolled_back(touched), _outside_checkpoints():
                found = _Exported(signature, self._export(tracked, program, arguments))
        with generators.preserved(device), rolled_back(touched), _outside_checkpoints():
            before = self._context.recorder.snapshot(found.callee.read_state())
            yield found.callee
            # One that has written to its own weights would not start from the script's again.
            has_changed = before != self._context.recorder.snapshot(found.callee.read_state())
        made[:] = [one for one in made if one is not found] + ([] if has_changed else [found])

    def _signature(self, program: Program, arguments: Arguments) -> object:
        """Returns all that export bakes in."""
        given = arguments.by_path()
        leaves = torch_compat.leaves_of(given)
        with torch_compat.without_overrides():
            forms = {
                path: (type(one), one.dtype, one.device, one.requires_grad, one.is_nested or one.shape)
                for path, one in find_tensors(given).items()
            }
            dense = [one for one in leaves if torch_compat.is_dense(one)]
            layouts = [(one.stride(), [id(other) for other in dense].index(id(one))) for one in dense]
        held = state.whole_state(program, given.values())
        baked = {**held, **{str(n): one for n, one in enumerate(leaves) if not isinstance(one, torch.Tensor)}}
        identities = [id(one) for one in baked.values() if callable(one) or isinstance(one, torch.Tensor)]
        contents = self._context.recorder.snapshot(baked)
        return list(given), forms, layouts, identities, contents, global_flags.read()

    def _export(self, tracked: TrackedProgram, program: Program, arguments: Arguments) -> Callee:
        progress, recipe = self._context.progress, self._context.job.recipe
        bound = _BoundArguments(program, arguments)
        module = state.as_module(bound.program)
        torch_compat.unwrap_children(module)
        source_naming = naming(module)
        graphs.count_graph()
        with recording_effects(self._context, program, arguments.values()) as effects:
            try:
                prepared = modes.prepare(bound.program, bound.passed(arguments), recipe, progress)
            except Exception as error:  # noqa: BLE001 - the user's code runs while it is traced
                return Callee(_FailedExport(error, progress.stage, progress))
        effects.source_naming, effects.constants = source_naming, prepared.constants
        effects.final_naming = naming(prepared.run) if recipe.keeps_modules else None
        self._exports.append(ExportRecord(tracked.site, effects))
        self.detached.update(dict.fromkeys(prepared.detached))
        return bound.callee(prepared, recipe.differentiable)


@dataclass(frozen=True)
class _FailedExport:
    """Raises export's exception when it is called, so that it is recorded as that call's."""

    error: Exception
    stage: str
    progress: Progress

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self.progress.enter(self.stage)
        raise self.error


class _BoundArguments:
    """Makes a part of the program of each argument that export does not take, such as a dtype."""

    def __init__(self, program: Program, example: Arguments) -> None:
        values = example.values()
        self._free = [
            index
            for index, value in enumerate(values)
            if all(isinstance(leaf, _EXPORTABLE) for leaf in torch_compat.leaves_of(value))
        ]
        self._is_needed = len(self._free) < len(values)
        self._paths: dict[str, str] = {}
        self.program = replace(program, model=self._module(program, example)) if self._is_needed else program

    def passed(self, arguments: Arguments) -> Arguments:
        values = arguments.values()
        return Arguments(tuple(values[index] for index in self._free)) if self._is_needed else arguments

    def callee(self, prepared: modes.Prepared, differentiates: bool) -> Callee:
        def run(*args: Any, **kwargs: Any) -> Any:
            passed = self.passed(Arguments(args, kwargs))
            return prepared.run(*passed.args, **passed.kwargs)

        def read_state() -> dict[str, Any]:
            held = (prepared.read_state or dict)()
            if not self._is_needed:
                return held
            parts = ((path.split(".", 2)[1:], tensor) for path, tensor in held.items())
            return {
                ".".join((self._paths[owner], *rest)): one
                for (owner, *rest), one in parts
                if owner in self._paths
            }

        return Callee(run, read_state, differentiates=lambda output: differentiates)

    def _module(self, program: Program, example: Arguments) -> torch.nn.Module:
        function, free, count, names = program.model, self._free, len(example.args), list(example.kwargs)
        fixed = [None if n in free else one for n, one in enumerate(example.values())]

        def forward(self: Any, *passed: Any) -> Any:
            values = list(fixed)
            for index, value in zip(free, passed):
                values[index] = value
            return function(*values[:count], **dict(zip(names, values[count:])))

        modules: dict[str, torch.nn.Module] = {}
        for path, value in {
            state.MODEL: function,
            **example.by_path(),
            **state.outer_values(program),
        }.items():
            if isinstance(value, torch.nn.Module) and not any(value is one for one in modules.values()):
                self._paths[state.attribute_for(path)] = path
                modules[path] = torch_compat.unwrapped(value)
        return state.wrap_in_module(forward, modules)


def _outside_checkpoints() -> Any:
    """Returns a context that hides the trial's saved tensors from activation checkpointing's count."""
    if not torch_compat.is_called_from("torch.utils.checkpoint"):
        return contextlib.nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, lambda saved: saved)

"""In an export mode, exports a site's program for one call.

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
from ...protocol.tracing import Tracing
from ...record import generators, global_flags, graphs
from ...record.arguments import Arguments
from ...record.modules import naming
from ...record.recorder import Callee
from ...record.snapshot import find_tensors
from .. import fake_tensors, modes, state
from ..context import RunContext
from ..program import Program
from ..rollback import rolled_back
from ..sites.registry import TrackedProgram

_EXPORTABLE = (torch.Tensor, int, float, str, type(None))


@dataclass(frozen=True)
class _Exported:
    signature: object
    callee: Callee


class TrialExports:
    def __init__(self, context: RunContext, exports: list[ExportRecord]) -> None:
        self.detached: dict[str, None] = {}
        self._context = context
        self._exports = exports
        self._made: dict[TrackedProgram, list[_Exported]] = {}

    @contextlib.contextmanager
    def trial(self, tracked: TrackedProgram, program: Program, arguments: Arguments) -> Iterator[Callee]:
        given, device = arguments.by_path(), self._context.job.device
        outer = state.outer_values(program, given.values())
        program = replace(program, outer=outer)
        touched = (program.model, *given.values(), *outer.values())
        draws, signature = generators.save(device), self._signature(program, arguments)
        made = self._made.setdefault(tracked, [])
        found = next((one for one in made if one.signature == signature), None)
        if found is None:
            with rolled_back(touched), _outside_checkpoints():
                found = _Exported(signature, self._export(tracked, program, arguments))
            generators.restore(draws, device)
        with rolled_back(touched), _outside_checkpoints():
            before = self._context.recorder.snapshot(found.callee.read_state())
            yield found.callee
            # One that has written to its own weights would not start from the script's again.
            is_spent = before != self._context.recorder.snapshot(found.callee.read_state())
        generators.restore(draws, device)
        made[:] = [one for one in made if one is not found] + ([] if is_spent else [found])

    def _signature(self, program: Program, arguments: Arguments) -> object:
        """All that export bakes in."""
        given = arguments.by_path()
        leaves = torch_compat.leaves_of(given)
        with torch_compat.without_overrides():
            forms = {
                path: (type(one), one.dtype, one.device, one.requires_grad, one.is_nested or one.shape)
                for path, one in find_tensors(given).items()
            }
            dense = [one for one in leaves if _is_dense(one)]
            layouts = [(one.stride(), [id(other) for other in dense].index(id(one))) for one in dense]
        held = state.whole_state(program, given.values())
        baked = {**held, **{str(n): one for n, one in enumerate(leaves) if not isinstance(one, torch.Tensor)}}
        identities = [id(one) for one in baked.values() if callable(one) or isinstance(one, torch.Tensor)]
        return (
            list(given),
            forms,
            layouts,
            identities,
            self._context.recorder.snapshot(baked),
            global_flags.read(),
        )

    def _export(self, tracked: TrackedProgram, program: Program, arguments: Arguments) -> Callee:
        recorder, progress, recipe = self._context.recorder, self._context.progress, self._context.job.recipe
        bound = _Binding(program, arguments)
        holder = state.holder(bound.program)
        torch_compat.unwrap_children(holder)
        source_naming = naming(holder)
        before = recorder.snapshot(state.program_state(program, state.outer_values(program)))
        fakes = fake_tensors.fake_tensors(program)
        graphs.count_graph()
        try:
            prepared = modes.prepare(bound.program, bound.passed(arguments), recipe, progress)
        except Exception as error:  # noqa: BLE001 - the user's code runs while it is traced
            return Callee(_Refusal(error, progress.stage, self._context))
        outer_now = state.outer_values(replace(program, outer=None), arguments.by_path().values())
        traced = Tracing(
            leaks=fake_tensors.new_leaks(fakes, program),
            source_before=before,
            source_after=recorder.snapshot(state.program_state(program, outer_now)),
            source_naming=source_naming,
            final_naming=naming(prepared.run) if recipe.keeps_modules else None,
            constants=prepared.constants,
        )
        self._exports.append(ExportRecord(tracked.site, traced))
        self.detached.update(dict.fromkeys(prepared.detached))
        return bound.callee(prepared, self._context.job.variant.differentiates and recipe.differentiable)


@dataclass(frozen=True)
class _Refusal:
    """Raises again when it is called, so that it is recorded as that call's."""

    error: Exception
    stage: str
    context: RunContext

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        self.context.progress.enter(self.stage)
        raise self.error


class _Binding:
    """Export takes only tensors and plain values. Any other argument, such as a dtype, joins the program."""

    def __init__(self, program: Program, example: Arguments) -> None:
        values = [*example.args, *example.kwargs.values()]
        self._free = [
            index
            for index, value in enumerate(values)
            if all(isinstance(leaf, _EXPORTABLE) for leaf in torch_compat.leaves_of(value))
        ]
        self._is_needed = len(self._free) < len(values)
        self._paths: dict[str, str] = {}
        self.program = replace(program, model=self._module(program, example)) if self._is_needed else program

    def passed(self, arguments: Arguments) -> Arguments:
        values = [*arguments.args, *arguments.kwargs.values()]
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
        fixed = [
            None if n in free else one for n, one in enumerate((*example.args, *example.kwargs.values()))
        ]

        def forward(self: Any, *passed: Any) -> Any:
            values = list(fixed)
            for index, value in zip(free, passed):
                values[index] = value
            return function(*values[:count], **dict(zip(names, values[count:])))

        module = type("model", (torch.nn.Module,), {"forward": forward})()
        given = example.by_path()
        # Otherwise their weights would be traced as constants.
        for path, value in {state.MODEL: function, **given, **state.outer_values(program)}.items():
            if isinstance(value, torch.nn.Module) and not any(value is child for child in module.children()):
                self._paths[state.attribute_for(path)] = path
                module.add_module(state.attribute_for(path), torch_compat.unwrapped(value))
        return module


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested


def _outside_checkpoints() -> Any:
    """Activation checkpointing counts the tensors that a call saves, and must not count the trial's."""
    if not torch_compat.is_called_from("torch.utils.checkpoint"):
        return contextlib.nullcontext()
    return torch.autograd.graph.saved_tensors_hooks(lambda saved: saved, lambda saved: saved)

"""Runs a declared case: puts its `model` into a mode, and has the recorder make its calls."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from .. import torch_compat
from ..errors import CaseError, Unsupported
from ..protocol.answer import Answer, DeclaredRecord
from ..protocol.calls import Call
from ..protocol.jobs import DeclaredJob
from ..protocol.tracing import Tracing
from ..record import failure, generators
from ..record.arguments import Arguments
from ..record.graphs import GraphLog
from ..record.input_changes import changed_inputs
from ..record.modules import naming
from ..record.progress import stdout_to_stderr
from ..record.recorder import Callee
from ..record.snapshot import find_tensors
from . import case_mistakes, modes, monkeypatches, state
from .context import RunContext, stops_rank
from .export_effects import recording_effects
from .program import Program, load_program
from .rollback import eager_retry
from .sites import compiling
from .sites.registry import SiteRegistry

MAX_CALLS = 10_000


def drive(context: RunContext) -> Answer:
    job = context.job
    assert isinstance(job, DeclaredJob)
    # Export takes the whole model, with whatever that compiles.
    keeps_sites = job.keeps_sites or job.recipe.traces
    sites = SiteRegistry(job.recipe)
    if not keeps_sites:
        compiling.install(sites)
    program = load_program(job, context.on_error)
    case_mistakes.refuse_misspelt_names(program)
    needs_plain_model = keeps_sites and not job.recipe.is_eager
    if needs_plain_model and torch_compat.is_compiled(program.model):
        raise CaseError(
            "`model` is already compiled. Remove its torch.compile, "
            'or set modes = ["eager", "as_written"] to run it as it is.'
        )
    graphs = GraphLog() if job.recipe.compiles else None
    if job.recipe.as_written:
        torch_compat.hook_backends(around=stdout_to_stderr)
    # Dynamo must find torch's own functions.
    compiles_whole_model = job.recipe.backend and not job.recipe.as_written
    with sites.suspended() if compiles_whole_model else contextlib.nullcontext(), context.grad_mode():
        answer = _Driver(job, program, context).drive()
    answer.graphs = graphs.summary() if graphs else None
    answer.sites = list(sites.used)
    answer.stopped = stops_rank(job, answer.raised or (answer.calls[-1].raised if answer.calls else None))
    # torch.cond and the like compile too, and are still eager's own behaviour.
    if keeps_sites and torch_compat.graph_count():
        answer.declared.compiles_itself = b"torch.compile" in Path(job.case).read_bytes()
    return answer


class _Driver:
    """Makes a declared case's calls one after another, and fills in the answer."""

    def __init__(self, job: DeclaredJob, program: Program, context: RunContext) -> None:
        self._answer = Answer(
            calls=context.recorder.calls,
            declared=DeclaredRecord(loss_is_idle=case_mistakes.loss_is_idle(program)),
        )
        self._arguments = Arguments()
        self._generator_states = generators.StateSeries(job.device)
        self._job = job
        self._recipe = job.recipe
        self._program = program
        self._context = context
        self._recorder = context.recorder
        self._progress = context.progress

    def drive(self) -> Answer:
        calls = self._program.calls()
        arguments = self._next(calls)
        if arguments is None:
            raise CaseError("`calls` is empty, so nothing would run. Give it at least one item.")
        self._arguments = arguments
        # Before the mode is applied, since export may take a copy of the weights.
        arguments = self._changed(arguments)
        if self._recipe.is_eager:
            self._answer.process.replaced = monkeypatches.first_patched()
        plain = {path: one for path, one in self._source_state().items() if not isinstance(one, torch.Tensor)}
        self._answer.declared.initial_state = self._recorder.snapshot(plain)
        prepared = self._prepare(arguments)
        if prepared is None:
            return self._answer
        callee = self._callee(prepared)
        digests = state.installed_digests(self._program) if self._recipe.is_eager else {}
        while arguments is not None:
            self._arguments = arguments
            call = self._call(callee, self._changed(arguments) if self._recorder.calls else arguments)
            if self._recipe.is_eager and call.raised and call.raised.type == "TypeError":
                self._note_signature_error(arguments)
            if call.device_failed or stops_rank(self._job, call.raised):
                return self._answer
            arguments = self._between_calls(calls, callee)
        if digests:
            later = state.installed_digests(self._program)
            self._answer.declared.unwatched = tuple(
                name for name, digest in digests.items() if later.get(name) != digest
            )
        if self._recipe.keeps_modules:
            is_module = isinstance(prepared.run, torch.nn.Module)
            self._answer.tracing.final_naming = naming(
                prepared.run if is_module else state.as_module(self._program)
            )
        if not self._recipe.traces:
            self._call_observe()
        return self._answer

    @property
    def _key(self) -> str:
        return str(len(self._recorder.calls) + 1)

    def _changed(self, arguments: Arguments) -> Arguments:
        return changed_inputs(self._job.variant, self._key, arguments, self._source_state)

    def _call(self, callee: Callee, arguments: Arguments) -> Call:
        if self._job.variant.recovers is None:
            return self._recorder.record(callee, arguments, self._key)
        touched = (self._program.model, *arguments.values(), *self._outer_values().values())
        recover = eager_retry(touched, self._job.device)
        call = self._recorder.record(callee, arguments, self._key)
        if call.raised or call.key in self._job.variant.recovers:
            with contextlib.suppress(Exception):  # The reference run has recorded eager's exception.
                output = recover(self._program.model, arguments)
                if callee.loss and self._job.grad:
                    callee.loss(output).backward()
        return call

    def _prepare(self, example: Arguments) -> modes.Prepared | None:
        """Applies the mode, and records what that did to the program. Returns None if a step raised."""
        recipe, source_naming = self._recipe, naming(state.as_module(self._program))
        self._answer.tracing.source_naming = source_naming
        modes.require_needs(self._job, self._program.body)
        no_effects = contextlib.nullcontext(Tracing())
        with recording_effects(self._context, self._program) if recipe.traces else no_effects as effects:
            try:
                prepared = modes.prepare(self._program, example, recipe, self._progress)
            except (CaseError, Unsupported):
                raise
            except BaseException as error:  # noqa: BLE001 - the user's code runs while it is traced
                self._answer.raised = self._recorder.describe(error)
                return None
        self._answer.tracing = replace(
            effects, source_naming=source_naming, constants=prepared.constants, detached=prepared.detached
        )
        return prepared

    def _callee(self, prepared: modes.Prepared) -> Callee:
        def differentiates(output: Any) -> bool:
            # Where export made constants of all that learns, a `loss` would have nothing to differentiate.
            if self._recipe.traces and not any(t.requires_grad for t in find_tensors({"": output}).values()):
                return False
            return self._recipe.differentiable

        return Callee(
            prepared.run,
            read_state=prepared.read_state or self._source_state,
            read_surroundings=self._outer_values,
            differentiates=differentiates,
            loss=self._program.body.get("loss"),
        )

    def _note_signature_error(self, arguments: Arguments) -> None:
        record, problem = self._answer.declared, case_mistakes.signature_error(self._program, arguments)
        if problem and not record.misfit:
            record.misfit = f"the arguments of call {len(self._recorder.calls)} do not fit {problem}"

    def _between_calls(self, calls: Iterator[Arguments], callee: Callee) -> Arguments | None:
        """Returns the next call's arguments, with a `calls` generator drawing as it did in eager.

        It returns None at the end, and also once the generator has changed what an exported program baked in.
        """
        if not self._program.runs_between_calls:
            return self._next(calls)
        done = len(self._recorder.calls)
        if done > MAX_CALLS:
            raise CaseError(f"`calls` yields more than {MAX_CALLS:,} items. Make it end sooner.")
        if done <= len(self._job.generator_states):
            self._generator_states.restore_next(self._job.generator_states[done - 1])
        else:
            self._answer.declared.generator_states.append(self._generator_states.save_next())
        if not self._recipe.traces:
            return self._next(calls)
        before = self._baked_in_state(callee)
        arguments = self._next(calls)
        # Eager may train what export has made a constant.
        may_diverge = bool(self._answer.tracing.detached) and callee.loss is not None
        if arguments is not None and (may_diverge or self._baked_in_state(callee) != before):
            self._answer.declared.source_changed = True
            return None
        return arguments

    def _next(self, calls: Iterator[Arguments]) -> Arguments | None:
        self._progress.enter("calls", len(self._recorder.calls))
        try:
            return next(calls, None)
        except CaseError:
            raise
        except BaseException as error:  # noqa: BLE001 - the user's generator
            if self._recipe.is_eager or not self._recorder.calls:
                raise CaseError(f"`calls` raised {failure.summary(error)}") from None
            self._answer.raised = self._recorder.describe(error)
            return None

    def _call_observe(self) -> None:
        if "observe" not in self._program.body:
            return
        self._progress.enter("observe")
        try:
            values = self._program.body["observe"]()
        except BaseException as error:  # noqa: BLE001 - the user's function
            if self._recipe.is_eager:
                raise CaseError(f"observe() raised {failure.summary(error)}") from None
            self._answer.raised = self._recorder.describe(error)
            return
        if not isinstance(values, Mapping):
            raise CaseError(f"observe() returned a {type(values).__name__}. Return a dict.")
        self._answer.declared.observed = self._recorder.snapshot(
            {f"observe.{k}": v for k, v in values.items()}
        )

    def _outer_values(self) -> dict[str, Any]:
        return state.outer_values(self._program, self._given())

    def _given(self) -> tuple[Any, ...]:
        return self._program.body.get("loss"), *self._arguments.values()

    def _source_state(self) -> dict[str, Any]:
        return state.whole_state(self._program, self._given())

    def _baked_in_state(self, callee: Callee) -> object:
        """Returns what an exported program has baked in, and so cannot follow. It follows a shared weight."""
        model, outer = self._program.model, state.outer_values(self._program)
        classes = [type(module) for module in model.modules()] if isinstance(model, torch.nn.Module) else []
        held = callee.read_state() if self._recipe.state == "own" else {}
        values = {name: value for name, value in outer.items() if not isinstance(value, torch.nn.Module)}
        for path, value in state.program_state(self._program, outer).items():
            is_shared = isinstance(value, torch.nn.Parameter) and held.get(path) is value
            values[path] = (id(value), value.requires_grad) if is_shared else value
        return classes, self._recorder.snapshot(values)

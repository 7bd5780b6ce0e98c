"""Records what a script or a test does at its sites."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import FrameType
from typing import Any, NoReturn

import torch

from ... import torch_compat
from ...errors import CaseError, Unsupported
from ...protocol.answer import Answer, ProcessRecord
from ...protocol.calls import Raised, Site
from ...protocol.jobs import ScriptJob
from ...protocol.scripts import Checkpoint, MissedCall, ScriptRecord
from ...protocol.tracing import Tracing
from ...record import failure
from ...record.arguments import Arguments
from ...record.graphs import GraphLog
from ...record.input_changes import changed_inputs
from ...record.progress import stdout_to_stderr
from ...record.recorder import Callee
from .. import going_past, imports, modes, replaced, state
from ..going_past import ScriptStopped
from ..program import Program
from ..setting import Setting
from .expecting import Expecting
from .held import Held
from .hub import Door, Function, Hub, backend_name
from .passes import BackwardPasses
from .replica import Replicas
from .rollback import recovering
from .sampling import Sample
from .turns import Turns
from .unobserved import Gaps

MAX_CALLS_MADE = 100_000
MAX_REFUSALS = 100


class Watch:
    def __init__(self, setting: Setting, hub: Hub, expecting: Expecting, namespace: dict[str, Any]) -> None:
        self.record = ScriptRecord()
        self.setting = setting
        self.namespace = namespace
        self.held = Held(namespace, with_globals=setting.job.suite is None)
        # Whether what the script holds can be compared with eager's.
        self.compares_held = not (setting.job.recipe.traces or setting.job.variant.differentiates)
        self.has_called_with_grad = False
        # After a compiled call that was not recorded, or one in another thread.
        self.has_drifted = False
        self._hub = hub
        self._expecting = expecting
        assert isinstance(setting.job, ScriptJob)
        self._job = job = setting.job
        self._recorder = setting.recorder
        self._replicas = Replicas(setting, self.record.exports) if job.recipe.traces else None
        self._graphs: GraphLog | None = None
        self._sample = Sample(job.variant.also_recorded)
        self._turns = Turns()
        self._gaps = Gaps(hub, setting, self.record)
        self._replaced = ""
        # Of the last call outside a backward pass.
        self._last_key = ""
        self._ending: Raised | None = None
        # The latest from a site, which may go on to end the script.
        self._last_error: tuple[BaseException, Raised] | None = None
        self._obstacle: Exception | None = None
        self._is_cut_off = False
        modes.require_needs(job.recipe, {})
        if job.variant.differentiates:
            torch_compat.keep_buffers_for_backward()
        going_past.install(job.variant.goes_past, namespace)
        self._passes = BackwardPasses(hub, self)
        hub.recipe, hub.observer, hub.pid = job.recipe, self, os.getpid()
        setting.progress.enter("script")

    def call(self, door: Door, run: Function, arguments: Arguments) -> Any:
        __tracebackhide__ = True
        if self._is_cut_off or self._obstacle:
            raise ScriptStopped
        if os.getpid() != self._hub.pid:
            self._gaps.note_forked_call(door)
            return self._pass_on(door, run, arguments)
        if door.is_target and (torch_compat.is_traced() or torch_compat.is_under_transform()):
            with self._hub.inside(for_compiler=False):
                return run(*arguments.args, **arguments.kwargs)
        if self._passes.is_running and torch_compat.is_recomputing():
            # A checkpoint must compute again just what it did, which has been compared.
            with self._hub.inside(self._hub.compiles):
                return run(*arguments.args, **arguments.kwargs)
        if self._passes.is_running:
            door = door.in_backward
        if not self._turns.take():
            return self._pass_on(door, run, arguments)
        try:
            return self._call_in_turn(door, run, arguments)
        finally:
            self._turns.give_back()

    @contextlib.contextmanager
    def at_work(self, site: Site, stage: str) -> Iterator[None]:
        self.record.met_site = True
        self.record.used_site |= stage != "compile"
        with self.at(site):
            self.setting.progress.enter(stage)
            try:
                yield
            except (CaseError, Unsupported) as obstacle:
                self._stop_for(obstacle)
            except Exception as error:
                if len(self.record.refusals) < MAX_REFUSALS:
                    self.record.refusals.append(self.from_site(error, self._recorder.describe(error), site))
                raise

    def end(self, error: BaseException | None) -> None:
        """The script's last line has run, or `error` has ended it."""
        if error is None:
            if self.compares_held and self._recorder.calls and not (self._is_cut_off or self.has_drifted):
                self.checkpoint("the end", self._last_key, self.held.tensors())
        elif not (self._ending or self._is_cut_off or self._obstacle):
            self._ending = self._describe_ending(error)

    def answer(self) -> Answer:
        if self._obstacle:
            raise self._obstacle
        self._gaps.finish(self.namespace)
        graphs = self._graphs.summary() if self._graphs else None
        return Answer(
            calls=self._recorder.calls,
            script=self.record,
            sites=list(self._hub.used),
            raised=self._ending,
            graphs=graphs,
            tracing=Tracing(detached=tuple(self._replicas.detached) if self._replicas else ()),
            process=ProcessRecord(replaced=self._replaced),
        )

    def _pass_on(self, door: Door, run: Function, arguments: Arguments) -> Any:
        __tracebackhide__ = True
        with self._hub.inside(self._hub.compiles):
            return self._in_mode(door, run)(*arguments.args, **arguments.kwargs)

    def _in_mode(self, door: Door, run: Function) -> Function:
        return door.compile_late() if door.compile_late and self._hub.compiles else run

    def _call_in_turn(self, door: Door, run: Function, arguments: Arguments) -> Any:
        __tracebackhide__ = True
        key = self._count(door)
        run = self._in_mode(door, run)
        self.has_drifted |= threading.current_thread() is not threading.main_thread()
        obstacle = self._obstacle_to_recording()
        if obstacle or not self._sample.takes(door, key, arguments):
            return self._unrecorded_call(door, run, arguments, MissedCall(key, door.site, obstacle))
        if self._job.recipe.is_eager and not door.is_recorded:
            self._replaced = self._replaced or replaced.first_replaced()
        door.is_recorded = True
        self.held.keep_callers()
        self._last_key = self._last_key if self._passes.is_running and self._last_key else key
        with self.at(door.site), self._hub.inside(not self._job.recipe.is_eager, door.is_target):
            output = self._recorded_call(door, run, arguments)
        if self._is_cut_off:
            raise ScriptStopped
        return output

    def _obstacle_to_recording(self) -> str:
        if torch_compat.is_traced():
            return "under a tracer"
        is_transformed = self._replicas and torch_compat.is_under_transform()
        return "under a transform such as vmap, where it cannot be exported" if is_transformed else ""

    def _count(self, door: Door) -> str:
        """Returns the call's key."""
        self.record.met_site = self.record.used_site = True
        self._hub.used[door.site] = None
        if self.record.calls_made == MAX_CALLS_MADE:
            self._is_cut_off = True
            self.record.cut_off_after = MAX_CALLS_MADE
            raise ScriptStopped
        self.record.calls_made += 1
        door.calls += 1
        return door.latest_key

    def _unrecorded_call(self, door: Door, run: Function, arguments: Arguments, call: MissedCall) -> Any:
        __tracebackhide__ = True
        self.has_drifted = True
        try:
            with self.at_work(door.site, "call"), self._hub.inside(self._hub.compiles, door.is_target):
                return run(*arguments.args, **arguments.kwargs)
        finally:
            if self._recorder.take_new_graphs() or door.calls == 1:
                self.record.missed.append(call)

    def _recorded_call(self, door: Door, run: Function, arguments: Arguments) -> Any:
        __tracebackhide__ = True
        program = Program(self.namespace, door.source)
        read_state = door.read_state or (lambda: self._state_of(program, arguments))
        arguments = changed_inputs(self._job.variant, door.latest_key, arguments, read_state)
        if self._replicas:
            with self._replicas.trial(door, program, arguments) as callee:
                self._record(door, callee, arguments)
            self.setting.progress.enter("script")
            return run(*arguments.args, **arguments.kwargs)
        callee = Callee(
            run,
            read_state=read_state,
            read_surroundings=lambda: {**state.outer_values(program), **self.held.tensors()},
            # A transform's tensors refuse a backward pass of ours. The script's own is recorded.
            differentiates=lambda output: (
                self._job.variant.differentiates and not torch_compat.is_under_transform()
            ),
        )
        recover = None
        if self._job.variant.recovers is not None and door.plain:
            given = arguments.by_path().values()
            touched = (door.source, *given, *state.outer_values(program, given).values())
            recover = recovering(touched, self._job.device)
        output, error = self._record(door, callee, arguments)
        if recover and (error is not None or door.latest_key in (self._job.variant.recovers or ())):
            return recover(door.plain, arguments)
        if error is not None:
            raise error
        return output

    def _state_of(self, program: Program, arguments: Arguments) -> dict[str, Any]:
        outer = state.outer_values(program, arguments.by_path().values())
        # A program may name a backend of the user's, whose own lists and counters only a compile fills.
        of_backends = {
            id(value)
            for backend in self._hub.backends.values()
            for value in (backend, *state.outer_values(replace(program, model=backend)).values())
            if not isinstance(value, (torch.Tensor, torch.nn.Module))
        }
        outer = {name: value for name, value in outer.items() if id(value) not in of_backends}
        return state.whole_state(replace(program, outer=outer))

    def _record(self, door: Door, callee: Callee, arguments: Arguments) -> tuple[Any, BaseException | None]:
        outcome: list[Any] = [None, None]

        def run(*args: Any, **kwargs: Any) -> Any:
            try:
                outcome[0] = callee.run(*args, **kwargs)
            except BaseException as error:
                outcome[1] = error
                raise
            return outcome[0]

        self._hub.passed.clear()
        call = self._recorder.record(replace(callee, run=run), arguments, door.latest_key)
        output, error = outcome.pop(0), outcome.pop()
        if isinstance(error, (CaseError, Unsupported)):
            self._stop_for(error)
        raised = self.from_site(error, call.raised, door.site) if error and call.raised else call.raised
        forced = torch_compat.forced_backend() if door.site.backend else None
        self._recorder.calls[-1] = replace(
            call,
            site=replace(door.site, backend=backend_name(forced)) if forced else door.site,
            caller=self.own_line(),
            inner_sites=tuple(inner.site for inner in self._hub.passed if inner is not door),
            raised=raised,
            may_start_unlike=self.has_drifted or self._passes.is_running,
            code=door.code,
            in_thread=threading.current_thread() is not threading.main_thread(),
        )
        self.has_called_with_grad |= torch.is_grad_enabled()
        self._is_cut_off |= call.device_failed or len(self._recorder.calls) == self._job.last_call
        return output, error

    def checkpoint(
        self, key: str, after: str, values: dict[str, Any], line: str = "", raised: Raised | None = None
    ) -> None:
        self.record.checkpoints.append(Checkpoint(key, after, self._recorder.snapshot(values), line, raised))

    @contextlib.contextmanager
    def at(self, site: Site) -> Iterator[None]:
        progress = self.setting.progress
        imports.stop_watching()
        if self._hub.compiles and not site.step and (site.backend or self._job.recipe.backend):
            self._start_graph_log()
        outer, stage, progress.site = progress.site, progress.stage, site
        try:
            yield
        finally:
            progress.site = outer
            progress.enter(stage if outer else "script")
            if self._graphs:
                self._graphs.gather()

    def _start_graph_log(self) -> None:
        """Not sooner: it imports the compiler, which reads the variables that the script has set."""
        if self._graphs is None:
            with self._hub.inside():
                self._graphs = GraphLog()
                torch_compat.around_backends(stdout_to_stderr)
                torch_compat.after_backends(self._gaps.note_graph)

    def from_site(self, error: BaseException, raised: Raised, site: Site) -> Raised:
        number = self._last_error[1].number + 1 if self._last_error else 1
        raised = replace(
            raised, site=site, line=self.own_line(), is_expected=self._expecting.now, number=number
        )
        self._last_error = error, raised
        return raised

    def _describe_ending(self, error: BaseException) -> Raised:
        innermost_first = reversed(list(traceback.walk_tb(error.__traceback__)))
        if self._last_error and self._last_error[0] is error:
            raised = replace(self._last_error[1], traceback=failure.user_traceback(error))
        else:
            self.setting.progress.enter("script")
            raised = self._recorder.describe(error)
        return replace(
            raised,
            line=self.own_line(innermost_first),
            is_expected=self._expecting.always,
            statement=going_past.statement_that_raised(error, str(self.namespace.get("__file__"))),
        )

    def own_line(self, frames: Iterable[tuple[FrameType, int]] | None = None) -> str:
        """The first of these frames that is in the script's file. The default is the present stack."""
        for frame, line in frames or traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_filename == self.namespace.get("__file__"):
                return failure.location(frame.f_code.co_filename, line)
        return ""

    def _stop_for(self, obstacle: Exception) -> NoReturn:
        self._obstacle = obstacle
        raise ScriptStopped from None

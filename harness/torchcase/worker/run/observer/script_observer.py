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
from .. import import_monitor, monkeypatches, state, statement_guards
from ..context import RunContext
from ..program import Program
from ..rollback import eager_retry
from ..sites.registry import Function, SiteRegistry, TrackedProgram, backend_name
from ..statement_guards import ScriptStopped
from .call_lock import CallLock
from .expected_errors import ExpectedErrors
from .sampling import CallSampler
from .script_tensors import ScriptTensors
from .trial_export import TrialExports
from .unobserved import UnobservedWork

MAX_CALLS_MADE = 100_000
MAX_REFUSALS = 100


class ScriptObserver:
    """Gets each outermost call through a site, records a sample of them, and puts together the answer."""

    def __init__(
        self,
        context: RunContext,
        sites: SiteRegistry,
        expected_errors: ExpectedErrors,
        namespace: dict[str, Any],
    ) -> None:
        self.record = ScriptRecord()
        self.context = context
        self.namespace = namespace
        self.script_tensors = ScriptTensors(namespace, with_globals=context.job.suite is None)
        # Whether the tensors in the script's variables can be compared with eager's.
        self.compares_tensors = not (context.job.recipe.traces or context.job.variant.differentiates)
        self.has_called_with_grad = False
        # Values may differ from eager's by rounding that nobody measured: a call was not recorded, or was
        # made in another thread.
        self.has_drifted = False
        self._sites = sites
        self._expected_errors = expected_errors
        assert isinstance(context.job, ScriptJob)
        self._job = job = context.job
        self._recorder = context.recorder
        self._trial_exports = TrialExports(context, self.record.exports) if job.recipe.traces else None
        self._graphs: GraphLog | None = None
        self._sampler = CallSampler(job.variant.also_recorded)
        self._call_lock = CallLock()
        self._unobserved = UnobservedWork(sites, context, self.record)
        self._replaced = ""
        # The key of the last call outside a backward pass.
        self._last_key = ""
        self._ending: Raised | None = None
        # The latest exception from a site, which may go on to end the script.
        self._last_error: tuple[BaseException, Raised] | None = None
        # Why the job cannot go on, such as an unknown backend. The script must not catch it.
        self._job_error: Exception | None = None
        self._is_cut_off = False
        if job.variant.differentiates:
            torch_compat.keep_buffers_for_backward()
        statement_guards.install(job.variant.goes_past, namespace)
        self.is_in_backward = False
        sites.recipe, sites.observer, sites.pid = job.recipe, self, os.getpid()
        context.progress.enter("script")

    def call(self, tracked: TrackedProgram, run: Function, arguments: Arguments) -> Any:
        """Makes one call through a site, and returns or raises to the script what the program does."""
        __tracebackhide__ = True
        if self._is_cut_off or self._job_error:
            raise ScriptStopped
        if os.getpid() != self._sites.pid:
            self._unobserved.note_forked_call(tracked)
            return self._pass_on(tracked, run, arguments)
        if tracked.is_target and (torch_compat.is_traced() or torch_compat.is_under_transform()):
            with self._sites.inside(for_compiler=False):
                return run(*arguments.args, **arguments.kwargs)
        if self.is_in_backward and torch_compat.is_recomputing():
            # A checkpoint must compute again just what it did, which has been compared.
            with self._sites.inside(self._sites.compiles):
                return run(*arguments.args, **arguments.kwargs)
        if self.is_in_backward:
            tracked = tracked.in_backward
        if not self._call_lock.acquire():
            return self._pass_on(tracked, run, arguments)
        try:
            return self._call_with_lock(tracked, run, arguments)
        finally:
            self._call_lock.release()

    @contextlib.contextmanager
    def step(self, site: Site, stage: str) -> Iterator[None]:
        """Records an exception in a site's step, such as export's refusal, even if the script catches it."""
        self.record.met_site = True
        self.record.used_site |= stage != "compile"
        with self.at_site(site):
            self.context.progress.enter(stage)
            try:
                yield
            except (CaseError, Unsupported) as error:
                self._stop_with(error)
            except Exception as error:
                if len(self.record.refusals) < MAX_REFUSALS:
                    self.record.refusals.append(self.blame_site(error, self._recorder.describe(error), site))
                raise

    def end(self, error: BaseException | None) -> None:
        """Notes that the script's last line has run, or that `error` has ended it."""
        if error is None:
            is_comparable = self.compares_tensors and not (self._is_cut_off or self.has_drifted)
            if is_comparable and self._recorder.calls:
                self.checkpoint("the end", self._last_key, self.script_tensors.tensors())
        elif not (self._ending or self._is_cut_off or self._job_error):
            self._ending = self._describe_ending(error)

    def answer(self) -> Answer:
        if self._job_error:
            raise self._job_error
        self._unobserved.finish(self.namespace)
        graphs = self._graphs.summary() if self._graphs else None
        return Answer(
            calls=self._recorder.calls,
            script=self.record,
            sites=list(self._sites.used),
            raised=self._ending,
            graphs=graphs,
            tracing=Tracing(detached=tuple(self._trial_exports.detached) if self._trial_exports else ()),
            process=ProcessRecord(replaced=self._replaced),
        )

    def _pass_on(self, tracked: TrackedProgram, run: Function, arguments: Arguments) -> Any:
        __tracebackhide__ = True
        with self._sites.inside(self._sites.compiles):
            return self._in_mode(tracked, run)(*arguments.args, **arguments.kwargs)

    def _in_mode(self, tracked: TrackedProgram, run: Function) -> Function:
        return tracked.compile_lazily() if tracked.compile_lazily and self._sites.compiles else run

    def _call_with_lock(self, tracked: TrackedProgram, run: Function, arguments: Arguments) -> Any:
        __tracebackhide__ = True
        key = self._count(tracked)
        run = self._in_mode(tracked, run)
        self.has_drifted |= threading.current_thread() is not threading.main_thread()
        obstacle = self._obstacle_to_recording()
        if obstacle or not self._sampler.should_record(tracked, key, arguments):
            return self._unrecorded_call(tracked, run, arguments, MissedCall(key, tracked.site, obstacle))
        if self._job.recipe.is_eager and not tracked.is_recorded:
            self._replaced = self._replaced or monkeypatches.first_patched()
        tracked.is_recorded = True
        self.script_tensors.keep_callers()
        self._last_key = self._last_key if self.is_in_backward and self._last_key else key
        with (
            self.at_site(tracked.site),
            self._sites.inside(not self._job.recipe.is_eager, tracked.is_target),
        ):
            output = self._recorded_call(tracked, run, arguments)
        if self._is_cut_off:
            raise ScriptStopped
        return output

    def _obstacle_to_recording(self) -> str:
        if torch_compat.is_traced():
            return "under a tracer"
        is_transformed = self._trial_exports and torch_compat.is_under_transform()
        return "under a transform such as vmap, where it cannot be exported" if is_transformed else ""

    def _count(self, tracked: TrackedProgram) -> str:
        """Counts a call and returns its key. It ends a script that makes too many."""
        self.record.met_site = self.record.used_site = True
        self._sites.used[tracked.site] = None
        if self.record.calls_made == MAX_CALLS_MADE:
            self._is_cut_off = True
            self.record.cut_off_after = MAX_CALLS_MADE
            raise ScriptStopped
        self.record.calls_made += 1
        tracked.calls += 1
        return tracked.latest_key

    def _unrecorded_call(
        self, tracked: TrackedProgram, run: Function, arguments: Arguments, call: MissedCall
    ) -> Any:
        __tracebackhide__ = True
        self.has_drifted = True
        try:
            with (
                self.step(tracked.site, "call"),
                self._sites.inside(self._sites.compiles, tracked.is_target),
            ):
                return run(*arguments.args, **arguments.kwargs)
        finally:
            if self._recorder.take_new_graphs() or tracked.calls == 1:
                self.record.missed.append(call)

    def _recorded_call(self, tracked: TrackedProgram, run: Function, arguments: Arguments) -> Any:
        __tracebackhide__ = True
        program = Program(self.namespace, tracked.source)
        read_state = tracked.read_state or (lambda: self._state_of(program, arguments))
        arguments = changed_inputs(self._job.variant, tracked.latest_key, arguments, read_state)
        if self._trial_exports:
            with self._trial_exports.trial(tracked, program, arguments) as callee:
                self._record(tracked, callee, arguments)
            self.context.progress.enter("script")
            return run(*arguments.args, **arguments.kwargs)
        callee = Callee(
            run,
            read_state=read_state,
            read_surroundings=lambda: {**state.outer_values(program), **self.script_tensors.tensors()},
            # A transform's tensors refuse a backward pass of ours. The script's own is recorded.
            differentiates=lambda output: not torch_compat.is_under_transform(),
        )
        recover = None
        if self._job.variant.recovers is not None and tracked.uncompiled:
            given = arguments.values()
            touched = (tracked.source, *given, *state.outer_values(program, given).values())
            recover = eager_retry(touched, self._job.device)
        output, error = self._record(tracked, callee, arguments)
        if recover and (error is not None or tracked.latest_key in (self._job.variant.recovers or ())):
            return recover(tracked.uncompiled, arguments)
        if error is not None:
            raise error
        return output

    def _state_of(self, program: Program, arguments: Arguments) -> dict[str, Any]:
        outer = state.outer_values(program, arguments.values())
        # A program may name a backend of the user's, whose own lists and counters only a compile fills.
        of_backends = {
            id(value)
            for backend in self._sites.backends.values()
            for value in (backend, *state.outer_values(replace(program, model=backend)).values())
            if not isinstance(value, (torch.Tensor, torch.nn.Module))
        }
        outer = {name: value for name, value in outer.items() if id(value) not in of_backends}
        return state.whole_state(replace(program, outer=outer))

    def _record(
        self, tracked: TrackedProgram, callee: Callee, arguments: Arguments
    ) -> tuple[Any, BaseException | None]:
        outcome: list[Any] = [None, None]

        def run(*args: Any, **kwargs: Any) -> Any:
            try:
                outcome[0] = callee.run(*args, **kwargs)
            except BaseException as error:
                outcome[1] = error
                raise
            return outcome[0]

        self._sites.nested.clear()
        call = self._recorder.record(replace(callee, run=run), arguments, tracked.latest_key)
        output, error = outcome.pop(0), outcome.pop()
        if isinstance(error, (CaseError, Unsupported)):
            self._stop_with(error)
        raised = self.blame_site(error, call.raised, tracked.site) if error and call.raised else call.raised
        forced = torch_compat.forced_backend() if tracked.site.backend else None
        self._recorder.calls[-1] = replace(
            call,
            site=replace(tracked.site, backend=backend_name(forced)) if forced else tracked.site,
            caller=self.script_line(),
            inner_sites=tuple(inner.site for inner in self._sites.nested if inner is not tracked),
            raised=raised,
            may_start_unlike=self.has_drifted or self.is_in_backward,
            code=tracked.code,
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
    def at_site(self, site: Site) -> Iterator[None]:
        progress = self.context.progress
        import_monitor.stop()
        uses_dynamo = not site.step and (site.backend or self._job.recipe.backend)
        if self._sites.compiles and uses_dynamo:
            self._start_graph_log()
        outer, stage, progress.site = progress.site, progress.stage, site
        if self._graphs and not outer:
            self._graphs.program = site.name
        try:
            yield
        finally:
            progress.site = outer
            progress.enter(stage if outer else "script")
            if self._graphs:
                self._graphs.gather()

    def _start_graph_log(self) -> None:
        """Starts counting graphs.

        That imports the compiler, so it waits until the script has set its variables.
        """
        if self._graphs is None:
            with self._sites.inside():
                self._graphs = GraphLog()
                torch_compat.hook_backends(around=stdout_to_stderr, after=self._unobserved.note_graph)

    def blame_site(self, error: BaseException, raised: Raised, site: Site) -> Raised:
        """Adds to an exception's record the site that it came from, and the script's line."""
        number = self._last_error[1].number + 1 if self._last_error else 1
        raised = replace(
            raised, site=site, line=self.script_line(), is_expected=self._expected_errors.now, number=number
        )
        self._last_error = error, raised
        return raised

    def _describe_ending(self, error: BaseException) -> Raised:
        innermost_first = reversed(list(traceback.walk_tb(error.__traceback__)))
        if self._last_error and self._last_error[0] is error:
            raised = replace(self._last_error[1], traceback=failure.user_traceback(error))
        else:
            self.context.progress.enter("script")
            raised = self._recorder.describe(error)
        return replace(
            raised,
            line=self.script_line(innermost_first),
            is_expected=self._expected_errors.always,
            statement=statement_guards.statement_that_raised(error, str(self.namespace.get("__file__"))),
        )

    def script_line(self, frames: Iterable[tuple[FrameType, int]] | None = None) -> str:
        """Returns the first of these frames' lines that is in the script's file. The default is the stack."""
        for frame, line in frames or traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_filename == self.namespace.get("__file__"):
                return failure.location(frame.f_code.co_filename, line)
        return ""

    def _stop_with(self, error: Exception) -> NoReturn:
        self._job_error = error
        raise ScriptStopped from None

"""Records what a script or a test does at its sites."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import FrameType
from typing import Any, NoReturn

import torch

from ... import torch_compat
from ...errors import CaseError, Unsupported
from ...protocol import Answer, Checkpoint, Raised, ScriptRecord, Site
from ...record import failure
from ...record.graphs import GraphLog
from ...record.progress import stdout_to_stderr
from ...record.recorder import Arguments, Callee
from .. import imports, modes, state
from ..program import Program
from ..setting import Setting
from .expecting import Expecting
from .held import Held
from .hub import Door, Function, Hub, backend_name
from .replica import Replicas

MAX_RECORDED_AT_A_SITE = 100
MAX_RECORDED_IN_ALL = 1000
# Dynamo stops recompiling a function after eight variants.
MAX_RECORDED_OF_A_TARGET = 8
MAX_RECORDED_OF_ALL_TARGETS = 32
MAX_CALLS_MADE = 10_000
MAX_BACKWARD_PASSES = 100


class ScriptStopped(BaseException):
    """We end the script. It passes any `except Exception` on the way."""


class Watch:
    def __init__(self, setting: Setting, hub: Hub, expecting: Expecting, namespace: dict[str, Any]) -> None:
        self.record = ScriptRecord()
        self.setting = setting
        self.namespace = namespace
        # Whether what the script holds can be compared with eager's.
        self.compares_held = not (setting.job.recipe.traces or setting.job.differentiates)
        self._hub = hub
        self._expecting = expecting
        self._job = job = setting.job
        self._recorder = setting.recorder
        self._held = Held(namespace, with_globals=job.suite is None)
        self._replicas = Replicas(setting, self.record.exports) if job.recipe.traces else None
        self._graphs: GraphLog | None = None
        self._made = 0
        self._recorded: Counter[str] = Counter()
        self._forms: set[object] = set()
        self._of_targets = 0
        self._passes: Counter[str] = Counter()
        self._has_called_with_grad = False
        self._ending: Raised | None = None
        # The latest from a site, which may go on to end the script.
        self._last_error: tuple[BaseException, Raised] | None = None
        self._obstacle: Exception | None = None
        self._is_cut_off = self._has_compiled_unrecorded = False
        modes.require_needs(job.recipe, {})
        if job.differentiates:
            torch_compat.keep_buffers_for_backward()
        hub.patches.hook(f"torch.autograd:{torch_compat.BACKWARD_ENTRY}", self._backward)
        hub.recipe, hub.observer, hub.pid = job.recipe, self, os.getpid()
        setting.progress.enter("script")

    def call(self, door: Door, run: Function, arguments: Arguments) -> Any:
        __tracebackhide__ = True
        if self._is_cut_off or self._obstacle:
            raise ScriptStopped
        reason = self._why_not_recorded(door, arguments)
        if reason and reason not in self.record.unrecorded:
            self.record.unrecorded.append(reason)
        if door.is_target and reason:
            with self._hub.inside(for_compiler=False):
                return run(*arguments.args, **arguments.kwargs)
        self._count(door)
        if door.compile_late and self._hub.compiles:
            run = door.compile_late()
        if reason:
            self._has_compiled_unrecorded = True
            with self.at_work(door.site, "call"), self._hub.inside(self._hub.compiles):
                return run(*arguments.args, **arguments.kwargs)
        self._held.keep_callers()
        with self._at(door.site), self._hub.inside(not self._job.recipe.is_eager):
            output = self._recorded_call(door, run, arguments)
        if self._is_cut_off:
            raise ScriptStopped
        return output

    @contextlib.contextmanager
    def at_work(self, site: Site, stage: str) -> Iterator[None]:
        self.record.met_site = True
        self.record.used_site |= stage != "compile"
        with self._at(site):
            self.setting.progress.enter(stage)
            try:
                yield
            except (CaseError, Unsupported) as obstacle:
                self._stop_for(obstacle)
            except Exception as error:
                if len(self.record.refusals) < MAX_RECORDED_AT_A_SITE:
                    self.record.refusals.append(self._from_site(error, self._recorder.describe(error), site))
                raise

    def end(self, error: BaseException | None) -> None:
        """The script's last line has run, or `error` has ended it."""
        if error is None:
            if (
                self.compares_held
                and self._recorder.calls
                and not (self._is_cut_off or self.record.unrecorded)
            ):
                self._checkpoint("the end", self._held.tensors())
        elif not (self._ending or self._is_cut_off or self._obstacle):
            self._ending = self._describe_ending(error)

    def answer(self) -> Answer:
        if self._obstacle:
            raise self._obstacle
        graphs = self._graphs.summary() if self._graphs else None
        return Answer(
            calls=self._recorder.calls,
            script=self.record,
            sites=list(self._hub.used),
            raised=self._ending,
            graphs=graphs,
            detached=tuple(self._replicas.detached) if self._replicas else (),
            has_rounded=self._recorder.has_rounded,
        )

    def _why_not_recorded(self, door: Door, arguments: Arguments) -> str:
        here = self._recorded[door.site.where]
        if threading.current_thread() is not threading.main_thread() or os.getpid() != self._hub.pid:
            return "calls in another thread or process"
        if torch_compat.is_transformed():
            return "calls under a tracer or a transform such as vmap"
        if door.is_target and (
            here >= MAX_RECORDED_OF_A_TARGET or self._of_targets >= MAX_RECORDED_OF_ALL_TARGETS
        ):
            return (
                f"calls past the first {MAX_RECORDED_OF_A_TARGET} of a target, "
                f"or {MAX_RECORDED_OF_ALL_TARGETS} in a test,"
            )
        # A sweep over sizes or dtypes, or `eval()` after training, makes a new graph.
        form = door, _form_of(door, arguments)
        is_repeat = here >= MAX_RECORDED_AT_A_SITE and form in self._forms
        self._forms.add(form)
        if is_repeat or len(self._recorder.calls) >= MAX_RECORDED_IN_ALL:
            return (
                f"calls past the first {MAX_RECORDED_AT_A_SITE} at a site, or {MAX_RECORDED_IN_ALL:,} in all,"
            )
        return ""

    def _count(self, door: Door) -> None:
        self.record.met_site = self.record.used_site = True
        self._hub.used[door.site] = None
        self._made += 1
        door.calls += 1
        if self._made > MAX_CALLS_MADE:
            self._is_cut_off = True
            self.record.cut_off_after = MAX_CALLS_MADE
            raise ScriptStopped

    def _recorded_call(self, door: Door, run: Function, arguments: Arguments) -> Any:
        __tracebackhide__ = True
        program = Program(self.namespace, door.source)
        self._recorded[door.site.where] += 1
        self._of_targets += door.is_target
        if self._replicas:
            with self._replicas.trial(door, program, arguments) as callee:
                self._record(door, callee, arguments)
            self.setting.progress.enter("script")
            return run(*arguments.args, **arguments.kwargs)
        callee = Callee(
            run,
            read_state=door.read_state or (lambda: self._state_of(program, arguments)),
            read_surroundings=lambda: {**state.outer_values(program), **self._held.tensors()},
            differentiates=lambda output: self._job.differentiates,
        )
        output, error = self._record(door, callee, arguments)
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
        call = self._recorder.record(replace(callee, run=run), arguments)
        output, error = outcome.pop(0), outcome.pop()
        if isinstance(error, (CaseError, Unsupported)):
            self._stop_for(error)
        raised = self._from_site(error, call.raised, door.site) if error and call.raised else call.raised
        forced = torch_compat.forced_backend() if door.site.backend else None
        self._recorder.calls[-1] = replace(
            call,
            site=replace(door.site, backend=backend_name(forced)) if forced else door.site,
            key=f"{door.key} {door.calls}",
            caller=self._own_line(),
            inner_sites=tuple(inner.site for inner in self._hub.passed if inner is not door),
            raised=raised,
            follows_unrecorded=self._has_compiled_unrecorded,
        )
        self._has_called_with_grad |= torch.is_grad_enabled()
        self._is_cut_off |= call.device_failed or len(self._recorder.calls) == self._job.last_call
        return output, error

    def _backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        """One of the script's own backward passes."""
        __tracebackhide__ = True
        if self._hub.passes_by() or threading.current_thread() is not threading.main_thread():
            return original(*args, **kwargs)
        is_wanted = self._has_called_with_grad and self.compares_held
        is_wanted &= not self.record.unrecorded and sum(self._passes.values()) < MAX_BACKWARD_PASSES
        with self._hub.inside(self._hub.compiles):
            if not is_wanted or torch_compat.is_transformed():
                return original(*args, **kwargs)
            line, site = self._own_line(), self._recorder.calls[-1].site
            assert site is not None
            self._passes[line] += 1
            key = f"{line} {self._passes[line]}"
            try:
                with self._at(site), self._recorder.user_code("backward"):
                    result = original(*args, **kwargs)
            except Exception as error:
                raised = self._from_site(error, failure.describe(error, "backward"), site)
                self._checkpoint(key, {}, line, raised)
                raise
            with torch_compat.without_overrides():
                learning = {path: one for path, one in self._held.tensors().items() if one.requires_grad}
                gradients = {f"{path}.grad": one.grad for path, one in learning.items() if one.is_leaf}
            self._checkpoint(key, {**gradients, "autograd.grad()": result} if result else gradients, line)
            return result

    def _checkpoint(
        self, key: str, values: dict[str, Any], line: str = "", raised: Raised | None = None
    ) -> None:
        after = self._recorder.calls[-1].key
        self.record.checkpoints.append(Checkpoint(key, after, self._recorder.snapshot(values), line, raised))

    @contextlib.contextmanager
    def _at(self, site: Site) -> Iterator[None]:
        progress = self.setting.progress
        imports.stop_watching()
        if self._hub.compiles and not site.step and (site.backend or self._job.recipe.backend):
            self._start_graph_log()
        progress.site = site
        try:
            yield
        finally:
            progress.site = None
            progress.enter("script")
            if self._graphs:
                self._graphs.gather()

    def _start_graph_log(self) -> None:
        """Not sooner: it imports the compiler, which reads the variables that the script has set."""
        if self._graphs is None:
            with self._hub.inside():
                self._graphs = GraphLog()
                torch_compat.around_backends(stdout_to_stderr)

    def _from_site(self, error: BaseException, raised: Raised, site: Site) -> Raised:
        number = self._last_error[1].number + 1 if self._last_error else 1
        raised = replace(
            raised, site=site, line=self._own_line(), is_expected=self._expecting.now, number=number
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
        return replace(raised, line=self._own_line(innermost_first), is_expected=self._expecting.always)

    def _own_line(self, frames: Iterable[tuple[FrameType, int]] | None = None) -> str:
        """The first of these frames that is in the script's file. The default is the present stack."""
        for frame, line in frames or traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_filename == self.namespace.get("__file__"):
                return failure.location(frame.f_code.co_filename, line)
        return ""

    def _stop_for(self, obstacle: Exception) -> NoReturn:
        self._obstacle = obstacle
        raise ScriptStopped from None


def _form_of(door: Door, arguments: Arguments) -> object:
    with torch_compat.without_overrides():
        tensors = [
            one for one in arguments.by_path().values() if isinstance(one, torch.Tensor) and not one.is_nested
        ]
        sizes = tuple((one.dtype, str(one.shape)) for one in tensors)
    return sizes, torch.is_grad_enabled(), isinstance(door.source, torch.nn.Module) and door.source.training

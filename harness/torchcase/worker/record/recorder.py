"""Makes one call and records all that its caller could observe. A driver decides which calls there are."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from .. import torch_compat
from ..protocol.calls import Call, Raised
from ..protocol.jobs import ProgramJob, ScriptJob
from ..protocol.values import Node
from . import backward, failure, generators, global_flags, graphs
from .arguments import Arguments
from .float64 import Float64Mode
from .perturbation import PerturbedRounding
from .progress import Progress
from .side_process import in_a_fork
from .snapshot import Snapshot, find_tensors
from .tensors import TensorStore
from .ties import TieFinder

# A fork hangs if it needs a thread of C++ code, and is then given up.
_FORKS_SHARE_OF_TIMEOUT = 0.2


@dataclass(frozen=True)
class Callee:
    """What a driver knows about the thing that it has called."""

    run: Callable[..., Any]
    # What it keeps between calls, by path.
    read_state: Callable[[], dict[str, Any]] = dict
    # Further values that it can reach, which a float64 run must widen too.
    read_surroundings: Callable[[], dict[str, Any]] = dict
    # Whether a backward pass can follow a call with this output.
    differentiates: Callable[[Any], bool] = lambda output: True
    # None stands for the default loss.
    loss: Callable[[Any], Any] | None = None


class Recorder:
    """Records the calls of one run, with the job's variant applied to each."""

    def __init__(
        self,
        job: ProgramJob,
        store: TensorStore,
        progress: Progress,
        on_error: Callable[[BaseException], None] | None = None,
    ) -> None:
        self.calls: list[Call] = []
        self._job = job
        self._store = store
        self._progress = progress
        self._on_error = on_error
        self._float64 = Float64Mode() if job.variant.float64 else None
        self._perturbation = (
            PerturbedRounding(job.variant.perturbation, job.device) if job.variant.perturbation else None
        )
        self._tie_finder = TieFinder() if job.variant.orders_ties and job.recipe.is_eager else None
        self._backward = backward.Backward(job.variant.left_out, keeps_graph=isinstance(job, ScriptJob))
        # A script's plain run leaves backward passes to the script.
        self._differentiates = job.variant.differentiates or not isinstance(job, ScriptJob)
        # A mode that tests the graph caches must find the backward graph there too.
        self._may_fork = isinstance(job, ScriptJob) and job.forks_backward and not job.graph_cache
        # The float64 or perturbation mode, if it is on for a whole script and so not entered for each call.
        self._script_wide_modes: list[object] = []
        only = job.variant.only
        self._wanted_values = set(only.values) if only else None
        self._wanted_gradients = set(only.gradients) if only else None
        self._device_failed = False
        self._graphs_seen = 0

    @property
    def has_rounded(self) -> bool:
        return self._perturbation is not None and self._perturbation.has_rounded

    @contextlib.contextmanager
    def whole_script(self) -> Iterator[None]:
        """Keeps float64 or perturbation on between calls, where float64 must not meet float32."""
        mode = self._float64 or (self._perturbation if self._job.variant.perturbs_script else None)
        self._script_wide_modes = [mode]
        with mode or contextlib.nullcontext():
            yield

    def record(self, callee: Callee, arguments: Arguments, key: str = "") -> Call:
        """Makes the call and its backward pass. What the program raises is recorded, and not raised again."""
        inputs, state = arguments.by_path(), callee.read_state()
        sources = find_tensors({**inputs, **state})
        if self._float64 and not torch_compat.is_under_transform():
            surroundings = find_tensors(callee.read_surroundings())
            with torch_compat.without_overrides():
                self._float64.widen_in_place([*sources.values(), *surroundings.values()])
        before = self.snapshot(
            {**inputs, **state} if isinstance(self._job, ScriptJob) or not self.calls else inputs
        )
        learnable = {
            path: value.requires_grad
            for path, value in state.items()
            if isinstance(value, torch.nn.Parameter)
        }
        history = backward.history_of(sources)
        generator_before = generators.digest(self._job.device)
        self._store.start_call()

        self._progress.mark_stdout()
        output, raised = None, None
        try:
            with self.user_code("call"), self._for_one_call(self._float64):
                output = callee.run(*arguments.args, **arguments.kwargs)
        except BaseException as error:  # noqa: BLE001 - whatever the program raises is an observation
            raised = self.describe(error)
        call = Call({}, {}, raised=raised)
        if not self._device_failed:
            self._progress.enter("inspect", self._number)
            after = Snapshot(self._store, self._wanted_values)
            call = Call(
                after.of_all(inputs),
                after.of_all(callee.read_state()),
                {} if raised else self.snapshot({"output": output}),
                raised=raised,
            )
        if raised is None:
            if self._job.grad and callee.differentiates(output):
                sources = {**after.tensors, **sources}
                if self._differentiates:
                    call = self._with_gradients(call, output, callee.loss, sources, history)
                elif self._may_fork and _requires_grad(output):
                    call = replace(call, forked_gradients=self._gradients_in_a_fork(output, sources, history))
            if call.gradients is not None:
                call = self._with_later_writes(call, inputs, callee.read_state())
        self._progress.mark_stdout()

        # In a long run the flags are nearly always equal, so equal ones share one dict.
        now = global_flags.read()
        call = replace(
            call,
            key=key,
            new_graphs=self.take_new_graphs(),
            before=before,
            learnable=learnable,
            switches=self.calls[-1].switches if self.calls and self.calls[-1].switches == now else now,
            generator_before=generator_before,
            generator="" if self._device_failed else generators.digest(self._job.device),
            device_failed=self._device_failed,
            follows_ties=self._tie_finder is not None and self._tie_finder.has_ties,
        )
        self.calls.append(call)
        return call

    def take_new_graphs(self) -> int:
        """Returns how many graphs were made since this was last asked."""
        seen, self._graphs_seen = self._graphs_seen, graphs.graphs_made()
        return self._graphs_seen - seen

    def snapshot(self, values: Mapping[str, Any]) -> dict[str, Node]:
        return Snapshot(self._store, self._wanted_values).of_all(values)

    def describe(self, error: BaseException) -> Raised:
        """Records an exception of the user's, blamed on the current stage."""
        if self._on_error:
            self._on_error(error)
        return failure.describe(error, self._progress.stage)

    @property
    def _number(self) -> int:
        return len(self.calls) + 1

    def _with_gradients(
        self,
        call: Call,
        output: Any,
        loss: Callable[[Any], Any] | None,
        sources: dict[str, torch.Tensor],
        history: set[Any],
    ) -> Call:
        try:
            with self.user_code("backward"):
                found = self._backward.gradients(output, loss, sources, history)
        except BaseException as error:  # noqa: BLE001 - the user's loss, hooks and backward functions
            if backward.graph_was_spent(error):
                return replace(call, graph_spent=True)
            return replace(call, raised=self.describe(error))
        if found is None:
            return call
        gradients = Snapshot(self._store, self._wanted_gradients).of_all(found)
        return replace(call, gradients=gradients, accumulated=bool(loss))

    def _gradients_in_a_fork(
        self, output: Any, sources: dict[str, torch.Tensor], history: set[Any]
    ) -> dict[str, Node] | None:
        """Differentiates a script's call out of its sight, which saves compiling it again in a further run.

        It does so only once: a second fork would not see what the first one's backward pass left behind.
        """

        def differentiate() -> dict[str, Node]:
            # The script's own backward pass must compile its graph itself.
            torch_compat.keep_graph_caches_in(f"{self._progress.folder}/fork")
            self._progress.stop_logging()
            with self._store.shared():
                with self.user_code("backward"):
                    found = self._backward.gradients(output, None, sources, history)
                return self.snapshot(found or {})

        self._may_fork = False
        self._progress.enter("backward", self._number)
        with self._store.shared():
            return in_a_fork(differentiate, self._job.timeout * _FORKS_SHARE_OF_TIMEOUT)

    def _with_later_writes(self, call: Call, inputs: dict[str, Any], state: dict[str, Any]) -> Call:
        later_inputs, later_state = self.snapshot(inputs), self.snapshot(state)
        if later_inputs == call.inputs and later_state == call.state:
            return call
        return replace(
            call,
            inputs_after_backward=None if later_inputs == call.inputs else later_inputs,
            state_after_backward=None if later_state == call.state else later_state,
        )

    @contextlib.contextmanager
    def user_code(self, stage: str) -> Iterator[None]:
        """Runs a block of the user's code under the variant's settings, and then waits for the device."""
        self._progress.enter(stage, self._number)
        reseed = self._job.variant.reseed
        if self._job.variant.without_tf32:
            torch_compat.turn_off_tf32()
        seeding = generators.reseeded(reseed, self._number) if reseed else contextlib.nullcontext()
        try:
            with seeding, self._for_one_call(self._perturbation), self._for_one_call(self._tie_finder):
                yield
        except BaseException:
            # The program's own exception comes first.
            with contextlib.suppress(Exception):
                self._wait_for_device()
            raise
        self._wait_for_device()

    def _for_one_call(self, mode: Any) -> Any:
        # torch keeps its modes for each thread.
        is_on = mode in self._script_wide_modes and threading.current_thread() is threading.main_thread()
        return contextlib.nullcontext() if mode is None or is_on else mode

    def _wait_for_device(self) -> None:
        self._device_failed = True
        torch_compat.synchronize(self._job.device)
        self._device_failed = False


def _requires_grad(output: Any) -> bool:
    with torch_compat.without_overrides():
        return any(tensor.requires_grad for tensor in find_tensors({"output": output}).values())

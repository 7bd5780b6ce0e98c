"""Runs a case's calls in one mode and records all that a caller could observe."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import torch

from .. import torch_compat
from ..protocol import CaseError, Job, Unsupported
from ..record import backward, failure, generators, state, switches
from ..record.graphs import GraphLog
from ..record.progress import Progress
from ..record.snapshot import Node, Snapshot, find_tensors
from ..record.tensors import TensorStore
from . import devices, modes
from .float64 import Float64
from .prepared import Prepared
from .program import Arguments, Program, load_program

MAX_CALLS = 10_000


def observe(job: Job, tensor_file: IO[bytes], progress: Progress) -> dict[str, Any]:
    devices.activate(job.device)
    allocations = torch_compat.allocation_count(job.device)
    modes.apply_config(job)
    if job.device != "cpu":
        # Unlike `.to(device)`, this reaches plain tensor attributes and tensors made during a call.
        torch.set_default_device(job.device)
    store, variables = TensorStore(tensor_file), _torch_variables()
    run = _Run(job, load_program(job), store, progress)
    graphs = GraphLog() if job.mode.startswith("compile.") else None
    with contextlib.nullcontext() if job.grad else torch.no_grad():
        run.execute()
    allocated = torch_compat.allocation_count(job.device) > allocations
    return {
        **run.answer,
        "graphs": graphs and graphs.summary(),
        "reached_device": job.device == "cpu" or allocated or torch.device(job.device).type in store.devices,
        "vector_isa": torch_compat.inductor_isa() if job.mode != "eager" else None,
        "sets_variables": _torch_variables() != variables,
        # torch.cond and the like compile too, and are still eager's own behaviour.
        "compiles_itself": bool(torch_compat.graph_count())
        and b"torch.compile" in Path(job.case).read_bytes(),
        "peak_memory": _peak_memory(),
    }


class _Run:
    def __init__(self, job: Job, program: Program, store: TensorStore, progress: Progress) -> None:
        self.answer: dict[str, Any] = {"calls": [], "generator_states": []}
        self._job = job
        self._program = program
        self._store = store
        self._progress = progress
        self._exports = job.mode.startswith("export.")
        self._float64 = Float64() if job.float64 else None

    def execute(self) -> None:
        calls = self._program.calls()
        call = self._next(calls)
        if call is None:
            raise CaseError("`calls` is empty, so nothing would run. Give it at least one item.")
        prepared = self._prepare(call)
        if prepared is None:
            return
        while call is not None:
            self._call(prepared, call)
            call = self._between_calls(calls)
        if prepared.module is not None:
            is_module = isinstance(prepared.module, torch.nn.Module)
            self.answer["final_naming"] = _naming(
                prepared.module if is_module else state.holder(self._program)
            )
        if self._float64:
            self.answer["narrowed"] = sorted(self._float64.narrowed)
        if not self._exports:
            self._observe_further()

    def _prepare(self, example: Arguments) -> Prepared | None:
        self.answer["source_naming"] = _naming(state.holder(self._program))
        before = self._source() if self._exports else {}
        draws = generators.save(self._job.device) if self._exports else None
        try:
            prepared = modes.prepare(self._program, example, self._job, self._progress)
        except (CaseError, Unsupported):
            raise
        except BaseException as error:  # noqa: BLE001 - the user's code runs while it is traced
            self.answer["raised"] = self._failure(error)
            return None
        if draws:
            generators.restore(draws, self._job.device)
            self.answer.update(source_before=before, source_after=self._source())
        self.answer.update(captured=prepared.captured, detached=prepared.detached)
        return prepared

    def _call(self, prepared: Prepared, call: Arguments) -> None:
        number = len(self.answer["calls"]) + 1
        inputs = {f"args[{index}]": value for index, value in enumerate(call.args)}
        inputs.update({f"kwargs[{name!r}]": value for name, value in call.kwargs.items()})
        read_state = prepared.read_state or self._state
        before = read_state()
        sources = find_tensors({**inputs, **before})
        if self._float64:
            outer = find_tensors(state.outer_values(self._program))
            self._float64.widen_in_place([*sources.values(), *outer.values()])
        record: dict[str, Any] = {
            "learnable": {k: v.requires_grad for k, v in before.items() if isinstance(v, torch.nn.Parameter)},
            "generator_before": generators.digest(self._job.device),
        }
        self.answer["calls"].append(record)
        self._store.start_call()

        self._progress.mark_stdout()
        with self._user_code("call", number, record):
            output = prepared.run(*call.args, **call.kwargs)
        self._progress.enter("inspect", number)
        snapshot = Snapshot(self._store)
        record["inputs"] = snapshot.of_all(inputs)
        record["state"] = snapshot.of_all(read_state())
        if "raised" not in record:
            record["output"] = Snapshot(self._store).of_all({"output": output})
            lost = prepared.detached and not any(t.requires_grad for t in find_tensors({"": output}).values())
            if self._job.grad and prepared.differentiable and not lost:
                self._backward(output, {**snapshot.tensors, **sources}, number, record)
        self._progress.mark_stdout()
        record["switches"] = switches.read()
        record["generator"] = generators.digest(self._job.device)

    def _backward(self, output: Any, sources: dict[str, Any], number: int, record: dict[str, Any]) -> None:
        found = None
        with self._user_code("backward", number, record):
            try:
                found = backward.gradients(output, self._program.namespace.get("loss"), sources)
            except RuntimeError as error:
                if not backward.graph_was_spent(error):
                    raise
                record["graph_spent"] = True
        if found is not None:
            record["gradients"] = Snapshot(self._store).of_all(found)

    def _between_calls(self, calls: Iterator[Arguments]) -> Arguments | None:
        done = len(self.answer["calls"])
        if not self._program.runs_between_calls:
            return self._next(calls)
        if done > MAX_CALLS:
            raise CaseError(f"`calls` yields more than {MAX_CALLS:,} items. Make it end sooner.")
        if done <= len(self._job.generator_states):
            generators.restore(self._job.generator_states[done - 1], self._job.device)
        else:
            self.answer["generator_states"].append(generators.save(self._job.device))
        before = self._everything_traced() if self._exports else None
        call = self._next(calls)
        if call is not None and self._exports and self._everything_traced() != before:
            self.answer["source_changed"] = True
            return None
        return call

    def _next(self, calls: Iterator[Arguments]) -> Arguments | None:
        self._progress.enter("calls", len(self.answer["calls"]))
        try:
            return next(calls, None)
        except CaseError:
            raise
        except BaseException as error:  # noqa: BLE001 - the user's generator
            if self._job.mode == "eager" or not self.answer["calls"]:
                raise CaseError(f"`calls` raised {failure.summary(error)}") from None
            self.answer["raised"] = self._failure(error)
            return None

    def _observe_further(self) -> None:
        if "observe" not in self._program.namespace:
            return
        self._progress.enter("observe")
        try:
            values = self._program.namespace["observe"]()
        except BaseException as error:  # noqa: BLE001 - the user's function
            if self._job.mode == "eager":
                raise CaseError(f"observe() raised {failure.summary(error)}") from None
            self.answer["raised"] = self._failure(error)
            return
        if not isinstance(values, Mapping):
            raise CaseError(f"observe() returned a {type(values).__name__}. Return a dict.")
        self.answer["observed"] = Snapshot(self._store).of_all({f"observe.{k}": v for k, v in values.items()})

    @contextlib.contextmanager
    def _user_code(self, stage: str, number: int, record: dict[str, Any]) -> Iterator[None]:
        self._progress.enter(stage, number)
        try:
            with contextlib.ExitStack() as stack:
                if self._float64 and stage == "call":
                    stack.enter_context(self._float64)
                if self._job.reseed:
                    stack.enter_context(generators.reseeded(self._job.reseed, number))
                yield
        except BaseException as error:  # noqa: BLE001 - whatever the program raises is an observation
            record["raised"] = self._failure(error)

    def _failure(self, error: BaseException) -> dict[str, Any]:
        if self._job.foreground:
            from . import debugger

            debugger.post_mortem(error)
        return failure.describe(error, self._progress.stage)

    def _state(self) -> dict[str, Any]:
        outer = state.outer_values(self._program)
        held = {
            name: item
            for name, item in outer.items()
            if not isinstance(item, (torch.nn.Module, torch.Tensor))
        }
        return {**state.program_state(self._program), **find_tensors(held)}

    def _source(self) -> dict[str, Node]:
        return Snapshot(self._store).of_all(state.program_state(self._program))

    def _everything_traced(self) -> object:
        """What an exported program has baked in, and so cannot follow."""
        model = self._program.model
        classes = [type(module) for module in model.modules()] if isinstance(model, torch.nn.Module) else []
        values = {**state.outer_values(self._program), **state.program_state(self._program)}
        return classes, _without_addresses(Snapshot(self._store).of_all(values))


def _naming(module: torch.nn.Module) -> dict[str, Any]:
    """The state_dict keys, and which object stands under each name of a parameter or buffer."""
    name = torch_compat.without_compile_prefix
    return {
        "keys": [name(key) for key in torch_compat.state_keys(module)],
        "identities": {name(key): id(tensor) for key, tensor in torch_compat.registered_tensors(module)},
    }


def _without_addresses(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    return {key: _without_addresses(item) for key, item in tree.items() if key not in ("identity", "extent")}


def _torch_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(("TORCH", "PYTORCH", "AOT"))}


def _peak_memory() -> int:
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

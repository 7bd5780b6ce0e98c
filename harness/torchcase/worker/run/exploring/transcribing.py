"""Notes what ran inside the program's calls, and on what, so that each part can be run on its own."""

from __future__ import annotations

import contextlib
import copy
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

import torch

from ... import torch_compat
from ...protocol.exploring import SEEN, ArgumentSources, Invocation, Transcript
from ...protocol.jobs import DeclaredJob
from ...record import failure
from ...record.arguments import Arguments
from ...record.recorder import Recorder
from ..context import RunContext
from .value_source import SourceWriter, named

_MAX_CALLS_OF_ONE = 4
_MAX_SEEN_OF_ONE = 8
_MAX_INVOKED = 300
_MAX_SAMPLES = 12
_MAX_STATE_ELEMENTS = 50_000
_MAX_TEXT = 50_000_000


class Transcriber:
    """Fills a `Transcript`: in eager through Python's profile hook, and otherwise as Dynamo's backend."""

    def __init__(self, context: RunContext) -> None:
        self._transcript = Transcript()
        self._context = context
        self._writer = SourceWriter()
        self._invoked: dict[object, Invocation] = {}
        self._open: dict[FrameType, tuple[Invocation, int]] = {}
        self._calls_made = self._text = 0
        self._test = context.job.case.partition("[")[0].rpartition("::")[2] if context.job.suite else ""

    @contextlib.contextmanager
    def at_work(self) -> Iterator[Transcript]:
        if self._context.job.recipe.is_eager:
            torch_compat.never_compile(self._profile.__code__)
            sys.setprofile(self._profile)
        else:
            torch_compat.hook_backends(route=lambda graph, backend: self._graph_backend)
        try:
            yield self._transcript
        finally:
            sys.setprofile(None)
        self._transcript.invoked = [one for one in self._invoked.values() if one.calls]
        files = {
            name: vars(one).get("__file__")
            for name, one in list(sys.modules.items())
            if inspect.ismodule(one)
        }
        self._transcript.modules = {
            name: file for name, file in files.items() if isinstance(file, str) and failure.is_users(file)
        }

    def _profile(self, frame: FrameType, event: str, result: Any) -> None:
        if event not in ("call", "return") or torch_compat.is_under_dynamo():
            return
        if event == "call":
            self._calls_made += 1
            self._enter(frame)
        elif frame in self._open:
            invoked, before = self._open.pop(frame)
            invoked.size = max(invoked.size, self._calls_made - before)
        elif frame.f_code is copy.deepcopy.__code__:
            self._note_copy(frame.f_locals["x"], result)

    def _note_copy(self, original: object, made: object) -> None:
        if known := self._writer.constructed.get(id(original)):
            self._writer.constructed[id(made)] = made, known[1]

    def _enter(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_name == "__init__":
            self._note_construction(frame)
        elif code.co_name == SEEN:
            key, value = _arguments(frame).args
            if len(values := self._transcript.seen.setdefault(key, [])) <= _MAX_SEEN_OF_ONE:
                values.append(self._source(value))
        elif code is Recorder.record.__code__ and isinstance(self._context.job, DeclaredJob):
            self._note_sample(frame.f_locals["arguments"], Invocation("model"), frame.f_locals["callee"].run)
        elif code.co_name == self._test and not self._transcript.fixtures.keywords:
            self._transcript.fixtures = self._writer.exact_arguments(Arguments((), dict(frame.f_locals)))
        elif self._context.progress.stage == "call" and _may_be_part(code):
            self._note_call(frame)

    def _note_construction(self, frame: FrameType) -> None:
        given = _arguments(frame)
        made: Any = given.args[0] if given.args else None
        file = getattr(sys.modules.get(type(made).__module__), "__file__", None)
        is_wanted = issubclass(type(made), torch.nn.Module) or (file and failure.is_users(file))
        # The first is that of its own class, which goes on to call those of its bases.
        if is_wanted and id(made) not in self._writer.constructed:
            self._writer.constructed[id(made)] = made, _by_keyword(frame, type(made).__init__)

    def _note_call(self, frame: FrameType) -> None:
        if torch_compat.is_traced() or torch_compat.is_under_transform():
            return
        name, given = frame.f_code.co_name, _arguments(frame)
        owner = given.args[0] if given.args else None
        if _has_code(frame.f_globals.get(name), frame):
            invoked = Invocation(named(frame.f_globals["__name__"], name))
        elif _has_code(inspect.getattr_static(type(owner), name, None), frame):
            invoked = Invocation(self._source(owner), "" if name in ("forward", "__call__") else name)
            given = Arguments(given.args[1:], given.kwargs)
        else:
            return
        if invoked.callee and not self._open and not isinstance(self._context.job, DeclaredJob):
            self._note_sample(given, invoked, None if _has_code(frame.f_globals.get(name), frame) else owner)
        invoked = self._note(invoked, given)
        if invoked.callee:
            self._open[frame] = invoked, self._calls_made
        is_first = len(invoked.calls) == 1 and not invoked.state
        if is_first and isinstance(owner, torch.nn.Module) and name not in frame.f_globals:
            invoked.state = self._state(owner)

    def _note_sample(self, given: Arguments, invoked: Invocation, callee: object) -> None:
        samples = self._transcript.samples
        if len(samples) < _MAX_SAMPLES and (sample := self._writer.sample(given)):
            sample.callee, sample.method, sample.grad = (
                invoked.callee,
                invoked.method,
                torch.is_grad_enabled(),
            )
            sample.definition, sample.is_module = invoked.definition, isinstance(callee, torch.nn.Module)
            samples.append(sample)

    def _note(self, invoked: Invocation, given: Arguments) -> Invocation:
        """Adds a call to the record of its callee, and returns that record."""
        keywords = {key: self._source(value) for key, value in given.kwargs.items()}
        invoked.grad = torch.is_grad_enabled()
        if not (invoked.callee and all(keywords.values()) and len(self._invoked) < _MAX_INVOKED):
            return invoked
        key = invoked.callee, invoked.method, invoked.definition, repr(keywords), invoked.grad
        kept = self._invoked.setdefault(key, invoked)
        if len(kept.calls) < _MAX_CALLS_OF_ONE and all(sources := list(map(self._source, given.args))):
            dense, exact = ArgumentSources(sources, keywords), self._writer.exact_arguments(given)
            self._text += sum(map(len, exact.variables.values()))
            kept.calls.append(dense)
            kept.exact_calls.append(exact if all((*exact.args, *exact.keywords.values())) else dense)
        return kept

    def _state(self, module: torch.nn.Module) -> str:
        tensors = dict(torch_compat.registered_tensors(module))
        if not 0 < sum(one.numel() for one in tensors.values()) <= _MAX_STATE_ELEMENTS:
            return ""
        items = {key: self._source(tensors[key].detach()) for key in torch_compat.state_keys(module)}
        return "{" + ", ".join(f"{key!r}: {source}" for key, source in items.items() if source) + "}"

    def _graph_backend(self, graph: Any, examples: Sequence[Any]) -> Callable[..., Any]:
        definition = _definition(graph)

        def run(*inputs: Any) -> Any:
            if definition:
                invoked = Invocation("forward", definition=definition, size=len(graph.graph.nodes))
                self._note_sample(Arguments(inputs), invoked, None)
                self._note(invoked, Arguments(inputs))
            return graph(*inputs)

        return run

    def _source(self, value: Any) -> str:
        source = self._writer.source(value) if self._text < _MAX_TEXT else ""
        self._text += len(source)
        return source


def _definition(graph: Any) -> str:
    """Writes a graph as a function. One that holds subgraphs, constants or modules gets an empty string."""
    if any(node.op in ("get_attr", "call_module") for node in graph.graph.nodes):
        return ""
    code = graph.graph.python_code("self")
    modules = [
        f"import {one.__name__} as {name}" for name, one in code.globals.items() if inspect.ismodule(one)
    ]
    lines = (*modules, "from torch import device, inf, nan", code.src.replace("(self, ", "(", 1))
    return "\n".join(lines)


def _may_be_part(code: CodeType) -> bool:
    is_wanted = code.co_name == "forward" or failure.is_users(code.co_filename)
    return is_wanted and not code.co_flags & inspect.CO_GENERATOR


def _has_code(function: Any, frame: FrameType) -> bool:
    return (
        inspect.isfunction(function) and getattr(inspect.unwrap(function), "__code__", None) is frame.f_code
    )


def _arguments(frame: FrameType) -> Arguments:
    names, star, double_star, values = inspect.getargvalues(frame)
    count = frame.f_code.co_argcount
    keywords = {name: values[name] for name in names[count:]}
    return Arguments(
        (*(values[name] for name in names[:count]), *values.get(star or "", ())),
        {**keywords, **values.get(double_star or "", {})},
    )


def _by_keyword(frame: FrameType, function: Any) -> Arguments:
    """Reads a constructor's arguments. Those with defaults go by keyword, so that they can be left out."""
    given, code = _arguments(frame), frame.f_code
    optional = (
        len(getattr(function, "__defaults__", None) or ()) if len(given.args) == code.co_argcount else 0
    )
    first = len(given.args) - optional
    return Arguments(
        given.args[1:first], {**dict(zip(code.co_varnames[first:], given.args[first:])), **given.kwargs}
    )

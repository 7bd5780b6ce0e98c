"""Executes a declared case's file, and checks the names that it defines: `model`, `args`, `calls` and the
rest.
"""

from __future__ import annotations

import contextlib
import inspect
import re
import sys
import types
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

from ..errors import CaseError, did_you_mean
from ..protocol.jobs import BODY_NAMES, CASE_MODULE_PREFIX, DeclaredJob
from ..record import failure, generators
from ..record.arguments import Arguments
from . import import_monitor

_EXAMPLE = 'a dict such as {"model": model, "args": (x,)}'
OnError = Optional[Callable[[BaseException], None]]


@dataclass(frozen=True)
class Program:
    """A model, and the namespace of the case, script or test that it comes from."""

    namespace: dict[str, Any]
    model: Any
    # A declared case's `model`, `args`, `loss` and so on. Empty for a script, where those names mean nothing.
    body: Mapping[str, Any] = field(default_factory=dict)
    # Its `state.outer_values`, if they have just been found. In a library, the search is slow.
    outer: dict[str, Any] | None = None

    @property
    def is_declared(self) -> bool:
        return bool(self.body)

    @property
    def runs_between_calls(self) -> bool:
        return not isinstance(self.body.get("calls", ()), (list, tuple))

    def calls(self) -> Iterator[Arguments]:
        shared = self.body.get("kwargs", {})
        items = self.body.get("calls", [tuple(self.body.get("args", ()))])
        for number, item in enumerate(items() if callable(items) else items, 1):
            if isinstance(item, (tuple, list)):
                yield Arguments(tuple(item), dict(shared))
            elif isinstance(item, Mapping):
                yield Arguments((), {**shared, **item})
            else:
                raise CaseError(
                    f"item {number} of `calls` is a {type(item).__name__}. "
                    "Make it a tuple of arguments, as in `(x,)`, or a dict of keywords."
                )


def load_program(job: DeclaredJob, on_error: OnError = None) -> Program:
    path = Path(job.case)
    module = types.ModuleType(CASE_MODULE_PREFIX + re.sub(r"\W", "_", path.stem, flags=re.ASCII))
    module.__file__ = job.case
    # Dynamo, pickle and dataclasses all look the module up by name.
    sys.modules[module.__name__] = module
    code = compiled_file(job.case)
    generators.seed_program(job.rank)
    namespace = vars(module)
    with import_monitor.monitoring(job):
        with _users_code("importing the case", on_error):
            exec(code, namespace)
        # Where both have a name, the file's stays as it is: what `build` returns may wrap it.
        body = ChainMap(_built(namespace, job.params, on_error), namespace) if job.params else namespace
    _validate(body, bool(job.params))
    return Program(namespace, body["model"], body)


@contextlib.contextmanager
def _users_code(what: str, on_error: OnError) -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # noqa: BLE001 - the user's code
        if on_error:
            on_error(error)
        raise CaseError(f"{what} raised {failure.summary(error)}") from None


def _built(namespace: dict[str, Any], params: dict[str, Any], on_error: OnError) -> dict[str, Any]:
    build, wanted = namespace.get("build"), f"build({', '.join(params)})"
    if not callable(build):
        raise CaseError(
            f"the header has params, but the case has no function `build`. Define `{wanted}`, "
            f"and return {_EXAMPLE}.",
            header_word="params",
        )
    line = getattr(getattr(inspect.unwrap(build), "__code__", None), "co_firstlineno", 0)
    try:
        inspect.signature(build).bind(**params)
    except TypeError as error:
        raise CaseError(f"`build` does not fit params: {error}. Make it `{wanted}`.", line=line) from None
    with _users_code("`build`", on_error):
        built = build(**params)
    if not isinstance(built, Mapping):
        raise CaseError(f"`build` returned a {type(built).__name__}. Return {_EXAMPLE}.", line=line)
    for name in built:
        if name not in BODY_NAMES:
            hint = did_you_mean(str(name), BODY_NAMES) or f" Those are {', '.join(BODY_NAMES)}."
            raise CaseError(f"`build` returned {name!r}, which is not a body name.{hint}", line=line)
    return dict(built)


def compiled_file(file: str) -> types.CodeType:
    try:
        return compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise CaseError(f"{type(error).__name__}: {cause}. Correct this line.", line=line) from None


def _validate(body: Mapping[str, Any], has_params: bool) -> None:
    if "model" not in body and has_params:
        raise CaseError("the case has no `model`. Return one from `build`, or define it in the file.")
    if "model" not in body and "build" in body:
        raise CaseError(
            "the case has `build` and no `model`. Add `params` to the header, and `build` is called."
        )
    if "model" not in body:
        raise CaseError(
            "the case has no `model`. Define a function or an nn.Module with that name, "
            "or set `script = true` to run the file as it is."
        )
    if inspect.isclass(body["model"]):
        raise CaseError("`model` is a class. Make it an instance, as in `model = Net()`.")
    for name in ("model", "loss", "observe"):
        if name in body and not callable(body[name]):
            raise CaseError(f"`{name}` is a {type(body[name]).__name__}. Make it a function, or rename it.")
    if "args" in body and "calls" in body:
        raise CaseError("the case has both `args` and `calls`. Keep one.")
    if not isinstance(body.get("args", ()), (tuple, list)):
        raise CaseError(f"`args` is a {type(body['args']).__name__}. Make it a tuple, as in `args = (x,)`.")
    if not isinstance(body.get("kwargs", {}), Mapping):
        raise CaseError(f"`kwargs` is a {type(body['kwargs']).__name__}. Make it a dict.")
    calls = body.get("calls", ())
    if not (callable(calls) or isinstance(calls, (tuple, list, Iterator))):
        raise CaseError(f"`calls` is a {type(calls).__name__}. Make it a list or a generator function.")

"""Executes a case file and reads its body names."""

from __future__ import annotations

import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import CaseError
from ..protocol import Job
from ..record import failure, generators
from ..record.recorder import Arguments


@dataclass(frozen=True)
class Program:
    namespace: dict[str, Any]
    model: Any
    # In a script, names such as `loss` mean nothing to us.
    is_declared: bool = True
    # What its code reaches, where that has just been found: in a library, the search is slow.
    outer: dict[str, Any] | None = None

    @property
    def body(self) -> Mapping[str, Any]:
        return self.namespace if self.is_declared else {}

    @property
    def runs_between_calls(self) -> bool:
        return not isinstance(self.namespace.get("calls", ()), (list, tuple))

    def calls(self) -> Iterator[Arguments]:
        shared = self.namespace.get("kwargs", {})
        items = self.namespace.get("calls", [tuple(self.namespace.get("args", ()))])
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


def load_program(job: Job, on_error: Callable[[BaseException], None] | None = None) -> Program:
    path = Path(job.case)
    module = types.ModuleType(failure.CASE_MODULE_PREFIX + re.sub(r"\W", "_", path.stem, flags=re.ASCII))
    module.__file__ = job.case
    # Dynamo, pickle and dataclasses all look the module up by name.
    sys.modules[module.__name__] = module
    code = compiled_file(job.case)
    generators.seed_all()
    try:
        exec(code, vars(module))
    except BaseException as error:  # noqa: BLE001 - the user's code
        if on_error:
            on_error(error)
        raise CaseError(f"importing the case raised {failure.summary(error)}") from None
    _validate(vars(module))
    return Program(vars(module), module.model)


def compiled_file(file: str) -> types.CodeType:
    try:
        return compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise CaseError(f"{type(error).__name__}: {cause}. Correct this line.", line=line) from None


def _validate(body: dict[str, Any]) -> None:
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

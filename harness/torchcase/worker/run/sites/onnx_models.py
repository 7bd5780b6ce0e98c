"""Runs the model that a script's `torch.onnx.export` has made, on the example that the script gave it."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ... import torch_compat
from ...protocol import Site, Unobserved
from ...record.arguments import Arguments
from .. import state
from ..program import Program
from .hub import Hub
from .rollback import rolled_back
from .watch import Watch

_NUMBERS = (torch.Tensor, bool, int, float)


@dataclass(frozen=True)
class OnnxExport:
    program: Any
    example: Arguments | None
    # The arguments of `torch.onnx.export` by name, and what it returned.
    options: dict[str, Any]
    result: Any

    @property
    def is_in_eval_mode(self) -> bool:
        """The exporter that is built on TorchScript returns nothing, and by default calls `eval()`."""
        return self.result is None and self.options.get("training") in (None, torch.onnx.TrainingMode.EVAL)


def example_of(options: dict[str, Any]) -> Arguments:
    args, kwargs = options.get("args", ()), options.get("kwargs")
    return Arguments(args if isinstance(args, tuple) else (args,), dict(kwargs or {}))


def compare(hub: Hub, watch: Watch, site: Site, export: OnnxExport) -> None:
    """Makes one call through the site. Either side returns a flat tuple of the program's tensors."""
    program, example = export.program, export.example
    if example is None or not callable(program):
        watch.record.unobserved.append(Unobserved("no example", site))
        return
    if hub.recipe and hub.recipe.traces:
        return
    if importlib.util.find_spec("onnxruntime") is None:
        watch.record.unobserved.append(Unobserved("no onnxruntime", site))
        return
    outer = state.outer_values(Program(watch.namespace, program))
    touched = (program, *example.by_path().values(), *outer.values())

    def in_torch(*args: Any, **kwargs: Any) -> list[Any]:
        with (
            torch.no_grad(),
            _evaluating(program) if export.is_in_eval_mode else contextlib.nullcontext(),
        ):
            return [leaf for leaf in torch_compat.leaves_of(program(*args, **kwargs)) if leaf is not None]

    def run(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
        leaves = model.run(Arguments(args, kwargs)) if model else in_torch(*args, **kwargs)
        return tuple(
            leaf.detach().as_subclass(torch.Tensor) for leaf in leaves if isinstance(leaf, torch.Tensor)
        )

    model = None
    with contextlib.suppress(Exception):  # It is on record, and the script made no such call.
        if hub.compiles:
            with hub.inside(), rolled_back(touched):
                like = in_torch(*example.args, **example.kwargs)
            with hub.at_work(site, "onnxruntime"):
                model = _Model(export, like)
            if problem := model.problem(example, site):
                watch.record.unobserved.append(problem)
                return
        with rolled_back(touched):
            hub.enter(hub.door(site, program), run, example)


class _Model:
    def __init__(self, export: OnnxExport, like: list[Any]) -> None:
        runtime = importlib.import_module("onnxruntime")
        self._like = like
        self._session: Any = None
        self._lacking = ""
        file: Any = export.options.get("f")
        if isinstance(file, (str, os.PathLike)):
            source = os.fspath(file)
        elif export.result is None:
            source = file.getvalue() if hasattr(file, "getvalue") else file.name
        else:
            source = export.result.model_proto.SerializeToString()
        try:
            self._session = runtime.InferenceSession(source, providers=["CPUExecutionProvider"])
        except Exception as error:
            # That is ONNX Runtime's gap, and no fault of the model's.
            if type(error).__name__ != "NotImplemented" and "is not a registered function/op" not in str(
                error
            ):
                raise
            self._lacking = str(error).rpartition(" : ")[2]

    def problem(self, example: Arguments, site: Site) -> Unobserved | None:
        if self._lacking:
            return Unobserved("onnx kernel", site, self._lacking)
        is_readable = all(isinstance(leaf, (*_NUMBERS, str)) for leaf in self._like)
        fits = self._inputs(example) is not None and self._returned() is not None
        return None if is_readable and fits else Unobserved("onnx form", site)

    def run(self, arguments: Arguments) -> list[Any]:
        inputs, returned = self._inputs(arguments) or [], self._returned() or []
        feed = {slot.name: _as_array(value) for slot, value in zip(self._session.get_inputs(), inputs)}
        # Buffers and arguments that the program writes to come first.
        arrays = self._session.run(None, feed)[-len(returned) :]
        pairs = (
            (torch.tensor(array), like) for array, like in zip(arrays, returned) if torch.is_tensor(like)
        )
        return [
            (torch.view_as_complex(one) if like.is_complex() else one).to(like.device) for one, like in pairs
        ]

    def _inputs(self, arguments: Arguments) -> list[Any] | None:
        """An exporter makes a Python number either a constant or an input."""
        leaves, count = (
            torch_compat.leaves_of((arguments.args, arguments.kwargs)),
            len(self._session.get_inputs()),
        )
        choices = ([leaf for leaf in leaves if isinstance(leaf, kinds)] for kinds in (torch.Tensor, _NUMBERS))
        return next((choice for choice in choices if len(choice) == count), None)

    def _returned(self) -> list[Any] | None:
        count = len(self._session.get_outputs())
        choices = (
            [leaf for leaf in self._like if isinstance(leaf, kinds)] for kinds in (_NUMBERS, torch.Tensor)
        )
        return next((choice for choice in choices if 0 < len(choice) <= count), None)


def _as_array(value: Any) -> Any:
    tensor = torch.as_tensor(value).detach().cpu().resolve_conj()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy()


@contextlib.contextmanager
def _evaluating(program: Any) -> Iterator[None]:
    modules = list(program.modules()) if isinstance(program, torch.nn.Module) else []
    modes = [module.training for module in modules]
    for module in modules:
        module.training = False
    try:
        yield
    finally:
        for module, mode in zip(modules, modes):
            module.training = mode

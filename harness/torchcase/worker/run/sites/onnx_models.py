"""Runs the model that a script's `torch.onnx.export` has made, and compares it with its source."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from ... import torch_compat
from ...protocol.calls import Site
from ...protocol.scripts import Unobserved
from ...record import generators
from ...record.arguments import Arguments
from .. import state
from ..program import Program
from ..rollback import rolled_back
from .export_placeholder import detached_copy, digest_of
from .registry import Function, SiteRegistry

_NUMBERS = (torch.Tensor, bool, int, float)


@dataclass(frozen=True)
class OnnxExport:
    """One call of `torch.onnx.export`."""

    program: Any
    example: Arguments | None
    # The arguments of `torch.onnx.export` by name, and what it returned.
    options: dict[str, Any]
    result: Any

    @property
    def is_in_eval_mode(self) -> bool:
        """Says whether the exporter called `eval()`, as the TorchScript one (which returns None) does."""
        return self.result is None and self.options.get("training") in (None, torch.onnx.TrainingMode.EVAL)


def example_of(options: dict[str, Any]) -> Arguments:
    args, kwargs = options.get("args", ()), options.get("kwargs")
    return Arguments(args if isinstance(args, tuple) else (args,), dict(kwargs or {}))


class OnnxSite:
    """One ONNX export, whose calls are its example and then each run that the script makes of the model.

    Either side returns a flat tuple of the program's tensors.
    """

    def __init__(self, sites: SiteRegistry, site: Site, export: OnnxExport) -> None:
        self._sites, self._observer, self._site, self._export = sites, sites.script, site, export
        # The script may go on to train it.
        self._program = detached_copy(export.program, shares=False)
        self._tracked = sites.track(site, self._program)
        self._model: _RuntimeModel | None = None
        self._is_usable = False

    def compare_example(self) -> None:
        example, unobserved = self._export.example, self._observer.record.unobserved
        # In an export mode, the mode's own export is the one under test.
        if self._observer.context.job.recipe.traces:
            return
        if example is None or not callable(self._program):
            unobserved.append(Unobserved("no example", self._site))
        elif importlib.util.find_spec("onnxruntime") is None:
            unobserved.append(Unobserved("no onnxruntime", self._site))
        else:
            with contextlib.suppress(Exception):  # The observer has recorded it.
                self._is_usable = not self._sites.compiles or self._load(example)
            self.compare(example)

    def compare(self, arguments: Arguments) -> None:
        if self._is_usable:
            # The observer records any exception. The script made no such call, and must not get it.
            with contextlib.suppress(Exception), self._undone(arguments):
                self._observer.call(self._tracked, self._run, arguments)

    def compare_feed(self, arrays: list[Any]) -> None:
        """Records a run of an ONNX Runtime session, given its inputs in the model's order."""
        example = self._export.example
        leaves, rebuild = torch_compat.flattened((example.args, example.kwargs) if example else ())
        places = [index for index, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        if example and len(places) == len(arrays):
            for index, array in zip(places, arrays):
                tensor = torch.tensor(array, device=leaves[index].device)
                leaves[index] = torch.view_as_complex(tensor) if leaves[index].is_complex() else tensor
            self.compare(Arguments(*rebuild(leaves)))

    def _load(self, example: Arguments) -> bool:
        with self._sites.inside(), self._undone(example):
            try:
                like = self._in_torch(example)
            except Exception:  # noqa: BLE001 - the user's program, which the exporter may call in another way
                self._observer.record.unobserved.append(Unobserved("onnx form", self._site))
                return False
        with self._sites.step(self._site, "onnxruntime"):
            self._model = _RuntimeModel(self._export, like)
        problem = self._model.problem(example, self._site)
        self._observer.record.unobserved += [problem] if problem else []
        return problem is None

    @contextlib.contextmanager
    def _undone(self, arguments: Arguments) -> Iterator[None]:
        """Takes back what a call of ours does to the program's state and to the random generators."""
        outer = state.outer_values(Program(self._observer.namespace, self._program))
        touched = (self._program, *arguments.values(), *outer.values())
        with generators.preserved(self._observer.context.job.device), rolled_back(touched):
            yield

    def _in_torch(self, arguments: Arguments) -> list[Any]:
        evaluating = _evaluating(self._program) if self._export.is_in_eval_mode else contextlib.nullcontext()
        with torch.no_grad(), evaluating:
            output = self._program(*arguments.args, **arguments.kwargs)
        return [leaf for leaf in torch_compat.leaves_of(output) if leaf is not None]

    def _run(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        leaves = (self._model.run if self._model else self._in_torch)(Arguments(args, kwargs))
        return tuple(leaf.detach().as_subclass(torch.Tensor) for leaf in leaves if torch.is_tensor(leaf))


class OnnxHooks:
    """Leads a script's own runs of an ONNX model back to the site that exported it."""

    def __init__(self, sites: SiteRegistry) -> None:
        self._sites = sites
        # By the id of each ONNXProgram, and by the contents of each file.
        self._exports: dict[object, tuple[OnnxSite, Any]] = {}
        sites.patches.hook("onnxruntime.capi.onnxruntime_inference_collection:Session.run", self._run_session)
        sites.patches.hook("torch.onnx:ONNXProgram.__call__", self._call_program)
        sites.patches.hook("torch.onnx:ONNXProgram.save", self._save_program)

    def add(self, site: Site, export: OnnxExport) -> None:
        made = OnnxSite(self._sites, site, export)
        for key in (id(export.result), digest_of(export.options.get("f"))):
            self._exports[key] = made, export.result
        made.compare_example()

    def _site_of(self, key: object) -> OnnxSite | None:
        is_known = key is not None and key in self._exports
        return self._exports[key][0] if is_known and not self._sites.should_pass_through() else None

    def _call_program(self, original: Function, program: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(program, *args, **kwargs)
        if site := self._site_of(id(program)):
            site.compare(Arguments(args, kwargs))
        return result

    def _save_program(self, original: Function, program: Any, destination: Any, **options: Any) -> Any:
        result = original(program, destination, **options)
        if site := self._site_of(id(program)):
            self._exports[digest_of(destination)] = site, program
        return result

    def _run_session(
        self, original: Function, session: Any, output_names: Any, input_feed: Any, *more: Any, **options: Any
    ) -> Any:
        result = original(session, output_names, input_feed, *more, **options)
        if self._exports and not hasattr(session, "_torchcase_digest"):
            content = getattr(session, "_model_bytes", None)
            session._torchcase_digest = digest_of(io.BytesIO(content) if content else session._model_path)
        if site := self._site_of(getattr(session, "_torchcase_digest", None)):
            site.compare_feed([input_feed[slot.name] for slot in session.get_inputs()])
        return result


class _RuntimeModel:
    """The exported model in an ONNX Runtime session, called with the source program's arguments."""

    def __init__(self, export: OnnxExport, like: list[Any]) -> None:
        runtime = importlib.import_module("onnxruntime")
        self._torch_outputs = like
        self._session: Any = None
        self._missing_kernel = ""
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
            # A kernel that ONNX Runtime lacks is no fault of the model's.
            lacks_function = "is not a registered function/op" in str(error)
            if not (lacks_function or type(error).__name__ == "NotImplemented"):
                raise
            self._missing_kernel = str(error).rpartition(" : ")[2]

    def problem(self, example: Arguments, site: Site) -> Unobserved | None:
        if self._missing_kernel:
            return Unobserved("onnx kernel", site, self._missing_kernel)
        is_readable = all(isinstance(leaf, (*_NUMBERS, str)) for leaf in self._torch_outputs)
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
        """Picks the arguments that are the model's inputs. A Python number may be one, or a constant."""
        leaves = torch_compat.leaves_of((arguments.args, arguments.kwargs))
        count = len(self._session.get_inputs())
        choices = ([leaf for leaf in leaves if isinstance(leaf, kinds)] for kinds in (torch.Tensor, _NUMBERS))
        return next((choice for choice in choices if len(choice) == count), None)

    def _returned(self) -> list[Any] | None:
        count = len(self._session.get_outputs())
        choices = (
            [leaf for leaf in self._torch_outputs if isinstance(leaf, kinds)]
            for kinds in (_NUMBERS, torch.Tensor)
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

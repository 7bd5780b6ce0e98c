"""The export modes. A new step after export is one function in `_STEPS`."""

from __future__ import annotations

import copy
import inspect
import io
import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from .. import torch_compat
from ..protocol import Job
from ..record import state
from ..record.progress import Progress
from ..record.snapshot import find_tensors
from .prepared import Prepared
from .program import Arguments, Program

WRAPPER_NAME = "model"


def export(program: Program, example: Arguments, job: Job, progress: Progress) -> Prepared:
    _, strictness, *rest = job.mode.split(".")
    step = rest[0] if rest else ""
    shapes = program.namespace.get("dynamic_shapes")
    torch_compat.require_export(strictness, step, shapes is not None)
    progress.enter("export")
    is_module = isinstance(program.model, torch.nn.Module)
    source = program.model if is_module else _wrap(program, example)
    attributes = state.module_tensors(source) if is_module else {}
    traced_on = _copy(example)
    if strictness == "dynamo":
        return _dynamo_export(source, traced_on, shapes, attributes)
    exported = torch_compat.export(source, traced_on.args, traced_on.kwargs, shapes, strictness == "strict")
    registered = {name for name, _ in torch_compat.registered_tensors(source)}
    plain = {name: tensor for name, tensor in attributes.items() if name not in registered}
    captured = _captured(plain, torch_compat.constants_of(exported))
    outer = find_tensors(state.outer_values(program))
    owned = {id(tensor) for _, tensor in torch_compat.registered_tensors(source)}
    passed = {id(tensor) for tensor in find_tensors({"": example}).values()}
    detached = [name for name, t in outer.items() if t.requires_grad and id(t) not in owned | passed]
    prepared = replace(_STEPS[step](exported, progress), captured=captured, detached=detached)
    read = prepared.read_state or dict
    # A function's wrapper holds the outer modules under their own names.
    return replace(prepared, read_state=(lambda: state.prefixed(state.MODEL, read())) if is_module else read)


def _as_module(exported: Any, progress: Progress) -> Prepared:
    return _calling(exported.module())


def _unflatten(exported: Any, progress: Progress) -> Prepared:
    progress.enter("unflatten")
    return _calling(torch_compat.unflatten(exported))


def _save_and_load(exported: Any, progress: Progress) -> Prepared:
    progress.enter("save")
    buffer = io.BytesIO()
    torch.export.save(exported, buffer)
    progress.enter("load")
    buffer.seek(0)
    return _calling(torch.export.load(buffer).module())


def _aoti(exported: Any, progress: Progress) -> Prepared:
    progress.enter("aoti")
    # Inside the job's folder, which the host removes.
    package = tempfile.mkdtemp(dir=progress.folder) + "/model.pt2"
    torch_compat.aoti_package(exported, package)
    progress.enter("load")
    return Prepared(torch_compat.aoti_load(package), differentiable=False)


_STEPS: dict[str, Callable[[Any, Progress], Prepared]] = {
    "": _as_module,
    "unflatten": _unflatten,
    "saveload": _save_and_load,
    "aoti": _aoti,
}


def _calling(module: torch.nn.Module) -> Prepared:
    return Prepared(module, module=module, read_state=lambda: state.module_tensors(module))


def _dynamo_export(
    source: torch.nn.Module, example: Arguments, shapes: Any, attributes: dict[str, torch.Tensor]
) -> Prepared:
    graph, original_names = torch_compat.dynamo_export(source, example.args, example.kwargs, shapes)
    # Plain attributes are never in the map, nor is a parameter that the graph does not use.
    registered = {name: attributes[name] for name, _ in torch_compat.registered_tensors(source) if attributes}
    captured = [
        (names, [name for name in names if name in original_names])
        for names, _ in _captured(registered, state.module_tensors(graph))
    ]
    return Prepared(graph, captured=captured)


def _captured(
    source: dict[str, torch.Tensor], held: dict[str, torch.Tensor]
) -> list[tuple[list[str], list[str]]]:
    groups: dict[object, tuple[list[str], list[str]]] = {}
    for name, tensor in source.items():
        groups.setdefault(_place(tensor), ([], []))[0].append(name)
    for name, tensor in held.items():
        if _place(tensor) in groups:
            groups[_place(tensor)][1].append(name)
    return [group for group in groups.values() if group[1]]


def _place(tensor: torch.Tensor) -> object:
    """Export keeps a tensor's memory, but not always the Python object."""
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    if plain and tensor.device.type != "lazy" and not tensor.is_nested and tensor.data_ptr():
        return tensor.data_ptr(), tensor.shape, tensor.stride()
    return id(tensor)


def _copy(example: Arguments) -> Arguments:
    """Tracing may write to its inputs. `deepcopy` keeps shared and overlapping tensors so."""
    memo: dict[Any, Any] = {}
    # `deepcopy` refuses a non-leaf, and keys its memo by id, so the detached twins must stay alive.
    twins = [(t, t if t.is_leaf else t.detach()) for t in find_tensors({"": example}).values()]

    def copied(value: Any) -> Any:
        try:
            return copy.deepcopy(value, memo)
        except Exception:  # noqa: BLE001 - export must not be blamed for our copy
            # Some tensors, such as sparse CSR, can only be cloned. The rest is for export to take or refuse.
            if isinstance(value, torch.Tensor):
                return value.detach().clone().requires_grad_(value.requires_grad)
            return value

    for tensor, twin in twins:
        with torch.enable_grad():
            memo[id(tensor)] = copied(twin) if twin is tensor else copied(twin).requires_grad_().clone()

    return Arguments(
        tuple(map(copied, example.args)), {name: copied(item) for name, item in example.kwargs.items()}
    )


def _wrap(program: Program, example: Arguments) -> torch.nn.Module:
    """A module whose `forward` has the function's own parameter names, as `dynamic_shapes` uses them."""
    parameters = _parameters(program.model, example)
    keywords = [name for name in example.kwargs if name.isidentifier()]
    rest = ["**keywords_"] if len(keywords) < len(example.kwargs) else []
    declared = ", ".join(["wrapper_", *parameters, *keywords, *rest])
    passed = ", ".join([*parameters, *(f"{name}={name}" for name in keywords), *rest])
    # A closure, since Dynamo looks a function's globals up in the module that they name.
    source = f"lambda function_: lambda {declared}: function_({passed})"
    forward = eval(compile(source, "<model>", "eval"), program.namespace)(program.model)
    forward.__name__ = forward.__qualname__ = "forward"
    forward.__code__ = forward.__code__.replace(co_name="forward")
    wrapper = type(WRAPPER_NAME, (torch.nn.Module,), {"forward": forward})()
    # Otherwise the outer modules' weights would be traced as constants, and have no gradients.
    return state.holder(program, wrapper)


def _parameters(function: Callable[..., Any], example: Arguments) -> list[str]:
    try:
        declared = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # Built into torch.
        return [f"arg{index}" for index in range(len(example.args))]
    names = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if len(example.args) <= len(names):
        return names[: len(example.args)]
    return [*names, "*" + next((p.name for p in declared if p.kind == p.VAR_POSITIONAL), "args")]

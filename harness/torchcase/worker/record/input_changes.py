"""Changes a call's inputs as a variant asks. Cases, scripts and tests all do that here."""

from __future__ import annotations

import ast
import contextlib
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .. import torch_compat
from ..errors import CaseError
from ..protocol.variant import StartValue, Variant
from . import failure
from .arguments import Arguments
from .snapshot import find_tensors


def changed_inputs(
    variant: Variant, key: str, arguments: Arguments, read_state: Callable[[], dict[str, Any]]
) -> Arguments:
    """Returns the arguments that the call with this key gets in the variant. May write to the state."""
    for change in variant.inputs:
        if change.call in ("", key):
            arguments = _edited(arguments, change.source)
    if variant.starts and key in variant.starts.calls:
        return _with_start_values(arguments, read_state(), variant.starts.calls[key], variant.starts.file)
    return arguments


def _edited(arguments: Arguments, source: str) -> Arguments:
    namespace: dict[str, Any] = {
        "torch": torch,
        "args": list(arguments.args),
        "kwargs": dict(arguments.kwargs),
    }
    try:
        exec(source, namespace)
    except Exception as error:  # noqa: BLE001 - any of torch's refusals
        raise CaseError(f"changing the inputs raised {failure.summary(error)}") from None
    return Arguments(tuple(namespace["args"]), namespace["kwargs"])


def _with_start_values(
    arguments: Arguments, state: dict[str, Any], values: dict[str, StartValue], file: str
) -> Arguments:
    """Gives a call another run's values. Tensors are written in place, so they keep strides and sharing."""
    given = arguments.by_path()
    tensors = find_tensors({**given, **state})
    with torch_compat.without_overrides():
        for path, value in values.items():
            held = tensors.get(path, given.get(path))
            if value.number:
                if type(held) in (int, float):
                    given[path] = ast.literal_eval(value.number)
            elif isinstance(held, torch.Tensor) and not torch_compat.is_under_transform():
                stored = _read(file, value)
                if held.shape == stored.shape:
                    _overwrite(held, stored)
                elif path in given:
                    given[path] = stored.to(held).requires_grad_(held.requires_grad)
            elif "numpy" in sys.modules and type(held) is sys.modules["numpy"].ndarray:
                given[path] = _read(file, value).numpy()
    items = list(given.values())
    count = len(arguments.args)
    return Arguments(tuple(items[:count]), dict(zip(arguments.kwargs, items[count:])))


def _read(file: str, value: StartValue) -> torch.Tensor:
    empty = torch.empty(0, dtype=getattr(torch, value.dtype), device="cpu")
    with Path(file).open("rb") as stream:
        stream.seek(value.offset)
        content = bytearray(stream.read(math.prod(value.shape) * empty.element_size()))
    return (torch.frombuffer(content, dtype=empty.dtype) if content else empty).reshape(tuple(value.shape))


def _overwrite(tensor: torch.Tensor, stored: torch.Tensor) -> None:
    """Writes through `.data`, so that autograd does not count it as a write."""
    # The host sees that a tensor which cannot be written to, such as a sparse one, still starts unlike.
    with contextlib.suppress(RuntimeError), torch.inference_mode(tensor.is_inference()):
        # An expanded tensor has one element for all of a dimension.
        once = tuple(slice(None) if stride else slice(1) for stride in tensor.stride())
        tensor.data[once].copy_(stored[once])

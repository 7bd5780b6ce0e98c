"""Finds a device by name, and sets it up for a job."""

from __future__ import annotations

from typing import Any

import torch

from .. import torch_compat
from ..errors import CaseError, NoDevice, Unsupported, did_you_mean
from ..record.failure import first_line

_COMMON = ("cpu", "cuda", "mps", "xpu", "lazy", "meta")
_UNINITIALISED = ("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided")


def activate(name: str) -> int:
    """Makes the device usable, and returns how many such devices there are."""
    if name == "cpu":
        return 1
    try:
        device = torch.device(name)
    except RuntimeError:
        hint = did_you_mean(name, _COMMON) or f" It knows {', '.join(_COMMON)} and more."
        raise CaseError(f"torch does not know the device {name!r}.{hint}", header_word=name) from None
    if device.type == "meta":
        raise Unsupported("meta tensors hold no values to compare")
    backend = getattr(torch, device.type, None)
    if hasattr(backend, "is_available") and not backend.is_available():  # type: ignore[union-attr]
        raise NoDevice(f"no {device.type} device is available")
    try:
        if device.type == "lazy":
            torch_compat.start_lazy_device()
        torch.ones(1, device=device).cpu()
        # That is where the tensors go for which a test says "cuda".
        if device.index is not None and hasattr(backend, "set_device"):
            backend.set_device(device.index)  # type: ignore[union-attr]
    except (RuntimeError, AssertionError, ImportError) as error:
        raise NoDevice(f"no {name} device is available: {first_line(error)}") from None
    return int(getattr(backend, "device_count", lambda: 1)())


def select_for_rank(name: str, rank: int) -> None:
    """Gives each rank the device of its own number, since NCCL refuses two ranks on one GPU."""
    backend = getattr(torch, name, None)
    if backend and hasattr(backend, "set_device"):
        backend.set_device(rank)


class DirtyMemory(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Fills each uninitialised tensor with the bytes that the C library puts into the CPU's fresh memory.

    A GPU's allocator hands out the same leftovers in each run, which would pass for a steady result.
    """

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        is_new = getattr(function, "__name__", "") in _UNINITIALISED and type(result) is torch.Tensor
        if is_new and result.layout == torch.strided and result.device.type != "lazy":
            result.new_empty(0, dtype=torch.uint8).set_(result.untyped_storage()).fill_(0x7F)
        return result

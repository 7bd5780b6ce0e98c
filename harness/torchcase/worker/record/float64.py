"""Runs an eager program in float64, on the same inputs, to learn which side has the better value."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch

from .. import torch_compat

_WIDER = {
    torch.float16: torch.float64,
    torch.bfloat16: torch.float64,
    torch.float32: torch.float64,
    torch.complex64: torch.complex128,
}
_CASTS = ("float", "half", "bfloat16")
# Their draws depend on the dtype, so they draw in float32.
_DRAWS_LIKE = ("rand_like", "randn_like")
_DRAWS_IN_PLACE = ("normal_", "uniform_", "exponential_")


class Float64Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Widens every cast and every new floating tensor to float64 or complex128."""

    def __init__(self) -> None:
        super().__init__()
        self._has_widened = False
        # What a script makes before its first call stays as it is: those are the inputs.
        self._has_begun = False
        self._storages: dict[tuple[int, torch.dtype], tuple[Any, torch.Tensor]] = {}

    def widen_in_place(self, tensors: Iterable[torch.Tensor]) -> None:
        """Widens the tensors that exist already. Those that overlap still do afterwards."""
        self._has_begun = True
        for tensor in tensors:
            if tensor.dtype not in _WIDER or not torch_compat.is_dense(tensor):
                continue
            wider = self._wider(tensor.dtype)
            storage = tensor.untyped_storage()
            key = (storage.data_ptr(), tensor.dtype)
            if tensor.numel() == 0 or tensor.is_conj() or tensor.is_neg():
                tensor.data = tensor.data.to(wider)
                continue
            if key not in self._storages:
                whole = torch.empty(0, dtype=tensor.dtype, device=tensor.device).set_(storage)
                self._storages[key] = (storage, whole.to(wider))
            tensor.data = self._storages[key][1].as_strided(
                tensor.shape, tensor.stride(), tensor.storage_offset()
            )

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        is_accessor = name.startswith(("__get", "__set")) and name not in ("__getitem__", "__setitem__")
        if is_accessor or not self._has_begun:
            return func(*args, **kwargs)
        if name in _CASTS:
            self._has_widened = True
            return args[0].double()
        is_draw = name in _DRAWS_IN_PLACE or name in _DRAWS_LIKE
        draws_in_float64 = is_draw and args and args[0].dtype == torch.float64
        if draws_in_float64 and self._has_widened:
            drawn = func(args[0].float(), *args[1:], **kwargs)
            return args[0].copy_(drawn) if name in _DRAWS_IN_PLACE else self._widened(drawn)
        if args and isinstance(args[0], torch.Tensor) and name != "view":
            args = [self._wider(item) for item in args]
            kwargs = {key: self._wider(item) for key, item in kwargs.items()}
        return self._widened(func(*args, **kwargs))

    def _wider(self, item: Any) -> Any:
        if not (isinstance(item, torch.dtype) and item in _WIDER):
            return item
        self._has_widened = True
        return _WIDER[item]

    def _widened(self, result: Any) -> Any:
        if not (isinstance(result, torch.Tensor) and result.dtype in _WIDER):
            return result
        if result.is_leaf and result.requires_grad:
            return result.detach().to(self._wider(result.dtype)).requires_grad_()
        return result.to(self._wider(result.dtype))

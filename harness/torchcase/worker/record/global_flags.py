"""Reads torch's process-wide flags, such as grad mode and autocast, which a call should leave as eager does.

`repro` quotes these readers, so they use nothing but torch, `re` and each other. Each holds from 2.1 to 2.16.
"""

from __future__ import annotations

import re
from collections.abc import Callable

import torch

FLAGS: dict[str, Callable[[], object]] = {
    "grad mode": lambda: torch.is_grad_enabled(),
    "inference mode": lambda: torch.is_inference_mode_enabled(),
    "default dtype": lambda: torch.get_default_dtype(),
    "deterministic algorithms": lambda: torch.are_deterministic_algorithms_enabled(),
    "deterministic warn_only": lambda: torch.is_deterministic_algorithms_warn_only_enabled(),
    "anomaly detection": lambda: torch.is_anomaly_enabled(),
    "autocast cache": lambda: torch.is_autocast_cache_enabled(),
    "flash attention": lambda: torch.backends.cuda.flash_sdp_enabled(),
    "math attention": lambda: torch.backends.cuda.math_sdp_enabled(),
    "mkldnn": lambda: torch.backends.mkldnn.enabled,
    "cudnn": lambda: torch.backends.cudnn.enabled,
    "autocast": lambda: ", ".join(f"{kind} {dtype}" for kind, dtype in autocast_dtypes().items()) or "off",
    "autocast nesting": lambda: autocast_nesting(),
    "default device": lambda: default_device(),
    "forward grad mode": lambda: torch._C._is_fwd_grad_enabled(),
    "torch function": lambda: torch._C._is_torch_function_enabled(),
    "torch function modes": lambda: function_modes(),
    "dispatch modes": lambda: torch._C._len_torch_dispatch_stack(),
    "included dispatch keys": lambda: torch._C._dispatch_tls_local_include_set(),
    "excluded dispatch keys": lambda: excluded_dispatch_keys(),
    "functorch transform": lambda: torch._C._functorch.peek_interpreter_stack() is not None,
    "flush to zero": lambda: float("2.3e-308") / 4 == 0,
    "float32 matmul precision": lambda: matmul_precision(),
}


def read() -> dict[str, str]:
    return {name: str(reader()) for name, reader in FLAGS.items()}


def autocast_dtypes() -> dict[str, torch.dtype]:
    """Returns the dtype of each device type on which autocast is on."""
    if hasattr(torch, "get_autocast_dtype"):  # From 2.4.
        kinds = ("cpu", "cuda", "xpu")
        return {kind: torch.get_autocast_dtype(kind) for kind in kinds if torch.is_autocast_enabled(kind)}
    found = {"cpu": torch.get_autocast_cpu_dtype()} if torch.is_autocast_cpu_enabled() else {}
    return {**found, "cuda": torch.get_autocast_gpu_dtype()} if torch.is_autocast_enabled() else found


def autocast_nesting() -> int:
    """Returns how many autocast blocks are open. Above zero, stale casts of the weights stay cached."""
    torch.autocast_increment_nesting()
    return int(torch.autocast_decrement_nesting())


def default_device() -> object:
    """Returns the default device. Up to 2.4, only the stack of modes shows it."""
    stack = torch.overrides._get_current_function_mode_stack()
    placing = [mode for mode in stack if type(mode).__name__ == "DeviceContext"]
    return placing[-1].device if placing else torch._C._get_default_device()


def function_modes() -> list[str]:
    names = [type(mode).__name__ for mode in torch.overrides._get_current_function_mode_stack()]
    return [name for name in names if name not in ("DeviceContext", "DirtyMemory")]


def excluded_dispatch_keys() -> str:
    return re.sub(r"Autocast\w+(, )?", "", str(torch._C._dispatch_tls_local_exclude_set()))


def matmul_precision() -> str:
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:  # From 2.9, once a program has used the per-backend settings.
        return "per backend"

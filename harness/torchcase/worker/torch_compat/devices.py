"""Starts devices, waits for them, and reads their counters and those of process groups."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch

from .release import intercept


def start_lazy_device() -> None:
    importlib.import_module("torch._lazy.ts_backend").init()


def synchronize(device: str) -> None:
    """Waits for the device's work, and raises the errors that it has held back."""
    kind = device.partition(":")[0]
    if kind == "lazy":
        lazy = importlib.import_module("torch._lazy")
        lazy.mark_step()
        lazy.wait_device_ops()
    elif kind != "cpu" and hasattr(getattr(torch, kind, None), "synchronize"):
        getattr(torch, kind).synchronize(*([device] if ":" in device and kind != "mps" else []))


def turn_off_tf32() -> None:
    backends = torch.backends
    backends.cudnn.allow_tf32 = backends.cuda.matmul.allow_tf32 = False
    # From 2.9 that only unsets each operator's own precision, which then inherits a more general "tf32".
    for owner in (backends, backends.cudnn, getattr(backends.mkldnn, "matmul", None)):
        if getattr(owner, "fp32_precision", "") == "tf32":
            owner.fp32_precision = "ieee"  # type: ignore[union-attr]


def on_cuda_replay(on_replay: Callable[[], object]) -> None:

    def replay(original: Any, graph: Any) -> Any:
        on_replay()
        return original(graph)

    intercept(torch.cuda.CUDAGraph, "replay", replay)


def allocation_count(device: str) -> int:
    """Counts the device's allocations, which show its use even if no tensor is returned or kept."""
    kind = device.partition(":")[0]
    if kind == "lazy":
        return int(importlib.import_module("torch._lazy.metrics").counter_value("CreateLtcTensor") or 0)
    if kind in ("cuda", "xpu") and hasattr(getattr(torch, kind), "memory_stats"):
        return int(getattr(torch, kind).memory_stats(device).get("allocation.all.allocated", 0))
    return 0


def has_started_a_gpu() -> bool:
    return any(getattr(sys.modules.get(f"torch.{kind}"), "_initialized", False) for kind in ("cuda", "xpu"))


def is_in_bad_cuda_fork() -> bool:
    """Says whether CUDA is unusable, as in a fork of a process that has as much as listed its devices."""
    return bool(torch.cuda._is_in_bad_fork())


def collectives_started() -> dict[str, int]:
    """Counts this rank's collectives by the name of each process group, which is the same on all ranks."""
    world = getattr(sys.modules.get("torch.distributed.distributed_c10d"), "_world", None)
    counts = {}
    for group, name in list(world.pg_names.items()) if world else ():
        with contextlib.suppress(RuntimeError, AttributeError):
            counts[name] = int(group._get_sequence_number_for_group())
    return counts

"""Replaces Triton's driver, the one part of it that needs a GPU. For Triton 3.5 to 3.9."""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from ..import_hook import when_imported
from .release import RELEASE, dynamo, intercept

CAN_EMULATE_GPU = RELEASE >= (2, 9)
# An H100, under the names of `torch.cuda.get_device_properties`.
GPU_PROPERTIES = SimpleNamespace(
    name="emulated sm90",
    gcnArchName="",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    shared_memory_per_block_optin=232448,
    shared_memory_per_multiprocessor=233472,
    L2_cache_size=50 * 2**20,
    total_memory=80 * 2**30,
    warp_size=32,
)
GPU_ARCHITECTURE = 10 * GPU_PROPERTIES.major + GPU_PROPERTIES.minor
Refuse = Callable[[str], NoReturn]
# Gets a kernel's name, TTIR and signature. Returns a function that takes a grid and the arguments.
MakeLauncher = Callable[[str, str, dict[str, Any]], Callable[[Sequence[int], Sequence[Any]], None]]
# What a launcher is given between the grid and the kernel's arguments: a stream, metadata and hooks.
_LAUNCH_DETAILS = 6
_MAX_FILE_NAME = 150


class _Driver:
    """Answers Triton as the driver of `GPU_PROPERTIES` would, and passes the launches on."""

    def __init__(self, make_launcher: MakeLauncher) -> None:
        self.utils = self
        self._make_launcher = make_launcher
        self._is_timing = False

    def get_current_target(self) -> Any:
        target = importlib.import_module("triton.backends.compiler").GPUTarget
        return target("cuda", GPU_ARCHITECTURE, GPU_PROPERTIES.warp_size)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int = 0) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {
            "max_shared_mem": GPU_PROPERTIES.shared_memory_per_block_optin,
            "max_num_regs": GPU_PROPERTIES.regs_per_multiprocessor,
            "multiprocessor_count": GPU_PROPERTIES.multi_processor_count,
            "warpSize": GPU_PROPERTIES.warp_size,
        }

    def load_binary(self, name: str, *details: Any) -> tuple[Any, ...]:
        """Returns handles of the module and the function, the registers used and spilt, and the threads."""
        return name, name, 0, 0, GPU_PROPERTIES.max_threads_per_block

    def unload_module(self, module: Any) -> None:
        """Has nothing to free."""

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        files = importlib.import_module("triton.runtime.cache").get_cache_manager(metadata.hash)
        code = Path(files.get_file(f"{source.name[:_MAX_FILE_NAME]}.ttir")).read_text(encoding="utf-8")
        launch = self._make_launcher(metadata.name, code, source.signature)

        def run(x: int, y: int, z: int, *more: Any) -> None:
            if not self._is_timing:
                launch((x, y, z), more[_LAUNCH_DETAILS:])

        return dynamo().disable(run)  # type: ignore[no-any-return]

    def get_benchmarker(self) -> Callable[..., list[float]]:
        def only_compile(call: Callable[[], object], quantiles: Sequence[float]) -> list[float]:
            self._is_timing = True
            try:
                call()
            finally:
                self._is_timing = False
            return [1.0 for _ in quantiles]

        return only_compile


def is_triton_kernel(value: Any) -> bool:
    """Says whether it is a kernel, compiled or not. What it holds are caches, which only eager fills."""
    return str(type(value).__module__).startswith(("triton.runtime.", "triton.compiler."))


def install_triton_driver(make_launcher: MakeLauncher, refuse: Refuse) -> None:
    """Makes Triton, Dynamo and Inductor use the stand-in. Triton must have been imported."""
    triton = sys.modules["triton"]
    triton.runtime.driver.set_active(_Driver(make_launcher))
    _autotune_by_order(triton.runtime.autotuner.Autotuner)
    _pretend_to_have_triton()

    def change(helpers: Any) -> None:
        helpers.set_driver_to_gpu = lambda: None
        helpers.set_driver_to_cpu = lambda: refuse(
            "Inductor's CPU code cannot call a Triton kernel. Use the mode compile.inductor.triton"
        )

    when_imported("torch._inductor.runtime.triton_helpers", change)


def _autotune_by_order(autotuner: Any) -> None:
    """Has `triton.autotune` take the first configuration that compiles. The others are not tried."""

    def time_first(original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        # `nargs` is a new dict in each call of the kernel.
        if getattr(tuner, "_settled_for", None) is tuner.nargs:
            return [math.inf] * 3
        timings = original(tuner, *args, **kwargs)
        tuner._settled_for = tuner.nargs if math.isfinite(timings[0]) else None
        return timings

    intercept(autotuner, "_bench", time_first)


def _pretend_to_have_triton() -> None:
    """Replaces `has_triton`, which looks for a GPU, in each of torch's modules that has imported it."""
    original = importlib.import_module("torch.utils._triton").has_triton
    for name, module in list(sys.modules.items()):
        if name.startswith("torch.") and getattr(module, "__dict__", {}).get("has_triton") is original:
            module.has_triton = lambda *device, **options: True  # type: ignore[attr-defined]

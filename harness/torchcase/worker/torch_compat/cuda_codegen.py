"""Makes Inductor generate its CUDA code for tensors that are on the CPU.

While Inductor compiles a graph, every tensor tells Python that its device is `cuda:0`. To C++ it stays a CPU
tensor, so this needs nothing of a CUDA build. It also means that an operator which Inductor leaves to ATen
gets the CPU's output layout, as it must: it will run there. Dynamo, AOTAutograd and the decompositions come
earlier, and see the CPU.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

import torch

from ..import_hook import when_imported
from .release import config_module, intercept
from .triton_driver import GPU_ARCHITECTURE, GPU_PROPERTIES, Refuse

_CPU = torch.device("cpu")
_GPU = torch.device("cuda", 0)
_SETTINGS = {
    # It would load the machine code itself, past Triton's driver.
    "use_static_cuda_launcher": False,
    "use_static_triton_launcher": False,
    "triton.cudagraphs": False,
    # Another process would not have the stand-ins.
    "compile_threads": 1,
    # These choose by timing kernels.
    "benchmark_combo_kernel": False,
    "benchmark_epilogue_fusion": False,
    "benchmark_fusion": False,
    "triton.autotune_at_compile_time": False,
    "triton.multi_kernel": 0,
}
# In the generated wrapper, each pattern and what it becomes.
_ON_THE_CPU = {
    r"from torch\._C import _cuda_getCurrentRawStream as (\w+)": r"\1 = int",
    r"torch\.cuda\.(_DeviceGuard|set_device|synchronize)\(0?\)": "torch.cpu.stream(None)",
    r"\bdevice\(type='cuda', index=0\)": "device(type='cpu')",
    r"\bdevice='cuda(:0)?'": "device='cpu'",
}
_is_relabelled = threading.local()


def generate_cuda_code(refuse: Refuse) -> None:
    """Has Inductor compile for a GPU from now on. `refuse` is called if it needs more than the stand-ins."""

    def compile_graph(original: Any, graph: Any, *args: Any, **options: Any) -> Any:
        inductor = importlib.import_module("torch._inductor.compile_fx")
        if inductor.V.aot_compilation:
            return original(graph, *args, **options)
        if options.get("cpp_wrapper"):
            refuse("`cpp_wrapper` needs a GPU to launch Triton kernels")
        if os.environ.get("TRITON_INTERPRET") == "1":
            refuse("TRITON_INTERPRET=1 keeps Triton from compiling kernels. Unset it")
        options["cudagraphs"] = inductor.BoxedBool(False)
        config = config_module("inductor")
        settings = {name: value for name, value in _SETTINGS.items() if name in config._config}
        _move_arguments(graph, _CPU, _GPU)
        try:
            with config.patch(settings), _relabelled(refuse):
                return original(graph, *args, **options)
        finally:
            _move_arguments(graph, _GPU, _CPU)

    def change(inductor: Any) -> None:
        intercept(inductor, "_compile_fx_inner", compile_graph)
        intercept(inductor.GraphLowering, "run", _lower)
        intercept(inductor.GraphLowering, "codegen", _generate_wrapper)
        torch._C._dynamo.guards._empty_strided_cuda = _allocate
        # A hit in AOTAutograd's cache would load a graph without the stand-ins.
        config_module("inductor").fx_graph_cache = False
        _register_device_interface()

    when_imported("torch._inductor.compile_fx", change)
    when_imported("torch._inductor.runtime.triton_heuristics", _tune_kernels_by_order)
    when_imported("torch._inductor.select_algorithm", _choose_templates_by_order)


@contextlib.contextmanager
def _relabelled(refuse: Refuse) -> Iterator[None]:
    """Shows this thread's Python code a GPU, with every tensor on it."""
    fake = torch._subclasses.FakeTensor
    real_device, fake_device, make_fake = torch.Tensor.device, fake.device, fake.__new__

    def label(device: torch.device) -> torch.device:
        return _GPU if device.type == "cpu" and getattr(_is_relabelled, "value", False) else device

    def make_fake_on_cpu(*args: Any, **kwargs: Any) -> Any:
        return make_fake(*_moved(args, _GPU, _CPU), **_moved(kwargs, _GPU, _CPU))

    replacements = (
        (torch.Tensor, "device", property(lambda tensor: label(real_device.__get__(tensor)))),
        (torch.Tensor, "is_cuda", property(lambda tensor: tensor.device.type == "cuda")),
        (torch.Tensor, "is_cpu", property(lambda tensor: tensor.device.type == "cpu")),
        (fake, "device", property(lambda tensor: label(fake_device.fget(tensor)))),
        (fake, "__new__", staticmethod(make_fake_on_cpu)),
        (torch.cuda, "current_device", lambda: 0),
        (torch.cuda, "get_device_properties", lambda device=None: GPU_PROPERTIES),
        (torch.cuda, "_lazy_init", lambda: refuse("Inductor needs a real GPU to compile this program")),
    )
    with contextlib.ExitStack() as stack:
        for owner, name, value in replacements:
            if name in vars(owner):
                stack.callback(setattr, owner, name, vars(owner)[name])
            else:
                stack.callback(delattr, owner, name)
            setattr(owner, name, value)
        stack.callback(setattr, _is_relabelled, "value", getattr(_is_relabelled, "value", False))
        _is_relabelled.value = True
        yield


def _moved(values: Any, source: torch.device, target: torch.device) -> Any:
    def move(value: Any) -> Any:
        return target if isinstance(value, torch.device) and value.type == source.type else value

    return torch.fx.node.map_aggregate(values, move)


def _move_arguments(graph: Any, source: torch.device, target: torch.device) -> None:
    """Changes the device that operators such as `full` are given, in subgraphs too."""
    for module in graph.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.args, node.kwargs = _moved((node.args, node.kwargs), source, target)


def _lower(original: Any, lowering: Any, *inputs: Any) -> Any:
    # A pass may have traced a replacement, in which C++ has filled in the true device.
    if getattr(_is_relabelled, "value", False):
        _move_arguments(lowering.module, _CPU, _GPU)
    return original(lowering, *inputs)


def _generate_wrapper(original: Any, lowering: Any) -> Any:
    wrapper, kernels = original(lowering)
    for pattern, replacement in _ON_THE_CPU.items() if getattr(_is_relabelled, "value", False) else ():
        wrapper.value = re.sub(pattern, replacement, wrapper.value)
    return wrapper, kernels


def _allocate(*layout: Any) -> torch.Tensor:
    """Makes a buffer full of NaN, so that an element which no kernel writes is never right by luck."""
    buffer: torch.Tensor = torch._C._dynamo.guards._empty_strided_cpu(*layout)
    byte = 1 if buffer.dtype == torch.bool else 0xFF
    ctypes.memset(buffer.data_ptr(), byte, buffer.untyped_storage().nbytes())
    return buffer


def _register_device_interface() -> None:
    interface = importlib.import_module("torch._dynamo.device_interface").CudaInterface
    answers = {
        **dict.fromkeys(("current_device", "exchange_device", "maybe_exchange_device", "get_raw_stream"), 0),
        **dict.fromkeys(("is_bf16_supported", "is_triton_capable"), True),
        **dict.fromkeys(("set_device", "synchronize"), None),
        "get_compute_capability": GPU_ARCHITECTURE,
        "get_device_properties": GPU_PROPERTIES,
    }
    for name, answer in answers.items():
        for owner in (interface, interface.Worker):
            if hasattr(owner, name):
                setattr(owner, name, staticmethod(lambda *args, answer=answer, **kwargs: answer))


def _tune_kernels_by_order(heuristics: Any) -> None:
    """Has Inductor's autotuner take the first configuration that fits the GPU, and time nothing."""

    def precompile(original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        for tuning in ("coordinate_descent_tuning", "combo_tuning_groups", "dynamic_scale_rblock"):
            tuner.inductor_meta[tuning] = False
        candidates = list(tuner.configs or ())
        for number, candidate in enumerate(candidates, 1):
            tuner.configs, tuner.compile_results = [candidate], []
            try:
                return original(tuner, *args, **kwargs)
            except RuntimeError as error:
                if number == len(candidates) or "No valid triton configs" not in str(error):
                    raise
        return original(tuner, *args, **kwargs)

    intercept(heuristics.CachingAutotuner, "precompile", precompile)


def _choose_templates_by_order(selection: Any) -> None:
    """Has `max-autotune` and flex attention take the first Triton template that fits the GPU."""

    def compiles(choice: Any) -> bool:
        try:
            choice.precompile()
        except Exception:  # noqa: BLE001 - the autotuner too passes over any choice that fails
            return False
        return True

    def choose(original: Any, cache: Any, name: str, choices: Any, *args: Any, **kwargs: Any) -> Any:
        templates = [one for one in choices if isinstance(one, selection.TritonTemplateCaller)]
        if getattr(_is_relabelled, "value", False) and len(choices) > 1:
            choices = [next(filter(compiles, templates), choices[0])]
        return original(cache, name, choices, *args, **kwargs)

    intercept(selection.AlgorithmSelectorCache, "__call__", choose)

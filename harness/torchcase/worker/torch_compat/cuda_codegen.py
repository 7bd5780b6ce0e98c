"""Makes Inductor generate its CUDA code for tensors that are on the CPU. From torch 2.9.

While Inductor compiles a graph, every tensor tells Python that its device is `cuda:0`. To C++ it stays a CPU
tensor, so this needs nothing of a CUDA build. It also means that an operator which Inductor leaves to ATen
gets the CPU's output layout, as it must: it will run there. Dynamo, AOTAutograd and the decompositions come
earlier, and see the CPU.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import operator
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
    # An epilogue is then fused wherever it can be.
    "benchmark_epilogue_fusion": False,
}
# Inductor's settings that need a GPU: to time kernels, or to find that it has TMA.
_FOR_REAL_GPUS = (
    *("benchmark_combo_kernel", "benchmark_fusion", "triton.autotune_at_compile_time", "triton.multi_kernel"),
    *("triton.enable_persistent_tma_matmul", "triton.use_tensor_descriptor"),
)
# In the generated wrapper, each pattern and what it becomes.
_ON_THE_CPU = {
    r"from torch\._C import _cuda_getCurrentRawStream as (\w+)": r"\1 = int",
    r"torch\.cuda\.(_DeviceGuard|set_device|synchronize)\(0?\)": "torch.cpu.stream(None)",
    r"\bdevice\(type='cuda', index=0\)": "device(type='cpu')",
    r"\bdevice='cuda(:0)?'": "device='cpu'",
}
_TOO_LARGE = re.compile("No valid triton configs|out of resource")
# Operators that the CPU's path puts into a graph, and for which Inductor has no GPU code.
_CPU_OPERATORS = re.compile(r"(mkl|mkldnn|onednn|quantized)\.|aten\.mkldnn_")


class _Labels(threading.local):
    """Whether tensors say `cuda:0` to this thread."""

    are_shown = False

    @contextlib.contextmanager
    def shown(self, are_shown: bool) -> Iterator[None]:
        before, self.are_shown = self.are_shown, are_shown
        try:
            yield
        finally:
            self.are_shown = before


_labels = _Labels()


def generate_cuda_code(refuse: Refuse) -> None:
    """Has Inductor compile for a GPU from now on. `refuse` is called if it needs more than the stand-ins."""

    def compile_graph(original: Any, graph: Any, *args: Any, **options: Any) -> Any:
        inductor = importlib.import_module("torch._inductor.compile_fx")
        if inductor.V.aot_compilation:
            return original(graph, *args, **options)
        if reason := _why_not_emulated(graph, options):
            refuse(reason)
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
        # Freezing would put in oneDNN's operators.
        config_module("inductor").cpp.weight_prepack = False
        _register_device_interface()

    when_imported("torch._inductor.compile_fx", change)
    when_imported("torch._inductor.runtime.triton_heuristics", _tune_kernels_by_order)
    when_imported("torch._inductor.select_algorithm", _choose_templates_by_order)


def _why_not_emulated(graph: Any, options: dict[str, Any]) -> str:
    if options.get("cpp_wrapper"):
        return "`cpp_wrapper` needs a GPU to launch Triton kernels"
    for name in _FOR_REAL_GPUS:
        if operator.attrgetter(name)(config_module("inductor")):
            return f"`inductor.{name}` needs a real GPU"
    if os.environ.get("TRITON_INTERPRET") == "1":
        return "TRITON_INTERPRET=1 keeps Triton from compiling kernels. Unset it"
    names = (str(node.target) for node in _operators(graph))
    return next((f"{name} exists only for the CPU" for name in names if _CPU_OPERATORS.match(name)), "")


@contextlib.contextmanager
def _relabelled(refuse: Refuse) -> Iterator[None]:
    """Shows this thread's Python code a GPU, with every tensor on it."""
    fake, fake_mode = torch._subclasses.FakeTensor, torch._subclasses.FakeTensorMode
    real_device, fake_device = torch.Tensor.device, fake.device
    make_fake, dispatch = fake.__new__, fake_mode.dispatch

    def label(device: torch.device) -> torch.device:
        return _GPU if device.type == "cpu" and _labels.are_shown else device

    def make_fake_on_cpu(*args: Any, **kwargs: Any) -> Any:
        return make_fake(*_moved(args, _GPU, _CPU), **_moved(kwargs, _GPU, _CPU))

    def dispatch_on_cpu(mode: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with _labels.shown(False):
            return dispatch(mode, func, types, _moved(args, _GPU, _CPU), _moved(kwargs or {}, _GPU, _CPU))

    def start_cuda() -> None:
        refuse("Inductor needs a real GPU to compile this program")

    replacements = (
        (torch.Tensor, "device", property(lambda tensor: label(real_device.__get__(tensor)))),
        (torch.Tensor, "is_cuda", property(lambda tensor: tensor.device.type == "cuda")),
        (torch.Tensor, "is_cpu", property(lambda tensor: tensor.device.type == "cpu")),
        (fake, "device", property(lambda tensor: label(fake_device.fget(tensor)))),
        (fake, "__new__", staticmethod(make_fake_on_cpu)),
        (fake_mode, "dispatch", dispatch_on_cpu),
        (torch.cuda, "current_device", lambda: 0),
        (torch.cuda, "get_device_properties", lambda device=None: GPU_PROPERTIES),
        (torch.cuda, "_lazy_init", start_cuda),
        (torch.cuda.random, "_lazy_init", start_cuda),
    )
    with contextlib.ExitStack() as stack, _labels.shown(True):
        for owner, name, value in replacements:
            if name in vars(owner):
                stack.callback(setattr, owner, name, vars(owner)[name])
            else:
                stack.callback(delattr, owner, name)
            setattr(owner, name, value)
        yield


def _moved(values: Any, source: torch.device, target: torch.device) -> Any:
    """Replaces the device among an operator's positional arguments, or among its keywords."""

    def move(value: Any) -> Any:
        return target if isinstance(value, torch.device) and value.type == source.type else value

    if isinstance(values, dict):
        return {name: move(value) for name, value in values.items()}
    return tuple(map(move, values))


def _operators(graph: Any) -> Iterator[Any]:
    """Yields the nodes that call an operator, in subgraphs too."""
    for module in graph.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def _move_arguments(graph: Any, source: torch.device, target: torch.device) -> None:
    """Changes the device that operators such as `full` are given."""
    for node in _operators(graph):
        node.args, node.kwargs = _moved(node.args, source, target), _moved(node.kwargs, source, target)


def _lower(original: Any, lowering: Any, *inputs: Any) -> Any:
    # A pass may have traced a replacement, in which C++ has filled in the true device.
    if _labels.are_shown:
        _move_arguments(lowering.module, _CPU, _GPU)
    return original(lowering, *inputs)


def _generate_wrapper(original: Any, lowering: Any) -> Any:
    wrapper, kernels = original(lowering)
    for pattern, replacement in _ON_THE_CPU.items() if _labels.are_shown else ():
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
            except Exception as error:
                if number == len(candidates) or not _TOO_LARGE.search(str(error)):
                    raise
        return original(tuner, *args, **kwargs)

    intercept(heuristics.CachingAutotuner, "precompile", precompile)


def _choose_templates_by_order(selection: Any) -> None:
    """Has `max-autotune` and flex attention take the first Triton template that fits the GPU."""

    def failure_of(template: Any) -> str:
        try:
            template.precompile()
        except Exception as error:  # noqa: BLE001 - it is raised again if this template is chosen
            return f"{type(error).__name__}: {error}"
        return ""

    def first_fit(choices: Any) -> Any:
        """Passes over templates that fail, as the autotuner does. If all are broken, one gets to show it."""
        broken = []
        for template in (one for one in choices if isinstance(one, selection.TritonTemplateCaller)):
            if not (failure := failure_of(template)):
                return template
            broken += [] if _TOO_LARGE.search(failure) else [template]
        return [*broken, *choices][0]

    def choose(original: Any, cache: Any, name: str, choices: Any, *args: Any, **kwargs: Any) -> Any:
        if _labels.are_shown and len(choices) > 1:
            choices = [first_fit(choices)]
        return original(cache, name, choices, *args, **kwargs)

    intercept(selection.AlgorithmSelectorCache, "__call__", choose)

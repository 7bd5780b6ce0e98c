"""Torch's private APIs and its differences between releases. Unless noted, each holds from 2.1 to 2.16."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import logging
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .protocol import Unsupported

RELEASE = tuple(int(part) for part in re.findall(r"\d+", str(torch.__version__))[:2])
Frames = list[traceback.FrameSummary]

# Tensors


@contextlib.contextmanager
def without_overrides() -> Iterator[None]:
    """Keeps our operators away from the program's subclasses and from any mode that it left on."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch._C.DisableTorchFunction())
        if torch._C._len_torch_dispatch_stack():
            stack.enter_context(torch.utils._python_dispatch._disable_current_modes())
        yield


def with_subclass_overrides() -> Any:
    return torch._C._EnableTorchFunction()


def is_fake(tensor: torch.Tensor) -> bool:
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def is_wrapper(tensor: torch.Tensor) -> bool:
    """A subclass that keeps its values in other tensors."""
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


# Modules

_BOOKKEEPING = set(vars(torch.nn.Module())) - {"training"}
_COMPILER_MARKS = re.compile(r"_?_?(torch)?dynamo|__|_is_torch_compile$|_compiled_call_impl$|_export_root$")


def own_entries(module: torch.nn.Module) -> dict[str, Any]:
    if isinstance(module, torch.jit.ScriptModule):
        return dict([*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)])
    own = vars(module)
    attributes = {k: v for k, v in own.items() if k not in _BOOKKEEPING and not _COMPILER_MARKS.match(k)}
    return {**own.get("_parameters", {}), **own.get("_buffers", {}), **attributes}


def own_children(module: torch.nn.Module) -> dict[str, torch.nn.Module]:
    return {name: child for name, child in module._modules.items() if child is not None}


def registered_tensors(module: torch.nn.Module) -> list[tuple[str, torch.Tensor]]:
    return [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]


def state_keys(module: torch.nn.Module) -> list[str]:
    """The state_dict keys of parameters and buffers, found without running the module's hooks."""
    transient = {
        f"{prefix}.{name}".lstrip(".")
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for name in getattr(owner, "_non_persistent_buffers_set", ())
    }
    return [name for name, _ in registered_tensors(module) if name not in transient]


def without_compile_prefix(name: str) -> str:
    return name.replace("_orig_mod.", "")


# Switches


def autocast_dtypes() -> dict[str, torch.dtype]:
    """The dtype of each device type on which autocast is on."""
    if RELEASE >= (2, 4):
        kinds = ("cpu", "cuda", "xpu")
        return {kind: torch.get_autocast_dtype(kind) for kind in kinds if torch.is_autocast_enabled(kind)}
    found = {"cpu": torch.get_autocast_cpu_dtype()} if torch.is_autocast_cpu_enabled() else {}
    return {**found, "cuda": torch.get_autocast_gpu_dtype()} if torch.is_autocast_enabled() else found


def private_switches() -> dict[str, object]:
    stack = torch.overrides._get_current_function_mode_stack()
    placing = [mode for mode in stack if type(mode).__name__ == "DeviceContext"]
    # Up to 2.4 there is no way to ask for the default device but to look at the stack.
    default = placing[-1].device if placing else torch._C._get_default_device()
    return {
        "autocast": ", ".join(f"{kind} {dtype}" for kind, dtype in autocast_dtypes().items()) or "off",
        "autocast nesting": _autocast_nesting(),
        "default device": default,
        "forward grad mode": torch._C._is_fwd_grad_enabled(),
        "torch function": torch._C._is_torch_function_enabled(),
        "torch function modes": [type(mode).__name__ for mode in stack if mode not in placing],
        "dispatch modes": torch._C._len_torch_dispatch_stack(),
        "included dispatch keys": torch._C._dispatch_tls_local_include_set(),
        "excluded dispatch keys": re.sub(
            r"Autocast\w+(, )?", "", str(torch._C._dispatch_tls_local_exclude_set())
        ),
        "functorch transform": torch._C._functorch.peek_interpreter_stack() is not None,
        "float32 matmul precision": _matmul_precision(),
    }


def _autocast_nesting() -> int:
    """Above zero, autocast never drops its cached casts, so later calls see stale weights."""
    torch.autocast_increment_nesting()
    return int(torch.autocast_decrement_nesting())


def _matmul_precision() -> str:
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:  # From 2.9, once a program has used the per-backend settings.
        return "per backend"


# Devices


def start_lazy_device() -> None:
    importlib.import_module("torch._lazy.ts_backend").init()


def allocation_count(device: str) -> int:
    """Shows that a program used the device, even if no tensor of it is returned or kept."""
    kind = device.partition(":")[0]
    if kind == "lazy":
        return int(importlib.import_module("torch._lazy.metrics").counter_value("CreateLtcTensor") or 0)
    if kind in ("cuda", "xpu") and hasattr(getattr(torch, kind), "memory_stats"):
        return int(getattr(torch, kind).memory_stats(device).get("allocation.all.allocated", 0))
    return 0


# Dynamo and Inductor


def _dynamo(name: str = "") -> Any:
    return importlib.import_module(f"torch._dynamo.{name}".rstrip("."))


def config_module(section: str) -> Any:
    return importlib.import_module(f"torch._{section}.config")


def config_names(section: str) -> list[str]:
    config = config_module(section)
    return list(getattr(config, "_config", None) or dir(config))


def is_compiled(model: Any) -> bool:
    target = vars(model).get("forward") if type(model).__name__ == "OptimizedModule" else model
    target = getattr(model, "_compiled_call_impl", None) or target
    return hasattr(target, "_torchdynamo_orig_callable") and not getattr(
        target, "_torchdynamo_disable", False
    )


def compile_keywords() -> list[str]:
    return list(inspect.signature(torch.compile).parameters)


def dynamo_is_supported() -> bool:
    return bool(_dynamo().is_dynamo_supported())


def knows_backend(name: str) -> bool:
    # Listing them all imports every optional backend, which takes seconds.
    return name in _dynamo("backends.registry")._BACKENDS or name in backend_names()


def backend_names() -> list[str]:
    return list(_dynamo().list_backends(exclude_tags=()))


def traced_frames(error: BaseException) -> Frames:
    """The user's frames that Dynamo was tracing, which are not on Python's own stack."""
    return list(getattr(error, "real_stack", None) or ())


def start_graph_log(on_abandoned_frame: Callable[[str, Frames], None]) -> None:
    """A break that Dynamo cannot resume from, as in a loop, is in none of its lists: it drops the frame."""
    _clear_graph_records()
    if RELEASE < (2, 2):
        config_module("dynamo").report_guard_failures = True
    translator, errors = _dynamo("symbolic_convert").InstructionTranslator, _dynamo("exc")
    original = translator.run

    def run(self: Any) -> Any:
        try:
            return original(self)
        except (errors.Unsupported, errors.SkipFrame) as error:
            if isinstance(error, errors.Unsupported) or "graph break" in str(error).lower():
                cause = error.__context__ if isinstance(error.__context__, errors.Unsupported) else error
                on_abandoned_frame(str(cause), traced_frames(cause) or [self.frame_summary()])
            raise

    translator.run = run


def _clear_graph_records() -> None:
    records = _dynamo("utils")
    for record in (records.counters, records.graph_break_reasons, records.guard_failures):
        record.clear()


def graph_count() -> int:
    records = sys.modules.get("torch._dynamo.utils")
    return int(records.counters["stats"]["unique_graphs"]) if records else 0


def watch_fallbacks(on_fallback: Callable[[str], None]) -> None:
    """Dynamo only logs it when it gives up on a function and runs it uncompiled."""

    def watch(record: logging.LogRecord) -> bool:
        if "hit config." in str(record.msg):
            on_fallback("Dynamo hit its recompile limit")
        elif "WON'T CONVERT" in str(record.msg):
            on_fallback("Dynamo suppressed an error")
        return True

    logging.getLogger("torch._dynamo.convert_frame").addFilter(watch)


def graph_breaks() -> list[tuple[str, Frames]]:
    return [(entry.reason, list(entry.user_stack)) for entry in _dynamo("utils").graph_break_reasons]


def failed_guards() -> list[tuple[str, str]]:
    failures = _dynamo("utils").guard_failures
    found = [(code.co_name, str(reason)) for code, reasons in failures.items() for reason in reasons]
    return list(dict.fromkeys(found))


def inductor_isa() -> str | None:
    """The vector instructions that Inductor used, or None if it generated no kernel."""
    metrics = sys.modules.get("torch._inductor.metrics")
    if metrics is None or not metrics.generated_kernel_count:
        return None
    if "torch._inductor.codegen.cpp" not in sys.modules:
        return ""
    owner = importlib.import_module(f"torch._inductor.{'cpu_vec_isa' if RELEASE >= (2, 5) else 'codecache'}")
    try:
        isa = owner.pick_vec_isa()
    except (RuntimeError, OSError):  # No compiler, which the cell reports.
        return ""
    return str(isa) if isa else "scalar"


def patched_by_compile() -> dict[str, object]:
    return {
        "distribution validation": torch.distributions.Distribution._validate_args,
        "the recursion limit": sys.getrecursionlimit(),
        "nn.Module": (torch.nn.Module.__init__, torch.nn.Module.__call__, torch.nn.Module.__getattr__),
    }


@contextlib.contextmanager
def traceless_compile() -> Iterator[None]:
    """Holds back the lasting patches of a first compile, so that each child still applies them itself."""
    frames, limit = _dynamo("eval_frame"), sys.getrecursionlimit()
    patch, tag = vars(frames.TorchPatcher)["patch"], frames.install_generation_tagging_init
    frames.TorchPatcher.patch = staticmethod(lambda: None)
    frames.install_generation_tagging_init = lambda: None
    try:
        # A pool of compile threads would be dead in the child, which then hangs at its first new kernel.
        with config_module("inductor").patch(compile_threads=1), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # tqdm would start a monitor thread.
            with contextlib.suppress(ImportError):
                importlib.import_module("tqdm").tqdm.monitor_interval = 0
            yield
    finally:
        frames.TorchPatcher.patch, frames.install_generation_tagging_init = patch, tag
        sys.setrecursionlimit(limit)
        _dynamo().reset()
        _clear_graph_records()
        if "torch._inductor.metrics" in sys.modules:
            sys.modules["torch._inductor.metrics"].reset()
        if RELEASE >= (2, 3):
            torch._subclasses.FakeTensorMode.cache_clear()


# Export

_INTRODUCED = {"nonstrict": (2, 2), "unflatten": (2, 2), "aoti": (2, 6), "dynamic_shapes": (2, 2)}


def require_export(strictness: str, step: str, has_dynamic_shapes: bool) -> None:
    for feature in (strictness, step, "dynamic_shapes" if has_dynamic_shapes else ""):
        first = _INTRODUCED.get(feature, (0, 0))
        if first > RELEASE:
            raise Unsupported(f"{feature} export needs torch {first[0]}.{first[1]} or later")
    if strictness == "dynamo" and not hasattr(_dynamo(), "export"):
        raise Unsupported("this torch has no torch._dynamo.export")


def export(module: Any, args: Any, kwargs: Any, dynamic_shapes: Any, strict: bool) -> Any:
    if RELEASE < (2, 2):
        return torch.export.export(module, args, kwargs)
    # The default changed from strict to non-strict in 2.8.
    return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=strict)


def unflatten(exported: Any) -> Any:
    if RELEASE < (2, 3):
        return importlib.import_module("torch._export.unflatten").unflatten(exported)
    return torch.export.unflatten(exported)


def constants_of(exported: Any) -> dict[str, torch.Tensor]:
    """Up to 2.2, constants are listed as buffers."""
    held = {**exported.state_dict, **(exported.constants if RELEASE >= (2, 3) else {})}
    return {name: value for name, value in held.items() if isinstance(value, torch.Tensor)}


def dynamo_export(module: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> tuple[Any, list[str]]:
    """The graph, and the dotted names in its map of mangled names, which exists from 2.3."""
    options = {} if dynamic_shapes is None else {"dynamic_shapes": dynamic_shapes}
    if options and RELEASE < (2, 3):
        raise Unsupported("export.dynamo with dynamic_shapes needs torch 2.3 or later")
    graph = _dynamo().export(module, **options)(*args, **kwargs).graph_module
    return graph, list(graph.meta.get("dynamo_flat_name_to_original_fqn", {}).values())


def aoti_package(exported: Any, path: str) -> None:
    importlib.import_module("torch._inductor").aoti_compile_and_package(exported, package_path=path)


def aoti_load(path: str) -> Any:
    return importlib.import_module("torch._inductor").aoti_load_package(path)

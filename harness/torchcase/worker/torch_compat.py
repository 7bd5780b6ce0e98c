"""Torch's private APIs and its differences between releases. Unless noted, each holds from 2.1 to 2.16.

The exceptions are what `repro` prints: the readers of switches, and the steps of each mode.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import inspect
import logging
import marshal
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from .import_hook import when_imported

RELEASE = tuple(int(part) for part in re.findall(r"\d+", str(torch.__version__))[:2])
Frames = list[traceback.FrameSummary]

# Tensors

_TENSOR_MARKS = re.compile(
    r"__|_(torch)?dynamo|_inductor|_is_|_has_|_fsdp|_ddp|_specialize|_in_backward|_optimizer_"
)


@contextlib.contextmanager
def without_overrides() -> Iterator[None]:
    """Keeps our operators away from the program's subclasses and from any mode that it left on."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch._C.DisableTorchFunction())
        if torch._C._len_torch_dispatch_stack():
            stack.enter_context(torch.utils._python_dispatch._disable_current_modes())
        if is_under_transform():
            stack.enter_context(torch._C._DisableFuncTorch())
        yield


def is_under_transform() -> bool:
    """Whether `vmap`, `grad`, `jvp` or another of `torch.func` is running."""
    return torch._C._functorch.peek_interpreter_stack() is not None


def beneath_transforms(tensor: torch.Tensor) -> torch.Tensor:
    """The plain tensor that holds the values, with the dimensions of each `vmap` first."""
    functorch = torch._C._functorch
    if not functorch.is_functorch_wrapped_tensor(tensor):
        return tensor
    wrappers = []
    while functorch.is_functorch_wrapped_tensor(tensor):
        wrappers.append(tensor)
        tensor = functorch.get_unwrapped(tensor)
    batched = [functorch.maybe_get_bdim(one) for one in wrappers if functorch.is_batchedtensor(one)]
    others = list(range(tensor.dim()))
    # Each wrapper counts the dimensions that those beneath it have left.
    first = [others.pop(dimension) for dimension in reversed(batched)]
    return tensor.permute(*first, *others) if any(batched) else tensor


def tangent_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """Its derivative in forward mode, under `dual_level` or `jvp`."""
    forward_ad, functorch = torch.autograd.forward_ad, torch._C._functorch
    if forward_ad._current_level < 0 or tensor.layout != torch.strided or tensor.is_nested:
        return None
    while functorch.is_batchedtensor(tensor):
        tensor = functorch.get_unwrapped(tensor)
    # Unpacking is an operator, which the transform itself must see.
    with _with_transforms():
        return forward_ad.unpack_dual(tensor).tangent


@contextlib.contextmanager
def _with_transforms() -> Iterator[None]:
    keys = [
        getattr(torch._C.DispatchKey, f"FuncTorchDynamicLayer{side}Mode", None) for side in ("Front", "Back")
    ]
    excluded = [key for key in keys if key and torch._C._dispatch_tls_is_dispatch_key_excluded(key)]
    for key in excluded:
        torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)
    try:
        yield
    finally:
        for key in excluded:
            torch._C._dispatch_tls_set_dispatch_key_excluded(key, True)


def with_subclass_overrides() -> Any:
    return torch._C._EnableTorchFunction()


def base_of(tensor: torch.Tensor) -> torch.Tensor | None:
    return tensor._base


def is_fake(tensor: torch.Tensor) -> bool:
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def is_wrapper(tensor: torch.Tensor) -> bool:
    """A subclass that keeps its values in other tensors."""
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def own_attributes(tensor: torch.Tensor) -> dict[str, Any]:
    """Less the private ones that torch keeps on it, or in its own subclasses."""
    kind = type(tensor)
    is_torchs = kind.__module__.startswith("torch.") and kind is not torch.nn.Parameter
    hidden = re.compile("_") if is_torchs or is_wrapper(tensor) else _TENSOR_MARKS
    return {name: value for name, value in vars(tensor).items() if not hidden.match(name)}


def is_sharding_state(kind: type) -> bool:
    """FSDP's bookkeeping, which a module's hooks lead to, and in which every part leads to every other."""
    return kind.__module__.startswith(("torch.distributed.fsdp.", "torch.distributed._composable"))


# Modules

COMPILE_PREFIX = "_orig_mod."
_BOOKKEEPING = set(vars(torch.nn.Module())) - {"training"}
# Second names for its module's tensors, and handles that show nothing.
_DDP_BOOKKEEPING = _BOOKKEEPING | {
    *("_module_parameters", "modules_buffers", "named_module_buffers"),
    *("logger", "process_group", "reducer"),
}
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_COMPILER_MARKS = re.compile(r"_?_?(torch)?dynamo|__|_is_torch_compile$|_compiled_call_impl$|_export_root$")


def own_entries(module: torch.nn.Module) -> dict[str, Any]:
    if isinstance(module, torch.jit.ScriptModule):
        return dict([*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)])
    own = vars(module)
    hidden = (
        _DDP_BOOKKEEPING if isinstance(module, torch.nn.parallel.DistributedDataParallel) else _BOOKKEEPING
    )
    attributes = without_compiler_marks({k: v for k, v in own.items() if k not in hidden})
    return {**own.get("_parameters", {}), **own.get("_buffers", {}), **attributes}


def without_compiler_marks(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not _COMPILER_MARKS.match(name)}


def hooks_of(item: Any) -> list[Any]:
    """All that may run when this module is called, or when this tensor gets its gradient."""
    if issubclass(type(item), torch.Tensor):
        with torch._C.DisableTorchFunction():
            tables = [item._backward_hooks, getattr(item, "_post_accumulate_grad_hooks", None)]
    elif issubclass(type(item), torch.nn.Module):
        tables = [vars(item).get(name) for name in _HOOKS]
        tables += [getattr(torch.nn.modules.module, f"_global{name}") for name in _HOOKS]
    else:
        return []
    return [hook for table in tables for hook in (table or {}).values()]


def has_own_hooks(module: torch.nn.Module) -> bool:
    return any(vars(module)[name] for name in _HOOKS)


class ModuleWrapper(torch.nn.Module):  # type: ignore[misc]
    """Like the result of torch.compile, it stands for its `_orig_mod`."""


def unwrapped(value: Any) -> Any:
    while issubclass(type(value), ModuleWrapper) or type(value).__name__ == "OptimizedModule":
        value = value._orig_mod
    return value


def own_children(module: torch.nn.Module) -> dict[str, torch.nn.Module]:
    return {name: unwrapped(child) for name, child in module._modules.items() if child is not None}


def unwrap_children(root: torch.nn.Module) -> None:
    for module in list(root.modules()):
        module._modules.update(own_children(module))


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
    return name.replace(COMPILE_PREFIX, "")


# Devices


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
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


def on_cuda_replay(on_replay: Callable[[], object]) -> None:
    original = torch.cuda.CUDAGraph.replay

    def replay(self: Any) -> Any:
        on_replay()
        return original(self)

    torch.cuda.CUDAGraph.replay = replay


def allocation_count(device: str) -> int:
    """Shows that a program used the device, even if no tensor of it is returned or kept."""
    kind = device.partition(":")[0]
    if kind == "lazy":
        return int(importlib.import_module("torch._lazy.metrics").counter_value("CreateLtcTensor") or 0)
    if kind in ("cuda", "xpu") and hasattr(getattr(torch, kind), "memory_stats"):
        return int(getattr(torch, kind).memory_stats(device).get("allocation.all.allocated", 0))
    return 0


def has_started_a_gpu() -> bool:
    return any(getattr(sys.modules.get(f"torch.{kind}"), "_initialized", False) for kind in ("cuda", "xpu"))


def is_in_bad_cuda_fork() -> bool:
    """True in a fork of a process that has as much as asked the driver for its devices."""
    return bool(torch.cuda._is_in_bad_fork())


# Several processes


def collectives_started() -> dict[str, int]:
    """By the name of each process group, which is the same on all of its ranks."""
    world = getattr(sys.modules.get("torch.distributed.distributed_c10d"), "_world", None)
    counts = {}
    for group, name in list(world.pg_names.items()) if world else ():
        with contextlib.suppress(RuntimeError, AttributeError):
            counts[name] = int(group._get_sequence_number_for_group())
    return counts


def awaited(value: Any) -> Any:
    """In eager, a functional collective returns a stand-in that waits at its first use."""
    return value.trigger_wait() if type(value).__name__ == "AsyncCollectiveTensor" else value


# Dynamo and Inductor


# Inductor links them with -ffast-math, whose start-up code turns on flush-to-zero for the whole thread.
KERNELS_MAY_FLUSH = RELEASE < (2, 6)


def _dynamo(name: str = "") -> Any:
    return importlib.import_module(f"torch._dynamo.{name}".rstrip("."))


def config_module(section: str) -> Any:
    return importlib.import_module(f"torch._{section}.config")


def config_names(section: str) -> list[str]:
    config = config_module(section)
    return list(getattr(config, "_config", None) or dir(config))


def compiler_settings() -> dict[str, str]:
    settings = {}
    for section in ("dynamo", "functorch", "inductor"):
        config = config_module(section)
        for name in getattr(config, "_config", ()):
            value = getattr(config, name, None)
            # A library may add itself to a set of what Dynamo is to skip or allow, which no header sets.
            if isinstance(value, (bool, int, float, str, type(None))):
                settings[f"{section}.{name}"] = repr(value)
    return settings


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
    # An internal error is raised anew, and the frames stay with the one that it replaces.
    holders = (error, error.__context__) if type(error).__module__.startswith("torch._dynamo") else (error,)
    return next((list(stack) for one in holders if (stack := getattr(one, "real_stack", None))), [])


def first_error(error: BaseException) -> BaseException:
    """The exception that the compiler's own stands for."""
    while isinstance(inner := getattr(error, "inner_exception", None), BaseException):
        error = inner
    return telling_error(error)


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
    return int(graph_counter()["unique_graphs"]) if "torch._dynamo.utils" in sys.modules else 0


def graph_counter() -> Any:
    return _dynamo("utils").counters["stats"]


def before_reset(action: Callable[[], None]) -> None:
    """`torch._dynamo.reset()` empties the lists of breaks and failed guards."""
    original = _dynamo().reset

    @functools.wraps(original)
    def reset() -> None:
        action()
        original()

    _dynamo().reset = reset


def around_backends(context: Callable[[], Any]) -> None:
    graph = _dynamo("output_graph").OutputGraph
    original = graph.call_user_compiler

    def call_user_compiler(*args: Any, **kwargs: Any) -> Any:
        with context():
            return original(*args, **kwargs)

    graph.call_user_compiler = call_user_compiler


def after_backends(action: Callable[[], object]) -> None:
    """Once for each graph that a backend has compiled."""
    graph = _dynamo("output_graph").OutputGraph
    original = graph.call_user_compiler

    def call_user_compiler(*args: Any, **kwargs: Any) -> Any:
        compiled = original(*args, **kwargs)
        action()
        return compiled

    graph.call_user_compiler = call_user_compiler


def is_called_from(*packages: str) -> bool:
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(name.startswith(packages) for name in modules)


def is_compiling_for_torch() -> bool:
    """Whether torch asked for the present compile itself, as `cond` and flex attention do."""
    return is_called_from("torch._higher_order_ops", "torch.nn.attention")


def is_recomputing() -> bool:
    """In a backward pass: whether a checkpoint is running its function again."""
    return is_called_from("torch.utils.checkpoint", "torch.distributed._composable.checkpoint")


def uncompiled() -> Any:
    """From 2.6, a context in which compiled functions run in eager."""
    return torch.compiler.set_stance("force_eager") if RELEASE >= (2, 6) else contextlib.nullcontext()


def raise_recompile_limit(limit: int) -> None:
    config = _dynamo("config")
    name = "recompile_limit" if hasattr(config, "recompile_limit") else "cache_size_limit"
    setattr(config, name, max(limit, getattr(config, name)))


def custom_operator_code(item: Any) -> list[Any]:
    """From 2.4, the functions behind what `torch.library.custom_op` returns."""
    if type(item).__name__ != "CustomOpDef":
        return []
    return [item._init_fn, item._backward_fn, item._setup_context_fn, *item._backend_fns.values()]


def route_graphs(route: Callable[[Any, Any], Any]) -> None:
    """`route` gets each graph that Dynamo captures and its backend, and returns the backend to use."""
    graph = _dynamo("output_graph").OutputGraph
    original = graph.call_user_compiler

    def call_user_compiler(self: Any, captured: Any, *args: Any, **kwargs: Any) -> Any:
        backend = self.compiler_fn
        # An export, as inside torch.cond, needs its graph whole.
        self.compiler_fn = backend if self.export else route(captured, backend)
        try:
            return original(self, captured, *args, **kwargs)
        finally:
            self.compiler_fn = backend

    graph.call_user_compiler = call_user_compiler


def capturing_everything() -> Any:
    """A context in which `item()` and the like break no graph."""
    return _dynamo("config").patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True)


def allow_dynamos_own(graph: Any) -> None:
    """It calls helpers of its own for NumPy, and cannot trace those again."""
    for node in graph.nodes:
        if node.op == "call_function" and getattr(node.target, "__module__", "") == "torch._dynamo.utils":
            _dynamo("decorators").allow_in_graph(node.target)


def example_of(node: Any) -> Any:
    """What Dynamo took the node's value to be, or None for one that only switches something, as autocast."""
    return node.meta.get("example_value")


def steer_bisector(is_skipped: Callable[[str, str], bool]) -> None:
    """From 2.6, the compiler asks its bisector before each pass, decomposition and lowering."""
    if RELEASE < (2, 6):
        return

    def disable_subsystem(backend: str, kind: str, name: Callable[[], str] | None = None) -> bool:
        return name is not None and is_skipped(kind, name())

    bisector = importlib.import_module("torch._inductor.compiler_bisector").CompilerBisector
    bisector.disable_subsystem = staticmethod(disable_subsystem)


def keep_graph_caches_in(folder: str) -> None:
    """Moves the graph caches, and leaves the C++ kernels where all cells share them."""

    def move(module: str, cache: str) -> None:
        def change(loaded: Any) -> None:
            if hasattr(loaded, cache):
                getattr(loaded, cache)._get_tmp_dir = staticmethod(lambda: f"{folder}/{cache}")

        when_imported(module, change)

    move("torch._inductor.codecache", "FxGraphCache")
    move("torch._functorch._aot_autograd.autograd_cache", "AOTAutogradCache")


_WORTH_SHARING_BYTES = 2048


def share_function_names(folder: Path) -> None:
    """From 2.2, Dynamo tokenizes each file that it traces, to name its lines. With a library's large files
    that is much of a cell's time, and the result depends only on the file.
    """

    def change(names: Any) -> None:
        original = names._add_file

        def add_file(file: str) -> None:
            with contextlib.suppress(OSError):
                source = Path(file).read_bytes()
                kept = folder / hashlib.sha256(source).hexdigest()
                if kept.exists():
                    names.cache[file] = marshal.loads(kept.read_bytes())
                elif len(source) > _WORTH_SHARING_BYTES:
                    original(file)
                    folder.mkdir(parents=True, exist_ok=True)
                    draft = kept.with_suffix(f".{os.getpid()}")
                    draft.write_bytes(marshal.dumps(names.cache[file]))
                    draft.replace(kept)
            if file not in names.cache:
                original(file)

        names._add_file = add_file

    when_imported("torch._dynamo.funcname_cache", change)


def import_compiler() -> None:
    """With AOTAutograd, which nearly every backend is built on."""
    _dynamo("backends.common")


def graph_cache_hits() -> int:
    """A hit in AOTAutograd's cache counts here too."""
    return int(_dynamo("utils").counters["inductor"]["fxgraph_cache_hit"])


def on_fallback(on_fallback: Callable[[str], None]) -> None:
    """Dynamo only logs it when it gives up on a function and runs it uncompiled."""

    def watch(record: logging.LogRecord) -> bool:
        if "hit config." in str(record.msg):
            on_fallback("Dynamo hit its recompile limit")
        elif "WON'T CONVERT" in str(record.msg):
            error = first_error(sys.exc_info()[1] or RuntimeError("unknown"))
            gist = str(error).strip().partition("\n")[0]
            on_fallback(f"Dynamo suppressed an error ({type(error).__name__}: {gist})")
        return True

    logging.getLogger("torch._dynamo.convert_frame").addFilter(watch)


def graph_breaks() -> list[Any]:
    """Each has a `reason` and a `user_stack`."""
    return list(_dynamo("utils").graph_break_reasons)


def on_recompile(on_recompile: Callable[[], object]) -> bool:
    """Dynamo lists a failed guard for each variant that it has. 2.1 lists one, and this returns False."""
    frames = _dynamo("convert_frame")
    name = next(
        (name for name in vars(frames) if name.startswith("get_and_maybe_log_recompilation_reason")), ""
    )
    original = getattr(frames, name, None)

    def explain(*args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("skip_logging"):
            on_recompile()
        return original(*args, **kwargs)  # type: ignore[misc]

    if name:
        setattr(frames, name, explain)
    return bool(name)


def failed_guards() -> list[tuple[str, list[Any]]]:
    """For each function, Dynamo's own list, which goes on growing."""
    return [(code.co_name, reasons) for code, reasons in _dynamo("utils").guard_failures.items()]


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


# Sites

_TRACING_MODES = ("FakeTensorMode", "ProxyTorchDispatchMode", "FunctionalTensorMode")
COMPILE_ENTRIES = (
    *("torch:compile", "torch.compiler:set_stance"),
    *("torch._dynamo:optimize", "torch._dynamo:optimize_assert"),
)
COMPILED_AUTOGRAD_ENTRIES = tuple(f"torch._dynamo.compiled_autograd:{name}" for name in ("enable", "_enable"))
# From 2.9.
JOINT_EXPORT, JOINT_COMPILE = (
    f"torch._functorch.aot_autograd:aot_{step}_joint_with_descriptors" for step in ("export", "compile")
)
# What every backward pass goes through, in `torch.autograd`. In 2.1, `grad` does not.
BACKWARD_ENTRY = "_engine_run_backward" if hasattr(torch.autograd, "_engine_run_backward") else "backward"
_set_frame_callback = torch._C._dynamo.eval_frame.set_eval_frame


def is_under_dynamo() -> bool:
    """Whether Dynamo would compile the next frame."""
    callback = _set_frame_callback(None)
    _set_frame_callback(callback)
    return callback is not None


def forced_backend() -> Any:
    """From 2.6, `set_stance` can override that of every site."""
    return getattr(getattr(sys.modules.get("torch._dynamo.eval_frame"), "_stance", None), "backend", None)


def is_traced() -> bool:
    """Whether a tracer is running: its tensors hold no plain values."""
    modes = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    return bool(
        torch.jit.is_tracing()
        or any(type(mode).__name__ in _TRACING_MODES for mode in modes)
        or torch.nn.Module.__call__.__name__ != "_wrapped_call_impl"
    )


def never_compile(*codes: Any) -> None:
    """Dynamo passes over these frames, and still sees those that they call."""
    when_imported("torch._dynamo.eval_frame", lambda frames: list(map(frames.skip_code, codes)))


def look_through(wrapper: Any, original: Any) -> None:
    """Dynamo then traces what it would have traced without the wrapper."""
    marks = vars(wrapper)
    marks.setdefault("_torchdynamo_inline", original)
    if "_torchdynamo_wrapper_id" in marks:
        marks["_torchdynamo_wrapper_id"] = id(wrapper)


def is_traced_as_another(function: Any) -> bool:
    return "_torchdynamo_inline" in vars(function) or "_torchdynamo_orig_callable" in vars(function)


def route_calls(module: torch.nn.Module, wrap: Callable[[Any], Any]) -> None:
    """Hooks included. Unlike a new `__call__`, this leaves the class alone and is not copied or saved."""
    vars(module)["_compiled_call_impl"] = wrap(module._compiled_call_impl or module._call_impl)


def owner_of_call(function: Any) -> Any:
    """`Module.compile` hands torch.compile a method, and means the module."""
    return function.__self__ if getattr(function, "__name__", "") == "_call_impl" else function


def leaves_of(value: Any) -> list[Any]:
    return flattened(value)[0]


def flattened(value: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """Its leaves, and a function that puts others in their places."""
    leaves, spec = torch.utils._pytree.tree_flatten(value)
    return list(leaves), lambda others: torch.utils._pytree.tree_unflatten(others, spec)


def keep_buffers_for_backward() -> None:
    """From 2.5, a compiled backward pass may overwrite what it saved, and can then run only once."""

    def change(config: Any) -> None:
        if hasattr(config, "donated_buffer"):
            config.donated_buffer = False

    when_imported("torch._functorch.config", change)


# Export

# Where a user's code may enter export, by what happens there. No release has them all.
EXPORT_ENTRIES = {
    "export": (
        *(f"torch.export:{name}" for name in ("export", "export_for_training", "draft_export")),
        "torch.export._trace:_export",
        "torch._export:export",
    ),
    "export to a graph": ("torch._dynamo:export",),
    "export to a file": ("torch._export:aot_compile",),
    "module": ("torch.export:ExportedProgram.module",),
    "call": ("torch.export:ExportedProgram.__call__",) if RELEASE < (2, 3) else (),
    "decompositions": ("torch.export:ExportedProgram.run_decompositions",),
    "unflatten": (
        "torch.export:unflatten",
        "torch.export.unflatten:unflatten",
        "torch._export.unflatten:unflatten",
    ),
    "save": ("torch.export:save", "torch._export:save"),
    "aoti": ("torch._inductor:aoti_compile_and_package",),
    "load": (
        *("torch.export:load", "torch._export:load", "torch._export:aot_load"),
        *("torch._inductor:aoti_load_package", "torch._inductor.package:load_package"),
    ),
    "onnx": ("torch.onnx:export",),
    "explain": ("torch._dynamo:explain",),
}


def export_result(graph: Any, guards: Any) -> Any:
    """What `torch._dynamo.export` returns."""
    return _dynamo("eval_frame").ExportResult(graph, guards)


def constants_of(exported: Any) -> dict[str, torch.Tensor]:
    """Up to 2.2, constants are listed as buffers."""
    held = {**exported.state_dict, **(exported.constants if RELEASE >= (2, 3) else {})}
    return {name: value for name, value in held.items() if isinstance(value, torch.Tensor)}


def package_loader() -> Callable[..., Any]:
    """From 2.6."""
    return importlib.import_module("torch._inductor").aoti_load_package  # type: ignore[no-any-return]


def telling_error(error: BaseException) -> BaseException:
    """The ONNX exporter gives every failure one message, and chains the error that says what went wrong."""
    while type(error).__module__.startswith("torch.onnx") and error.__cause__ is not None:
        error = error.__cause__
    return error

"""Tells what is tracing or running the present code, and keeps the worker's own frames from Dynamo."""

from __future__ import annotations

import sys
import traceback
from typing import Any

import torch

from ..import_hook import when_imported

_TRACING_MODES = ("FakeTensorMode", "ProxyTorchDispatchMode", "FunctionalTensorMode")
# What every backward pass goes through, in `torch.autograd`. In 2.1, `grad` does not.
BACKWARD_ENTRY = "_engine_run_backward" if hasattr(torch.autograd, "_engine_run_backward") else "backward"
_set_frame_callback = torch._C._dynamo.eval_frame.set_eval_frame


def is_under_dynamo() -> bool:
    """Says whether Dynamo would compile the next frame."""
    callback = _set_frame_callback(None)
    _set_frame_callback(callback)
    return callback is not None


def is_traced() -> bool:
    """Says whether a tracer is running: its tensors hold no plain values."""
    modes = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    return bool(
        torch.jit.is_tracing()
        or any(type(mode).__name__ in _TRACING_MODES for mode in modes)
        or torch.nn.Module.__call__.__name__ != "_wrapped_call_impl"
    )


def is_called_from(*packages: str) -> bool:
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(name.startswith(packages) for name in modules)


def is_compiling_for_torch() -> bool:
    """Says whether torch asked for the present compile itself, as `cond` and flex attention do."""
    return is_called_from("torch._higher_order_ops", "torch.nn.attention")


def is_recomputing() -> bool:
    """Says whether activation checkpointing is running its function again. Ask only in a backward pass."""
    return is_called_from("torch.utils.checkpoint", "torch.distributed._composable.checkpoint")


def never_compile(*codes: Any) -> None:
    """Makes Dynamo skip the frames of these code objects. It still sees the frames that they call."""
    when_imported("torch._dynamo.eval_frame", lambda frames: list(map(frames.skip_code, codes)))


def look_through(wrapper: Any, original: Any) -> None:
    """Marks a wrapper so that Dynamo traces what it would have traced without it."""
    marks = vars(wrapper)
    marks.setdefault("_torchdynamo_inline", original)
    if "_torchdynamo_wrapper_id" in marks:
        marks["_torchdynamo_wrapper_id"] = id(wrapper)


def is_traced_as_another(function: Any) -> bool:
    """Says whether Dynamo would trace another function in its place, as for the result of torch.compile."""
    return "_torchdynamo_inline" in vars(function) or "_torchdynamo_orig_callable" in vars(function)


def is_compiled(model: Any) -> bool:
    target = vars(model).get("forward") if type(model).__name__ == "OptimizedModule" else model
    target = getattr(model, "_compiled_call_impl", None) or target
    is_disabled = getattr(target, "_torchdynamo_disable", False)
    return hasattr(target, "_torchdynamo_orig_callable") and not is_disabled


def custom_operator_code(item: Any) -> list[Any]:
    """Returns the functions behind the result of `torch.library.custom_op`. From 2.4."""
    if type(item).__name__ != "CustomOpDef":
        return []
    return [item._init_fn, item._backward_fn, item._setup_context_fn, *item._backend_fns.values()]

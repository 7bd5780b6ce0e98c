"""Unwraps the exceptions of Dynamo, its backends, Triton and the ONNX exporter."""

from __future__ import annotations

import traceback

Frames = list[traceback.FrameSummary]


def traced_frames(error: BaseException) -> Frames:
    """Returns the user's frames that Dynamo was tracing, which are not on Python's own stack."""
    # An internal error is raised anew, and the frames stay with the one that it replaces.
    holders = (error, error.__context__) if type(error).__module__.startswith("torch._dynamo") else (error,)
    return next((list(stack) for one in holders if (stack := getattr(one, "real_stack", None))), [])


def first_error(error: BaseException) -> BaseException:
    """Returns the exception inside the compiler's wrappers, such as `BackendCompilerFailed`."""
    while isinstance(inner := getattr(error, "inner_exception", None), BaseException):
        error = inner
    return onnx_cause(error)


def onnx_cause(error: BaseException) -> BaseException:
    """Returns the cause of an ONNX exporter's error, since the exporter gives every failure one message."""
    while type(error).__module__.startswith("torch.onnx") and error.__cause__ is not None:
        error = error.__cause__
    return error


def triton_complaint(error: BaseException) -> str:
    """Returns why Triton cannot compile a kernel, if that is the error. Each call on the way wraps it."""
    error, complaint = first_error(error), ""
    while type(error).__module__ == "triton.compiler.errors":
        complaint = str(getattr(error, "error_message", None) or complaint).strip().partition("\n")[0]
        if error.__cause__ is None:
            break
        error = error.__cause__
    return complaint

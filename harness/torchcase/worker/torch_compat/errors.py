"""Unwraps the exceptions of Dynamo, its backends and the ONNX exporter."""

from __future__ import annotations

import traceback

Frames = list[traceback.FrameSummary]


def traced_frames(error: BaseException) -> Frames:
    """The user's frames that Dynamo was tracing, which are not on Python's own stack."""
    # An internal error is raised anew, and the frames stay with the one that it replaces.
    holders = (error, error.__context__) if type(error).__module__.startswith("torch._dynamo") else (error,)
    return next((list(stack) for one in holders if (stack := getattr(one, "real_stack", None))), [])


def first_error(error: BaseException) -> BaseException:
    """The exception that the compiler's own stands for."""
    while isinstance(inner := getattr(error, "inner_exception", None), BaseException):
        error = inner
    return onnx_cause(error)


def onnx_cause(error: BaseException) -> BaseException:
    """The ONNX exporter gives every failure one message, and chains the error that says what went wrong."""
    while type(error).__module__.startswith("torch.onnx") and error.__cause__ is not None:
        error = error.__cause__
    return error

"""Holds the running torch's release, and the means to reach its private modules."""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Callable
from typing import Any

import torch

RELEASE = tuple(int(part) for part in re.findall(r"\d+", str(torch.__version__))[:2])


def dynamo(name: str = "") -> Any:
    """Imports `torch._dynamo`, or one of its modules. Eager cells must not pay for that import."""
    return importlib.import_module(f"torch._dynamo.{name}".rstrip("."))


def config_module(section: str) -> Any:
    return importlib.import_module(f"torch._{section}.config")


def intercept(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """Sends calls of a function or method to `hook` for good, with the original as the first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, replacement)

"""Reads and makes the results of export."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import torch

from .release import RELEASE, dynamo


def export_result(graph: Any, guards: Any) -> Any:
    """Makes what `torch._dynamo.export` returns."""
    return dynamo("eval_frame").ExportResult(graph, guards)


def constants_of(exported: Any) -> dict[str, torch.Tensor]:
    """Returns an exported program's weights and constants. Up to 2.2, constants are listed as buffers."""
    held = {**exported.state_dict, **(exported.constants if RELEASE >= (2, 3) else {})}
    return {name: value for name, value in held.items() if isinstance(value, torch.Tensor)}


def package_loader() -> Callable[..., Any]:
    """Returns the function that loads an AOTInductor package. From 2.6."""
    return importlib.import_module("torch._inductor").aoti_load_package  # type: ignore[no-any-return]

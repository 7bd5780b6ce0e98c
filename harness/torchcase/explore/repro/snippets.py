"""Writes the lines that the `repro` scripts of declared cases, script cases and tests have in common."""

import re
from collections.abc import Iterable, Sequence

from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.quoting import quoted_function

# A script imports those that it uses.
_MODULES = (
    *("contextlib", "ctypes", "faulthandler", "gc", "inspect", "os", "pkgutil", "re", "resource", "sys"),
    *("tempfile", "functools", "itertools", "logging", "pathlib", "pickle", "subprocess", "threading"),
    *("time", "traceback", "zlib"),
)
_FIND_TENSORS = """\
def tensors_in(value, path="output", depth=8):
    if isinstance(value, torch.Tensor):
        return {path: value}
    if isinstance(value, (dict, list, tuple)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        parts = {f"{path}[{key!r}]": item for key, item in items}
    else:
        parts = {f"{path}.{key}": item for key, item in getattr(value, "__dict__", {}).items()}
    found = (tensors_in(item, key, depth - 1) for key, item in parts.items() if depth)
    return {key: tensor for tensors in found for key, tensor in tensors.items()}
"""


def imports_for(lines: list[str]) -> list[str]:
    return [f"import {name}" for name in _MODULES if re.search(rf"(?<![\w.]){name}\.", "\n".join(lines))]


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}".rstrip() for line in lines]


def default_loss_definitions() -> list[str]:
    return [*_FIND_TENSORS.split("\n"), *quoted_function("default_loss.py", "weighted_sum")]


def default_backward(value: str) -> list[str]:
    return [f"total = weighted_sum(tensors_in({value}))", "if total is not None:", "    total.backward()"]


def call_lines(
    context: ProbeContext, probe: Probe, arguments: str, backward: Sequence[str], catches: bool
) -> list[str]:
    """Returns the lines that call `program` as the probe asks, and bind `output`."""
    lines = [f"output = program({arguments})"]
    if probe.backward and context.finding.of_gradient:
        lines += [f"{context.value}.grad = None", f"{context.value}.retain_grad()"]
    if probe.backward:
        lines += backward
    if probe.around:
        lines = [f"with {probe.around}:", *indent(lines)]
    if catches:
        lines = ["try:", *indent(lines), "except Exception as error:", "    output = error"]
    return [*probe.before, *lines]


def wrapper_lines(parameters: str) -> list[str]:
    """Returns the lines that bind `module` to a wrapper around the function `model`, for export."""
    return [
        "class Wrapper(torch.nn.Module):",
        f"    def forward({', '.join(filter(None, ('self', parameters)))}):",
        f"        return model({parameters})",
        "",
        "module = Wrapper()",
    ]


def mode_steps(context: ProbeContext, release: tuple[int, ...]) -> tuple[list[str], list[str]]:
    """Returns the imports of the mode's steps, and their other lines.

    The imports must come first: further down in a function, `import torch.x` hides the name `torch` from the
    lines above it.
    """
    steps = context.mode.recipe_with(context.header.compile).steps
    lines = [line for step in steps if step.applies_to(release) for line in step.source.splitlines()]
    imports = [line for line in lines if line.startswith(("import ", "from "))]
    return imports, [line for line in lines if line not in imports]


def comparison(probe: Probe, eager: str, other: str, side: str) -> str:
    """Returns the line that compares two variables, which hold what the probe saw on each side."""
    if probe.closeness is None:
        return f'assert {other} == {eager}, f"eager {{{eager}!r}}, {side} {{{other}!r}}"'
    return f"torch.testing.assert_close({other}, {eager}{probe.closeness})"

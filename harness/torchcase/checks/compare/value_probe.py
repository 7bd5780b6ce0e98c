"""Writes the lines with which a `repro` script shows a wrong value, dtype, shape or the like."""

import math

from torchcase.checks.base.probe import Probe, ProbeContext

_LOOSEST = 1e-2
_LOOSEST_IN_HALF = 1e-1
_VIEWS = {
    "dtype": "str({0}.dtype)",
    "shape": "tuple({0}.shape)",
    "strides": "str({0}.layout), {0}.layout == torch.strided and "
    "[stride for stride, size in zip({0}.stride(), {0}.shape) if size > 1]",
    "device": "str({0}.device)",
    "autograd": "{0}.requires_grad, {0}.requires_grad and {0}.is_leaf",
    "type": "type({0}).__name__",
    "structure": "outline({0})",
}
_OUTLINE = (
    "def outline(value):",
    "    if isinstance(value, (dict, set, frozenset)):",
    "        keys = value if isinstance(value, dict) else sorted(value)",
    "        return type(value).__name__, list(map(str, keys))",
    "    length = len(value) if hasattr(value, '__len__') and not torch.is_tensor(value) else None",
    "    names = [name for name in getattr(value, '__dict__', ()) if not name.startswith('_')]",
    "    return type(value).__name__, length, sorted(names)",
    "",
)


def value_probe(context: ProbeContext) -> Probe:
    finding = context.finding
    value = f"{context.value}.grad" if finding.of_gradient else context.value
    backward = finding.of_gradient or finding.during == "backward"
    if finding.elements is None:
        seen = _VIEWS.get(finding.aspect, "repr({0})").format(value)
        return Probe(setup=_OUTLINE if finding.aspect == "structure" else (), seen=seen, backward=backward)
    # With no more conversions than this program can need.
    is_tensor = finding.elements.total > 1 and context.is_plain
    tensor = f"{value}.detach()" if is_tensor else f"torch.as_tensor({value}).detach().to_dense().cpu()"
    if finding.elements.partial:
        tensor += f"[{finding.elements.worst}]"
    if finding.aspect == "zero sign":
        return Probe(seen=f"({tensor}.signbit() & ({tensor} == 0))", closeness="", backward=backward)
    return Probe(seen=tensor, closeness=closeness(context), backward=backward)


def closeness(context: ProbeContext) -> str:
    """Writes tolerances that see this difference, but let rounding pass once it is fixed."""
    declared, finding = context.header.tolerance, context.finding
    margin, size = (
        _margin(finding.expected, finding.actual, context.has_half),
        _size(finding.expected, finding.actual),
    )
    rtol = margin if declared.rtol is None else declared.rtol
    atol = margin * size if declared.atol is None else declared.atol
    return f", rtol={rtol:g}, atol={atol:g}, equal_nan=True"


def _size(expected: str, actual: str) -> float:
    """Returns the power of ten, up to 1, against which an absolute margin is taken."""
    try:
        size = max(abs(complex(expected)), abs(complex(actual)))
    except ValueError:
        return 1
    return min(1.0, 10.0 ** math.ceil(math.log10(size))) if 0 < size < math.inf else 1


def _margin(expected: str, actual: str, has_half: bool) -> float:
    if all(number.lstrip("-").isdigit() for number in (expected, actual)):
        return 0
    try:
        first, second = complex(expected), complex(actual)
    except ValueError:  # Booleans, or two shapes.
        return _LOOSEST
    share = abs(first - second) / (_size(expected, actual) + max(abs(first), abs(second))) / 4
    if not math.isfinite(share):
        return _LOOSEST
    if has_half and share > _LOOSEST:
        return min(_LOOSEST_IN_HALF, round(share, 2))
    return min(_LOOSEST, 10.0 ** math.floor(math.log10(share))) if share else 0

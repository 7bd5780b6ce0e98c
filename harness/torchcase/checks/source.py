"""The `source` check: tracing must leave the user's own module alone, and no fake tensor behind."""

from collections.abc import Iterator
from dataclasses import replace

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Wording
from torchcase.checks.base.places import lies_under
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.compare.tree import describe
from torchcase.worker.protocol.values import Node

REPLACED = Wording("export changed it from {expected} to {actual} in the user's own module", quotes=True)
WRITTEN = Wording("export changed it in place in the user's own module")
LEAKED = Wording("export left a fake tensor in it, so a later eager call gets no numbers from there")
_HOLDS_FAKE = (
    "def holds_fake(value, depth=8):",
    "    if isinstance(value, (type, type(torch), type(holds_fake))) or not depth:",
    "        return False",
    '    is_fake = type(value).__name__ in ("FakeTensor", "FunctionalTensor")',
    "    return is_fake or any(holds_fake(part, depth - 1) for part in gc.get_referents(value))",
    "",
)


def find(comparison: Comparison) -> Iterator[Difference]:
    changes = list(_changes(comparison))
    yield from changes
    for name in comparison.other.answer.tracing.leaks:
        if not any(lies_under(changed.place, name) for changed in changes):
            yield Difference("source", "leaked", LEAKED, name, during="export")


def _changes(comparison: Comparison) -> Iterator[Difference]:
    """Reports the tensors that tracing changed. Its other Python side effects are by design."""
    answer = comparison.other.answer
    for root in dict.fromkeys([*answer.tracing.source_before, *answer.tracing.source_after]):
        before = dict(_nodes(root, answer.tracing.source_before.get(root)))
        after = dict(_nodes(root, answer.tracing.source_after.get(root)))
        changed = (path for path in before | after if _essence(before.get(path)) != _essence(after.get(path)))
        if path := next(changed, None):
            first, second = describe(before.get(path), "nothing"), describe(after.get(path), "nothing")
            wording = WRITTEN if first == second else REPLACED
            yield Difference("source", "changed", wording, path, 0, first, second, during="export")


def _nodes(path: str, node: Node | None) -> Iterator[tuple[str, Node]]:
    if node is not None:
        yield path, node
        for step, child in node.children.items():
            yield from _nodes(path + step, child)


def _essence(node: Node | None) -> object:
    if node is None or node.tensor is None:
        return None
    tensor = node.tensor
    digest = tensor.elements.digest if tensor.elements else None
    return node.type, tensor.dtype, tensor.shape, tensor.requires_grad, digest


def _probe(context: ProbeContext) -> Probe:
    value = replace(context.place_writer, holder="model").expression(
        context.finding.place, may_be_absent=True
    )
    if context.finding.aspect == "leaked":
        check = f'assert not holds_fake({value}), "export left a fake tensor"'
        return Probe(setup=_HOLDS_FAKE, after=(check,), makes_calls=False)
    return Probe(
        setup=('torch.set_printoptions(precision=10, profile="full")', f"before = repr({value})"),
        after=(f"after = repr({value})", 'assert after == before, f"export changed {before} to {after}"'),
        makes_calls=False,
    )


CHECKS = (Check("source", find, _probe, "every mode", position=130),)

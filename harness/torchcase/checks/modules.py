"""What must hold of a module in every mode: `frozen`, `names`, `ties` and `source`."""

from collections import defaultdict
from collections.abc import Iterator

from torchcase.checks.comparison import Comparison, Difference, listing
from torchcase.checks.tree import describe
from torchcase.execute.observation import Naming, Node


def frozen(comparison: Comparison) -> Iterator[Difference]:
    for number, call in enumerate(comparison.other.answer.calls, 1):
        for path, before in call.learnable.items():
            tensor = call.state[path].tensor if path in call.state else None
            if tensor and tensor.requires_grad != before:
                what = f"requires_grad changed from {before} to {tensor.requires_grad}"
                yield Difference("frozen", path, number, what, "autograd", involves=(path,))


def names(comparison: Comparison) -> Iterator[Difference]:
    answer, reference = comparison.other.answer, comparison.eager.answer.final_naming
    lost: list[str] = []
    if answer.source_naming and answer.final_naming and reference:
        # A key that the program itself removes is not the mode's doing.
        kept, final = set(reference.keys), set(answer.final_naming.keys)
        lost = [key for key in answer.source_naming.keys if key in kept and key not in final]
        if lost:
            new = [key for key in answer.final_naming.keys if key not in kept]
            what = f"the state_dict lost {listing(lost)}"
            instead = f"; it has {listing(new)}" if new else ""
            yield Difference("names", "", 0, what + instead, "keys", stable=len(what))
    unnamed = [own[0] for own, given in answer.captured if not set(own) & set(given)]
    if unnamed and comparison.mode == "export.dynamo":
        what = f"dynamo_flat_name_to_original_fqn lacks {listing(unnamed)}"
        yield Difference("names", "", 0, what, "map", stable=len(what))
    elif unnamed:
        given_instead = [given[0] for own, given in answer.captured if own[0] in unnamed]
        what = f"the program lost the constant's name {listing(unnamed)}"
        yield Difference(
            "names", "", 0, f"{what}; it has {listing(given_instead)}", "constants", stable=len(what)
        )


def ties(comparison: Comparison) -> Iterator[Difference]:
    final, reference = comparison.other.answer.final_naming, comparison.eager.answer.final_naming
    if final is None or reference is None:
        return
    for group in _tied(reference):
        present = [name for name in group if name in final.identities]
        if len({final.identities[name] for name in present}) > 1:
            what = f"{listing(present)} are one tensor in eager and separate tensors when {comparison.side}"
            paths = (*present, *(f"model.{name}" for name in present))
            yield Difference("ties", "", 0, what, present[0], stable=len(what), involves=paths)


def source(comparison: Comparison) -> Iterator[Difference]:
    """Only tensors count: other Python side effects of tracing are by design."""
    answer = comparison.other.answer
    for root in dict.fromkeys([*answer.source_before, *answer.source_after]):
        before, after = (
            dict(_nodes(root, side.get(root))) for side in (answer.source_before, answer.source_after)
        )
        changed = (
            path for path in {**before, **after} if _essence(before.get(path)) != _essence(after.get(path))
        )
        if path := next(changed, None):
            first, second = describe(before.get(path), "nothing"), describe(after.get(path), "nothing")
            change = f"from {first} to {second}" if first != second else "in place"
            yield Difference(
                "source", path, 0, f"export changed it {change} in the user's own module", stage="export"
            )


def _nodes(path: str, node: Node | None) -> Iterator[tuple[str, Node]]:
    if node is not None:
        yield path, node
        for step, child in node.children.items():
            yield from _nodes(path + step, child)


def _essence(node: Node | None) -> object:
    if node is None or node.tensor is None:
        return None
    tensor = node.tensor
    return (
        node.type,
        tensor.dtype,
        tensor.shape,
        tensor.requires_grad,
        tensor.elements and tensor.elements.digest,
    )


def _tied(naming: Naming) -> list[list[str]]:
    groups = defaultdict(list)
    for name, identity in naming.identities.items():
        groups[identity].append(name)
    return [group for group in groups.values() if len(group) > 1]

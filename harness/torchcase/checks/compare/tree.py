"""Walks two values together: `type`, `dtype`, `shape`, `strides`, `device`, `autograd` and `values`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import GROSS, Difference, Omission, Wording
from torchcase.checks.base.places import root_of
from torchcase.checks.base.words import listing, shorten
from torchcase.checks.compare.text import text_diff
from torchcase.execute.observation import Observation
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.calls import Call
from torchcase.worker.protocol.values import NO_DATA, TANGENT, UNNAMED, Node, Tensor
from torchcase_reports.formats.results import Magnitude

Roots = Mapping[str, Node]
Steps = tuple[str, ...]
OTHER_FORM = Wording("eager {expected}, {side} {actual}")
OTHER_CONTENT = replace(OTHER_FORM, quotes=True)
ABSENT = "has none"
# In the output, these belong to `values`. Any other aspect has a check of its own name.
_CONTENT_ASPECTS = ("values", "structure")
_DERIVATIVES = (".grad", TANGENT)


@dataclass(frozen=True)
class Walk:
    """Compares one part of a call, such as its output, in both runs. Iterating yields what differs."""

    comparison: Comparison
    call: int
    # Picks the compared part out of an observation.
    section: Callable[[Observation], Roots | None]
    # Every difference goes to this check. Empty for the output, where each aspect has its own.
    check: str = ""
    # Looks only at tensors that both sides hold, since export does not replay changes to Python objects.
    tensors_only: bool = False

    @classmethod
    def of_call(
        cls,
        comparison: Comparison,
        number: int,
        part: Callable[[Call], Roots | None],
        check: str = "",
        tensors_only: bool = False,
    ) -> Self:
        def section(observation: Observation) -> Roots | None:
            calls = observation.answer.calls
            return part(calls[number - 1]) if number <= len(calls) else None

        return cls(comparison, number, section, check, tensors_only)

    def __iter__(self) -> Iterator[Difference | Omission]:
        eager, other = self.section(self.comparison.eager), self.section(self.comparison.other)
        for path in dict.fromkeys([*(eager or ()), *(other or ())]):
            first, second = (eager or {}).get(path), (other or {}).get(path)
            if first and second:
                yield from self.nodes(first, second, (path,))
            elif not self.tensors_only:
                yield self._differ((path,), "structure", describe(first), describe(second))

    def nodes(self, eager: Node, other: Node, steps: Steps) -> Iterator[Difference | Omission]:
        if _is_plainly_equal(eager, other):
            return
        if self.tensors_only and not (eager.tensor and other.tensor):
            yield from self._shared_children(eager, other, steps)
            return
        if eager.type != other.type:
            yield self._differ(steps, "type", describe(eager), describe(other), other)
            if eager.kind != other.kind or not (eager.children or eager.tensor):
                return
        if "opaque" in (eager.kind, other.kind):
            closed = eager if eager.kind == "opaque" else other
            yield self._omit(steps, closed.text, closed.hides_values)
        elif eager.tensor and other.tensor:
            yield from self._tensors(eager, other, steps)
        elif eager.kind != other.kind:
            yield self._differ(steps, "structure", describe(eager), describe(other))
        elif eager.text != other.text:
            yield from self._scalars(eager, other, steps)
        else:
            yield from self._children(eager, other, steps)

    def _scalars(self, eager: Node, other: Node, steps: Steps) -> Iterator[Difference | Omission]:
        if eager.kind == "number":
            yield from self._numbers(eager, other, steps)
            return
        show = repr if eager.kind == "string" else str
        difference = self._differ(
            steps, "values", shorten(show(eager.text), 60), shorten(show(other.text), 60)
        )
        difference = self._counting(difference, (eager, other), _integer, steps)
        if (ours := _integer(eager)) and (theirs := _integer(other)):
            # A `match` that ends in "compiled 11" is also found in "compiled 11000".
            error = abs(theirs[0] - ours[0]) / (abs(ours[0]) or 1)
            difference = replace(difference, magnitude=Magnitude(1, error))
        if "\n" in eager.text or max(len(eager.text), len(other.text)) > 55:
            difference = difference.with_detail(text_diff(eager.text, other.text, self.comparison.mode.side))
        yield difference

    def _children(self, eager: Node, other: Node, steps: Steps) -> Iterator[Difference | Omission]:
        first, second = list(eager.children), list(other.children)
        lengths = len(eager.items), len(other.items)
        if eager.tensor:
            # The compiler may mark a tensor with private attributes of its own.
            second = [step for step in second if step in first or not step.startswith("._")]
        if lacking := [step for step in _DERIVATIVES if eager.tensor and (step in first) != (step in second)]:
            for step in lacking:
                ours, theirs = (describe(node.children.get(step), "None") for node in (eager, other))
                yield self._differ((*steps, step), "structure", ours, theirs)
        elif set(first) != set(second) and eager.kind == "sequence" and lengths[0] != lengths[1]:
            difference = self._differ(
                steps, "structure", f"has length {lengths[0]}", f"has length {lengths[1]}"
            )
            beneath = sum(map(_is_gross, self._shared_children(eager, other, steps)))
            difference = replace(difference, magnitude=Magnitude(beneath, None))
            yield self._counting(difference, (eager, other), lambda node: [len(node.items)], steps)
            return
        elif set(first) != set(second):
            only = ([step for step in a if step not in b] for a, b in ((first, second), (second, first)))
            ours, theirs = (f"has {listing(extra)}" if extra else "has nothing more" for extra in only)
            yield self._differ(steps, "structure", ours, theirs)
        elif first != second and eager.kind == "mapping":
            yield self._differ(
                steps, "structure", f"has the key order {listing(first, 8)}", listing(second, 8)
            )
        yield from self._shared_children(eager, other, steps)

    def _shared_children(self, eager: Node, other: Node, steps: Steps) -> Iterator[Difference | Omission]:
        for step, child in eager.children.items():
            if step in other.children:
                yield from self.nodes(child, other.children[step], (*steps, step))

    def _tensors(self, eager_node: Node, other_node: Node, steps: Steps) -> Iterator[Difference | Omission]:
        eager, other = eager_node.tensor, other_node.tensor
        assert eager is not None and other is not None
        for aspect, show in _ASPECTS.items():
            if self._applies(aspect, eager, other) and show(eager) != show(other):
                difference = self._differ(steps, aspect, show(eager), show(other), other_node)
                nodes = eager_node, other_node
                if aspect in ("dtype", "shape"):
                    difference = replace(difference, magnitude=self._wrong_beneath(nodes))
                yield self._counting(difference, nodes, _shape, steps) if aspect == "shape" else difference
        if eager.shape != other.shape and not self._reports("shape"):
            yield self._omit(steps, "its shape differs", hides_values=False)
        # Other numbers merely follow from another dtype, unless that goes unreported.
        comparable = eager.shape == other.shape and (eager.dtype == other.dtype or not self._reports("dtype"))
        if eager.unreadable:
            yield self._omit(steps, eager.unreadable, hides_values=eager.unreadable != NO_DATA)
        elif other.unreadable and (eager_node.type, eager.device) == (other_node.type, other.device):
            yield self._differ(steps, "structure", "holds values", f"cannot be read: {other.unreadable}")
        elif (
            comparable
            and eager.elements
            and other.elements
            and eager.elements.digest != other.elements.digest
        ):
            yield from self._numbers(eager_node, other_node, steps)
        if self.tensors_only or eager_node.type != other_node.type:
            yield from self._shared_children(eager_node, other_node, steps)
        else:
            yield from self._children(eager_node, other_node, steps)

    @property
    def _mode(self) -> Mode:
        return self.comparison.mode_of(self.call)

    def _applies(self, aspect: str, eager: Tensor, other: Tensor) -> bool:
        if aspect in self._mode.checks_left_out:
            return False
        if aspect == "autograd":
            by_design = not other.requires_grad and not self.check and self._only_constants_learn()
            return self.check != "gradients" and not by_design
        if aspect == "strides":
            is_gradient = self.check == "gradients" and eager.layout == other.layout
            return eager.shape == other.shape and not is_gradient
        return True

    def _reports(self, check: str) -> bool:
        return not (self.comparison.ignores(check) or check in self._mode.checks_left_out)

    def _only_constants_learn(self) -> bool:
        """Says whether all of eager's gradients go to tensors that export turns into constants."""
        detached = self.comparison.other.answer.tracing.detached
        if self.comparison.header.script:
            return self._mode.traces and bool(detached)
        gradients = self.comparison.eager.answer.calls[self.call - 1].gradients or {}
        learning = [path for path, node in gradients.items() if node.tensor]
        constants = [path for path in learning if path in detached or path.startswith(UNNAMED)]
        return self.comparison.mode.traces and bool(detached or constants) and constants == learning

    def _numbers(self, eager: Node, other: Node, steps: Steps) -> Iterator[Difference]:
        # NumPy is slow to import, and seldom needed.
        from torchcase.checks.compare.numbers import compare_numbers

        blank = self._differ(steps, "values", "", "", other)
        yield from compare_numbers(self.comparison, (eager, other), blank, partial(self._locate, steps))

    def _wrong_beneath(self, nodes: tuple[Node, Node]) -> Magnitude | None:
        """Measures the values beneath another dtype or shape, so that they cannot go wrong unseen."""
        from torchcase.checks.compare.numbers import grossly_wrong

        return grossly_wrong(self.comparison, nodes)

    def _counting(
        self,
        difference: Difference,
        nodes: tuple[Node, Node],
        count: Callable[[Node], Sequence[int]],
        steps: Steps,
    ) -> Difference:
        from torchcase.checks.compare.numbers import counts

        return replace(difference, numbers=counts(nodes, count, partial(self._locate, steps)))

    def _locate(self, steps: Steps, observation: Observation) -> Node | None:
        node = (self.section(observation) or {}).get(steps[0])
        for step in steps[1:]:
            node = node.children.get(step) if node else None
        return node

    def _differ(
        self, steps: Steps, aspect: str, eager: str, other: str, node: Node | None = None
    ) -> Difference:
        is_content = aspect in _CONTENT_ASPECTS
        check = self.check or ("values" if is_content else aspect)
        return Difference(
            "gradients" if any(step in steps for step in _DERIVATIVES) else check,
            aspect,
            OTHER_CONTENT if is_content else OTHER_FORM,
            place="".join(steps),
            call=self.call,
            expected=eager,
            actual=other,
            identity=node.tensor.identity if node and node.tensor else 0,
        )

    def _omit(self, steps: Steps, reason: str, hides_values: bool) -> Omission:
        place, is_output = "".join(steps), hides_values and not self.check
        return Omission(
            self.check or "values", reason, place, is_output=is_output, hides=(place,), call=self.call
        )


def after_backward(
    comparison: Comparison,
    check: str,
    before: Callable[[Call], Roots],
    after: Callable[[Call], Roots | None],
) -> Iterator[Difference]:
    """Compares this part again for the calls whose backward pass wrote to it, on either side."""
    for number, eager, other in comparison.calls():
        if None not in (eager.gradients, other.gradients) and (after(eager) or after(other)):
            walk = Walk.of_call(
                comparison,
                number,
                lambda call: after(call) or before(call),
                check,
                comparison.mode_of(number).traces,
            )
            yield from (replace(found, during="backward") for found in walk if isinstance(found, Difference))


def node_at(place: str, nodes: Roots) -> Node | None:
    if place in nodes:
        return nodes[place]
    inside = (
        node_at(place.removeprefix(step), node.children)
        for step, node in nodes.items()
        if place.startswith(step)
    )
    return next(filter(None, inside), None)


def is_the_calls_doing(
    found: Difference | Omission, comparison: Comparison, part: Callable[[Call], Roots]
) -> bool:
    """Says whether the call made it differ. A script's own code may have, as a spy backend does."""
    if isinstance(found, Omission) or not comparison.header.script:
        return True
    calls = [run.answer.calls[found.call - 1] for run in (comparison.eager, comparison.other)]
    if not all(any(root_of(path) == root_of(found.place) for path in part(call)) for call in calls):
        return False
    now, before = (
        [node_at(found.place, read(call)) for call in calls] for read in (part, lambda call: call.before)
    )
    return now != before or all(node and node.tensor for node in now)


def describe(node: Node | None, absent: str = ABSENT) -> str:
    if node is None:
        return absent
    return "None" if node.type == "NoneType" else node.type


def tensors_in(roots: Roots) -> Iterator[tuple[str, Tensor]]:
    for path, node in roots.items():
        if node.tensor:
            yield path, node.tensor
        if node.children:
            yield from tensors_in({path + step: child for step, child in node.children.items()})


def _is_plainly_equal(eager: Node, other: Node) -> bool:
    """Says whether both are the same readable value with no parts, as nearly all of a model's state is."""
    is_readable = eager.kind != "opaque" and not (eager.tensor and eager.tensor.unreadable)
    return is_readable and not eager.children and eager == other


def _is_gross(found: Difference | Omission) -> bool:
    if isinstance(found, Omission):
        return False
    size = found.magnitude
    return size is None or size.error is None or size.error > GROSS or size.nonfinite > 0


def _shape(node: Node) -> Sequence[int]:
    return node.tensor.shape if node.tensor else ()


def _integer(node: Node) -> Sequence[int]:
    if node.type == "bool":
        return [node.text == "True"]
    return (
        [int(node.text)] if node.type == "int" and len(node.text) < 20 and abs(int(node.text)) < 2**63 else []
    )


def _layout(tensor: Tensor) -> str:
    if tensor.strides is None or 0 in tensor.shape:
        return f"layout {tensor.layout}"
    # No element is reached through the stride of a dimension of size one.
    strides = (
        str(stride) if size > 1 else "_" for size, stride in zip(tensor.shape, tensor.strides, strict=True)
    )
    return f"strides ({', '.join(strides)})"


def _autograd(tensor: Tensor) -> str:
    if not tensor.requires_grad:
        return "does not require grad"
    return "is a leaf that requires grad" if tensor.is_leaf else "requires grad and is not a leaf"


_ASPECTS: dict[str, Callable[[Tensor], str]] = {
    "dtype": lambda tensor: tensor.dtype,
    "shape": lambda tensor: f"shape {list(tensor.shape)}",
    "strides": _layout,
    "device": lambda tensor: f"on {tensor.device}",
    "autograd": _autograd,
}

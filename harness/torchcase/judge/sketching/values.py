"""Lists the tensors and numbers that each call of a run took and gave."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy

from torchcase.execute.observation import Observation
from torchcase.judge.runs import Together
from torchcase.judge.sketching.marks import Moments, moments
from torchcase.worker.protocol.calls import Call
from torchcase.worker.protocol.values import Node

Part = Literal["outputs", "gradients", "inputs", "weights"]
# A call's key, the part, and the value's path.
Key = tuple[str, Part, str]
# A string may hold a path or a rounded number, so it is no result.
_PLAIN_TYPES = ("NoneType", "bool", "int", "torch.dtype")


@dataclass
class Value:
    """One tensor or number of a call, and what has been learnt about it."""

    place: str
    # Such as `float32[4, 8]`, or the text of a value that is no float.
    form: str
    dtype: str = ""
    # The same for equal contents.
    digest: str = ""
    array: Any = None
    moments: Moments = field(default_factory=Moments)
    # What its errors are measured against, and how large a part of that rounding may be.
    scale: float = 0.0
    noise: float = 0.0
    varies: bool = False

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype


def values_of(run: Together, parts: tuple[Part, ...], with_weights: set[str]) -> dict[Key, Value]:
    """Lists these parts of every call, on every rank. Only the calls named have their weights listed."""
    found = {}
    for rank, observation in enumerate(run):
        prefix = f"rank {rank}: " if len(run) > 1 else ""
        for call in observation.answer.calls:
            for part in parts:
                if part != "weights" or call.key in with_weights:
                    for value in _of_call(observation, call, part):
                        value.place = prefix + value.place
                        found[call.key, part, value.place] = value
    return found


def measure(values: Mapping[Key, Value]) -> None:
    """Fills in their moments."""
    by_digest: dict[tuple[str, str], Moments] = {}
    for value in values.values():
        if value.array is not None:
            key = value.dtype, value.digest
            value.moments = by_digest[key] = by_digest.get(key) or moments(value.array)


def _of_call(observation: Observation, call: Call, part: Part) -> Iterator[Value]:
    if part == "outputs" and call.raised and not call.output:
        yield Value("output", f"raises {call.raised.name}")
    if part == "inputs":
        yield Value("circumstances", call.circumstances)
    roots = {
        "outputs": call.output,
        "gradients": call.gradients or {},
        "inputs": {path: node for path, node in call.before.items() if path in call.inputs},
        "weights": {path: node for path, node in call.before.items() if path not in call.inputs},
    }[part]
    seen = set()
    for path, node in _nodes(roots, enters_modules=part != "outputs"):
        if node.tensor and part in ("gradients", "weights"):
            # How many names lead to a weight depends on how the code is arranged.
            if node.tensor.identity in seen:
                continue
            seen.add(node.tensor.identity or object())
        if (node.tensor or part in ("outputs", "inputs")) and (value := _value(observation, path, node)):
            yield value


def _nodes(roots: Mapping[str, Node], enters_modules: bool, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """Yields them with their paths. A module that a helper hands back is no result, and nor are its parts."""
    for step, node in roots.items():
        is_module = node.kind == "object" and ".training" in node.children
        if step != ".grad" and (enters_modules or not is_module):
            yield prefix + step, node
            yield from _nodes(node.children, enters_modules, prefix + step) if node.children else ()


def _value(observation: Observation, place: str, node: Node) -> Value | None:
    if tensor := node.tensor:
        form = f"{tensor.dtype}{list(tensor.shape)}"
        if tensor.elements is None:
            return Value(place, form)
        return Value(place, form, tensor.dtype, tensor.elements.digest, observation.array(tensor))
    if node.kind == "number":
        number = complex(node.text)
        array = numpy.array(number if "j" in node.text else number.real)
        return Value(place, "complex" if "j" in node.text else "float", "float64", node.text, array)
    return Value(place, node.text) if node.kind == "scalar" and node.type in _PLAIN_TYPES else None

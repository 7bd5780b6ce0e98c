"""Python values and tensors as plain data, which the host can compare without torch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

# On these devices, `data_ptr()` does not say where the elements lie.
WITHOUT_ADDRESSES = ("lazy", "xla", "mps")
# Starts the path of a tensor that learns, and that only the autograd graph leads to.
UNNAMED = "<unnamed "
# Why the values of a meta tensor or a fake one cannot be read.
NO_DATA = "it holds no data"
# The step from a tensor to its derivative in forward mode.
TANGENT = ".tangent"


@dataclass(frozen=True)
class StoredElements:
    """Where a tensor's elements lie in the tensor file."""

    dtype: str
    offset: int
    digest: str


@dataclass(frozen=True)
class Tensor:
    """A torch tensor or a NumPy array."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    layout: str = "strided"
    device: str = "cpu"
    requires_grad: bool = False
    is_leaf: bool = True
    # The object's id and the addresses that it spans: meaningful within one observation only.
    identity: int = field(default=0, compare=False)
    extent: tuple[int, int] | None = field(default=None, compare=False)
    # None when the values are unreadable, or held by the node's children.
    elements: StoredElements | None = None
    unreadable: str = ""
    is_all_nan: bool = False


@dataclass(frozen=True)
class Node:
    """Any Python value, as plain data."""

    type: str
    kind: Literal["tensor", "number", "string", "scalar", "sequence", "mapping", "object", "opaque", "form"]
    # A scalar's value, or why an opaque one cannot be read. A `form` is a container whose parts are recorded
    # apart, and has its keys here.
    text: str = ""
    tensor: Tensor | None = None
    # Keyed by the step that leads there, such as `[0]` or `.logits`.
    children: dict[str, Node] = field(default_factory=dict)
    # In a subclass of a container: how many of the children, the last ones, are its attributes.
    attribute_count: int = 0
    # It is opaque, and may hold a result: a generator may, and a lock does not.
    hides_values: bool = False

    @property
    def items(self) -> dict[str, Node]:
        return dict(list(self.children.items())[: len(self.children) - self.attribute_count])

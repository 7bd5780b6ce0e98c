"""What one process saw when it ran a program. The worker writes it; the checks read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct


class Elements(Struct, frozen=True):
    dtype: str
    offset: int
    digest: str


class Tensor(Struct, frozen=True):
    """A torch tensor or a NumPy array."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    layout: str = "strided"
    device: str = "cpu"
    requires_grad: bool = False
    is_leaf: bool = True
    # The object's id and the addresses that it spans: meaningful within one observation only.
    identity: int = 0
    extent: tuple[int, int] | None = None
    # None when the values are unreadable, or held by the node's children.
    elements: Elements | None = None
    unreadable: str = ""


class Node(Struct, frozen=True):
    type: str
    kind: Literal["tensor", "number", "string", "scalar", "sequence", "mapping", "object", "opaque"]
    text: str = ""
    tensor: Tensor | None = None
    # Keyed by the step that leads there, such as `[0]` or `.logits`.
    children: dict[str, "Node"] = {}


class Raised(Struct, frozen=True):
    type: str
    bases: tuple[str, ...]
    # The first line of its message, and the further ones.
    summary: str
    text: str
    traceback: str
    stage: str


class Call(Struct, frozen=True):
    # Each of these four maps a path, such as `args[0]` or `model.fc.weight`, to its value after the call.
    inputs: dict[str, Node]
    state: dict[str, Node]
    output: dict[str, Node] = {}
    gradients: dict[str, Node] | None = None
    raised: Raised | None = None
    graph_spent: bool = False
    # Each parameter's requires_grad before the call.
    learnable: dict[str, bool] = {}
    switches: dict[str, str] = {}
    generator_before: str = ""
    generator: str = ""


class Naming(Struct, frozen=True):
    keys: tuple[str, ...]
    identities: dict[str, int]


class Graphs(Struct, frozen=True):
    count: int
    breaks: tuple[str, ...]
    recompiles: tuple[str, ...]
    # Why some code ran uncompiled.
    fallbacks: tuple[str, ...]


class Answer(Struct, frozen=True):
    error: str = ""
    header_word: str = ""
    unsupported: str = ""

    calls: tuple[Call, ...] = ()
    # An exception outside any call: while exporting, in the `calls` generator or in `observe()`.
    raised: Raised | None = None
    observed: dict[str, Node] | None = None
    source_before: dict[str, Node] = {}
    source_after: dict[str, Node] = {}
    # The generator changed what export had traced, so the remaining calls were not made.
    source_changed: bool = False
    source_naming: Naming | None = None
    final_naming: Naming | None = None
    captured: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...] = ()
    # Learnable tensors outside any module, which export turns into constants.
    detached: tuple[str, ...] = ()
    graphs: Graphs | None = None
    generator_states: tuple[str, ...] = ()
    # In a float64 run: the dtypes that it stood in for.
    narrowed: tuple[str, ...] = ()
    # Whether the program changed one of torch's environment variables, or called torch.compile itself.
    sets_variables: bool = False
    compiles_itself: bool = False
    reached_device: bool = True
    # None unless Inductor generated a kernel.
    vector_isa: str | None = None
    peak_memory: int = 0

    # The answer to a job without a case.
    torch: str = ""
    python: str = ""
    platform: str = ""
    packages: dict[str, str] = {}
    device_count: int = 0


@dataclass(frozen=True)
class Printed:
    """One call's stdout. `text` is bounded; `size` and `digest` cover all of it."""

    text: bytes
    size: int
    digest: str

    @property
    def is_whole(self) -> bool:
        return len(self.text) == self.size


@dataclass(frozen=True)
class Death:
    check: Literal["crash", "timeout", "memory"]
    cause: str
    stage: str
    call: int
    stack: str


@dataclass(frozen=True)
class Observation:
    answer: Answer
    tensor_bytes: bytes = b""
    # None when stdout went to the terminal.
    printed: Sequence[Printed] | None = None
    printed_expected_text: bool = False
    # stdout and stderr, bounded, for people.
    output: str = ""
    death: Death | None = None

    @property
    def completed(self) -> bool:
        return not (self.death or self.answer.error or self.answer.unsupported)

    @property
    def drew_random_numbers(self) -> bool:
        return any(call.generator != call.generator_before for call in self.answer.calls)

    def array(self, tensor: Tensor) -> Any:
        import numpy

        assert tensor.elements is not None
        count = int(numpy.prod(tensor.shape, dtype="int64"))
        flat = numpy.frombuffer(self.tensor_bytes, tensor.elements.dtype, count, tensor.elements.offset)
        return flat.reshape(tensor.shape)

"""One call, with its tensors and numbers taken out so that `find` can vary them."""

from __future__ import annotations

from dataclasses import dataclass, field

# In the source of an argument, this with a number stands for one of the sample's `operands`.
OPERAND = "__operand_{}__"
# Of a larger tensor, these are repeated. It is prime, so that the rows differ.
MAX_ELEMENTS = 251


@dataclass(frozen=True)
class SampleOperand:
    """A tensor, or with no shape a Python number."""

    dtype: str
    shape: tuple[int, ...] | None
    # As text, since JSON has no NaN.
    elements: tuple[str, ...]
    requires_grad: bool = False


@dataclass
class Sample:
    """The arguments of one call as Python expressions, and what they are passed to."""

    args: list[str] = field(default_factory=list)
    keywords: dict[str, str] = field(default_factory=dict)
    operands: list[SampleOperand] = field(default_factory=list)
    # An expression. If `method` is set, that method of it is called.
    callee: str = ""
    method: str = ""
    # For a captured graph: the `def` of `callee`, with its imports.
    definition: str = ""
    is_module: bool = False
    grad: bool = True
    # For one of torch's samples: its name, such as `nn.functional.elu`.
    name: str = ""
    returns_several: bool = False
    # The tensor's method that does the same in place, if there is one.
    in_place: str = ""


@dataclass
class TorchSamples:
    """What torch's tables hold for some of its operators and modules."""

    samples: list[Sample] = field(default_factory=list)
    # The names that gave no sample, by the reason.
    left_out: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class OperatorLog:
    """The ATen operators of one run."""

    # In eager those that were called, and otherwise those that Inductor was given.
    names: list[str] = field(default_factory=list)
    # What the program did that torch leaves open, so that two modes may differ.
    undefined: str = ""

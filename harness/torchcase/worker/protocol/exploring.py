"""What `locate`, `shrink` and `find` learn from a run, beside its calls."""

from __future__ import annotations

from dataclasses import dataclass, field

from .calls import Call
from .samples import Sample

# In the source of a `Transcript`: `_named("a.b", "C")` stands for `C` of the module `a.b`.
NAMED = "_named"
# A program that defines `_seen(key, value)` gets each value that it passes there into its `Transcript`.
SEEN = "_seen"


@dataclass(frozen=True)
class Operator:
    """One node of a graph that Dynamo captured. Its number is its place among those of all graphs."""

    name: str
    # The innermost line of the user's code, as in `cases/a.py:12`, and its text.
    where: str = ""
    line: str = ""
    # The lines that led there, outermost first.
    callers: tuple[str, ...] = ()
    module: str = ""
    # As torch.cond and a checkpoint have.
    has_body: bool = False


@dataclass(frozen=True)
class Transformation:
    """A pass, a decomposition or a lowering, as torch's bisector knows it."""

    kind: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass
class RangeRecord:
    """What a run with an `OperatorRange` saw of Dynamo's graphs."""

    operators: list[Operator] = field(default_factory=list)
    transformations: list[Transformation] = field(default_factory=list)
    # One for each time that an observed range ran. A value's key is the number of the operator that made or
    # last changed it, a space, and what it is to that operator.
    passes: list[Call] = field(default_factory=list)


@dataclass
class ArgumentSources:
    """The arguments of one call, as Python expressions that make them again."""

    args: list[str] = field(default_factory=list)
    keywords: dict[str, str] = field(default_factory=dict)
    # The variables that those expressions use, in order: storages, and tensors that are passed twice.
    variables: dict[str, str] = field(default_factory=dict)


@dataclass
class Invocation:
    """A function or module that ran inside a call, as Python source that makes it again."""

    callee: str
    # If set, `callee` is an object, and this method of it was called.
    method: str = ""
    # Its calls, which all have the same keywords. In the first list each tensor stands alone, with no gaps.
    # In the second, each has its strides and its offset, and shares its storage as it did.
    calls: list[ArgumentSources] = field(default_factory=list)
    exact_calls: list[ArgumentSources] = field(default_factory=list)
    # A module's state_dict.
    state: str = ""
    # For a captured graph: the `def` of `callee`, with its imports.
    definition: str = ""
    grad: bool = True
    # How many Python calls its largest call made.
    size: int = 0


@dataclass
class Transcript:
    """What `shrink` and `find` need to know about a run. A value that has no source is an empty string."""

    invoked: list[Invocation] = field(default_factory=list)
    seen: dict[str, list[str]] = field(default_factory=dict)
    # The file of each module that is neither torch's nor Python's, in the order in which their import ended.
    modules: dict[str, str] = field(default_factory=dict)
    # A test's arguments.
    fixtures: ArgumentSources = field(default_factory=ArgumentSources)
    # A declared case's first calls, or the first of each function or module that a script's sites run.
    samples: list[Sample] = field(default_factory=list)

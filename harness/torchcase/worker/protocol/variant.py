"""The ways in which one run of a program can be made to differ from another."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from .recipe import Step


@dataclass(frozen=True)
class InputChange:
    """Lines of plain torch that change the list `args` and the dict `kwargs` before a call.

    For example `args[0] = args[0].t().contiguous().t()`, or `args[1] = args[0]`.
    """

    source: str
    # The `key` of the call. Empty for every call.
    call: str = ""


@dataclass(frozen=True)
class OperatorRange:
    """The operators that reach the backend, of those that Dynamo captures. `locate` bisects over it."""

    # Their numbers, as in `range`. The others run in eager, and so do those that are `spared`.
    start: int = 0
    stop: int = 0
    spared: tuple[int, ...] = ()
    # The compiler's `Transformation`s that are left out, each as its kind and name.
    skipped: tuple[str, ...] = ()
    # Records what enters and leaves the range. With `is_dry`, that too runs in eager.
    observes: bool = False
    is_dry: bool = False
    # Those of a mode that traces, which then takes the backend's place.
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Statement:
    """A statement of a script, a test or one of their helpers."""

    module: str
    file: str
    line: int


@dataclass(frozen=True)
class StartValue:
    """What an argument or a tensor of the state held before a call of another run."""

    # For a Python number. Otherwise its elements lie in the file of its `StartValues`.
    number: str = ""
    dtype: str = ""
    shape: tuple[int, ...] = ()
    offset: int = 0


@dataclass(frozen=True)
class StartValues:
    """Values from another run, which calls are to start from in place of the program's own."""

    file: str
    # By a call's key, and then by path.
    calls: dict[str, dict[str, StartValue]] = field(hash=False)


@dataclass(frozen=True)
class Places:
    """Some of a run's tensors, by their paths."""

    values: tuple[str, ...] = ()
    # Those whose gradient after a call is meant.
    gradients: tuple[str, ...] = ()

    def includes(self, other: Places) -> bool:
        return set(self.values) >= set(other.values) and set(self.gradients) >= set(other.gradients)


@dataclass(frozen=True)
class Variant:
    """How one run of a program differs from its plain run. The default changes nothing."""

    # An experiment asks with these whether a finding is still there.
    inputs: tuple[InputChange, ...] = ()
    operator_range: OperatorRange | None = None
    # Asks for a `Transcript`: in eager of the program's own functions, and otherwise of Dynamo's graphs.
    transcribes: bool = False
    # Asks for an `OperatorLog`.
    logs_operators: bool = False

    # These ask whether a difference is rounding or chance.
    float64: bool = False
    # The seed of a perturbed run, in which each operator's result is rounded another way.
    perturbation: int = 0
    # It also perturbs a script's own code, whose asserts would otherwise end it.
    perturbs_script: bool = False
    # If set, only these have their elements recorded.
    only: Places | None = None
    without_tf32: bool = False
    # Inductor's sorts are stable, and eager notes the calls in which an unstable one has equal keys.
    orders_ties: bool = False
    reseed: int = 0
    dirty_memory: bool = False
    # It is made now, and not taken from another mode's evidence: a clock has moved on since.
    afresh: bool = False
    # A repeat that does not pay to import the preloaded modules again.
    keeps_preloaded: bool = False
    # More of torch's settings, named as in a header's `config`.
    config: dict[str, Any] = field(default_factory=dict, hash=False)

    # These compare what the plain run could not.
    # A script's calls are each differentiated, which its plain run leaves to the script.
    differentiates: bool = False
    # Outputs that the backward pass leaves out. It then differentiates the rest with the default loss.
    left_out: tuple[str, ...] = ()
    starts: StartValues | None = None
    # The script goes on when one of these raises.
    goes_past: tuple[Statement, ...] = ()
    # The keys of calls to record, beyond the usual sample.
    also_recorded: tuple[str, ...] = ()
    # If set, the keys of the calls that raise in eager. Such a call, and any that raises here, is recorded,
    # undone and made again uncompiled, so that the later calls start as eager's do.
    recovers: tuple[str, ...] | None = None
    # Notes which programs run although no call goes through their site.
    finds_bypasses: bool = False

    @property
    def is_repeat(self) -> bool:
        """Says whether it asks if the program, with its imports, agrees with itself."""
        return (self.dirty_memory or self.afresh) and not self.keeps_preloaded

    @property
    def may_go_further(self) -> bool:
        """Says whether a script may make or record calls that its plain run did not."""
        return bool(self.goes_past or self.also_recorded or self.finds_bypasses or self.recovers is not None)

    def __or__(self, other: Variant) -> Variant:
        """Combines both variants' changes. Where both change one field, `other` wins."""
        plain = vars(Variant())
        return replace(self, **{name: value for name, value in vars(other).items() if value != plain[name]})

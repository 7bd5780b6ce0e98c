"""Sorts findings by how bad they are, and says which of them have one cause."""

import re
from dataclasses import dataclass
from enum import IntEnum

from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import fingerprint
from torchcase.explore.find.program import Kind
from torchcase_reports.formats.fingerprint import without_own_words
from torchcase_reports.formats.results import UNCHECKED, Fingerprint


class Harm(IntEnum):
    """What a finding does to its user, the worst first."""

    VALUES = 0
    GRADIENTS = 1
    ALIASING = 2
    CRASH = 3
    ERROR = 4
    METADATA = 5
    # Eager refuses the call, and the mode returns a value.
    UNREFUSED = 6


# With these the compiler declines a program by design, as when export meets a branch on a tensor's value.
_DECLINED = re.compile(
    r"Unsupported\b|UserError|GuardOnDataDependent|DataDependentOutput|DynamicOutputShape"
    r"|PendingUnbackedSymbol|ConstraintViolation|\bNYI\b|FailOnRecompileLimitHit"
)
# The C++ compiler and Triton quote the kernel, which differs for each operator, around their own words.
_KERNEL_ERRORS = {
    "CppCompileError": re.compile(r"\berror: (.*)"),
    "CompilationError": re.compile(r"\^\n(.*)"),
}
# Nearly every graph has some of these, so they tell no two causes apart.
_COMMON_OPERATORS = {
    *("_to_copy", "_unsafe_view", "add", "alias", "arange", "bitwise_and", "clone", "convert_element_type"),
    *("copy", "detach", "empty", "empty_like", "empty_strided", "eq", "expand", "full", "full_like", "ge"),
    *("getitem", "gt", "iota", "le", "lift_fresh", "lift_fresh_copy", "logical_and", "logical_not", "lt"),
    *("mul", "ne", "neg", "ones", "permute", "reshape", "scalar_tensor", "select", "slice", "squeeze", "sub"),
    *("t", "transpose", "unsqueeze", "view", "where", "zeros", "zeros_like", "div", "sum", "mean", "cat"),
    *("constant_pad_nd", "flip", "rev", "roll", "fill", "repeat"),
}
_FORMS = re.compile(
    r"\dd|_backward.*|_forward|_with_\w+|_offsets_to\w+|_legit.*|_ex$|_for_cpu|_scaled|_[tuvw]$"
    r"|^_?(adaptive|fractional|low_memory|native|special|linalg|unsafe)_|^_"
)
_LARGE_FAMILIES = re.compile(
    r"upsample|polynomial|bessel|fft|(?<=_)norm$|(?<=n_)pad$|scatter|grid_sampler|margin_loss"
)
# Operators that are written alike, or built on one another.
_SIBLINGS = {
    **dict.fromkeys(("maximum", "fmin", "fmax", "clamp", "clamp_min", "clamp_max"), "minimum"),
    **dict.fromkeys(("amax", "amin", "min", "aminmax", "argmax", "argmin"), "max"),
    **dict.fromkeys(("std", "var_mean", "std_mean"), "var"),
    **dict.fromkeys(("bmm", "addmm", "baddbmm", "addbmm", "mv", "addmv"), "mm"),
    "cosh": "sinh",
    "unfold": "as_strided",
    "floor_divide": "div",
    "cummin": "cummax",
    "celu": "elu",
    "logaddexp2": "logaddexp",
}
# A fault that needs one of these is in how memory is handled, and not in an operator's arithmetic.
MEMORY_KINDS = {Kind.LAYOUT, Kind.SHARING, Kind.GUARDED, Kind.VIEW_BEFORE, Kind.WRITE_AFTER, Kind.IN_PLACE}


@dataclass(frozen=True)
class Symptom:
    """What one difference shows, apart from the program that it is in."""

    harm: Harm
    # Which metadata, or which error.
    detail: str = ""

    def confirms(self, seen: "Symptom") -> bool:
        """Says whether a cell shows what screening saw. An error may quote a line that is written anew."""
        return self == seen or self.harm is seen.harm is Harm.ERROR

    @property
    def is_an_ending(self) -> bool:
        """Says whether the call ends differently, which spoils a batch."""
        return self.harm in (Harm.CRASH, Harm.ERROR, Harm.UNREFUSED)

    @property
    def is_numeric(self) -> bool:
        return self.harm in (Harm.VALUES, Harm.GRADIENTS) or self.detail == "zero sign"

    @property
    def word(self) -> str:
        return self.detail if self.harm is Harm.METADATA else self.harm.name.lower()


def symptom_of(found: Difference) -> Symptom | None:
    return symptom_in(fingerprint(found), found.detail)


def symptom_in(found: Fingerprint, detail: str) -> Symptom | None:
    """Returns None for a finding that is no bug of torch's."""
    # A variant may ask for thousands of outputs, which take long to compile through no fault of torch's.
    if found.check in (UNCHECKED, "graphs", "expect", "memory", "timeout"):
        return None
    if found.check in ("crash", "bounds"):
        return Symptom(Harm.CRASH, found.check)
    if found.check == "raises":
        if found.expected:
            return None if found.actual else Symptom(Harm.UNREFUSED)
        return (
            None
            if _DECLINED.search(f"{found.actual} {found.text}")
            else Symptom(Harm.ERROR, _error(found, detail))
        )
    if found.check == "gradients":
        return Symptom(Harm.GRADIENTS)
    if found.check in ("aliasing", "ties"):
        return Symptom(Harm.ALIASING)
    if found.aspect in ("values", "nonfinite", "structure"):
        return Symptom(Harm.VALUES)
    return Symptom(Harm.METADATA, found.aspect or found.check)


def gist(error: str) -> str:
    """Returns the words of an error that stay the same for other operators, dtypes and sizes."""
    general = re.sub(r'"[^"]*"|\u2018.*\u2019|\[.*\]|\(.*\)|\b(aten|torch|prims)[.:][\w.:]+', "", error)
    words = re.findall(r"[A-Za-z_]{2,}", without_own_words(general))
    dtypes = re.compile(
        r"(c10|at)?(b?float|double|half|u?int|long|char|byte|short|bool|complex)\w*", re.IGNORECASE
    )
    return " ".join([word for word in words if not dtypes.fullmatch(word)][:10])


def _error(found: Fingerprint, detail: str) -> str:
    for name, pattern in _KERNEL_ERRORS.items():
        if name in found.text and (of_compiler := pattern.search(detail)):
            return gist(of_compiler[1])
    return gist(found.text.partition("raised ")[2]) + found.origin


@dataclass(frozen=True)
class Cause:
    """What tells one bug from another, short of reading torch's source."""

    symptom: Symptom
    # The ATen operators that eager calls, and if Inductor is at fault those that it is given.
    called: frozenset[str]
    lowered: frozenset[str] = frozenset()
    # The user's program that it is in. Empty for one of torch's samples.
    program: str = ""
    # Of an existing case, these two are not known.
    traits: frozenset[str] = frozenset()
    is_about_memory: bool | None = None

    def is_same(self, other: "Cause") -> bool:
        if self._ends_alike(other):
            return True
        # An operator that mishandles something often does so in its result and in its gradient alike.
        is_numeric = self.symptom.is_numeric and other.symptom.is_numeric
        has_like_needs = bool(self.traits & other.traits)
        if self.symptom != other.symptom and not (is_numeric and has_like_needs):
            return False
        if self.symptom.harm is Harm.ERROR:
            return True
        if {self.is_about_memory, other.is_about_memory} >= {True, False} and not has_like_needs:
            return False
        # Until `shrink` has left one operator, two faults in a program differ only in what they need.
        is_vague = self.program and self.program == other.program and len(self.called | other.called) > 1
        if is_vague and not has_like_needs:
            return False
        # Of two programs, the larger may well have all the other's operators and a fault elsewhere.
        may_nest = self.program == other.program or "" in (self.program, other.program)
        return any(
            ours and theirs and (ours == theirs or (may_nest and (ours < theirs or theirs < ours)))
            for ours, theirs in ((self.called, other.called), (self.lowered, other.lowered))
        )

    def _ends_alike(self, other: "Cause") -> bool:
        """Says whether like inputs make the same operators fail, which each mode words in its own way."""
        are_failures = {self.symptom.harm, other.symptom.harm} <= {Harm.ERROR, Harm.CRASH}
        return are_failures and self.called == other.called and bool(self.traits & other.traits)


def telling(operators: list[str]) -> frozenset[str]:
    """Returns the families of the operators that could be a cause, such as `max_pool` for all its forms."""
    names = frozenset(filter(None, operators))
    families = (_FORMS.sub("", name).strip("_") for name in names - _COMMON_OPERATORS or names)
    return frozenset(
        found[0] if (found := _LARGE_FAMILIES.search(name)) else _SIBLINGS.get(name, name)
        for name in families
    )

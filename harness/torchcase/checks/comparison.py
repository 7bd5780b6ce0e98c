"""What a check receives, and what it gives back."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torchcase.case.declaration import Header
from torchcase.execute.observation import Call, Node, Observation
from torchcase.modes.names import is_compile, is_export
from torchcase_reports.formats.results import NotCompared

# Numbers with a fraction, addresses, paths and generated names differ between machines and runs.
_UNSTABLE = re.compile(r"-?\d*\.\d|\d+e[-+]\d|0x[0-9a-f]|[\s'\"(]/\w|\b[a-z_]+_?\d+\b(?<!int8)(?<!16|32|64)")
_MAX_SYMPTOM = 120


@dataclass(frozen=True)
class Numbers:
    """The arrays behind a numerical difference, so that a float64 run can be asked about it."""

    eager: Any
    other: Any
    dtype: str
    wrong: Any
    # The same value in another observation.
    locate: Callable[[Observation], Node | None]


@dataclass(frozen=True)
class Difference:
    """A finding before the evidence is in."""

    check: str
    # The path into the output, the arguments or the state; empty for the call as a whole.
    place: str
    # From 1; 0 if it belongs to no call.
    call: int
    what: str
    # Which side of the value differs: finer than `check`, which is `inputs` for any side of an argument.
    aspect: str = ""
    detail: str = ""
    stage: str = ""
    # How many characters of `what` are the same in every run; None to work that out.
    stable: int | None = None
    # The tensor's identity in the mode's run, which shows when two places hold one object.
    identity: int = 0
    # Other places that are part of this fault.
    involves: tuple[str, ...] = ()
    # How many further calls and places it stands for. They are in the message, so that a `known` entry
    # stops matching when the fault spreads.
    more_calls: int = 0
    more_places: int = 0
    numbers: Numbers | None = field(default=None, compare=False)

    @property
    def message(self) -> str:
        return self._heading + self.what

    @property
    def symptom(self) -> str:
        if self.stable is not None:
            return (self._heading + self.what[: self.stable]).rstrip()
        unstable = _UNSTABLE.search(self.what)
        text = self.what[: unstable.start() if unstable else None]
        if len(text) > _MAX_SYMPTOM:
            text = text[:_MAX_SYMPTOM].rpartition(" ")[0]
        return (self._heading + text).rstrip()

    @property
    def key(self) -> tuple[str, str, str]:
        """Says that a difference in another call or another run is the same one."""
        return self.check, self.place, self.aspect

    @property
    def _heading(self) -> str:
        place = self.place + f" and {self.more_places} more" * bool(self.more_places)
        call = f"call {self.call}" * bool(self.call) + f" and {self.more_calls} more" * bool(self.more_calls)
        where = ", ".join(filter(None, (place, call)))
        return f"{where}: " if where else ""


@dataclass(frozen=True)
class Comparison:
    header: Header
    mode: str
    eager: Observation
    other: Observation

    @property
    def side(self) -> str:
        """What findings call the other side."""
        return "compiled" if is_compile(self.mode) else "exported" if is_export(self.mode) else "eager"

    def calls(self) -> Iterator[tuple[int, Call, Call]]:
        """The pairs of calls up to the first that ends differently: all after it merely follows."""
        for number, (eager, other) in enumerate(
            zip(self.eager.answer.calls, self.other.answer.calls, strict=False), 1
        ):
            if raised_by(eager, "call") != raised_by(other, "call"):
                return
            yield number, eager, other


Outcome = Difference | NotCompared
Check = Callable[[Comparison], Iterable[Outcome]]


def raised_by(call: Call, stage: str) -> str | None:
    return call.raised.type if call.raised and call.raised.stage == stage else None


def listing(names: Iterable[str], limit: int = 4) -> str:
    items = list(names)
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")


def shorten(text: str, limit: int = 120) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."

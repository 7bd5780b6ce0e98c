"""The records that a check yields: differences, and what it could not compare."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from torchcase.execute.observation import Observation
from torchcase.worker.protocol.calls import Site
from torchcase_reports.formats.results import Elements, Magnitude
from torchcase_reports.formats.volatile import telling_phrases

if TYPE_CHECKING:
    from torchcase.checks.base.flat import Flat


# A part of a tensor's largest value that is seldom rounding in any dtype, where there is no run to ask.
GROSS = 0.05


@dataclass(frozen=True)
class Wording:
    """A sentence to fill in with `expected`, `actual`, `side`, `related`, `extent` and the `particulars`.

    Users' `known` entries quote these words. Reword one only so that each stored `match` still matches.
    """

    # The same on every machine, so `bless` records it.
    steady: str
    varying: str = ""
    # `steady` quotes the program's or torch's own text, and holds only until that names something volatile.
    quotes: bool = False


@dataclass(frozen=True)
class Numbers:
    """The arrays behind a numerical difference, so that further runs can be asked about it."""

    eager: "Flat"
    other: "Flat"
    dtype: str
    # A mask of the elements that differ.
    wrong: Any
    # The same value in another observation.
    read: Callable[[Observation], "Flat | None"]


@dataclass(frozen=True)
class Difference:
    """A finding before the evidence is in. `Finding` describes the fields that it shares."""

    check: str
    aspect: str
    wording: Wording
    place: str = ""
    call: int = 0
    expected: str = ""
    actual: str = ""
    related: tuple[str, ...] = ()
    elements: Elements | None = None
    magnitude: Magnitude | None = None
    origin: str = ""
    users_origin: str = ""
    of_gradient: bool = False
    during: str = ""
    # The fingerprint's `form`, where the wording's steady part tells too much or too little.
    form: str = ""
    # Further words for the wording.
    particulars: Mapping[str, str] = field(default_factory=dict)
    detail: str = ""
    # The tensor's identity in the mode's run, which shows when two places hold one object.
    identity: int = 0
    numbers: Numbers | None = field(default=None, compare=False)

    # In a script: the site, and the script's own line if the difference is not in a call.
    site: Site | None = None
    line: str = ""
    # It is in what the script holds after `call`, or at its end if that is 0.
    is_held: bool = False
    # The `number` of the exception that it is about.
    exception: int = 0
    # For an exception in export: the user's line that export could not trace.
    raised_at: str = ""
    # Set by the judge.
    ranks: tuple[int, ...] = ()
    # Its call only repeats an earlier one that shows the same, and so is not counted.
    is_repeat: bool = False
    # Further sites that it may come from.
    other_sites: tuple[Site, ...] = ()
    more_calls: int = 0
    more_places: int = 0
    also_in: tuple[str, ...] = ()
    config: tuple[tuple[str, bool], ...] = ()
    stage: str = ""
    ruled_out: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        """Returns the line of the user's code that it belongs to, if there is one."""
        return self.line or (self.site.where if self.site and not self.is_held else "")

    @property
    def location(self) -> tuple[str, ...]:
        """Returns what it is about, in any call, whatever is wrong there."""
        # A difference with no place is about its related names, if it has any.
        return self.check, self.place or next(iter(self.related), ""), self.aspect, self.source

    @property
    def folding_key(self) -> Hashable:
        """Returns a key that the calls of one finding share. Two exceptions in one place may be two."""
        if self.check != "raises":
            return self.location
        words = telling_phrases(re.sub(r"\b\d+\b", "", self.particulars.get("account", "")))
        return self.location, self.actual, tuple(words), self.users_origin

    def with_detail(self, line: str) -> Self:
        return replace(self, detail=f"{self.detail}\n{line}".strip())


@dataclass(frozen=True)
class Omission:
    """Something that was neither a difference nor agreement."""

    check: str
    reason: str
    place: str = ""
    # It is a part of the output that may hold values, so the cell is `unchecked`.
    is_output: bool = False
    # It depends on random numbers that the mode draws for itself.
    is_random: bool = False
    # As in `NotCompared`.
    hides: tuple[str, ...] = ()
    from_call: int = 0
    # The call that it is about, if it is about one.
    call: int = 0

    @property
    def text(self) -> str:
        return f"{self.place}: {self.reason}" if self.place else self.reason

"""The record that each check registers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.execute.observation import Observation

Finder = Callable[[Comparison], Iterable[Difference | Omission]]
# `against eager` differences are tried for rounding and chance. `every mode` holds eager to account too.
# `death` is all that runs when the process gave no answer. `coverage` asks what the others have left out.
Scope = Literal["against eager", "every mode", "death", "coverage"]


@dataclass(frozen=True)
class Check:
    """One thing that is compared, such as `values` or `aliasing`: how to find it, and how to show it."""

    name: str
    # Several checks may share one, which then runs once.
    find: Finder
    # The lines of plain torch with which `repro` shows one of its findings.
    probe: Callable[[ProbeContext], Probe]
    scope: Scope = "against eager"
    # Findings are listed in this order, so a cause stands before what may follow from it.
    position: int = 1000
    # Whether eager's run has anything that this check looks at. If not, a mode need not say that it
    # leaves the check out.
    has_subject: Callable[[Observation], bool] = lambda eager: True
    # Whether a difference of this check (first) merely follows from another (second).
    follows_from: Callable[[Difference, Difference], bool] = lambda found, cause: False

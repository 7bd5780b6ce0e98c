"""The record of what `locate` has found."""

from dataclasses import dataclass
from typing import Literal

from torchcase.worker.protocol.exploring import Operator, Transformation
from torchcase_reports.formats.results import Finding

Outcome = Literal[
    "confirmed",
    # The operator shows the finding when it alone is compiled, but running it in eager does not end it.
    "unconfirmed",
    "in eager",
    "in dynamo",
    # It is about the program's names, ties or graphs, or about a step of export.
    "in no value",
    "lost in pieces",
]


@dataclass(frozen=True)
class WrongValue:
    """The first wrong value, and what it is to the operator at fault."""

    role: Literal["result", "input", "gradient"]
    finding: Finding


@dataclass(frozen=True)
class Location:
    """The operator at fault, or in `outcome` the reason why there is none."""

    outcome: Outcome
    operator: Operator | None = None
    value: WrongValue | None = None
    is_backward: bool = False
    # Without these in the same graph, it is right.
    together_with: tuple[Operator, ...] = ()
    # Each of these gives the same finding by itself.
    others: tuple[Operator, ...] = ()
    # Leaving it out ends the finding.
    transformation: Transformation | None = None
    # With no `operator`: what the error and its traceback point to.
    clue: Operator | None = None

    @property
    def is_settled(self) -> bool:
        has_suspect = self.outcome == "unconfirmed" or bool(self.clue and self.clue.name)
        return not has_suspect and self.outcome != "lost in pieces"

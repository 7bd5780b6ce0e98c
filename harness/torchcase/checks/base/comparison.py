"""What a check receives."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchcase.case.declaration import Header
from torchcase.execute.observation import Observation
from torchcase.modes.mode import Mode
from torchcase.worker.protocol import Call


@dataclass(frozen=True)
class Comparison:
    # Its `ignore` holds only the entries that apply to this cell.
    header: Header
    mode: Mode
    eager: Observation
    other: Observation

    def calls(self) -> Iterator[tuple[int, Call, Call]]:
        """The pairs of calls up to the first that ends differently: all after it merely follows."""
        pairs = zip(self.eager.answer.calls, self.other.answer.calls, strict=False)
        for number, (eager, other) in enumerate(pairs, 1):
            if raised_by(eager, "call") != raised_by(other, "call"):
                return
            yield number, eager, other

    def ignores(self, check: str) -> bool:
        return any(entry.check == check for entry in self.header.ignore)


def raised_by(call: Call, stage: str) -> str | None:
    return call.raised.type if call.raised and call.raised.stage == stage else None

"""What a check receives."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchcase.case.declaration import Header, Tolerance
from torchcase.case.header_rules import flatten
from torchcase.execute.observation import Observation
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import Mode
from torchcase.worker.protocol import Call


@dataclass(frozen=True)
class Comparison:
    # Its `ignore` holds only the entries that apply to this cell.
    header: Header
    mode: Mode
    eager: Observation
    other: Observation
    device: str = "cpu"

    @property
    def allows_rounding(self) -> bool:
        """A declared tolerance is final."""
        return self.header.tolerance == Tolerance()

    @property
    def asks_for_cuda_graphs(self) -> bool:
        at_a_site = any(site.asks_for_cuda_graphs for site in self.other.answer.sites)
        return at_a_site or asks_for_cuda_graphs(self.header, self.mode)

    def mode_of(self, number: int) -> Mode:
        """In a script, each call is in the mode of its site."""
        calls = self.other.answer.calls
        return mode_at(self.mode, calls[number - 1].site) if 0 < number <= len(calls) else self.mode

    def calls(self) -> Iterator[tuple[int, Call, Call]]:
        """The pairs of calls up to the first that ends differently: all after it merely follows."""
        pairs = zip(self.eager.answer.calls, self.other.answer.calls, strict=False)
        for number, (eager, other) in enumerate(pairs, 1):
            if (
                raised_by(eager, "call") != raised_by(other, "call")
                or eager.device_failed
                or other.device_failed
            ):
                # The judge decides which of a script's later calls follow.
                if self.header.script:
                    continue
                return
            yield number, eager, other

    def ignores(self, check: str) -> bool:
        return any(entry.check == check and entry.place is None for entry in self.header.ignore)


def asks_for_cuda_graphs(header: Header, mode: Mode) -> bool:
    settings = flatten({"inductor": header.compile.get("options", {})}) | flatten(header.config)
    by_setting = (
        header.compile.get("mode") in ("reduce-overhead", "max-autotune")
        or settings.get("inductor.triton.cudagraphs")
        or str(header.env.get("TORCHINDUCTOR_CUDAGRAPHS")) == "1"
    )
    # The backends that reject Inductor's settings never capture one.
    return mode.recipe.backend == "cudagraphs" or bool(
        by_setting and mode.recipe.backend and not mode.recipe.rejected_keywords
    )


def raised_by(call: Call, stage: str) -> str | None:
    """`stage` is `backward`, or `call` for anything before that."""
    is_then = call.raised and (call.raised.stage == "backward") == (stage == "backward")
    return call.raised.type if call.raised and is_then else None

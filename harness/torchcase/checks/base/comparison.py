"""The record that a check receives: eager's run and a mode's run of one program, side by side."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchcase.case.declaration import Header, Tolerance
from torchcase.case.header_rules import flatten
from torchcase.execute.observation import Observation
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.calls import Call, Raised
from torchcase.worker.protocol.emulation import DEVICE_ASSERT
from torchcase_reports.formats.volatile import without_decimals, without_identities, without_noise


@dataclass(frozen=True)
class Comparison:
    """Eager's run, the `other` run to compare with it, and the header's rules for comparing them."""

    # Its `ignore` holds only the entries that apply to this cell.
    header: Header
    mode: Mode
    eager: Observation
    other: Observation
    device: str = "cpu"
    # If set, the numbers of the calls to compare. The others are left to another comparison.
    only: frozenset[int] | None = None

    @property
    def allows_rounding(self) -> bool:
        """Says whether further runs may excuse a difference. A declared tolerance is final."""
        return self.header.tolerance == Tolerance()

    @property
    def asks_for_cuda_graphs(self) -> bool:
        at_a_site = any(site.asks_for_cuda_graphs for site in self.other.answer.sites)
        return at_a_site or asks_for_cuda_graphs(self.header, self.mode)

    def mode_of(self, number: int) -> Mode:
        """Returns the mode that a call ran in. In a script, that is the mode of its site."""
        calls = self.other.answer.calls
        return mode_at(self.mode, calls[number - 1].site) if 0 < number <= len(calls) else self.mode

    def pairs(self) -> Iterator[tuple[int, Call, Call]]:
        """Yields each call's number and two sides. A declared case stops after one that ends differently."""
        pairs = zip(self.eager.answer.calls, self.other.answer.calls, strict=False)
        for number, (eager, other) in enumerate(pairs, 1):
            if self.only is None or number in self.only:
                yield number, eager, other
                if self.only is None and not self.header.script and not end_alike(eager, other, "call"):
                    return

    def calls(self) -> Iterator[tuple[int, Call, Call]]:
        """Yields the pairs that end alike, and so have values to compare."""
        for number, eager, other in self.pairs():
            if end_alike(eager, other, "call") and not (eager.device_failed or other.device_failed):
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


def end_alike(eager: Call, other: Call, stage: str) -> bool:
    """Says whether both return, or both raise alike, in `backward` or else in the `call` before it."""
    ours, theirs = (
        call.raised if call.raised and (call.raised.stage == "backward") == (stage == "backward") else None
        for call in (eager, other)
    )
    return is_same_exception(ours, theirs)


def is_same_exception(eager: Raised | None, other: Raised | None) -> bool:
    """Says whether they are one error. torch may reword its own, but not one that the program raises."""
    if eager is None or other is None:
        return eager is other
    # Where eager's operator refuses a value on the CPU, it too has an assert in its kernel on a GPU.
    if other.name == DEVICE_ASSERT and not eager.is_programs_own:
        return True
    # Inductor wraps the error of a program's own kernel that does not compile.
    if eager.type.startswith("triton.") and f"{eager.name}: " in other.summary:
        return True
    if eager.type != other.type or not (eager.is_programs_own or other.is_programs_own):
        return eager.type == other.type
    ours, theirs = (
        without_decimals(without_noise(without_identities(one.summary))) for one in (eager, other)
    )
    if not other.is_programs_own:
        return bool(ours) and ours in theirs
    # While it is traced, a tensor in the message shows no values.
    is_traced = other.stage not in ("call", "backward") and eager.users_origin == other.users_origin
    return eager.is_programs_own and (ours == theirs or is_traced)

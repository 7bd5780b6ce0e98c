"""The `globals` check: a switch of torch's that a call leaves differently from eager."""

from collections.abc import Iterator

from torchcase.checks.comparison import Comparison, Difference


def switches(comparison: Comparison) -> Iterator[Difference]:
    for number, eager, other in comparison.calls():
        changed = [name for name, value in eager.switches.items() if other.switches[name] != value]
        # Autocast, inference mode and dispatch modes all work through dispatch keys.
        causes = [name for name in changed if "dispatch keys" not in name] or changed
        for name in causes:
            if name == "autocast nesting" and "autocast" in causes:
                continue
            what = (
                f"eager leaves it {eager.switches[name]}, {comparison.side} leaves it {other.switches[name]}"
            )
            yield Difference("globals", name, number, what, "switch", stable=len(what))
        if eager.generator != other.generator:
            what = f"{comparison.side} leaves it in another state than eager"
            yield Difference("globals", "random generator", number, what, "generator")

"""What a mode does not promise. It is recorded as not compared: neither a finding nor agreement."""

from collections.abc import Iterator

from torchcase.checks.comparison import Comparison, listing
from torchcase.execute.observation import Node
from torchcase.modes.names import is_aoti, is_export
from torchcase_reports.formats.results import NotCompared

_SIDE_EFFECTS = "Python side effects run while export traces, or not at all"


def checks_left_out(mode: str) -> frozenset[str]:
    """The checks that never run in this mode."""
    export = {"stdout", "observe"} if is_export(mode) else set()
    return frozenset(export | ({"autograd", "gradients", "state", "ties"} if is_aoti(mode) else set()))


def by_design(comparison: Comparison) -> Iterator[NotCompared]:
    """Names only what this program has, so that the list stays worth reading."""
    if not is_export(comparison.mode):
        return
    eager, other = comparison.eager.answer, comparison.other.answer
    state = {path: node for call in eager.calls[-1:] for path, node in call.state.items()}
    if any(printed.size for printed in comparison.eager.printed or ()):
        yield NotCompared("stdout", _SIDE_EFFECTS)
    if eager.observed is not None:
        yield NotCompared("observe", _SIDE_EFFECTS)
    if any(not node.tensor and not path.endswith(".training") for path, node in state.items()):
        yield NotCompared("state", f"non-tensor attributes: {_SIDE_EFFECTS}")
    held = other.calls[-1].state if other.calls else state
    unseen = [
        path
        for path, node in state.items()
        if path not in held and _changed(node, other.source_before.get(path))
    ]
    if unseen and not is_aoti(comparison.mode):
        yield NotCompared(
            "state", f"{listing(unseen)}: the exported program does not hold it under this name"
        )
    identities = eager.final_naming.identities if eager.final_naming else {}
    if other.calls and other.final_naming is None and len(set(identities.values())) < len(identities):
        yield NotCompared("ties", "this mode's result does not keep the source's modules")
    if other.detached:
        yield NotCompared(
            "autograd", f"export makes {listing(other.detached)} a constant: no module holds it"
        )
    if other.source_changed:
        made = len(other.calls)
        yield NotCompared("values", f"calls after call {made}: the generator changed what export had traced")
    if is_aoti(comparison.mode):
        yield NotCompared("autograd", "AOTInductor compiles for inference")
        yield NotCompared("gradients", "AOTInductor compiles for inference")
        if any(node.tensor for node in state.values()):
            yield NotCompared("state", "a loaded package does not show its weights")


def _changed(node: Node, before: Node | None) -> bool:
    digests = [
        each and each.tensor and each.tensor.elements and each.tensor.elements.digest
        for each in (node, before)
    ]
    return bool(digests[0]) and digests[0] != digests[1]

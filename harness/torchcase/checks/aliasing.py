"""The `aliasing` check: does writing to an output change the same other tensors as in eager?"""

from collections.abc import Iterable, Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission, Wording
from torchcase.checks.base.places import OF_CALL
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.compare.tree import tensors_in
from torchcase.worker.protocol.calls import ALIASING_LOOK_BACK, Call
from torchcase.worker.protocol.values import WITHOUT_ADDRESSES, Tensor

LOST = Wording("eager shares memory with {related}, {side} does not")
GAINED = Wording("{side} shares memory with {related}, eager does not")


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    earlier: list[tuple[dict[str, Tensor], dict[str, Tensor]]] = []
    for number, eager_call, other_call in comparison.calls():
        eager, other = _tensors(eager_call), _tensors(other_call)
        outputs = [path for path, _ in tensors_in(eager_call.output) if path in other]
        if any(eager[path].device.startswith(WITHOUT_ADDRESSES) for path in outputs):
            yield Omission("aliasing", "this device does not expose its memory")
        if earlier and comparison.asks_for_cuda_graphs:
            yield Omission("aliasing", "CUDA graphs reuse their outputs' memory", "outputs of earlier calls")
            earlier.clear()
        # In an export mode, a script goes on with eager's outputs and not with those on record.
        if comparison.header.script and comparison.mode.traces:
            earlier.clear()
        for eager_before, other_before in earlier[-ALIASING_LOOK_BACK:]:
            eager, other = eager | eager_before, other | other_before
        shared = [path for path in eager if path in other and eager[path].extent and other[path].extent]
        yield from _differences(number, _overlaps(eager, shared, outputs), _overlaps(other, shared, outputs))
        names = {f"{path}{OF_CALL}{number}": path for path in outputs}
        earlier.append(
            (
                {name: eager[path] for name, path in names.items()},
                {name: other[path] for name, path in names.items()},
            )
        )


def _differences(call: int, eager: dict[str, list[str]], other: dict[str, list[str]]) -> Iterator[Difference]:
    # An overlap between two outputs is reported at the first of them only.
    reported: set[str] = set()
    for path in eager:
        lost = tuple(p for p in eager[path] if p not in other[path] and p not in reported)
        gained = tuple(p for p in other[path] if p not in eager[path] and p not in reported)
        if lost:
            yield Difference("aliasing", "aliasing", LOST, path, call, "shared", "separate", lost)
        if gained:
            yield Difference("aliasing", "aliasing", GAINED, path, call, "separate", "shared", gained)
        if lost or gained:
            reported.add(path)


def _tensors(call: Call) -> dict[str, Tensor]:
    return dict(tensors_in({**call.inputs, **call.state, **call.output}))


def _overlaps(tensors: dict[str, Tensor], paths: list[str], outputs: Iterable[str]) -> dict[str, list[str]]:
    """Returns, for each output, the paths whose addresses overlap its own."""
    found: dict[str, list[str]] = {path: [] for path in outputs}
    spans = sorted((tensors[path].device, tensors[path].extent or (0, 0), path) for path in paths)
    active: list[tuple[str, int, str]] = []
    for device, (start, end), path in spans:
        active = [span for span in active if span[0] == device and span[1] > start]
        for _, _, earlier in active:
            for one, another in ((path, earlier), (earlier, path)):
                if one in found:
                    found[one].append(another)
        active.append((device, end, path))
    return {path: sorted(others) for path, others in found.items()}


def _probe(context: ProbeContext) -> Probe:
    pair = (context.value, context.place_writer.expression(context.finding.related[0]))
    return Probe(seen=" == ".join(f"{tensor}.untyped_storage().data_ptr()" for tensor in pair))


CHECKS = (Check("aliasing", find, _probe, position=30),)

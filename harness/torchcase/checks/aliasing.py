"""The `aliasing` check: does writing to an output change the same other tensors as in eager?"""

from collections.abc import Iterable, Iterator

from torchcase.checks.comparison import Comparison, Difference, Outcome, listing
from torchcase.checks.tree import tensors_in
from torchcase.execute.observation import Call, Tensor
from torchcase.worker.protocol import ALIASING_LOOK_BACK
from torchcase_reports.formats.results import NotCompared


def aliasing(comparison: Comparison) -> Iterator[Outcome]:
    earlier: list[tuple[dict[str, Tensor], dict[str, Tensor]]] = []
    for number, eager_call, other_call in comparison.calls():
        eager, other = _tensors(eager_call), _tensors(other_call)
        outputs = [path for path, _ in tensors_in(eager_call.output) if path in other]
        if any(eager[path].device.startswith(("lazy", "xla")) for path in outputs):
            yield NotCompared("aliasing", "this device does not expose its memory")
        for eager_before, other_before in earlier[-ALIASING_LOOK_BACK:]:
            eager, other = eager | eager_before, other | other_before
        shared = [path for path in eager if path in other and eager[path].extent and other[path].extent]
        expected, found = _overlaps(eager, shared, outputs), _overlaps(other, shared, outputs)
        explained: set[str] = set()
        for path in outputs:
            lost = [p for p in expected[path] if p not in found[path] and p not in explained]
            gained = [p for p in found[path] if p not in expected[path] and p not in explained]
            for sharer, separate, paths in (
                ("eager", comparison.side, lost),
                (comparison.side, "eager", gained),
            ):
                if paths:
                    explained.add(path)
                    what = f"{sharer} shares memory with {listing(paths)}, {separate} does not"
                    yield Difference("aliasing", path, number, what, "aliasing", stable=len(what))
        earlier.append(
            (
                {f"{path} of call {number}": eager[path] for path in outputs},
                {f"{path} of call {number}": other[path] for path in outputs},
            )
        )


def _tensors(call: Call) -> dict[str, Tensor]:
    return dict(tensors_in({**call.inputs, **call.state, **call.output}))


def _overlaps(tensors: dict[str, Tensor], paths: list[str], outputs: Iterable[str]) -> dict[str, list[str]]:
    """For each output, the paths whose addresses overlap its own."""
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

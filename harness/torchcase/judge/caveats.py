"""What a cell must say about the limits of its own verdict."""

from collections.abc import Iterable, Iterator

from msgspec import UNSET

from torchcase.checks.base.comparison import asks_for_cuda_graphs
from torchcase.checks.base.difference import Omission
from torchcase.checks.base.words import listing
from torchcase.checks.compare.tree import tensors_in
from torchcase.plan.cells import Planned
from torchcase.worker.protocol import Answer
from torchcase_reports.formats.results import NotCompared


def warnings(planned: Planned, answer: Answer, reference: Answer, has_findings: bool) -> Iterator[str]:
    """The ways in which a cell can pass having tested less than it seems to."""
    graphs, header = answer.graphs, planned.case.header
    yield from reference.slips
    expects_values = header.expect.output is not UNSET or header.expect.outputs is not UNSET
    if (blank := _all_nan(reference)) and not expects_values:
        yield f"eager gives only NaN for {listing(blank)}, which hides most faults. Check the inputs"
    if (
        graphs
        and planned.device != "cpu"
        and asks_for_cuda_graphs(header, planned.mode)
        and not graphs.cuda_replays
    ):
        yield "no CUDA graph was replayed: torch skipped them, or the case makes fewer than three calls"
    if graphs and not graphs.count and not has_findings and header.min_graphs != 0:
        yield "no graph was captured, so the compiler was not tested"
    if graphs and graphs.count and planned.mode.is_second_run and not (graphs.cache_hits or has_findings):
        yield "no graph came from the cache, so the cache was not tested"
    for cause in graphs.fallbacks if graphs else ():
        yield f"{cause}, so some code ran uncompiled"
    if not planned.mode.is_eager and reference.compiles_itself:
        yield "the case calls torch.compile itself, so the reference is not purely eager"
    if answer.script and not (
        answer.calls or has_findings or answer.script.unrecorded or planned.mode.is_eager
    ):
        yield "no call went through a site, so no value was compared"
    elif not (answer.script or answer.calls or has_findings) and len(reference.calls) > 1:
        yield "export raised as the first call does, so the later calls were not made"


def not_compared(omissions: Iterable[Omission]) -> Iterator[NotCompared]:
    """One entry for each check and reason."""
    groups: dict[tuple[str, str], list[Omission]] = {}
    for omission in omissions:
        groups.setdefault((omission.check, omission.text), []).append(omission)
    return (_entry(check, text, group) for (check, text), group in groups.items())


def _entry(check: str, reason: str, omissions: list[Omission]) -> NotCompared:
    places = tuple(dict.fromkeys(place for omission in omissions for place in omission.hides))
    return NotCompared(
        check, reason, places, min((one.from_call for one in omissions if one.from_call), default=0)
    )


def _all_nan(reference: Answer) -> list[str]:
    outputs = (path for call in reference.calls for path, one in tensors_in(call.output) if one.is_all_nan)
    gradients = (
        f"gradient of {path}"
        for call in reference.calls
        for path, one in tensors_in(call.gradients or {})
        if one.is_all_nan
    )
    return list(dict.fromkeys(outputs)) or list(dict.fromkeys(gradients))

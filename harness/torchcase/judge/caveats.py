"""What a cell must say about the limits of its own verdict."""

from collections.abc import Iterable, Iterator

from torchcase.checks.base.difference import Omission
from torchcase.plan.cells import Planned
from torchcase.worker.protocol import Answer
from torchcase_reports.formats.results import NotCompared

_MAX_REASONS = 3


def warnings(planned: Planned, answer: Answer, reference: Answer, has_findings: bool) -> Iterator[str]:
    """The ways in which a cell can pass having tested less than it seems to."""
    graphs = answer.graphs
    if graphs and not graphs.count and not has_findings and planned.case.header.min_graphs != 0:
        yield "no graph was captured, so the compiler was not tested"
    if graphs and graphs.count and planned.mode.is_second_run and not (graphs.cache_hits or has_findings):
        yield "no graph came from the cache, so the cache was not tested"
    for cause in graphs.fallbacks if graphs else ():
        yield f"{cause}, so some code ran uncompiled"
    if not planned.mode.is_eager and reference.compiles_itself:
        yield "the case calls torch.compile itself, so the reference is not purely eager"
    if not answer.calls and not has_findings and len(reference.calls) > 1:
        yield "export raised as the first call does, so the later calls were not made"


def not_compared(omissions: Iterable[Omission]) -> Iterator[NotCompared]:
    """A few reasons for each check, and a count of the rest."""
    by_check: dict[str, dict[str, None]] = {}
    for omission in omissions:
        by_check.setdefault(omission.check, {})[omission.text] = None
    for check, reasons in by_check.items():
        yield from (NotCompared(check, reason) for reason in list(reasons)[:_MAX_REASONS])
        if len(reasons) > _MAX_REASONS:
            yield NotCompared(check, f"{len(reasons) - _MAX_REASONS} more places")

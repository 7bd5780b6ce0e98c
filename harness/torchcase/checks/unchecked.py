"""The `unchecked` check: the cell tested less than `pass` would claim.

This file finds what one run shows by itself. `judge/coverage.py` adds what the comparison had to leave out.
"""

from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Omission, Wording
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.words import first_lines
from torchcase.checks.compare.tree import tensors_in
from torchcase.worker.protocol.calls import Call, Site
from torchcase.worker.protocol.scripts import ScriptRecord
from torchcase.worker.protocol.tracing import Graphs
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import UNCHECKED

ACCEPT = "run `torchcase bless` to accept it"
NOTHING_COMPILED = "no graph"
_WORDING = Wording("{what}", ". {mend}", quotes=True)
_MAX_BREAKS = 5
# What happened, and the edit that mends it.
_UNOBSERVED = {
    "no site": (
        "a graph was compiled outside any call through a site, and was not compared",
        "Call the result of torch.compile itself, and not a pickled copy or a part of it",
    ),
    "process": ("it runs code in another process, where no call is compared", "Use `ranks`, or one process"),
    "no example": ("{name} was exported and never run, and has no example with values", "Call the result"),
    "changed": (
        "{name} was exported and never run, and what it depends on has changed since",
        "Call the result",
    ),
    "no onnxruntime": ("the ONNX model of {name} was not run", "Install onnxruntime"),
    "onnx form": (
        "the inputs or outputs of the ONNX model of {name} cannot be paired with the program's",
        "Pass only tensors that it uses, and return only tensors",
    ),
    "onnx kernel": ("ONNX Runtime cannot run the model of {name}", "Use another dtype or operator"),
}


def unchecked(aspect: str, what: str, mend: str, site: Site | None = None) -> Difference:
    particulars = {"what": what, "mend": f"{mend}, or {ACCEPT}"}
    return Difference(UNCHECKED, aspect, _WORDING, particulars=particulars, site=site)


def find(comparison: Comparison) -> Iterator[Difference | Omission]:
    answer, reference = comparison.other.answer, comparison.eager.answer
    if answer.graphs:
        yield from _in_graphs(comparison, answer.graphs)
    if answer.script and reference.script:
        yield from _in_script(answer.script, reference.script)
    if answer.raised and not (answer.script or answer.calls) and len(reference.calls) > 1:
        what = "nothing was exported, since the first call raises"
        yield unchecked(NOTHING_COMPILED, what, "Put a call that returns first, or skip the mode")
    if reference.declared.compiles_itself:
        what = "the case calls torch.compile itself, so the reference is not purely eager"
        yield unchecked("reference", what, f'Add "{comparison.mode.name}" to its `modes`')
    if reference.declared.loss_is_idle and comparison.mode.recipe.differentiable and comparison.header.grad:
        yield unchecked("loss", "`loss` has no `return`, so no gradient was compared", "Return the loss")


def _in_graphs(comparison: Comparison, graphs: Graphs) -> Iterator[Difference | Omission]:
    if not (graphs.count or graphs.others):
        yield from _without_graph(comparison, graphs)
    else:
        yield from _sites_without_graph(comparison)
    for cause in graphs.fallbacks:
        if "recompile limit" in cause:
            mend, detail = "Raise the limit in `config`, or vary the calls less", graphs.recompiles
        else:
            mend, detail = "Turn `suppress_errors` off to see it", ()
        found = unchecked(cause, f"some code ran uncompiled: {cause}", mend)
        yield found.with_detail(first_lines(list(detail), _MAX_BREAKS))
    if (
        graphs.count
        and comparison.mode.is_second_run
        and comparison.other.first_run
        and not graphs.cache_hits
    ):
        yield unchecked("cache", "no graph came from the cache, so the cache was not tested", "Skip the mode")
    if (
        graphs.count
        and comparison.device != "cpu"
        and comparison.asks_for_cuda_graphs
        and not graphs.cuda_replays
    ):
        mend = "Make three calls or more, and look for `cudagraph_skips` in torch's logs"
        yield unchecked("CUDA graphs", "no CUDA graph was replayed", mend)


def _without_graph(comparison: Comparison, graphs: Graphs) -> Iterator[Difference | Omission]:
    answer = comparison.other.answer
    calls = [call for call in answer.calls if not (call.site and call.site.step)]
    # An exception is all that its call has to compare.
    only_raises = all(call.raised for call in calls)
    is_of_targets = all(call.site and not call.site.backend for call in calls)
    # `--target` also compiles functions that hold no tensor operation.
    if only_raises or (is_of_targets and not graphs.breaks):
        return
    found = _no_graph(comparison, "no graph was captured, so the compiler was not tested")
    breaks = first_lines([f"graph break: {reason}" for reason in graphs.breaks], _MAX_BREAKS)
    yield found.with_detail(breaks) if isinstance(found, Difference) else found


def _sites_without_graph(comparison: Comparison) -> Iterator[Difference | Omission]:
    """Reports each site that captured no graph, since one's graphs say nothing about another's."""
    answer = comparison.other.answer
    compiled = {"", *(call.code for call in answer.calls if call.new_graphs or call.raised)}
    late = {missed.site for missed in answer.script.missed} if answer.script else set()
    for call in answer.calls:
        if call.site and call.code not in compiled and call.site not in late and _computes(call):
            compiled.add(call.code)
            yield _no_graph(comparison, f"no graph was captured for {call.site.name}", call.site)


def _computes(call: Call) -> bool:
    given = {tensor.identity for _, tensor in tensors_in(call.before)}
    return any(tensor.identity not in given for _, tensor in tensors_in(call.output))


def _no_graph(comparison: Comparison, what: str, site: Site | None = None) -> Difference | Omission:
    if comparison.header.min_graphs == 0:
        return Omission(UNCHECKED, f"{what}; `min_graphs = 0` accepts that")
    particulars = {"what": what, "mend": "If that is expected, set `min_graphs = 0`"}
    return Difference(UNCHECKED, NOTHING_COMPILED, _WORDING, particulars=particulars, site=site)


def _in_script(record: ScriptRecord, reference: ScriptRecord) -> Iterator[Difference]:
    # Inductor may start processes of its own, so only eager's count.
    gaps = [gap for gap in record.unobserved if gap.cause != "process"]
    gaps += [gap for gap in reference.unobserved if gap.cause == "process"]
    for gap in dict.fromkeys(gaps):
        what, mend = _UNOBSERVED[gap.cause]
        found = unchecked(gap.cause, what.format(name=gap.site and gap.site.name), mend, gap.site)
        yield found.with_detail(gap.detail)
    if record.cut_off_after:
        what = f"the script was cut off after {record.cut_off_after:,} calls"
        yield unchecked("cut off", what, "Make it end sooner")


def _follows_from(found: Difference, cause: Difference) -> bool:
    if found.aspect == NOTHING_COMPILED:
        return (cause.check in ("raises", "graphs") and not found.site) or "suppressed" in cause.aspect
    return "recompile limit" in found.aspect and cause.aspect in ("max_graphs", "max_recompiles")


def _probe(context: ProbeContext) -> Probe:
    raise UserError(f"{context.finding.message}. That is no fault of torch's, so no script can show it.")


CHECKS = (Check(UNCHECKED, find, _probe, "coverage", position=170, follows_from=_follows_from),)

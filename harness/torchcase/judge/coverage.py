"""Finds what a comparison has left out. Each such gap is an `unchecked` finding, so the cell fails."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from msgspec import UNSET

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.places import is_ignored
from torchcase.checks.compare.tree import tensors_in
from torchcase.checks.unchecked import NOTHING_COMPILED, unchecked
from torchcase.judge.evidence.reruns import Rerun
from torchcase.judge.outcome import Outcome
from torchcase.modes import eager_mode
from torchcase.worker.protocol.calls import Call
from torchcase.worker.protocol.scripts import ScriptRecord
from torchcase.worker.protocol.variant import Variant


def form_of(call: Call) -> Hashable:
    """Returns the dtypes and shapes of the call's arguments."""
    return tuple((path, tensor.dtype, tensor.shape) for path, tensor in tensors_in(call.inputs))


def of_values(outcome: Outcome, comparison: Comparison) -> Iterator[Difference]:
    """Reports the outputs of a graph that none of its calls could compare."""
    calls = comparison.other.answer.calls
    compared = [(number, call) for number, call in enumerate(calls, 1) if call.key in outcome.compared]
    blind = {
        (one.place, one.of_gradient, one.call): one
        for one in (*_all_nan(outcome, comparison), *outcome.uncompared)
    }
    reported = {(found.place, found.of_gradient, found.call) for found in outcome.differences}
    firsts = {call.program: number for number, call in reversed(compared)}
    for (place, of_gradient, number), found in blind.items():
        call = calls[number - 1]
        is_first = firsts.get(call.program) == number
        if not (is_first or call.new_graphs) or (place, of_gradient, number) in reported:
            continue
        check = "gradients" if of_gradient else "values"
        if any(is_ignored(entry, check, place, ()) for entry in comparison.header.ignore):
            continue
        same_graph = _later_calls_of_its_graph(call, is_first, [one for one in compared if one[0] > number])
        if all((place, of_gradient, later) in blind for later in same_graph):
            yield found


def of_script(outcome: Outcome, comparison: Comparison, rerun: Rerun) -> Iterator[Difference]:
    """Reports the programs and the graphs that took part in no call that was compared."""
    answer, eager = comparison.other.answer, comparison.eager.answer
    assert answer.script is not None and eager.script is not None
    programs = {call.program for call in answer.calls if call.key in outcome.compared}
    for call in answer.calls:
        if (
            call.site
            and call.key not in outcome.compared
            and (call.new_graphs or call.program not in programs)
        ):
            why = (
                f"eager ends before it, with {eager.raised.name}"
                if eager.raised
                else "eager does not make it"
            )
            what = f"a call of {call.site.name} was not compared: {why}"
            found = unchecked(
                "unpaired", what, "Make the same calls with and without the compiler", call.site
            )
            yield found.with_detail(eager.raised.traceback if eager.raised else "")
    for missed in answer.script.missed:
        is_new = missed.key.rpartition(" ")[0] not in programs
        if is_new or not missed.obstacle:
            why = missed.obstacle or "a new graph, at another call each time"
            what = f"a call of {missed.site.name} was not compared: it runs {why}"
            yield unchecked("unrecorded", what, "Call it directly too", missed.site)
    if not (answer.raised or answer.script.refusals):
        yield from _uncalled(answer.script, eager.script, comparison, rerun)


def _uncalled(
    record: ScriptRecord, reference: ScriptRecord, comparison: Comparison, rerun: Rerun
) -> Iterator[Difference]:
    # A library may compile many functions that this script has no use for.
    if not any(one.is_module or not record.calls_made for one in reference.uncalled):
        return
    watched = rerun(eager_mode(), Variant(finds_bypasses=True)).answer.script or reference
    uncalled = {one.site for one in record.uncalled}
    bypassed = [one for one in watched.uncalled if one.bypass and one.site in uncalled]
    for one in bypassed:
        name = one.site.name
        if one.is_module and one.bypass != "forward":
            what = f"{name} is never called through its site: `{one.bypass}` runs the uncompiled module"
            mend = "Compile what that calls, as in `model.forward = torch.compile(model.forward)`"
        else:
            what, mend = f"{name} runs, but never through its site", "Call the result of torch.compile"
        yield unchecked("bypassed", what, mend, one.site)
    if not (
        bypassed
        or record.used_site
        or record.has_asserts
        or record.unobserved
        or comparison.header.min_graphs == 0
    ):
        what = "the script neither calls what it compiles nor asserts anything"
        yield unchecked(NOTHING_COMPILED, what, "Add the call", reference.uncalled[0].site)


def _later_calls_of_its_graph(
    first: Call, is_only_graph: bool, later: list[tuple[int, Call]]
) -> Iterator[int]:
    for number, call in later:
        if call.program == first.program:
            if call.new_graphs:
                return
            if not call.raised and (is_only_graph or form_of(call) == form_of(first)):
                yield number


def _all_nan(outcome: Outcome, comparison: Comparison) -> Iterator[Difference]:
    expect = comparison.header.expect
    blank = unchecked("NaN", "eager gives only NaN, which hides most faults", "Change the inputs")
    for number, call in enumerate(comparison.eager.answer.calls[: len(comparison.other.answer.calls)], 1):
        if call.key not in outcome.compared or expect.output is not UNSET or expect.outputs is not UNSET:
            continue
        outputs = [path for path, tensor in tensors_in(call.output) if tensor.is_all_nan]
        yield from (replace(blank, place=path, call=number) for path in outputs)
        gradients = dict(tensors_in(call.gradients or {}))
        is_blank = bool(gradients) and all(tensor.is_all_nan for tensor in gradients.values())
        if is_blank and not outputs and comparison.mode.recipe.differentiable:
            yield replace(blank, place=next(iter(gradients)), call=number, of_gradient=True)

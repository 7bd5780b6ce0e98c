"""New graph breaks and recompiles, changed results and costs, on results built by hand."""

import json

import pytest
from msgspec.structs import replace

from report_builders import Rendered, cell, failing, run
from torchcase_reports.formats.compiling import Cost, GraphEvent, GraphLog
from torchcase_reports.formats.results import Finding
from torchcase_reports.formats.sketch import CallSketch, Summary
from torchcase_reports.render.comment import render_comment
from torchcase_reports.render.headline import headline
from torchcase_reports.render.json_report import render_json
from torchcase_reports.settings.report import Unstable
from torchcase_reports.triage.decide import triage

ITEM = GraphEvent(
    "break", "Unsupported Tensor.item() call: why", "lib/a.py", 10, "forward", "n = x.sum().item()"
)
PRINT = GraphEvent(
    "break", "Failed to trace builtin operator: print", "lib/a.py", 20, "forward", "print('a')"
)
SIZE = GraphEvent(
    "recompile", "tensor 'x' size mismatch at index 0. expected 2, actual 3", "lib/a.py", 5, "f"
)
STEP = GraphEvent("recompile", "self.step == 0", "lib/a.py", 7, "f", "y = x * table[self.step]")
OUTPUT = Summary(
    place="output", form="float32[4]", marks=(0.5, -0.2, 0.1, 0.0), noise=4e-5, rms=1.0, mean=0.1
)
LARGER = replace(OUTPUT, marks=(0.5, -0.2, 0.1, 2.77259), rms=16.0, mean=1.6)


def compiled(*events, name="a", calls=None, budgets=None, programs=(), **fields):
    return cell(
        name, graphs=1, graph_log=GraphLog(events, calls or {"00": 2}, programs, budgets or {}), **fields
    )


def sketched(*outputs, name="a", torch="2.13.0", label="default", **fields):
    return cell(name, sketch=(CallSketch(outputs=outputs, **fields),), torch=torch, label=label)


def new_lines(decided):
    return [event.line for failure in decided.failures if failure.blocks for event in failure.new_events]


def kinds(decided):
    return [change.kind for change in decided.changes]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ITEM, replace(ITEM, line=99)),
        (ITEM, replace(ITEM, file="lib/b.py", function="_count")),
        (
            ITEM,
            replace(ITEM, file="lib/b.py", function="_count", statement="total = self.codes.sum().item()"),
        ),
        (ITEM, replace(ITEM, statement="return torch.sum(x.abs()).item() + 1")),
        (ITEM, replace(ITEM, function="_count", statement="return x.sum().item()")),
        (replace(ITEM, in_loop=True), ITEM),
        (ITEM, replace(ITEM, function="_count", reason="Tensor.item")),
        (
            SIZE,
            replace(SIZE, reason="tensor 'codes' size mismatch at index 1. expected 4, actual 5", line=50),
        ),
        (STEP, replace(STEP, reason="self.calls_made == 0", function="g")),
        (
            replace(STEP, reason="___check_obj_id(fn, <address>)"),
            replace(STEP, reason="Cache line invalidated because fn got deallocated"),
        ),
    ],
    ids=["line", "file", "names", "edit", "helper", "unrolled", "wording", "size", "counter", "collected"],
)
def test_what_has_moved_or_been_renamed_is_not_new(before, after):
    decided = triage(run(compiled(after)), run(compiled(before)))
    assert (decided.failures, decided.changes) == ((), ())


@pytest.mark.parametrize(
    ("before", "after", "lines", "notes"),
    [
        ([], [ITEM], ["lib/a.py:10"], []),
        ([ITEM], [replace(ITEM, line=30), ITEM], ["lib/a.py:10"], []),
        ([PRINT], [ITEM], ["lib/a.py:10"], ["improved"]),
        (
            [ITEM],
            [replace(ITEM, function="g", statement="if y.max().item() > 3:")],
            ["lib/a.py:10"],
            ["improved"],
        ),
        ([PRINT], [replace(PRINT, function="g", statement="print('b')")], ["lib/a.py:20"], ["improved"]),
        ([SIZE], [SIZE, STEP], ["lib/a.py:7"], []),
        ([SIZE], [STEP], ["lib/a.py:7"], ["improved"]),
        ([SIZE], [replace(SIZE, count=3)], ["lib/a.py:5"], []),
        ([SIZE], [ITEM, replace(SIZE, count=2)], ["lib/a.py:10"], []),
        ([ITEM], [replace(ITEM, count=3)], ["lib/a.py:10"], []),
        ([ITEM], [replace(ITEM, in_loop=True)], ["lib/a.py:10"], ["improved"]),
        ([PRINT, SIZE], [replace(SIZE, count=4)], ["lib/a.py:5"], ["improved"]),
        ([ITEM, STEP], [], [], ["improved", "improved"]),
    ],
    ids=[
        "first",
        "twin",
        "swap",
        "like swap",
        "print",
        "guard",
        "guard swap",
        "more",
        "split",
        "paths",
        "loop",
        "merged",
        "gone",
    ],
)
def test_what_is_new_blocks_with_its_line(before, after, lines, notes):
    decided = triage(run(compiled(*after)), run(compiled(*before)))
    assert (new_lines(decided), kinds(decided)) == (lines, notes)
    assert decided.status == ("blocked" if lines else "clear")


def test_one_cause_in_forty_tests_is_one_entry():
    head = [compiled(ITEM, *[PRINT][: n % 2], name=f"t{n}") for n in range(40)]
    decided = triage(run(*head), run(*(compiled(name=f"t{n}") for n in range(40)), commit="b" * 40))
    page = Rendered(render_comment(decided))
    assert headline(decided) == "❌ 40 New Failures"
    assert (page.text.count("at lib/a.py:10"), page.text.count("at lib/a.py:20")) == (1, 1)
    assert ITEM.statement in page.code
    (first, *_) = json.loads(render_json(decided))["failures"]
    assert [found["check"] for found in first["findings"]] == ["graphs"]
    assert first["rerun"].startswith(f"torchcase run --against {'b' * 12} cases/t0.py")


def test_the_trunks_failure_does_not_excuse_a_new_break():
    before = failing(graphs=1, graph_log=GraphLog())
    (failure,) = triage(run(replace(before, graph_log=GraphLog((ITEM,)))), run(before)).failures
    assert (failure.class_, [found.check for found in failure.findings]) == ("new", ["graphs"])


def test_an_unstable_test_does_not_block():
    decided = triage(run(compiled(ITEM)), run(compiled()), unstable=Unstable(tests=("cases/a.py",)))
    assert ([one.class_ for one in decided.failures], decided.status) == (["unstable"], "clear")


def test_a_budget_takes_the_baselines_place_and_is_shown():
    decided = triage(run(compiled(ITEM, STEP, budgets={"max_graph_breaks": 1})), run(compiled()))
    assert (new_lines(decided), kinds(decided)) == (["lib/a.py:7"], ["budgeted"])
    page = Rendered(render_comment(decided))
    assert page.sections["BUDGETS"] and "max_graph_breaks = 1" in page.text


def test_a_budget_that_is_only_raised_is_shown():
    before, after = (compiled(budgets={"max_recompiles": limit}) for limit in (1, 9))
    assert kinds(triage(run(after), run(before))) == ["budgeted"]
    assert kinds(triage(run(before), run(after))) == []


def test_a_further_call_explains_its_own_recompile_and_no_more():
    edited = {"00": 2, "7f": 1}
    decided = triage(run(compiled(SIZE, calls=edited)), run(compiled()))
    assert (decided.failures, kinds(decided)) == ((), ["after_edit"])
    assert new_lines(triage(run(compiled(replace(STEP, count=2), calls=edited)), run(compiled()))) == [
        "lib/a.py:7"
    ]


def test_a_further_call_may_reach_an_old_break_but_not_a_new_one():
    baseline = run(compiled(), compiled(ITEM, name="b"))
    decided = triage(run(compiled(ITEM, PRINT, calls={"00": 3}), compiled(ITEM, name="b")), baseline)
    assert (new_lines(decided), kinds(decided)) == (["lib/a.py:20"], ["after_edit"])


def test_a_test_may_go_on_to_call_something_else():
    events = replace(ITEM, met_in=("g",)), replace(PRINT, met_in=("f", "g"))
    decided = triage(
        run(compiled(*events, calls={"00": 3}, programs=("f", "g"))), run(compiled(programs=("f",)))
    )
    assert (new_lines(decided), kinds(decided)) == (["lib/a.py:20"], ["after_edit"])


def test_a_cell_over_its_budget_names_the_break_that_is_new():
    over = Finding("graphs", "max_graph_breaks is 1, but the calls made 2")
    before, after = (
        compiled(*events, budgets={"max_graph_breaks": 1}) for events in ([PRINT], [PRINT, ITEM])
    )
    assert new_lines(triage(run(replace(after, verdict="fail", findings=(over,))), run(before))) == [
        "lib/a.py:10"
    ]


def test_a_renamed_test_is_said_to_be_not_compared():
    assert kinds(triage(run(sketched(LARGER, name="b")), run(sketched(OUTPUT)))) == [
        "removed",
        "not_compared",
    ]


def test_a_fix_is_not_blamed_for_the_breaks_behind_the_old_exception():
    before = replace(compiled(), verdict="fail", findings=(Finding("raises", "it raised", call=1),))
    decided = triage(run(compiled(ITEM)), run(before))
    assert (decided.failures, kinds(decided)) == ((), ["fixed", "not_compared"])


def test_a_baseline_without_the_records_is_not_compared():
    head = replace(compiled(ITEM, cost=Cost(90, 9000, 900, 90)), sketch=sketched(OUTPUT).sketch)
    decided = triage(run(head), run(cell(graphs=1, graph_breaks=0)))
    assert (decided.failures, decided.changed_results, kinds(decided)) == ((), (), ["not_compared"] * 2)


@pytest.mark.parametrize(
    ("setting", "status", "line"),
    [("report", "clear", "⚠️ 1 Changed Result"), ("block", "blocked", "❌ 1 Changed Result")],
)
def test_a_changed_result_is_in_the_headline_and_blocks_if_asked(setting, status, line):
    decided = triage(run(sketched(LARGER)), run(sketched(OUTPUT)), changed_results=setting)
    assert (decided.status, headline(decided)) == (status, line)
    page = Rendered(render_comment(decided))
    assert page.sections == {"CHANGED RESULTS": True} and "16 times as large" in page.text
    (changed,) = json.loads(render_json(decided))["changed_results"]
    assert (changed["test"], changed["place"]) == ("cases/a.py::eager-cpu", "output")
    assert "rms 1," in changed["before"] and "rms 16," in changed["after"]


def test_a_helper_that_is_called_first_or_renamed_shifts_nothing():
    net, helper = CallSketch("Net", outputs=(OUTPUT,)), CallSketch("init", outputs=(LARGER,), inputs=LARGER)

    def compared(*calls):
        decided = triage(run(cell(sketch=calls)), run(cell(sketch=(net,))))
        return len(decided.changed_results), kinds(decided)

    assert compared(helper, net) == compared(helper, replace(net, name="Renamed")) == (0, [])
    assert compared(helper, replace(net, name="Renamed", outputs=(LARGER,))) == (1, [])
    assert compared(helper) == (0, ["not_compared"])


def test_a_break_in_a_dependency_is_blamed_on_the_projects_own_line():
    inside = replace(ITEM, file="einx/core.py", caller="lib/a.py:3")
    assert new_lines(triage(run(compiled(inside)), run(compiled()))) == ["lib/a.py:3"]


def test_what_the_baseline_did_not_run_is_not_compared_unless_it_is_new():
    head = replace(compiled(ITEM), sketch=sketched(OUTPUT).sketch)
    assert kinds(triage(run(head, cell("b")), run(cell("b")))) == []
    assert kinds(triage(run(replace(head, label="nightly"), head), run(head))) == ["not_compared"] * 2
    assert kinds(triage(run(replace(head, sketch=None)), run(head))) == ["not_compared"]


def test_any_cell_of_the_program_may_hold_the_sketch():
    decided = triage(run(replace(sketched(LARGER), mode="export.strict")), run(sketched(OUTPUT)))
    assert len(decided.changed_results) == 1


def test_results_are_compared_from_each_release_to_the_next():
    releases = {"2.13.0": LARGER, "2.3.0": OUTPUT, "2.6.0": OUTPUT}
    decided = triage(run(*(sketched(value, torch=name, label=name) for name, value in releases.items())))
    assert [(one.before.torch, one.after.torch) for one in decided.release_changes] == [("2.6.0", "2.13.0")]
    assert "between torch 2.6.0 and 2.13.0" in Rendered(render_comment(decided)).text


@pytest.mark.parametrize(
    ("cost", "grown"),
    [
        (Cost(3.9, 600, 22, 2), []),
        (Cost(9, 500, 20, 2), ["compile seconds"]),
        (Cost(2, 900, 40, 4), ["peak memory in MiB", "graph nodes", "kernels"]),
    ],
)
def test_real_growth_in_cost_is_listed_and_never_blocks(cost, grown):
    decided = triage(run(compiled(cost=cost)), run(compiled(cost=Cost(2, 500, 20, 2))))
    assert [change.detail.partition(":")[0] for change in decided.changes] == grown
    assert decided.status == "clear"

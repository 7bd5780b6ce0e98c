"""Headlines, what did not run, and what changed without failing."""

import pytest

from report_builders import WRONG, cell, failing, flaky, job, junit, results, run
from torchcase_reports.formats.junit import parse_junit
from torchcase_reports.formats.results import Environment, Finding, PlannedCell, Shard
from torchcase_reports.render.headline import headline
from torchcase_reports.triage.decide import triage

BASELINE = run(cell("a"), cell("b"), failing("old"))
PENDING = job(name="gpu", state="pending")
UNRELATED = (flaky("b"), failing("old"), job(failing("c"), name="unstable"))


def shard(index, total=2, plan="p", label="default", **fields):
    return results(cell(f"in{index}", label=label), shard=Shard(index, total, plan), **fields)


@pytest.mark.parametrize(
    ("head", "expected", "status"),
    [
        (run(cell(), cell("b", "known", WRONG), cell("c", "unsupported")), "✅ No Failures", "clear"),
        (run(cell(), PENDING), "⏳ No Failures, 1 Pending", "waiting"),
        (run(PENDING), "⏳ No Failures, 1 Pending", "waiting"),
        (
            run(failing(), job(*(failing(f"u{n}") for n in range(6)), name="unstable")),
            "❌ 1 New Failure, 6 Unrelated Failures",
            "blocked",
        ),
        (run(*UNRELATED), "✅ You can merge normally! (3 Unrelated Failures)", "clear"),
        (run(failing(), PENDING, *UNRELATED), "❌ 1 New Failure, 1 Pending, 3 Unrelated Failures", "blocked"),
        (run(failing("old"), PENDING), "⏳ 1 Pending, 1 Unrelated Failure", "waiting"),
        (run(failing(label="nightly")), "❌ 1 Unclassified Failure", "blocked"),
        (run(failing(), failing("b")), "❌ 2 New Failures", "blocked"),
        (run(cell(), job(name="gpu", state="cancelled")), "❌ 1 Cancelled Job", "blocked"),
        (run(job(name="cases", state="awaiting_approval")), "⚠️ 1 Awaiting Approval", "waiting"),
        (run(cell(), job(name="gpu", state="missing")), "❌ 1 Missing Job", "blocked"),
        (run(shard(1)), "❌ 1 Missing Shard", "blocked"),
        (run(shard(1), shard(1)), "❌ 1 Missing Shard", "blocked"),
        (run(shard(1), shard(2)), "✅ No Failures", "clear"),
        (run(shard(1), shard(2, plan="other")), "❌ 2 Missing Shards", "blocked"),
        (run(shard(1), shard(2), shard(1, label="nightly")), "❌ 1 Missing Shard", "blocked"),
        (run(shard(1), PENDING), "⏳ No Failures, 1 Pending", "waiting"),
        (
            run(job(shard(1), name="cases (1/2)"), job(name="cases (2/2)", state="cancelled")),
            "❌ 1 Cancelled Job",
            "blocked",
        ),
        (
            run(job(shard(1), name="cases (1/2)"), job(name="unstable", state="cancelled")),
            "❌ 1 Missing Shard, 1 Unrelated Failure",
            "blocked",
        ),
        (run(results(cell(), stopped="interrupted")), "❌ 1 Incomplete Run", "blocked"),
        (
            run(results(cell(), not_run=(PlannedCell("z.py", "eager", "cpu"),))),
            "❌ 1 Incomplete Run",
            "blocked",
        ),
        # test-infra 7722
        (run(), "❌ No Tests Ran", "blocked"),
        (run(results()), "❌ No Tests Ran", "blocked"),
        (run(job(name="lint")), "❌ No Tests Ran", "blocked"),
        (run(cell("a", "skipped"), cell("b", "unsupported")), "❌ No Tests Ran", "blocked"),
        (run(job(name="unstable", state="failed")), "❌ No Tests Ran, 1 Unrelated Failure", "blocked"),
        # Dr. CI puts a cross beside "You can merge normally!".
        (
            run(failing("old"), job(name="gpu", state="cancelled")),
            "❌ 1 Cancelled Job, 1 Unrelated Failure",
            "blocked",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_headline(head, expected, status):
    decided = triage(head, BASELINE)
    assert (headline(decided), decided.status) == (expected, status)


def test_a_missing_shard_is_named():
    environments = (Environment("default", "2.13.0"),)
    head = run(
        shard(1, 3, environments=environments), results(shard=Shard(3, 3, "p"), environments=environments)
    )
    assert [gap.reason for gap in triage(head).gaps] == ["shard 2 of 3 for default (torch 2.13.0)"]


def test_trunks_collection_error_does_not_excuse_running_nothing():
    error = '<testcase name="test_lib"><error message="collection failure">E  No x</error></testcase>'
    aborted = run(parse_junit(f'<testsuite name="pytest">{error}</testsuite>'.encode(), "junit.xml"))
    assert headline(triage(aborted, aborted)) == "❌ 1 Incomplete Run, 1 Unrelated Failure"


def test_counts():
    verdicts = ("pass", "known", "flaky", "fail", "fixed", "error", "skipped", "unsupported")
    head = run(
        *(cell(verdict, verdict) for verdict in verdicts), junit(t=None), job(name="lint", state="failed")
    )
    counts = triage(head).counts
    assert (counts.tests, counts.passed, counts.failed, counts.skipped) == (9, 4, 3, 2)


@pytest.mark.parametrize("order", [1, -1])
def test_a_cell_in_two_files_counts_once_by_its_worse_verdict(order):
    files = [results(failing(), cell("b", "unsupported")), results(cell(), cell("b"))][::order]
    assert [outcome.verdict for outcome in triage(run(*files)).outcomes] == ["fail", "pass"]


def changes(head, baseline):
    return [(change.kind, change.outcome.test.split("::")[0]) for change in triage(head, baseline).changes]


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (failing(), cell(), "fixed"),
        (cell("a", "known", WRONG), cell(), "fixed"),
        (cell(), cell("a", "known", WRONG), "marked_known"),
        (failing(), cell("a", "known", WRONG), "marked_known"),
        (cell("a", "known", WRONG), cell("a", "known", WRONG, Finding("dtype", "x")), "marked_known"),
        (failing(), cell("a", "skipped"), "skipped"),
        (cell(), cell("a", "unsupported"), "skipped"),
        (failing(), cell(ignored=("values",)), "ignored"),
        (cell(), cell(mode="eager"), "dropped"),
        (failing(), cell("b"), "removed"),
        (cell(), cell(), None),
        (cell("a", "known", WRONG), cell("a", "known", WRONG), None),
        (cell("a", "skipped"), cell("a", "skipped"), None),
        (cell(), cell("a", "skipped", no_reference=True), None),
    ],
)
def test_no_one_turns_a_run_green_unseen(before, after, kind):
    assert changes(run(after), run(before)) == ([(kind, "cases/a.py")] if kind else [])


def test_a_test_is_called_removed_only_when_it_is():
    baseline = run(cell(), cell("b"))
    assert changes(run(results(cell(), cases=("cases/a.py", "cases/b.py"))), baseline) == [
        ("dropped", "cases/b.py")
    ]
    assert changes(run(cell(), PENDING), baseline) == []
    assert changes(run(results(cell(), cases=("cases/a.py",)), PENDING), baseline) == [
        ("removed", "cases/b.py")
    ]
    assert changes(run(junit(t=None)), run(junit(t=None, u="boom"))) == [
        ("removed", "tests.test_lib.TestLib")
    ]

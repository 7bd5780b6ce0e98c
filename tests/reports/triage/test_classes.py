"""The six rules in their order, and the faults that Dr. CI's users have met."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from report_builders import SLOW, WRONG, cell, decision, failing, flaky, job, junit, results, run
from torchcase_reports.formats.junit import parse_junit
from torchcase_reports.formats.results import Attempt, Finding, KnownEntry, PlannedCell, Shard
from torchcase_reports.render.headline import headline
from torchcase_reports.settings.report import Unstable
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import UnstableIssue

OTHER = Finding("values", "output, call 1: eager 2.0, compiled 3.0", symptom="output", stage="inductor")
CRASH = Finding("crash", "killed by SIGSEGV")
ISSUE = "https://github.com/octo/lib/issues/12"


def uncollected(module, others=""):
    error = '<error message="collection failure">E   ImportError: no lib</error>'
    xml = f'<testsuite name="pytest"><testcase name="{module}">{error}</testcase>{others}</testsuite>'
    return parse_junit(xml.encode(), "junit.xml")


def test_a_pass_on_a_retry_is_flaky():
    assert decision(run(flaky()), run(cell())) == ("flaky", "passed_on_retry")
    assert decision(run(cell("a", "flaky"))) == ("flaky", "passed_on_retry")


@pytest.mark.parametrize("finding", [WRONG, CRASH, Finding("gradients", "weight: differs")])
def test_a_wrong_result_that_comes_and_goes_needs_evidence_from_trunk(finding):
    head = run(flaky("a", finding))
    assert decision(head, run(cell())) == ("new", "passes_on_baseline")
    assert decision(head) == ("unclassified", "no_baseline")
    assert decision(head, run(failing("a", finding))) == ("broken_trunk", "fails_on_baseline")
    assert decision(head, run(cell()), run(flaky("a", finding))) == ("flaky", "flaky_on_trunk")
    assert decision(head, run(cell()), run(flaky("a", SLOW)))[0] == "new"


def test_only_a_race_on_both_sides_may_give_other_numbers():
    trunk = run(flaky("a", OTHER))
    assert decision(run(flaky("a", WRONG)), trunk)[0] == "flaky"
    assert decision(run(failing("a", WRONG)), trunk)[0] == "new"


def test_a_wrong_result_in_an_earlier_attempt_is_not_hidden_by_trunks_timeout():
    head = failing("a", SLOW, attempts=(Attempt("fail", (WRONG,)), Attempt("fail", (SLOW,))))
    assert decision(run(head), run(failing("a", SLOW))) == ("new", "differs_on_baseline")


@pytest.mark.parametrize(
    ("name", "excused"),
    [("unstable", True), ("cases (nightly, unstable)", True), ("gpu-Unstable", True), ("unstablest", False)],
)
def test_a_job_named_unstable(name, excused):
    assert (decision(run(job(failing(), name=name)), run(cell()))[0] == "unstable") == excused


def test_a_label_stands_in_for_the_job():
    assert decision(run(failing(label="unstable"))) == ("unstable", "unstable_job_name")


@pytest.mark.parametrize(
    ("kind", "name", "excused"),
    [
        ("job", "CI / cases (2.6)", True),
        ("job", "cases", True),
        ("job", "cases (2.*)", True),
        ("job", "cases (2.9)", False),
        ("job", "case", False),
        ("job", "", False),
        ("test", "cases/a.py", True),
        ("test", "cases/a.py::compile.inductor-cpu", True),
        ("test", "cases/*::compile.*", True),
        ("test", "cases/a.py::eager-cpu", False),
        ("test", "cases/a", False),
        ("test", "cases", False),
    ],
)
def test_issues_and_settings_name_jobs_and_tests(kind, name, excused):
    head, baseline = run(job(failing(), name="CI / cases (2.6)")), run(cell())
    (by_issue,) = triage(head, baseline, issues=[UnstableIssue(kind, name, ISSUE)]).failures
    assert (by_issue.class_, by_issue.url) == (("unstable", ISSUE) if excused else ("new", ""))
    assert decision(head, baseline, unstable=Unstable(**{f"{kind}s": (name,)}))[0] == by_issue.class_


@pytest.mark.parametrize(
    ("name", "excused"),
    [
        ("tests.test_lib.TestLib::test_add[1-2]", True),
        ("tests/test_lib.py::TestLib::test_add[1-2]", True),
        ("tests/test_lib.py::TestLib::test_add", True),
        ("tests/test_lib.py", True),
        ("test_add (__main__.TestLib)", True),
        ("tests/test_lib.py::TestLib::test_ad", False),
        ("tests/test_lib.py::TestLib::test_add[1]", False),
        ("test_add (__main__.Lib)", False),
    ],
)
def test_the_spellings_of_a_junit_test(name, excused):
    head = run(junit(**{"test_add[1-2]": "boom"}))
    assert (decision(head, unstable=Unstable(tests=(name,)))[0] == "unstable") == excused


def test_the_first_rule_that_fits_wins():
    listed = Unstable(tests=("cases/a.py",))
    assert decision(run(flaky()), unstable=listed)[0] == "flaky"
    assert decision(run(failing()), run(failing()), unstable=listed)[0] == "unstable"
    assert decision(run(failing()), run(failing()), run(flaky("a", WRONG)))[0] == "broken_trunk"
    assert decision(run(failing()), None, run(flaky("a", WRONG)))[0] == "flaky"


def test_broken_trunk_links_its_evidence():
    baseline = run(job(failing(), url="https://ci.test/7"), commit="b" * 40)
    (failure,) = triage(run(failing()), baseline).failures
    assert (failure.class_, failure.url, failure.commit) == ("broken_trunk", "https://ci.test/7", "b" * 40)


def test_one_more_finding_than_trunk_is_new_and_one_fewer_is_not():
    both = cell("a", "fail", WRONG, Finding("dtype", "output: float32, float64"))
    assert decision(run(both), run(failing())) == ("new", "differs_on_baseline")
    assert decision(run(failing()), run(both))[0] == "broken_trunk"


def test_errors_and_fixed_bugs_compare_by_their_cause():
    def fixed(match):
        return run(cell("a", "fixed", unmatched_known=(KnownEntry("stdout", match),)))

    def error(reason):
        return run(cell("a", "error", reason=reason))

    assert decision(fixed("grad_fn"), fixed("grad_fn"))[0] == "broken_trunk"
    assert decision(fixed("grad_fn"), fixed("Parameter"))[0] == "new"
    assert decision(error("no module x"), error("no module x"))[0] == "broken_trunk"
    assert decision(error("no module x"), error("no module y"))[0] == "new"


def test_flaky_on_trunk_needs_one_commit_and_one_environment():
    head, baseline = run(failing()), run(cell())
    assert decision(head, baseline, run(job(cell()), job(failing()))) == ("flaky", "flaky_on_trunk")
    assert decision(head, baseline, run(cell()), run(failing()))[0] == "new"
    assert decision(head, baseline, run(job(cell(torch="2.6.0")), job(failing())))[0] == "new"
    assert decision(head, baseline, run(job(cell(), name="arm"), job(failing(), name="x86")))[0] == "new"
    assert decision(head, baseline, run(job(cell()), job(failing("a", OTHER))))[0] == "new"


def test_a_green_rerun_on_trunk_shows_flakiness():
    baseline = run(job(junit(t="boom"), name="unit"), job(junit(t=None), name="unit", attempt=2))
    assert decision(run(job(junit(t="boom"), name="unit")), baseline) == ("flaky", "flaky_on_trunk")


@pytest.mark.parametrize(
    ("baseline", "evidence"),
    [
        (None, "no_baseline"),
        (run(), "no_baseline"),
        (run(results()), "no_baseline_for_job"),
        (run(failing(label="nightly")), "no_baseline_for_job"),
        (run(failing(device="cuda")), "no_baseline_for_job"),
        (run(junit(t=None)), "no_baseline_for_job"),
        (run(job(name="cases", state="pending")), "no_baseline_for_job"),
        (run(cell("a", "unsupported")), "not_run_on_baseline"),
        (run(cell("a", "skipped", no_reference=True)), "not_run_on_baseline"),
        (run(cell("a", "error", broken_environment=True)), "not_run_on_baseline"),
        (run(cell(mode="eager")), "not_run_on_baseline"),
        (run(cell("a", "error", mode="eager"), cell("b")), "not_run_on_baseline"),
        (run(results(cell("b"), cases=("cases/a.py", "cases/b.py"))), "not_run_on_baseline"),
        (run(results(cell("b"), shard=Shard(1, 2))), "not_run_on_baseline"),
        (run(results(cell("b"), stopped="interrupted")), "not_run_on_baseline"),
        (
            run(results(cell("b"), not_run=(PlannedCell("cases/a.py", "compile.inductor", "cpu"),))),
            "not_run_on_baseline",
        ),
    ],
)
def test_the_change_is_not_blamed_when_the_baseline_had_not_run(baseline, evidence):
    """test-infra 8041"""
    assert decision(run(failing()), baseline) == ("unclassified", evidence)
    assert triage(run(failing()), baseline).status == "blocked"


@pytest.mark.parametrize(
    ("baseline", "expected"),
    [
        (run(job(junit(t="boom"), name="unit (3.11)")), "unclassified"),
        (run(cell()), "unclassified"),
        (run(uncollected("tests.other")), "unclassified"),
        (run(uncollected("tests.test_lib", '<testcase classname="x" name="y"/>')), "unclassified"),
        (run(uncollected("tests.other", '<testcase classname="x" name="y"/>')), "new"),
        (run(job(junit(u=None), name="unit (3.12)")), "new"),
        (run(junit(t="boom")), "broken_trunk"),
    ],
)
def test_a_junit_test_is_compared_within_its_job(baseline, expected):
    assert decision(run(job(junit(t="boom"), name="unit (3.12)")), baseline)[0] == expected


def test_one_baseline_failure_does_not_excuse_the_same_test_where_it_passed():
    decided = triage(run(junit(t="boom"), junit(t="boom")), run(junit(t="boom"), junit(t=None)))
    assert [failure.class_ for failure in decided.failures] == ["new", "broken_trunk"]


def test_namesakes_in_one_file_are_told_apart_by_their_order():
    red, green = '<testcase name="t"><failure message="boom"/></testcase>', '<testcase name="t"/>'
    first, second = (
        run(parse_junit(f"<testsuite>{tests}</testsuite>".encode(), "x"))
        for tests in (red + green, green + red)
    )
    assert decision(first, first)[0] == "broken_trunk"
    assert decision(second, first)[0] == "new"


@pytest.mark.parametrize(
    ("baseline", "evidence"),
    [
        (cell(), "passes_on_baseline"),
        (cell(torch="2.12.0"), "passes_on_baseline"),
        (failing("a", OTHER), "differs_on_baseline"),
        (cell("a", "known", WRONG), "known_on_baseline"),
        (cell("a", "skipped"), "skipped_on_baseline"),
        (failing("b"), "added"),
        (results(cell("b"), cases=("cases/b.py",), shard=Shard(1, 2)), "added"),
        (results(cell(mode="eager"), cell("b")), "added"),
    ],
)
def test_anything_else_is_new(baseline, evidence):
    assert decision(run(failing()), run(baseline)) == ("new", evidence)


def test_releases_under_one_label_are_compared_each_with_its_own():
    head = run(results(failing(torch="2.6.0")), results(failing()))
    decided = triage(head, run(results(failing(torch="2.6.0")), results(cell())))
    assert [(f.class_, f.outcome.torch) for f in decided.failures] == [
        ("new", "2.13.0"),
        ("broken_trunk", "2.6.0"),
    ]


@pytest.mark.parametrize("verdict", ["error", "unsupported"])
def test_a_broken_environment_is_never_excused(verdict):
    broken = cell("a", verdict, reason="no C++ compiler", broken_environment=True)
    trunk = run(job(broken), job(cell()))
    for baseline in (None, run(broken), run(cell())):
        decided = triage(
            run(job(broken, name="unstable")), baseline, [trunk], unstable=Unstable(tests=("*",))
        )
        assert [(f.blocks, f.evidence) for f in decided.failures] == [(True, "broken_environment")]


def test_a_cell_that_stops_compiling_is_new():
    baseline = run(cell(graphs=2))
    assert decision(run(cell(graphs=0)), baseline) == ("new", "lost_graphs")
    assert decision(run(flaky(graphs=0)), baseline) == ("new", "lost_graphs")
    assert not triage(run(cell(graphs=0, min_graphs=0)), baseline).failures
    assert not triage(run(cell(graphs=1)), baseline).failures
    assert not triage(run(cell(graphs=0)), run(cell(graphs=0))).failures


def test_a_failed_build_or_lint_is_never_excused_by_trunk():
    """test-infra 5063 and 4636, and a missing log excused as flaky"""
    lint = job(name="lint", state="failed", reason="Process completed with exit code 1.")
    came_and_went = run(lint, job(name="lint", attempt=2))
    assert decision(run(lint), came_and_went, came_and_went) == ("new", "passes_on_baseline")
    assert decision(run(lint), run(lint)) == ("unclassified", "no_symptom")
    assert decision(run(lint), run(cell())) == ("unclassified", "no_baseline_for_job")
    assert decision(run(lint), unstable=Unstable(jobs=("lint",)))[0] == "unstable"


@pytest.mark.parametrize(
    "message",
    [
        "exited with error code 1",
        "Process completed with exit code 2.",
        "subprocess.CalledProcessError: Command '['ruff']' returned non-zero exit status 1.",
    ],
)
def test_an_exit_code_alone_matches_nothing(message):
    """test-infra 5063 and 4636"""
    red = job(junit(lint=message), name="unit")
    came_and_went = run(red, job(junit(lint=None), name="unit", attempt=2))
    assert decision(run(red), came_and_went)[0] == "new"
    assert decision(run(red), run(red)) == ("unclassified", "no_symptom")


def test_a_job_that_failed_after_its_tests_passed_blocks():
    decided = triage(run(job(cell(), name="cases", state="failed")), run(job(cell(), name="cases")))
    assert headline(decided) == "❌ 1 New Failure"
    red = job(failing(), name="cases", state="failed")
    assert decision(run(red), run(red))[0] == "broken_trunk"


def test_a_reverted_change_is_not_excused_by_what_it_broke():
    """test-infra 4799"""
    assert decision(run(failing()), run(failing(), holds_change=True)) == ("new", "earlier_landing")
    assert decision(run(failing()), run(cell()), run(flaky("a", WRONG), holds_change=True))[0] == "new"


@pytest.mark.parametrize(
    "name", ["unit ({}/4)", "unit (cpu, {}, 4)", "unit-{}", "unit shard {}", "unit {} of 4"]
)
def test_a_test_that_moved_to_another_shard_is_still_broken_trunk(name):
    """test-infra 4328"""
    head = run(job(failing(), junit(t="boom"), name=name.format(1)))
    baseline = run(
        job(cell("b"), junit(u=None), name=name.format(1)),
        job(failing(), junit(t="boom"), name=name.format(2)),
    )
    assert [failure.class_ for failure in triage(head, baseline).failures] == ["broken_trunk"] * 2


@pytest.mark.parametrize(
    "first", [job(name="cases", state="pending"), job(failing(), name="cases", state="failed")]
)
def test_only_the_latest_attempt_of_a_job_counts(first):
    """test-infra 4598 and 5765"""
    second = job(cell(), name="cases", attempt=2)
    assert headline(triage(run(first, second))) == headline(triage(run(second, first))) == "✅ No Failures"


def test_files_of_a_named_job_show_which_is_the_latest():
    def at(hour, *cells, job="cases"):
        return results(*cells, job=job, started=f"2026-01-01T{hour:02}:00:00Z")

    assert triage(run(at(10, cell()), at(9, failing()))).status == "clear"
    assert triage(run(at(9, cell()), at(10, failing()))).status == "blocked"
    assert triage(run(at(9, failing()), at(10, cell("b")))).status == "blocked"
    assert triage(run(at(9, failing(), job=""), at(10, cell(), job=""))).status == "blocked"


findings = st.builds(Finding, st.sampled_from(["values", "raises", "timeout", "crash"]), st.text(max_size=8))
bystanders = st.lists(
    st.builds(
        lambda name, verdict, finding, label: cell(name, verdict, finding, label=label),
        st.sampled_from(["b", "c"]),
        st.sampled_from(["pass", "known", "fail", "fixed", "flaky", "skipped", "unsupported", "error"]),
        findings,
        st.sampled_from(["default", "nightly"]),
    ),
    max_size=4,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    attempts=st.lists(findings, min_size=1, max_size=3),
    verdict=st.sampled_from(["fail", "error", "fixed"]),
    beside=st.tuples(bystanders, bystanders, bystanders),
    failed_on_trunk=st.lists(st.booleans(), max_size=3),
    jobs=st.tuples(*[st.sampled_from(["", "cases (1/2)", "cases (2/2)", "gpu"])] * 2),
    torch=st.sampled_from(["2.6.0", "2.13.0"]),
)
def test_a_test_that_passed_and_now_always_fails_always_blocks(
    attempts, verdict, beside, failed_on_trunk, jobs, torch
):
    broken = cell("a", verdict, attempts[-1], attempts=tuple(Attempt(verdict, (one,)) for one in attempts))
    head = run(job(*beside[0], broken, name=jobs[0]))
    baseline = run(job(*beside[1], cell(torch=torch), name=jobs[1]))
    history = [run(*beside[2], broken if red else cell()) for red in failed_on_trunk]
    decided = triage(head, baseline, history, unstable=Unstable(jobs=("docs",), tests=("cases/b.py",)))
    assert [failure.class_ for failure in decided.failures if failure.outcome.cell is broken] == ["new"]
    assert decided.status == "blocked"
    assert headline(decided).startswith("❌")

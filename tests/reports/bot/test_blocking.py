"""Only what should block does, and nothing that should goes unseen."""

import pytest

from reports.bot.bot_driver import CELL, EXCUSED, GREEN, MERGING, NEW, PENDING, results
from reports.bot.github_world import CPU, named, zipped
from torchcase_reports.formats.results import Shard

IGNORING = f'[tool.torchcase.bot]\nignore_checks = ["codecov/*", "Mergify", "docs"]\n{MERGING}'
TRACE = "WRONG BEFORE A RERUN"


def lint(world, pull, conclusion="success", **options):
    return world.finish(world.start(pull, ["ruff"], "lint.yml", **options), None, "ruff", conclusion)


def test_ignored_checks_neither_block_nor_are_waited_for(bot, world, pull):
    sha = pull["head"]["sha"]
    world.add_check(sha, "codecov/patch", "failure")
    world.statuses.append({"_sha": sha, "context": "Mergify", "state": "pending"})
    world.finish(world.start(pull, ["build"], "docs.yml"), None, "build", "failure")
    run = bot.tested(pull)
    bot.on_run(run)
    assert world.check(pull) == "failure"
    bot.configure(IGNORING)
    bot.tell(pull, "wren", "merge")
    assert (world.headline(pull), bool(pull.get("merged_at"))) == (GREEN, True)
    assert "`codecov/patch`" in world.report(pull)


def test_the_cases_cannot_be_ignored(bot, world, pull):
    bot.configure('[tool.torchcase.bot]\nignore_checks = ["*"]')
    run = world.start(pull, [CPU, "cases (cuda)"])
    bot.on_run(world.finish(run, results()))
    assert world.headline(pull) == PENDING
    bot.on_run(world.finish(run, results("a"), "cases (cuda)"))
    assert world.check(pull) == "failure"


def test_a_merge_rule_that_names_an_ignored_check_still_needs_it(bot, world, pull):
    bot.configure(f'{IGNORING}rules = [{{ name = "all", checks = ["codecov/patch"] }}]')
    coverage = world.add_check(pull["head"]["sha"], "codecov/patch", None)
    bot.tested(pull)
    bot.tell(pull, "wren", "merge")
    coverage.update(status="completed", conclusion="failure")
    bot.on_schedule()
    assert "These are failing:\n\n- `codecov/patch`" in world.replies(pull)[-1]


@pytest.mark.parametrize(("ending", "merges"), [("success", True), ("failure", False)])
def test_a_job_with_continue_on_error_neither_blocks_nor_stops_a_waiting_merge(
    bot, world, pull, ending, merges
):
    """Such a job fails, and its run succeeds. Until the run ends, nothing tells it from another failure."""
    run = world.start(pull, ["nightly torch", "ruff"], "lint.yml")
    bot.tested(pull)
    bot.tell(pull, "wren", "merge")
    world.finish(run, None, "nightly torch", "failure")
    bot.on_schedule()
    assert len(world.replies(pull)) == 1
    bot.on_run(world.end(world.finish(run, job="ruff"), ending))
    assert (world.headline(pull) == EXCUSED, bool(pull.get("merged_at"))) == (merges, merges)


@pytest.mark.parametrize(
    ("ignored", "job_ends", "run_ends", "blocks"),
    [
        ("[]", "failure", "success", False),
        ('["nightly"]', "failure", "failure", False),
        ("[]", "failure", "failure", True),
        ("[]", "success", "success", True),
    ],
    ids=["continue-on-error", "ignored", "neither", "a step that hides its failure"],
)
def test_the_same_goes_for_a_job_with_junit_files_also_on_the_trunk(
    bot, world, pull, ignored, job_ends, run_ends, blocks
):
    bot.configure(
        f'[tool.torchcase.bot]\nworkflows = ["torchcase.yml", "lint.yml"]\nignore_checks = {ignored}'
    )
    bot.tested(pull)
    for target, error in ((None, "KeyError: 1"), (pull, "ValueError: 2")):
        run = world.start(target, ["nightly"], "lint.yml")
        xml = f'<testsuite><testcase name="t"><failure message="{error}"/></testcase></testsuite>'
        world.upload(run, "torchcase-nightly", zipped({"junit.xml": xml}))
        bot.on_run(world.end(world.finish(run, None, "nightly", job_ends), run_ends))
    assert (world.check(pull), bool(world.bot_issues())) == ("failure" if blocks else "success", blocks)


def test_a_failed_check_that_a_green_workflow_made_still_blocks(bot, world, pull):
    run = lint(world, pull)
    world.add_check(pull["head"]["sha"], "Test report", "failure", run["id"], "github-actions")
    bot.on_run(bot.tested(pull))
    assert world.check(pull) == "failure"


@pytest.mark.parametrize("outcome", [results("a"), None], ids=["a failing case", "no results"])
def test_continue_on_error_never_excuses_the_cases(bot, world, pull, outcome):
    run = world.finish(world.start(pull, [CPU, "cases (cuda)"]), results(passing=["c"]), "cases (cuda)")
    bot.on_run(world.end(world.finish(run, outcome, conclusion="failure"), "success"))
    assert world.headline(pull) == NEW


@pytest.mark.parametrize("marked_by", ["name", "setting", "issue"])
def test_an_unstable_job_is_not_waited_for(bot, world, pull, marked_by):
    job = "rocm (unstable)" if marked_by == "name" else "rocm"
    if marked_by == "setting":
        bot.configure(f'{MERGING}[tool.torchcase.unstable]\njobs = ["rocm"]')
    if marked_by == "issue":
        world.open_issue("UNSTABLE gpu / rocm")
    world.start(pull, [job], "gpu.yml")
    run = world.start(pull)
    bot.tell(pull, "wren", "merge")
    bot.on_run(world.finish(run, results()))
    assert (world.headline(pull), bool(pull.get("merged_at"))) == (GREEN, True)
    assert f"`gpu / {job}`" in world.report(pull)


def test_a_strangers_issue_does_not_end_the_wait(bot, world, pull):
    world.open_issue("UNSTABLE gpu / rocm", "stranger")
    world.start(pull, ["rocm"], "gpu.yml")
    bot.on_run(bot.tested(pull))
    assert world.headline(pull) == PENDING


def test_an_unstable_job_is_waited_for_while_nothing_else_has_run(bot, world, pull):
    bot.on_run(world.start(pull, ["cases (unstable)"]))
    assert world.headline(pull) == PENDING


def test_a_running_unstable_job_does_not_hide_a_missing_shard(bot, world, pull):
    world.start(pull, ["unstable"], "gpu.yml")
    bot.on_run(bot.tested(pull, results(shard=Shard(1, 2))))
    assert world.headline(pull) == "❌ 1 Missing Shard"


def test_unstable_failures_do_not_count_towards_the_limit(bot, world, pull):
    run = world.finish(world.start(pull, [CPU, "cases (unstable)"]), results())
    world.finish(run, results(*map(str, range(11))), "cases (unstable)")
    bot.tell(pull, "wren", "merge")
    assert pull["merged_at"]


@pytest.mark.parametrize("event", ["pull_request", "push"])
def test_a_twin_that_is_slow_to_stop_does_not_hide_the_finished_run(bot, world, pull, event):
    bot.tested(pull)
    survivor = world.start(pull, ["ruff"], "lint.yml")
    twin = world.start(pull, ["ruff"], "lint.yml", event)
    world.finish(survivor, job="ruff")
    bot.on_run(world.finish(twin, None, "ruff", "cancelled"))
    assert world.headline(pull) == GREEN


def test_a_run_that_was_cancelled_much_later_has_no_twin(bot, world, pull):
    bot.tested(pull)
    slow = world.start(pull, ["ruff"], "lint.yml")
    lint(world, pull, event="push")
    world.wait(minutes=30)
    bot.on_run(world.finish(slow, None, "ruff", "cancelled"))
    assert world.headline(pull) == "❌ 1 Cancelled Job"


@pytest.mark.parametrize(
    ("label", "failing", "headline"),
    [
        ("safe to test", (), GREEN),
        ("safe to test", ("a",), NEW),
        ("ciflow/slow", (), "⚠️ 1 Awaiting Approval"),
        ("ciflow/slow", ("a",), f"{NEW}, 1 Awaiting Approval"),
    ],
)
def test_a_labels_run_that_awaits_approval_hides_nothing(bot, world, pull, label, failing, headline):
    bot.tested(pull, results(*failing))
    pull["labels"] = named([label])
    bot.on_run(world.end(world.start(pull, jobs=()), "action_required"))
    assert world.headline(pull) == headline


@pytest.mark.parametrize("noticed_by", ["the schedule", "a push workflow"])
def test_a_conflict_is_named_as_the_reason_that_nothing_ran(bot, world, pull, noticed_by):
    pull["mergeable"] = False
    if noticed_by == "the schedule":
        bot.on_schedule()
    else:
        bot.on_run(lint(world, pull, event="push"))
    assert (world.headline(pull), world.check(pull)) == ("❌ Merge Conflict", "failure")
    pull["mergeable"] = True
    world.push(pull)
    bot.on_run(bot.tested(pull))
    assert world.headline(pull) == GREEN


def test_a_failed_codeql_job_is_seen(bot, world, pull):
    """CodeQL's default setup has no workflow file, and runs on the pull request's ref."""
    run = world.start(pull, ["Analyze (python)"], event="dynamic")
    run.update(name="PR #1", path="dynamic/github-code-scanning/codeql", head_branch="refs/pull/1/head")
    bot.tested(pull)
    bot.on_run(world.finish(run, None, "Analyze (python)", "failure"))
    assert world.check(pull) == "failure"
    assert "codeql / Analyze (python)" in world.report(pull)


@pytest.mark.parametrize("seen_red", [True, False])
def test_a_wrong_result_that_a_rerun_turned_green_leaves_a_trace(bot, world, pull, seen_red):
    run = bot.tested(pull, results("a", message="output: --> @maya\n}"))
    if seen_red:
        bot.on_run(run)
        assert TRACE not in world.report(pull)
        # Running every job again deletes the earlier artifacts.
        world.artifacts.pop()
    world.restart(run)
    bot.on_run(world.finish(run, results()))
    bot.on_run(run)
    marker, _, body = world.report(pull).partition("\n")
    assert (world.check(pull), marker.count("-->"), "@" in marker) == ("success", 1, False)
    assert TRACE in body and f"`{CELL}`" in body and "`values: output: --> @maya }`" in body
    world.push(pull)
    bot.on_run(bot.tested(pull))
    assert TRACE not in world.report(pull)


def test_a_run_for_another_pull_request_of_the_same_branch_does_not_count(bot, world, pull):
    bot.on_run(bot.tested(pull, results("a")))
    world.move("release", world.branches["main"])
    backport = world.open_pull(base="release")
    backport["head"] = pull["head"]
    bot.on_run(bot.tested(backport))
    bot.tell(pull, "wren", "merge")
    assert (world.headline(pull), pull["state"], world.headline(backport)) == (NEW, "open", GREEN)


def test_a_run_name_that_quotes_the_title_makes_no_job_unstable(bot, world, pull):
    lint = world.start(pull, ["build"], "lint.yml")
    lint.update(name="Fix an unstable softmax", display_title="Fix an unstable softmax")
    world.finish(lint, job="build", conclusion="failure")
    bot.on_run(bot.tested(pull))
    assert world.check(pull) == "failure" and "`lint / build`" in world.report(pull)


@pytest.mark.parametrize(("again", "check"), [("skipped", "failure"), ("success", "success")])
def test_a_failed_job_blocks_until_a_later_run_passes_it(bot, world, pull, again, check):
    for conclusion in ("failure", again):
        lint = world.start(pull, ["test", "changelog", "docs"], "lint.yml")
        for job, end in (("test", conclusion), ("changelog", "success"), ("docs", "skipped")):
            world.finish(lint, job=job, conclusion=end)
    bot.on_run(bot.tested(pull))
    assert world.check(pull) == check
    bot.tell(pull, "wren", "rerun")
    assert any(run["run_attempt"] == 2 for run in world.runs.values()) == (check == "failure")


def test_a_job_does_not_hide_its_failed_namesake(bot, world, pull):
    bot.configure('[tool.torchcase.bot]\nignore_checks = ["lint / links"]')
    lint = world.start(pull, ["test", "twin", "links"], "lint.yml")
    lint["_jobs"]["twin"]["name"] = "test"
    for job, conclusion in (("test", "failure"), ("twin", "success"), ("links", "failure")):
        world.finish(lint, job=job, conclusion=conclusion)
    bot.on_run(bot.tested(pull))
    assert world.check(pull) == "failure"


@pytest.mark.parametrize(
    ("ran", "headline"), [(("default",), "❌ 1 Missing Job"), (("default", "slow"), GREEN)]
)
def test_a_label_that_started_no_run_is_not_green(bot, world, pull, ran, headline):
    bot.configure('[tool.torchcase.ciflow.slow]\ntags = ["slow"]')
    run = bot.tested(pull, results(flows=ran))
    pull["labels"].append({"name": "ciflow/slow"})
    bot.on_run(run)
    assert world.headline(pull) == headline

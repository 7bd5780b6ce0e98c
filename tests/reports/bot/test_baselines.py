"""Finding a baseline wherever the base commit was tested, and starting one where it was not."""

import pytest

from reports.bot.bot_driver import AWAITING, EXCUSED, GREEN, MERGING, NEW, UNCLASSIFIED, results
from reports.bot.github_server import Fault
from reports.bot.github_world import CPU, zipped
from torchcase_reports.bot.collect.artifacts import artifact_name


def fail(bot, pull, **fields):
    run = bot.tested(pull, results("a", **fields))
    bot.on_run(run)
    return run


def test_a_release_branch_uses_the_run_of_the_commit_that_it_was_cut_from(bot, world):
    bot.tested(None, results("a"))
    world.branches["release/2.0"] = world.branches["main"]
    world.land("Move on")
    pull = world.open_pull(base="release/2.0")
    fail(bot, pull)
    assert (world.headline(pull), world.dispatched()) == (EXCUSED, [])


def test_a_stacked_pull_request_uses_its_parents_run(bot, world):
    parent = world.open_pull()
    bot.tested(parent, results("a"))
    pull = world.open_pull(base=parent["head"]["ref"])
    fail(bot, pull)
    assert (world.headline(pull), world.dispatched()) == (EXCUSED, [])


def test_but_not_if_that_run_had_newer_trunk_commits_merged_in(bot, world):
    parent = world.open_pull()
    world.land("Break a")
    bot.tested(parent, results("a"))
    pull = world.open_pull(base=parent["head"]["ref"])
    fail(bot, pull)
    (baseline,) = world.dispatched()
    assert (world.headline(pull), baseline["head_branch"]) == (AWAITING, parent["head"]["ref"])
    bot.on_run(world.finish(baseline, results()))
    assert world.headline(pull) == NEW


@pytest.mark.parametrize("moves_on", [False, True], ids=["the tip", "an earlier commit"])
@pytest.mark.parametrize(("on_base", "headline"), [(("a",), EXCUSED), ((), NEW)])
def test_a_merge_waits_while_a_skipped_commit_gets_its_run(bot, world, moves_on, on_base, headline):
    bot.configure(MERGING)
    skipped = world.land("Tidy up [skip ci]")
    pull = world.open_pull("ann", fork=True)
    world.approve(pull)
    run = world.start(pull)
    bot.tell(pull, "maya", "merge")
    if moves_on:
        world.land("Move on")
    bot.on_run(world.finish(run, results("a")))
    bot.on_schedule()
    (baseline,) = world.dispatched()
    assert baseline.get("_commit", baseline["head_sha"]) == skipped
    assert (world.headline(pull), world.check(pull)) == (AWAITING, "in_progress")
    assert baseline["html_url"] in world.report(pull)
    assert len(world.replies(pull)) == 1

    # A run that the bot started sends no event.
    world.finish(baseline, results(*on_base))
    bot.on_schedule()
    assert (world.headline(pull), bool(pull.get("merged_at"))) == (headline, headline == EXCUSED)


def test_the_run_of_an_earlier_commit_is_not_the_tips(bot, world):
    run = bot.tested(world.open_pull(), results("a"))
    world.land("Fix a")
    bot.tested()
    bot.on_run(run)
    bot.on_run(world.finish(*world.dispatched(), results("a")))
    assert world.bot_issues() == []
    pull = world.open_pull()
    fail(bot, pull)
    assert world.headline(pull) == NEW


def test_a_commit_that_is_not_on_the_base_branch_is_never_run(bot, world):
    pull = world.open_pull("mallory", fork=True)
    fail(bot, pull, base_commit=pull["head"]["sha"])
    assert (world.headline(pull), world.dispatched()) == (UNCLASSIFIED, [])


def test_nor_one_that_reached_it_only_inside_a_merged_pull_request(bot, world):
    merged = world.open_pull("ann", fork=True)
    unreviewed = merged["head"]["sha"]
    world.move("main", world.push(merged))
    pull = world.open_pull("ann", fork=True)
    fail(bot, pull, base_commit=unreviewed)
    assert (world.headline(pull), world.dispatched()) == (UNCLASSIFIED, [])


def test_a_green_pull_request_neither_starts_nor_awaits_one(bot, world):
    pull = world.open_pull()
    bot.on_run(bot.tested(pull))
    assert (world.headline(pull), world.dispatched()) == (GREEN, [])


def test_a_failure_that_no_baseline_could_excuse_blocks_at_once(bot, world):
    pull = world.open_pull()
    world.finish(world.start(pull, ["ruff"], "lint.yml"), job="ruff", conclusion="failure")
    fail(bot, pull)
    assert world.headline(pull) == f"{UNCLASSIFIED}, 1 Awaiting Baseline"


@pytest.mark.parametrize("ending", ["cancelled", "failure"])
def test_a_started_baseline_that_leaves_no_results_blocks_and_is_not_started_again(bot, world, ending):
    world.finish(world.start(), conclusion="cancelled")
    pull = world.open_pull()
    fail(bot, pull)
    world.finish(*world.dispatched(), conclusion=ending)
    bot.on_schedule()
    assert (world.headline(pull), len(world.dispatched())) == (UNCLASSIFIED, 1)


def test_an_expired_baseline_is_replaced(bot, world):
    bot.tested(None, results("a"))
    world.artifacts[-1]["expired"] = True
    pull = world.open_pull()
    fail(bot, pull)
    assert world.headline(pull) == AWAITING
    bot.on_run(world.finish(*world.dispatched(), results("a")))
    assert world.headline(pull) == EXCUSED


@pytest.mark.parametrize(("moves_on", "headline"), [(False, AWAITING), (True, UNCLASSIFIED)])
def test_a_workflow_without_the_commit_input_can_be_started_only_on_the_tip(bot, world, moves_on, headline):
    world.inputs.clear()
    pull = world.open_pull()
    run = bot.tested(pull, results("a"))
    if moves_on:
        world.land("Move on")
    bot.on_run(run)
    assert world.headline(pull) == headline
    assert ("Unexpected inputs" in bot.output) == moves_on


def test_a_lost_reply_starts_one_baseline(bot, github, world):
    lost = Fault(None, lands=True)
    github.interfere = lambda call: lost if call.operation == "actions_create_workflow_dispatch" else None
    fail(bot, world.open_pull())
    assert len(world.dispatched()) == 1


def test_only_the_workflow_that_failed_is_started(bot, world):
    bot.configure('[tool.torchcase.bot]\nworkflows = ["torchcase.yml", "lint.yml"]')
    pull = world.open_pull()
    bot.tested(pull)
    run = world.start(pull, ["unit"], "lint.yml")
    xml = '<testsuite><testcase name="t"><failure message="KeyError: 1"/></testcase></testsuite>'
    world.upload(run, "torchcase-unit", zipped({"junit.xml": xml}))
    bot.on_run(world.finish(run, job="unit", conclusion="failure"))
    assert (world.headline(pull), [run["name"] for run in world.dispatched()]) == (AWAITING, ["lint"])


def test_a_former_base_excuses_nothing(bot, world):
    bot.tested()
    world.move("feature", world.branches["main"])
    world.land("Break a", branch="feature")
    world.finish(world.start(branch="feature", event="workflow_dispatch"), results("a"))
    pull = world.open_pull(base="feature")
    bot.on_run(bot.tested(pull, results("a")))
    assert world.headline(pull) == EXCUSED
    pull["base"].update(ref="main", sha=world.branches["main"])
    bot.tell(pull, "wren", "refresh")
    assert world.headline(pull) == UNCLASSIFIED


def test_a_nightly_that_lost_a_job_does_not_hide_the_baseline(bot, world):
    old = "cases (torch 2.6.0, cpu)"
    push, nightly = (world.start(jobs=[CPU, old], event=event) for event in ("push", "workflow_dispatch"))
    world.finish(push, results("a"))
    world.finish(nightly, conclusion="failure", failed_steps=["Install"])
    for run in (push, nightly):
        world.finish(run, results(label="2.6.0"), old)
    pull = world.open_pull()
    bot.on_run(bot.tested(pull, results("a")))
    assert world.headline(pull) == EXCUSED


def test_a_merge_waits_for_the_cases_to_name_the_baseline_of_junit_results(bot, world, pull):
    bot.configure(f'{MERGING}[tool.torchcase.bot]\nworkflows = ["torchcase.yml", "unit.yml"]')
    world.workflows.add("unit.yml")
    xml = '<testsuite><testcase name="test_x"><failure message="ValueError: boom"/></testcase></testsuite>'
    cases = world.start(pull)
    bot.tell(pull, "wren", "merge")
    for target in (None, pull):
        unit = world.start(target, ["unit"], "unit.yml")
        world.upload(unit, "torchcase-unit", zipped({"unit.xml": xml}))
        bot.on_run(world.finish(unit, job="unit", conclusion="failure"))
    assert world.check(pull) == "in_progress"
    bot.on_run(world.finish(cases, results()))
    assert pull["merged_at"]


def unit_tests(bot, pull, fails, job="unit"):
    """A finished run of a workflow that leaves JUnit files."""
    bot.configure('[tool.torchcase.bot]\nworkflows = ["torchcase.yml", "lint.yml"]')
    run = bot.world.start(pull, [job], "lint.yml")
    failure = '<failure message="KeyError: 1"/>' if fails else ""
    xml = f'<testsuite><testcase name="t">{failure}</testcase></testsuite>'
    bot.world.upload(run, artifact_name(job), zipped({"junit.xml": xml}))
    return bot.world.finish(run, job=job, conclusion="failure" if fails else "success")


@pytest.mark.parametrize(("failed_before", "headline"), [(True, EXCUSED), (False, NEW)])
def test_a_junit_job_keeps_its_baseline_when_a_label_runs_the_cases_on_a_newer_trunk(
    bot, world, failed_before, headline
):
    bot.tested()
    unit_tests(bot, None, failed_before)
    pull = world.open_pull()
    bot.tested(pull)
    unit_tests(bot, pull, fails=True)
    world.land("Move on")
    bot.tested()
    unit_tests(bot, None, not failed_before)
    bot.on_run(bot.tested(pull))
    assert world.headline(pull) == headline


def test_a_junit_job_that_a_label_ran_on_a_newer_trunk_gets_that_baseline(bot, world):
    bot.tested()
    unit_tests(bot, None, fails=True)
    pull = world.open_pull()
    bot.tested(pull)
    mended = world.land("Mend the test [skip ci]")
    bot.on_run(unit_tests(bot, pull, fails=True))
    assert (world.headline(pull), [run["head_sha"] for run in world.dispatched()]) == (AWAITING, [mended])


def test_a_junit_job_keeps_its_baseline_when_a_label_gives_it_more_shards(bot, world):
    bot.tested()
    unit_tests(bot, None, fails=True, job="unit (cpu, 1, 2)")
    pull = world.open_pull()
    bot.tested(pull)
    bot.on_run(unit_tests(bot, pull, fails=True, job="unit (cpu, 3, 4)"))
    assert world.headline(pull) == EXCUSED

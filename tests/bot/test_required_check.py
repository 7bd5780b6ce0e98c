"""The required check `torchcase`, on pull requests and in merge queues."""

import pytest

from bot.bot_driver import CELL, GREEN, MERGING, NEW, results
from bot.github_server import Fault


@pytest.fixture
def pull(bot, world):
    bot.tested()
    return world.open_pull()


def unrelated_label(world, pull):
    return world.end(world.start(pull, jobs=()), "skipped")


@pytest.mark.parametrize("released", [False, True], ids=["status", "check run"])
def test_it_follows_a_pull_request_from_red_to_merged(bot, world, pull, released):
    bot.configure(MERGING)
    if released:
        world.use_released_workflows()
    run = world.start(pull)
    seen = []
    for outcome in (results("a"), results()):
        bot.on_run(run)
        seen.append(world.check(pull))
        bot.on_run(world.finish(run, outcome))
        seen.append((world.check(pull), world.headline(pull)))
        if run["conclusion"] == "failure":
            world.restart(run)
    assert seen == ["in_progress", ("failure", NEW), "in_progress", ("success", GREEN)]
    assert ("statuses: write" in bot.output) == released
    world.review(pull, "maya")
    bot.tell(pull, "wren", "merge")
    assert pull["merged_at"]


def test_a_label_does_not_strand_it(bot, world, pull):
    bot.on_run(bot.tested(pull))
    bot.on_run(unrelated_label(world, pull))
    assert world.check(pull) == "success"


def test_a_check_run_from_before_an_upgrade_is_kept_in_step_while_the_token_may(bot, world, pull):
    world.use_released_workflows()
    run = world.start(pull)
    bot.on_run(run)
    world.permissions |= {"statuses": "write", "checks": "read"}
    bot.on_run(world.finish(run, results()))
    assert (world.headline(pull), world.check(pull)) == (GREEN, "in_progress")
    assert "Push a commit" in bot.output
    world.permissions["checks"] = "write"
    bot.on_run(run)
    assert world.check(pull) == "success"


def test_a_real_job_of_the_same_name_still_counts(bot, world, pull):
    bot.tested(pull)
    bot.on_run(world.finish(world.start(pull, ["torchcase"], "lint.yml"), None, "torchcase", "failure"))
    assert world.check(pull) == "failure"


def test_a_headline_too_long_for_a_status_is_cut(bot, world, pull):
    run = world.start(pull, ["cases (a)", "cases (b)", "cases (c)", "cases (d)", "cases (e)", "unstable"])
    world.finish(run, results("a", stopped="Ctrl-C"), "cases (a)")
    world.finish(run, results("z", label="other"), "cases (b)")
    world.finish(run, job="cases (c)", conclusion="cancelled")
    world.finish(run, job="cases (d)")
    world.finish(run, job="unstable", conclusion="failure")
    world.end(world.start(pull, (), "lint.yml"), "action_required")
    bot.on_run(run)
    assert len(world.headline(pull)) > 140
    assert world.check(pull) == "failure"


def in_queue(world, pull, behind=None):
    return world.start(event="merge_group", branch=world.enqueue(pull, behind))


@pytest.mark.parametrize(("failing", "state"), [((), "success"), (("a",), "success"), (("b",), "failure")])
def test_a_merge_group_gets_it_and_the_pull_request_no_comment(bot, world, failing, state):
    bot.tested(None, results("a"))
    pull = world.open_pull("ann", fork=True)
    run = in_queue(world, pull)
    bot.on_run(run)
    assert world.required_check(run["head_sha"]) == "in_progress"
    bot.on_run(world.finish(run, results(*failing)))
    assert (world.required_check(run["head_sha"]), world.check(pull)) == (state, "expected")
    assert not world.comments


def test_a_failure_ahead_in_the_queue_is_no_excuse(bot, world, pull):
    """A queue can merge a whole group on the strength of its last entry."""
    first = world.finish(in_queue(world, pull), results("a"))
    second = in_queue(world, world.open_pull(), behind=first["head_branch"])
    bot.on_run(world.finish(second, results("a", base_commit=first["head_sha"])))
    assert world.required_check(second["head_sha"]) == "failure"


def test_in_the_queue_too_an_issue_that_the_change_claims_to_fix_excuses_nothing(bot, world, pull):
    pull["body"] = f"Fixes #{world.open_issue(f'DISABLED {CELL}')['number']}"
    run = world.finish(in_queue(world, pull), results("a"))
    bot.on_run(run)
    assert world.required_check(run["head_sha"]) == "failure"


def test_a_merge_group_waits_for_its_baseline(bot, world, pull):
    world.land("Break a [skip ci]")
    run = world.finish(in_queue(world, pull), results("a"))
    bot.on_run(run)
    assert world.required_check(run["head_sha"]) == "in_progress"
    world.finish(*world.dispatched(), results("a"))
    bot.on_schedule()
    assert world.required_check(run["head_sha"]) == "success"


def test_a_refused_status_fails_the_queues_job(bot, github, world, pull):
    github.interfere = lambda call: Fault(422) if call.verb == "POST" else None
    bot.on_run(in_queue(world, pull), exits=4)
    assert "statuses" in bot.output

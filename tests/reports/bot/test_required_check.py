"""The required check `torchcase`, on pull requests and in merge queues."""

import pytest

from reports.bot.bot_driver import CELL, GREEN, MERGING, NEW, results
from reports.bot.github_server import Fault
from reports.bot.github_world import user


@pytest.fixture
def pull(bot, world):
    bot.tested()
    return world.open_pull()


def unrelated_label(world, pull):
    return world.end(world.start(pull, jobs=()), "skipped")


def test_it_follows_a_pull_request_from_red_to_merged(bot, world, pull):
    bot.configure(MERGING)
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
    world.review(pull, "maya")
    bot.tell(pull, "wren", "merge")
    assert pull["merged_at"]


def test_a_label_does_not_strand_it(bot, world, pull):
    bot.on_run(bot.tested(pull))
    bot.on_run(unrelated_label(world, pull))
    assert world.check(pull) == "success"


def test_without_the_permission_the_job_fails_and_names_it_after_it_has_commented(bot, world, pull):
    world.permissions["statuses"] = "read"
    bot.on_run(bot.tested(pull), exits=4)
    assert (world.headline(pull), world.check(pull)) == (GREEN, "expected")
    assert "statuses: write" in bot.output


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


def at_commit(world, sha, pull=None):
    """A stranger's pull request at that commit."""
    pull = pull or world.open_pull("mallory", fork=True)
    world.force_push(pull, sha)
    return pull


@pytest.mark.parametrize("is_older", [False, True], ids=["opened later", "pushed to later"])
@pytest.mark.parametrize(("failing", "state"), [((), "success"), (("a",), "failure")])
def test_a_second_pull_request_at_the_commit_neither_resets_nor_sets_it(bot, world, failing, state, is_older):
    bot.tested()
    older = world.open_pull("mallory", fork=True) if is_older else None
    first = world.open_pull("ann", fork=True)
    bot.on_run(bot.tested(first, results(*failing)))
    second = at_commit(world, first["head"]["sha"], older)
    # A comment moves this too.
    first["updated_at"] = world.now()
    run = world.start(second)
    bot.on_run(run)
    assert world.check(first) == state
    bot.on_run(world.finish(run, results() if failing else results("a")))
    assert (world.check(first), world.headline(second)) == (state, GREEN if failing else NEW)
    assert f"belongs to #{first['number']}" in world.report(second)
    second["state"] = "closed"
    bot.tell(second, "mallory", "refresh")
    assert world.check(first) == state


def test_nor_does_one_from_the_same_branch_that_ran_sooner(bot, world, pull):
    second = from_the_branch_of(world, pull)
    sooner = bot.tested(second)
    world.start(pull)
    bot.on_run(sooner)
    assert world.check(pull) == "in_progress"


def from_the_branch_of(world, pull):
    """A stranger's pull request from the same branch, into another base."""
    world.move("release", world.branches["main"])
    second = world.open_pull("mallory", base="release")
    second["head"] = pull["head"]
    return second


def linted(world, pull, conclusion):
    return world.finish(world.start(pull, ["ruff"], "lint.yml"), job="ruff", conclusion=conclusion)


@pytest.mark.parametrize(
    ("own", "other", "state"), [("success", "failure", "open"), ("failure", "success", "closed")]
)
def test_nor_do_its_other_workflows_replace_the_first_ones(bot, world, pull, own, other, state):
    bot.tested(pull)
    linted(world, pull, own)
    second = from_the_branch_of(world, pull)
    bot.tested(second)
    second["state"] = state
    bot.on_run(linted(world, second, other))
    assert world.check(pull) == own


@pytest.mark.parametrize(("own", "state"), [("failure", "failure"), (None, "in_progress")])
def test_where_one_push_starts_the_runs_of_both_neither_hides_the_other(bot, world, pull, own, state):
    second = from_the_branch_of(world, pull)
    linted(world, pull, own) if own else world.start(pull, ["ruff"], "lint.yml")
    runs = [bot.tested(pull), bot.tested(second), linted(world, second, "success")]
    for run in runs:
        run["actor"] = pull["user"]
    bot.on_run(runs[-1])
    assert world.check(pull) == state


@pytest.mark.parametrize(("fork", "is_older"), [("ann", True), ("ann", False), ("anns-lab", False)])
def test_of_two_from_one_forks_branch_it_stays_with_the_owners_or_the_older(bot, world, fork, is_older):
    bot.tested()
    first = world.open_pull(fork, fork=True)
    second = from_the_branch_of(world, first)
    own, other = (second, first) if is_older else (first, second)
    own["user"], other["user"] = user("ann"), user("mallory")
    world.push(own)
    other["updated_at"] = world.now()
    sooner = bot.tested(other)
    own["updated_at"] = world.now()
    bot.tested(own, results("a"))
    bot.on_run(sooner)
    assert world.check(own) == "failure"
    assert f"belongs to #{own['number']}" in world.report(other)


def test_a_stranger_who_is_quicker_does_not_take_it_from_the_repositorys_own_branch(bot, world):
    bot.tested()
    first = world.open_pull("mallory", fork=True)
    bot.on_run(bot.tested(first))
    own = at_commit(world, first["head"]["sha"], world.open_pull())
    bot.on_run(bot.tested(own, results("a")))
    bot.tell(first, "mallory", "refresh")
    assert world.check(own) == "failure"


def test_it_passes_to_the_second_pull_request_when_the_first_is_closed(bot, world, pull):
    bot.on_run(bot.tested(pull))
    second = at_commit(world, pull["head"]["sha"])
    bot.on_run(bot.tested(second, results("a")))
    pull["state"] = "closed"
    bot.on_schedule()
    assert world.check(second) == "failure"


def test_a_pull_request_at_a_merge_groups_commit_does_not_set_the_groups(bot, world, pull):
    group = in_queue(world, pull)
    bot.on_run(group)
    bot.on_run(bot.tested(at_commit(world, group["head_sha"])))
    assert world.required_check(group["head_sha"]) == "in_progress"


@pytest.mark.parametrize("all_lists_lag", [False, True])
def test_a_merge_group_whose_runs_are_not_listed_yet_is_not_ejected(bot, world, pull, all_lists_lag):
    cases = in_queue(world, pull)
    lint = world.start(None, ["ruff"], "lint.yml", "merge_group", branch=cases["head_branch"])
    world.lagging, world.all_lists_lag = {cases["id"]: None, lint["id"]: None}, all_lists_lag
    for run in (cases, world.finish(lint, job="ruff")):
        bot.on_run(run)
        assert world.required_check(run["head_sha"]) == "in_progress"
    bot.on_run(world.finish(cases, results()))
    assert world.required_check(cases["head_sha"]) == "success"


def test_a_run_that_is_not_listed_yet_is_waited_for(bot, world, pull):
    lint = world.start(pull, ["ruff"], "lint.yml")
    world.lagging[lint["id"]] = None
    bot.on_run(bot.tested(pull))
    assert world.check(pull) == "in_progress"


def test_of_the_event_and_the_list_the_later_word_on_a_run_counts(bot, world, pull):
    run = world.start(pull)
    world.lagging[run["id"]], world.all_lists_lag = dict(run), True
    bot.on_run(world.finish(run, results()))
    assert world.check(pull) == "success"
    late_event = dict(run)
    world.lagging.clear()
    world.restart(run)
    bot.on_run(late_event)
    assert world.check(pull) == "in_progress"

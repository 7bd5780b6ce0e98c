"""What the bot costs in requests and in billed minutes, and what it does when requests run out."""

from collections import Counter

import pytest

from checkout import REPOSITORY
from reports.bot.bot_driver import EXCUSED, GREEN, MERGING, NEW, results
from reports.bot.github_server import Fault
from reports.bot.github_world import CATCH_UP, NIGHTLY
from reports.bot.workflow_syntax import load

JOBS = {f"cases (torch {release}, cpu)": release for release in ("2.4.1", "2.6.0", "2.9.1")}
OTHERS = ("lint.yml", "docs.yml", "types.yml", "wheels.yml")


def finish_cases(world, run, *failing):
    world.finish(run, job="plan")
    for job, release in JOBS.items():
        world.finish(run, results(*failing, label=release), job)
    return run


def one_push(bot, world, cases_end_first, failing=()):
    """Five workflows, with three jobs of cases, on a fork. Every event is delivered."""
    bot.add_schedules()
    for _ in range(10):
        world.land("Work")
        finish_cases(world, world.start(None, ["plan", *JOBS]))
    pull = world.open_pull("ann", fork=True)
    cases = world.start(pull, ["plan", *JOBS])
    others = [world.start(pull, ["check"], file) for file in OTHERS]
    bot.event("pull_request", {"pull_request": {"number": pull["number"]}}, "plan")
    spent = bot.requests()
    for run in (cases, *others):
        bot.on_run(run)
        spent += bot.requests()
    for run in (cases, *others) if cases_end_first else (*others, cases):
        assert world.check(pull) != "success"
        bot.on_run(finish_cases(world, run, *failing) if run is cases else world.finish(run, job="check"))
        spent += bot.requests()
    return world.headline(pull), spent


@pytest.mark.parametrize("cases_end_first", [False, True])
def test_a_green_push_with_five_workflows_costs_under_60_requests(bot, world, cases_end_first):
    assert one_push(bot, world, cases_end_first) == (GREEN, 54)


def test_a_red_one(bot, world):
    assert one_push(bot, world, False, ["a"]) == ("❌ 3 New Failures", 58)


def test_a_green_trunk_run_and_the_scheduled_pass_after_it(bot, world):
    bot.add_schedules()
    bot.on_run(finish_cases(world, world.start(None, ["plan", *JOBS])))
    spent = bot.requests()
    bot.on_schedule()
    assert (spent, bot.requests()) == (14, 16)


def test_a_failure_shows_with_the_next_event_even_if_its_own_was_dropped(bot, world):
    bot.tested()
    pull = world.open_pull()
    cases, lint, _ = world.start(pull), *(world.start(pull, ["check"], file) for file in OTHERS[:2])
    bot.on_run(cases)
    world.finish(cases, results("a"))
    bot.on_run(world.finish(lint, job="check"))
    assert world.headline(pull) == f"{NEW}, 1 Pending"


@pytest.fixture
def private(bot, world):
    bot.add_schedules()
    world.repository["private"] = True
    bot.tested()


@pytest.fixture
def asleep(bot, private):
    bot.on_schedule()
    assert bot.on_schedule() is None


@pytest.mark.parametrize(("sends_events", "month"), [(False, 217), (True, 279)])
def test_an_idle_private_repository_is_billed_under_300_minutes_a_month(
    bot, world, private, sends_events, month
):
    """A day with an open pull request. Each job is billed one minute, but the cases take three."""
    bot.on_run(bot.tested(world.open_pull()))
    world.wait(days=1)
    bot.on_schedule()
    # What the nightly workflow does, as test_workflows.py shows. Its run outlasts one scheduled pass.
    nightly = world.start(event="workflow_dispatch")
    world.schedules[CATCH_UP] = "active"
    minutes = Counter(start=1, plan=1, cases=3)
    for quarter in range(24 * 4):
        if sends_events and quarter < 2:
            bot.on_run(nightly)
            minutes["bot"] += 1
        if bot.on_schedule() is not None:
            minutes["catch-up"] += 1
        if quarter == 0:
            world.finish(nightly, results())
    assert 31 * minutes.total() == month


def test_the_schedule_wakes_for_what_sends_no_event_and_then_sleeps(bot, world, asleep):
    bot.configure(MERGING)
    pull = world.open_pull()
    world.approve(pull)
    docs = world.add_check(pull["head"]["sha"], "docs", None)
    bot.on_run(bot.tested(pull))
    bot.tell(pull, "wren", "merge")
    assert [bot.on_schedule() for _ in range(3)] == [0, 0, 0]
    docs.update(status="completed", conclusion="success")
    bot.on_schedule()
    assert pull["merged_at"]
    world.finish(*world.dispatched(), results("a"))
    assert [bot.on_schedule() for _ in range(2)] == [0, None]
    assert len(world.bot_issues()) == 1


def test_a_merge_wakes_it_for_the_trunks_run(bot, world, asleep):
    bot.configure(MERGING)
    pull = world.open_pull()
    world.approve(pull)
    bot.tested(pull)
    bot.tell(pull, "wren", "merge")
    assert world.schedules[CATCH_UP] == "active"


def test_a_job_that_fails_wakes_it_to_make_up_for_that(bot, github, world, asleep):
    pull = world.open_pull()
    github.interfere = lambda call: Fault(500) if call.operation == "storage" else None
    bot.on_run(bot.tested(pull), exits=4)
    github.interfere = lambda call: None
    bot.on_schedule()
    assert world.headline(pull) == GREEN


def test_a_public_repositorys_schedule_stays_on(bot):
    bot.add_schedules()
    assert [bot.on_schedule() for _ in range(2)] == [0, 0]


def test_a_schedule_whose_file_was_deleted_is_not_switched(bot, world):
    world.repository["private"] = True
    bot.on_schedule()
    assert bot.writes() == []


@pytest.mark.parametrize(("before", "after"), [("disabled_inactivity", "active"), ("disabled_manually",) * 2])
def test_after_60_quiet_days_a_pull_request_brings_the_schedules_back(bot, world, before, after):
    workflows = (REPOSITORY / ".github/workflows").iterdir()
    scheduled = {path.name for path in workflows if "schedule" in load(path)["on"]}
    # The weekly search is optional, and no check waits for it.
    assert scheduled - {"torchcase-find.yml"} == {CATCH_UP, NIGHTLY}
    bot.add_schedules()
    world.schedules = {CATCH_UP: "disabled_inactivity", NIGHTLY: before}
    bot.on_run(world.start(world.open_pull()))
    bot.on_schedule()
    assert world.schedules == {CATCH_UP: "active", NIGHTLY: after}


@pytest.mark.parametrize("fault", [Fault(422), Fault(503), Fault(403, message="API rate limit exceeded")])
def test_a_failed_search_loses_neither_the_comment_nor_the_excuse(bot, github, world, fault):
    bot.tested()
    world.open_issue("DISABLED cases/a.py")
    for number in range(100):
        world.open_issue(f"Bug {number}")
    github.interfere = lambda call: fault if call.operation.startswith("search") else None
    pull = world.open_pull()
    bot.on_run(bot.tested(pull, results("a")))
    assert world.headline(pull) == EXCUSED


def test_evidence_of_flakiness_survives_100_unrelated_artifacts(bot, world):
    bot.tested(None, results(flaky=["a"]))
    world.land("Other work")
    bot.tested()
    other = world.start(world.open_pull())
    for _ in range(101):
        world.upload(other, "torchcase-cases-cpu", b"")
    pull = world.open_pull()
    bot.on_run(bot.tested(pull, results("a")))
    assert world.headline(pull) == EXCUSED


@pytest.mark.parametrize("command", ["help", "dance", "rerun"])
def test_others_leave_half_of_the_hours_requests_to_writers(bot, github, world, command):
    bot.add_schedules()
    pull = world.open_pull("ann", fork=True)
    github.remaining = 450
    bot.tell(pull, "stranger", command)
    assert (bot.requests(), world.replies(pull)) == (1, [])
    bot.on_schedule()
    assert world.replies(pull) == []
    bot.tell(pull, "wren", "help")
    assert len(world.replies(pull)) == 1
    github.remaining = 1000
    bot.on_schedule()
    assert len(world.replies(pull)) == 2

"""The scheduled pass."""

from reports.bot.bot_driver import GREEN, results
from reports.bot.github_server import Fault
from reports.bot.github_world import BOT
from torchcase_reports.bot.steps import catch_up


def test_the_schedule_stays_inside_the_hourly_limit_with_100_open_pull_requests(bot, github, world):
    """The worst hour: every one of them has new results, and no event came."""
    bot.tested()
    pulls = [world.open_pull() for _ in range(100)]
    for pull in pulls:
        bot.tested(pull, results("a"))
    spent = []
    for _ in range(4):
        bot.on_schedule()
        spent.append(bot.requests())
        assert len(bot.writes()) <= 80
    assert sum(spent) <= 600, spent
    assert sum(bool(world.bot_comments(pull)) for pull in pulls) >= 30


def test_the_schedule_leaves_the_last_requests_of_the_hour_to_commands(bot, github, world):
    bot.tested(world.open_pull())
    github.remaining = catch_up.RESERVE
    bot.on_schedule()
    assert bot.writes() == []
    assert "left for the next pass: the merge queue, the trunk, #1" in bot.output


def test_a_lost_event_is_made_up_for_ahead_of_the_quiet_pull_requests(bot, world):
    for _ in range(30):
        world.open_pull()
    pull = world.open_pull()
    run = world.start(pull)
    bot.on_run(run)
    world.wait(hours=5)
    world.finish(run, results())
    bot.on_schedule()
    assert world.headline(pull) == GREEN
    # The others are from before the workflows.
    assert len(world.comments) == 1


def test_every_pull_request_gets_its_turn(bot, world):
    pulls = [world.open_pull() for _ in range(3 * catch_up.ROTATION)]
    for pull in pulls:
        bot.tested(pull)
    world.wait(days=2)
    for _ in range(3):
        bot.on_schedule()
    assert all(world.check(pull) == "success" for pull in pulls)


def test_a_sev_and_a_dispatched_baseline_reach_recent_comments_in_one_pass(bot, world, monkeypatch):
    monkeypatch.setattr(catch_up, "ROTATION", 0)
    trunk = world.start(event="workflow_dispatch")
    pull = world.open_pull()
    run = bot.tested(pull, results("a"))
    world.wait(seconds=5)
    bot.on_run(run)
    world.finish(trunk, results("a"))
    bot.on_schedule()
    assert world.check(pull) == "success"
    bot.on_schedule()
    assert "pulls_get" not in {call.operation for call in bot.github.calls}
    world.open_issue("Outage", labels=["ci: sev"])
    bot.on_schedule()
    assert "Outage" in world.report(pull)


def test_a_command_whose_job_never_ran_is_answered_once(bot, world):
    pull = world.open_pull()
    lost = world.say(pull, "wren", '@torchcase label "safe to test"')
    lost["_thumbs"].append("rita")
    bot.on_schedule()
    assert lost["_thumbs"] == ["rita", BOT]
    pull["labels"].clear()
    for _ in range(2):
        bot.on_schedule()
        world.wait(hours=3)
    assert pull["labels"] == []


def test_an_edited_comment_is_never_taken_up(bot, world):
    pull = world.open_pull()
    world.edit(world.say(pull, "maya", "Thanks"), "@torchcase help")
    bot.on_schedule()
    assert world.replies(pull) == []


def test_one_pull_requests_trouble_does_not_stop_the_others(bot, github, world):
    pulls = [world.open_pull() for _ in range(3)]
    for pull in pulls:
        bot.tested(pull)
    github.interfere = lambda call: Fault(500) if "/issues/2/" in call.path else None
    bot.on_schedule(exits=4)
    assert [bool(world.bot_comments(pull)) for pull in pulls] == [True, False, True]
    assert "#2: GET" in bot.output

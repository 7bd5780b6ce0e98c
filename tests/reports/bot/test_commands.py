"""`help`, `refresh`, `rerun` and `label`, and who may give them."""

import cmarkgfm
import pytest

from reports.bot.bot_driver import GREEN, PENDING, results
from reports.bot.github_world import BOT, CPU, named

TOPIC = "topic: not user facing"


@pytest.fixture
def pull(bot, world):
    bot.tested()
    return world.open_pull("ann", fork=True)


def test_anyone_gets_help_once(bot, world, pull):
    comment = bot.tell(pull, "stranger", "help")
    bot.on_comment(comment)
    (reply,) = world.replies(pull)
    assert "<td><code>@torchcase rerun</code></td>" in cmarkgfm.github_flavored_markdown_to_html(reply)
    assert comment["_thumbs"] == [BOT]


def test_a_mistake_gets_the_usage_and_no_thumbs_up(bot, world, pull):
    comment = bot.tell(pull, "wren", "refrsh")
    (reply,) = world.replies(pull)
    assert "Did you mean `refresh`?" in reply and "| Command |" in reply
    assert comment["_thumbs"] == []


def test_what_a_reply_repeats_stays_text(bot, world, pull):
    bot.tell(pull, "wren", "label '` @maya <img src=x> #1'")
    html = cmarkgfm.github_flavored_markdown_to_html(world.replies(pull)[0])
    assert "<code>` @maya &lt;img src=x&gt; #1</code>" in html


def test_the_mention_is_a_setting(bot, world, pull):
    bot.configure('[tool.torchcase.bot]\nmention = "@acmebot"')
    bot.tell(pull, "wren", "help")
    assert world.replies(pull) == []
    bot.on_comment(world.say(pull, "wren", "@acmebot help"))
    assert "`@acmebot rerun`" in world.replies(pull)[0]


def test_edits_bots_and_plain_issues_are_ignored(bot, github, world, pull):
    for comment, action in (
        (world.say(pull, "wren", "@torchcase help"), "edited"),
        (world.say(pull, BOT, "@torchcase help"), "created"),
        (world.say(world.open_issue("A bug"), "wren", "@torchcase help"), "created"),
    ):
        bot.on_comment(comment, action=action)
        assert github.calls == []


def test_the_author_can_refresh(bot, world, pull):
    bot.tested(pull)
    assert bot.tell(pull, "ann", "refresh")["_thumbs"] == [BOT]
    assert world.headline(pull) == GREEN


@pytest.mark.parametrize(
    ("login", "command"),
    [
        ("stranger", "refresh"),
        ("ann", "rerun"),
        ("tess", "rerun"),
        ("rita", f'label "{TOPIC}"'),
        ("ann", "label ciflow/slow"),
        ("ann", f'label "{TOPIC}" "safe to test"'),
    ],
)
def test_someone_without_permission_is_refused(bot, world, pull, login, command):
    bot.tested(pull, results("a"))
    bot.tell(pull, login, command)
    assert world.replies(pull)[0].startswith("Refused")
    assert bot.writes() == ["issues_create_comment"]


def test_rerun_runs_only_what_failed_and_shows_it_pending(bot, world, pull):
    lint = world.finish(world.start(pull, ["ruff"], "lint.yml"), job="ruff")
    run = world.start(pull, [CPU, "cases (cuda)"])
    world.finish(run, results(passing=["c"]), "cases (cuda)")
    bot.on_run(world.finish(run, results("a")))
    assert bot.tell(pull, "maya", "rerun")["_thumbs"] == [BOT]
    assert (run["run_attempt"], lint["run_attempt"]) == (2, 1)
    assert world.headline(pull) == PENDING


def test_rerun_replaces_expired_results_of_a_green_run(bot, world, pull):
    run = bot.tested(pull)
    world.artifacts[-1]["expired"] = True
    bot.tell(pull, "wren", "rerun")
    assert run["_jobs"][CPU]["status"] == "in_progress"


@pytest.mark.parametrize("command", ["rerun", "label ciflow/slow"])
def test_no_command_stands_in_for_a_forks_approval(bot, world, pull, command):
    run = world.end(world.start(pull, jobs=()), "action_required")
    bot.tell(pull, "wren", command)
    assert run["run_attempt"] == 1


@pytest.mark.parametrize("command", ["rerun", "label ciflow/slow"])
def test_a_refused_rerun_is_not_taken_for_success(bot, world, pull, command):
    bot.tested(pull, results("a"))["_too_old"] = True
    assert bot.tell(pull, "wren", command)["_thumbs"] == []
    assert "over a month ago" in world.replies(pull)[0]


def test_rerun_says_when_there_is_nothing_to_do(bot, world, pull):
    bot.tested(pull)
    bot.tell(pull, "wren", "rerun")
    assert "nothing to rerun" in world.replies(pull)[0]


@pytest.mark.parametrize("login", ["ann", "tess", "maya"])
def test_label(bot, world, pull, login):
    run = bot.tested(pull)
    assert bot.tell(pull, login, f'label "{TOPIC.upper()}"')["_thumbs"] == [BOT]
    assert (pull["labels"], run["run_attempt"]) == (named([TOPIC]), 1)


def test_unknown_labels_are_named_and_never_created(bot, world, pull):
    world.labels = [*(f"module: {number}" for number in range(150)), *world.labels]
    bot.tell(pull, "wren", f'label ciflow/slwo "{TOPIC}"')
    assert pull["labels"] == named([TOPIC])
    assert "`ciflow/slwo`. Did you mean `ciflow/slow`?" in world.replies(pull)[0]


@pytest.mark.parametrize("finished", [True, False])
def test_a_ciflow_label_runs_the_pull_requests_own_workflow_again(bot, world, pull, finished):
    run = bot.tested(pull) if finished else world.start(pull)
    comment = bot.tell(pull, "wren", "label ciflow/slow")
    bot.on_comment(comment)
    assert (run["run_attempt"], run["status"]) == (2, "queued")
    assert world.check(pull) == "in_progress"
    assert world.dispatched() == []


def test_a_run_that_is_slow_to_stop_is_started_again_by_the_schedule(bot, world, pull):
    run = world.start(pull)
    run["_stuck"] = True
    comment = bot.tell(pull, "wren", "label ciflow/slow", exits=4)
    assert sum(bot.sleeps) <= 120
    world.finish(run, conclusion="cancelled")
    bot.on_schedule()
    assert (run["run_attempt"], comment["_thumbs"]) == (2, [BOT])

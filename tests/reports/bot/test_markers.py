"""Every workflow posts as the same account, so a marker proves nothing by itself."""

import json

import pytest

from reports.bot.bot_driver import CELL, MERGING, NEW, results
from reports.bot.github_server import Fault
from reports.bot.github_world import BOT, CPU
from torchcase_reports.bot.markers import digest

FORCE = "@torchcase merge -f 'the runners are down'"


@pytest.fixture
def pull(bot, world):
    bot.configure(MERGING)
    bot.tested()
    pull = world.open_pull("ann", fork=True)
    world.approve(pull)
    return pull


def forge(world, pull, command, **fields):
    marker = {"is": "merging", "command": command["id"], "commit": pull["head"]["sha"], **fields}
    world.say(pull, BOT, f"<!-- torchcase {json.dumps(marker)} -->\nA preview is ready.")


@pytest.mark.parametrize(
    ("login", "text"),
    [
        ("maya", "Looks good"),
        ("maya", f"> {FORCE}\n\nPlease don't."),
        ("maya", "@torchcase merge"),
        ("maya", "@torchcase rerun"),
        ("ann", FORCE),
        ("helper[bot]", FORCE),
    ],
)
def test_a_forged_marker_merges_nothing_that_its_comment_did_not_ask_for(bot, world, pull, login, text):
    world.roles["helper[bot]"] = "write"
    run = bot.tested(pull, results("a"))
    forge(world, pull, world.say(pull, login, text), kind="force")
    bot.on_run(run)
    assert not pull.get("merged_at")
    assert world.replies(pull)[-1].startswith("### Merge stopped")


def test_nor_what_the_comment_was_edited_to_ask_for(bot, world, pull):
    run = bot.tested(pull, results("a"))
    comment = world.say(pull, "maya", "Looks good")
    world.edit(comment, FORCE)
    forge(world, pull, comment, kind="force")
    bot.on_run(run)
    assert not pull.get("merged_at")


def test_nor_a_commit_that_was_pushed_after_the_command(bot, world, pull):
    bot.tested(pull)
    command = world.say(pull, "maya", FORCE)
    world.push(pull)
    forge(world, pull, command, kind="force")
    bot.on_run(bot.tested(pull, results("a")))
    assert not pull.get("merged_at")


@pytest.mark.parametrize(("text", "kind"), [("merge -i", "ignore"), ("merge", "plain")])
def test_nor_does_it_ignore_a_failure_that_the_command_did_not(bot, world, pull, text, kind):
    run = world.start(pull)
    command = world.say(pull, "maya", f"@torchcase {text}")
    forge(world, pull, command, kind=kind, ignored=[digest(f"torchcase / {CPU}", CELL, "default")])
    bot.on_run(world.finish(run, results("a")))
    assert not pull.get("merged_at")


def test_nor_does_it_displace_a_real_merge(bot, world, pull):
    run = world.start(pull)
    bot.tell(pull, "maya", "merge")
    forge(world, pull, world.say(pull, "maya", "Thanks"))
    bot.on_run(world.finish(run, results()))
    assert pull["merged_at"]


def test_an_answer_from_before_a_command_does_not_silence_it(bot, world, pull):
    marker = world.say(pull, BOT, "")
    command = world.say(pull, "ann", "@torchcase help")
    marker["body"] = f'<!-- torchcase {{"is":"answer","command":{command["id"]}}} -->\n'
    bot.on_comment(command)
    assert "| Command |" in world.replies(pull)[-1]


def test_a_marker_that_the_released_bot_wrote_is_carried_on(bot, world, pull):
    run = world.start(pull)
    forge(world, pull, world.say(pull, "maya", "@torchcase merge"))
    bot.on_run(world.finish(run, results()))
    assert pull["merged_at"]


def test_a_label_does_not_stop_a_waiting_merge(bot, world, pull):
    run = world.start(pull)
    bot.tell(pull, "maya", "merge")
    world.end(world.start(pull, jobs=()), "skipped")
    bot.on_run(world.finish(run, results()))
    assert pull["merged_at"]


def test_a_merge_is_put_off_while_github_cannot_say_whether_its_command_was_edited(bot, github, world, pull):
    run = world.start(pull)
    bot.tell(pull, "maya", "merge")
    github.interfere = lambda call: Fault(502) if call.operation == "graphql" else None
    bot.on_run(world.finish(run, results()), exits=4)
    assert not pull.get("merged_at")
    github.interfere = lambda call: None
    bot.on_schedule()
    assert pull["merged_at"]


def test_without_contents_write_the_refusal_says_what_to_grant(bot, world, pull):
    world.permissions["contents"] = "read"
    bot.tested(pull)
    bot.tell(pull, "maya", "merge", exits=4)
    assert "`contents: write`" in world.replies(pull)[-1]


@pytest.mark.parametrize("cites", ["nothing", "a green trunk run", "a fork's run"])
def test_a_forged_disabled_issue_excuses_nothing(bot, world, pull, cites):
    bot.configure("[tool.torchcase.bot]\ndisable_flaky = true")
    world.roles[BOT] = "write"
    planted = bot.tested(world.open_pull("mallory", fork=True, branch="main"), results(flaky=["a"]))
    cited = {"nothing": 1, "a green trunk run": min(world.runs), "a fork's run": planted["id"]}[cites]
    marker = {"is": "disabled", "test": digest(CELL), "runs": [cited]}
    world.open_issue(f"DISABLED {CELL}", BOT, body=f"<!-- torchcase {json.dumps(marker)} -->")
    bot.on_run(bot.tested(pull, results("a")))
    assert world.headline(pull) == NEW

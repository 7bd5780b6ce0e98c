"""`torchcase report --post`."""

import pytest

from reports.bot.bot_driver import results
from reports.bot.github_server import TOKEN, USER_TOKEN
from reports.bot.github_world import REPO
from torchcase_reports.formats.results_file import write_results


def post(bot, outcome, *arguments, target=f"{REPO}#1", exits=None):
    write_results(outcome, bot.root / "results.json")
    return bot.cli("report", "results.json", "--post", target, *arguments, exits=exits)


@pytest.mark.parametrize(("token", "login"), [(TOKEN, "github-actions[bot]"), (USER_TOKEN, "maya")])
def test_one_comment_is_posted_edited_and_left_alone(bot, world, monkeypatch, token, login):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    head = world.open_pull()["head"]["sha"]
    post(bot, results("a", commit=head), exits=1)
    post(bot, results(commit=head), exits=0)
    post(bot, results(commit=head), exits=0)
    (comment,) = world.comments.values()
    assert comment["user"]["login"] == login
    assert "## ✅ No Failures" in comment["body"]
    assert bot.writes() == []


@pytest.mark.parametrize("history", ["kept", "rewritten", "moved on"])
def test_an_older_commits_results_never_overwrite_a_newer_ones(bot, world, history):
    pull = world.open_pull()
    older, newer = pull["head"]["sha"], world.push(pull)
    post(bot, results("a", commit=newer))
    if history == "rewritten":
        del pull["_commits"][0]
    elif history == "moved on":
        world.push(pull)
    post(bot, results(commit=older), exits=0)
    assert world.headline(pull).startswith("❌")
    assert "shows a newer commit's results" in bot.output


def test_results_that_name_no_commit_take_it_from_the_environment(bot, world, monkeypatch):
    pull = world.open_pull()
    monkeypatch.setenv("TORCHCASE_COMMIT", pull["head"]["sha"])
    post(bot, results("a", commit=world.push(pull)))
    post(bot, results())
    assert world.headline(pull).startswith("❌")


def test_results_that_are_not_the_heads_say_so(bot, world):
    pull = world.open_pull(merge_commit_sha="c" * 40)
    post(bot, results(commit="--> @everyone"))
    assert "not from the pull request's head" in world.report(pull)
    assert world.report(pull).partition("\n")[0].count("-->") == 1
    post(bot, results(commit="c" * 40))
    assert "not from the pull request's head" not in world.report(pull)


def test_quiet_holds_from_a_subfolder_too(bot, world, monkeypatch):
    pull = world.open_pull()
    bot.configure("[tool.torchcase.bot]\nquiet = true")
    bot.root = bot.root / "sub"
    bot.root.mkdir()
    monkeypatch.chdir(bot.root)
    post(bot, results(), exits=0)
    assert world.bot_comments(pull) == []


def test_a_dry_run_writes_nothing_and_needs_no_token(bot, github, world, monkeypatch):
    world.open_pull()
    post(bot, results(), "--dry-run", exits=0)
    assert "would POST" in bot.output and bot.writes() == []
    monkeypatch.delenv("GITHUB_TOKEN")
    post(bot, results(), "--dry-run", exits=0)
    assert github.calls == []


@pytest.mark.parametrize(
    ("target", "variables", "message"),
    [
        *(
            (bad, {}, "expected OWNER/REPO#N")
            for bad in (REPO, f"{REPO}#x", "widgets#1", "acme/..#1", "a/b/c#1")
        ),
        (f"{REPO}#9", {}, "Check the name"),
        (f"{REPO}#1", {"GITHUB_TOKEN": ""}, "GITHUB_TOKEN is not set"),
        (f"{REPO}#1", {"GITHUB_TOKEN": "ghp_wrong"}, "Check GITHUB_TOKEN"),
        (f"{REPO}#1", {"GITHUB_API_URL": "127.0.0.1"}, "GITHUB_API_URL is not an address"),
    ],
)
def test_bad_input_is_named(bot, world, monkeypatch, target, variables, message):
    world.open_pull()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    post(bot, results(), target=target, exits=4)
    assert message in bot.output

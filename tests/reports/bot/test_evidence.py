"""What may excuse a failure: the baseline, recent trunk runs and issues. And what may not."""

import zipfile

import msgspec
import pytest

from reports.bot.bot_driver import AWAITING, CELL, EXCUSED, NEW, UNCLASSIFIED, results
from reports.bot.github_world import CPU, REPO, SITE, zipped
from torchcase_reports.bot.collect import artifacts
from torchcase_reports.bot.collect.issues import claims_to_fix


def headline_with_a_failing(bot, pull, **fields):
    bot.on_run(bot.tested(pull, results("a", **fields)))
    return bot.world.headline(pull)


def test_the_baseline_is_the_commit_that_the_job_merged_into(bot, world):
    bot.tested()
    pull = world.open_pull()
    world.land("Break a")
    broken = bot.tested(None, results("a"))
    run = bot.tested(pull, results("a"))
    world.land("Fix a")
    bot.tested()
    bot.on_run(run)
    assert (world.headline(pull), world.check(pull)) == (EXCUSED, "success")
    assert broken["html_url"] in world.report(pull)


def test_an_older_trunk_run_is_no_baseline(bot, world):
    bot.tested(None, results("a"))
    world.land("Perhaps fix a")
    assert headline_with_a_failing(bot, world.open_pull()) == AWAITING


def test_a_baseline_is_found_behind_a_page_of_newer_runs(bot, world):
    bot.tested(None, results("a"))
    pull = world.open_pull()
    run = bot.tested(pull, results("a"))
    for _ in range(100):
        world.start(None, (), sha="f" * 40)
    bot.on_run(run)
    assert world.headline(pull) == EXCUSED


@pytest.mark.parametrize("event", ["pull_request", "push"])
def test_a_forks_branch_called_main_is_no_baseline(bot, world, event):
    planted = world.open_pull("mallory", fork=True, branch="main")
    world.finish(world.start(planted, event=event, sha=world.trunk[-1]["sha"]), results("a"))
    assert headline_with_a_failing(bot, world.open_pull()) == AWAITING


@pytest.mark.parametrize("claim", ["../../../user", "e" * 40])
def test_a_claimed_baseline_needs_a_trunk_run(bot, world, claim):
    bot.tested(None, results("a"))
    assert headline_with_a_failing(bot, world.open_pull(), base_commit=claim) == UNCLASSIFIED


def test_a_late_baseline_reclassifies_the_failure(bot, world):
    trunk = world.start()
    pull = world.open_pull()
    assert headline_with_a_failing(bot, pull) == AWAITING
    bot.on_run(world.finish(trunk, results("a")))
    assert world.headline(pull) == EXCUSED


def test_a_test_that_moved_to_another_job_keeps_its_baseline(bot, world):
    bot.tested(None, results("a"), job="cases (cpu, 2)")
    assert headline_with_a_failing(bot, world.open_pull()) == EXCUSED


@pytest.mark.parametrize(
    ("messages", "headline"),
    [
        (["Change the ops (#1)"], NEW),
        (["Merge pull request #1 from wren/change"], NEW),
        ([f"Change\n\nPull Request resolved: {SITE}/pull/1\nApproved by: maya"], NEW),
        (["Change (#1)", 'Revert "Change (#1)" (#7)', 'Revert "Revert "Change (#1)" (#7)"'], NEW),
        (["Change (#1)", 'Revert "Change (#1)"'], EXCUSED),
        (["Another change (#12)\n\nSee (#1)"], EXCUSED),
    ],
)
def test_a_change_is_not_excused_by_its_own_earlier_landing(bot, world, messages, headline):
    pull = world.open_pull()
    for message in messages:
        world.land(message)
    bot.tested(None, results("a"))
    assert headline_with_a_failing(bot, pull) == headline


@pytest.mark.parametrize(("message", "headline"), [("Other work", EXCUSED), ("Change (#1)", NEW)])
def test_flakiness_on_a_recent_trunk_commit_excuses_unless_the_change_brought_it(
    bot, world, message, headline
):
    pull = world.open_pull()
    world.land(message)
    bot.tested(None, results(flaky=["a"]))
    world.land(f'Revert "{message}"')
    bot.tested()
    assert headline_with_a_failing(bot, pull) == headline


def test_two_runs_of_one_trunk_commit_show_flakiness(bot, world):
    bot.tested(None, results("a"))
    world.finish(world.start(event="schedule"), results())
    pull = world.open_pull()
    assert headline_with_a_failing(bot, pull) == EXCUSED
    assert "FLAKY" in world.report(pull)


def test_a_failure_and_a_pass_on_different_commits_show_nothing(bot, world):
    bot.tested(None, results("a"))
    world.land("Fix a")
    bot.tested()
    assert headline_with_a_failing(bot, world.open_pull()) == NEW


def test_another_pull_requests_flakiness_is_no_history(bot, world):
    bot.tested()
    world.land("Other work")
    bot.tested()
    bot.tested(world.open_pull("mallory", fork=True, branch="main"), results(flaky=["a"]))
    assert headline_with_a_failing(bot, world.open_pull()) == NEW


@pytest.mark.parametrize(
    ("title", "author", "headline"),
    [
        (f"DISABLED {CELL}", "maya", EXCUSED),
        (f"UNSTABLE torchcase / {CPU}", "wren", EXCUSED),
        (f"DISABLED {CELL}", "tess", NEW),
        (f"DISABLED {CELL}", "stranger", NEW),
        (f"Not DISABLED {CELL}", "maya", NEW),
    ],
)
def test_an_issue_excuses_only_from_someone_with_write_access(bot, world, title, author, headline):
    bot.tested()
    world.open_issue(title, author)
    assert headline_with_a_failing(bot, world.open_pull()) == headline


def test_a_strangers_issue_does_not_shadow_a_maintainers(bot, world):
    bot.tested()
    world.open_issue(f"DISABLED {CELL}", "stranger")
    trusted = world.open_issue(f"DISABLED {CELL}")
    pull = world.open_pull()
    assert headline_with_a_failing(bot, pull) == EXCUSED
    assert trusted["html_url"] in world.report(pull)


def test_a_pull_request_with_such_a_title_is_no_issue(bot, world):
    bot.tested()
    assert headline_with_a_failing(bot, world.open_pull(title=f"DISABLED {CELL}")) == NEW


@pytest.mark.parametrize("place", ["body", "commit"])
def test_an_issue_that_the_change_claims_to_fix_excuses_nothing(bot, world, place):
    bot.tested()
    claim = f"Fixes #{world.open_issue(f'DISABLED {CELL}')['number']}"
    pull = world.open_pull(body=claim if place == "body" else None)
    world.push(pull, claim if place == "commit" else "Work")
    assert headline_with_a_failing(bot, pull) == NEW


def test_issues_are_found_among_hundreds_without_reading_them_all(bot, github, world):
    bot.tested()
    world.open_issue(f"DISABLED {CELL}")
    world.open_issue("Outage", labels=["ci: sev"])
    for number in range(500):
        world.open_issue(f"Bug {number}")
    pull = world.open_pull()
    assert headline_with_a_failing(bot, pull) == EXCUSED
    assert "Outage" in world.report(pull)
    assert sum(call.operation == "issues_list_for_repo" for call in github.calls) == 2


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        *(
            (text, True)
            for text in ("Fixes #12", "closes: #12.", f"Resolved {REPO}#12", "fix #3, #4 and #12")
        ),
        (f"Fixes {SITE}/issues/12", True),
        *((text, False) for text in ("Fixes #123", "See #12", "Fixes other/repo#12", "prefixes #12")),
    ],
)
def test_claims_to_fix(text, claims):
    assert claims_to_fix([text], REPO, 12) is claims


GOOD = msgspec.json.encode(results())
BROKEN_ARTIFACTS = {
    "expired": (zipped({"results.json": GOOD}), {"expired": True}, "has expired"),
    "gone": (zipped({"results.json": GOOD}), {"_gone": True}, "has expired"),
    "not a zip": (b"<html>", {}, "not a readable zip"),
    "cut short": (zipped({"results.json": GOOD})[:-30], {}, "not a readable zip"),
    "corrupt": (
        zipped({"results.json": GOOD}, zipfile.ZIP_STORED).replace(b"pass", b"fail"),
        {},
        "readable zip",
    ),
    "bzip2": (zipped({"results.json": GOOD}, zipfile.ZIP_BZIP2), {}, "not a readable zip"),
    "no results": (zipped({"comment.md": "## ✅ No Failures"}), {}, "holds neither"),
    "truncated": (zipped({"results.json": GOOD[:-9]}), {}, "truncated"),
    "off schema": (zipped({"results.json": GOOD.replace(b'"pass"', b'"great"')}), {}, "not valid torchcase"),
    "newer": (zipped({"results.json": '{"format": 99}'}), {}, "is newer"),
    "another commit": (
        zipped({"results.json": msgspec.json.encode(results(commit="e" * 40))}),
        {},
        "another",
    ),
    "large": (b"", {"size_in_bytes": 2**40}, "larger than"),
    "larger than it says": (bytes(2**20 + 1), {"size_in_bytes": 1}, "larger than"),
    "bomb": (zipped({"results.json": bytes(2**22)}), {}, "unpack to more than"),
    "many files": (zipped({f"{n}.xml": "" for n in range(1001)}), {}, "more than 1,000 files"),
}


@pytest.mark.parametrize(("archive", "fields", "reason"), BROKEN_ARTIFACTS.values(), ids=BROKEN_ARTIFACTS)
def test_a_bad_artifact_shows_as_missing_and_blocks(bot, world, monkeypatch, archive, fields, reason):
    monkeypatch.setattr(artifacts, "MAX_ZIP_BYTES", 2**20)
    monkeypatch.setattr(artifacts, "MAX_UNPACKED_BYTES", 2**21)
    pull = world.open_pull()
    run = world.start(pull)
    world.upload(run, "torchcase-cases-cpu", archive, **fields)
    bot.on_run(world.finish(run))
    assert "Missing" in world.headline(pull)
    assert reason in world.report(pull)
    assert world.check(pull) == "failure"


def test_an_artifact_is_read_in_memory(bot, world):
    pull = world.open_pull()
    run = world.start(pull)
    world.upload(run, "torchcase-cases-cpu", zipped({"../results.json": GOOD, "pyproject.toml": "x"}))
    bot.on_run(world.finish(run))
    assert world.check(pull) == "success"
    assert [path.name for path in bot.root.parent.rglob("*") if path.is_file()] == ["event.json"]


def test_an_expired_baseline_excuses_nothing(bot, world):
    bot.tested(None, results("a"))
    world.artifacts[-1]["expired"] = True
    assert headline_with_a_failing(bot, world.open_pull()) == AWAITING


@pytest.mark.parametrize(
    "fields", [{"state": "closed"}, {"_repo": "acme/gadgets"}], ids=["closed", "foreign"]
)
def test_a_search_finds_only_this_repositorys_open_issues(bot, world, fields):
    bot.tested()
    for number in range(101):
        world.open_issue(f"Bug {number}")
    world.open_issue(f"UNSTABLE torchcase / {CPU}")
    world.elsewhere.append(world.issues.pop() | fields)
    assert headline_with_a_failing(bot, world.open_pull()) == NEW

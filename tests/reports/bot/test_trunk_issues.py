"""The issue for a red trunk, and the `DISABLED` issues for tests that are flaky on it."""

import json

import pytest

from report_builders import Rendered
from reports.bot.bot_driver import CELL, EXCUSED, NEW, results
from reports.bot.github_server import Fault
from reports.bot.github_world import BOT, CPU
from torchcase_reports.bot.trunk_issues.red_trunk import MAX_SEARCHED

DISABLING = "[tool.torchcase.bot]\ndisable_flaky = true\nhistory = 0"


def land(bot, outcome=None):
    commit = bot.world.land("Work")
    bot.on_run(bot.tested(None, outcome))
    return commit[:7]


def entry(issue, test=CELL):
    return " ".join(
        next(part for part in issue["body"].split("\n- ") if part.startswith(f"`{test}`")).split()
    )


def regression(issue):
    """The first bad and the last good commit that the issue's marker holds for its one failure."""
    marker = json.loads(issue["body"].partition("\n")[0].removeprefix("<!-- torchcase ").removesuffix(" -->"))
    ((bad, good),) = marker["onsets"].values()
    return bad[1][:7], good and good[1][:7]


def test_one_issue_opens_updates_is_linked_and_closes(bot, world):
    good = land(bot)
    assert world.bot_issues() == []
    first = land(bot, results("a"))
    second = land(bot, results("a", "b"))
    (issue,) = world.bot_issues()
    a, b = (Rendered(entry(issue, CELL.replace("a.py", name))).text for name in ("a.py", "b.py"))
    assert f"Failing since {first}" in a and f"Last passed on {good}" in a and "eager 1, compiled 2" in a
    assert f"Failing since {second}" in b and f"Last passed on {first}" in b

    pull = world.open_pull()
    bot.on_run(bot.tested(pull, results("a")))
    assert issue["html_url"] in Rendered(world.report(pull)).links

    land(bot, results("b"))
    assert (CELL in issue["body"], issue["state"]) == (False, "open")
    fixed = land(bot)
    assert (world.bot_issues(), issue["state"]) == ([issue], "closed")
    assert fixed in Rendered(issue["body"]).text


def test_a_baseline_that_finds_the_trunk_red_is_linked_in_the_same_pass(bot, world):
    world.land("Break a [skip ci]")
    pull = world.open_pull()
    bot.on_run(bot.tested(pull, results("a")))
    world.finish(*world.dispatched(), results("a"))
    bot.on_schedule()
    (issue,) = world.bot_issues()
    assert issue["html_url"] in Rendered(world.report(pull)).links


def test_a_nightly_that_a_new_torch_broke_names_both_versions(bot, world):
    land(bot)
    world.finish(world.start(event="workflow_dispatch"), results("a", torch="2.7.0"))
    bot.on_schedule()
    since, _, last_good = entry(*world.bot_issues()).partition("Last passed")
    assert "with torch `2.7.0`" in since and "with torch `2.6.0`" in last_good
    assert "The commit is the same" in last_good


def test_runs_whose_events_were_lost_are_searched_for_the_first_failure(bot, world):
    commits = []
    for outcome in (results(), results("a"), results("a")):
        commits.append(world.land("Work")[:7])
        run = bot.tested(None, outcome)
    bot.on_run(run)
    assert regression(*world.bot_issues()) == (commits[1], commits[0])


def test_a_failure_older_than_the_search_is_not_pinned_on_a_commit(bot, world):
    bot.tested()
    for _ in range(MAX_SEARCHED + 1):
        world.land("Work")
        bot.tested(None, results("a"))
    land(bot, results("a"))
    assert "or earlier. No pass was found" in entry(*world.bot_issues())


def test_a_green_run_that_tested_nothing_is_reported(bot, world):
    bot.on_run(world.finish(world.start()))
    assert "the job uploaded no results" in world.bot_issues()[0]["body"]


def test_a_job_that_breaks_before_its_tests_is_reported(bot, world):
    good = land(bot)
    world.land("Break the install")
    bot.on_run(world.finish(world.start(), conclusion="failure", failed_steps=["Install"]))
    text = Rendered(entry(*world.bot_issues(), f"torchcase / {CPU}")).text
    assert "failed at: Install" in text and regression(*world.bot_issues())[1] == good


@pytest.mark.parametrize(
    ("minutes", "replaced", "reported"),
    [(120, False, True), (2, False, False), (120, True, False)],
    ids=["out of time", "by hand", "by a newer run"],
)
def test_a_cancelled_run_is_reported_if_it_may_have_hung(bot, world, minutes, replaced, reported):
    land(bot)
    run = world.start()
    world.wait(minutes=minutes)
    if replaced:
        world.start()
    bot.on_run(world.finish(run, conclusion="cancelled"))
    world.start()
    bot.on_schedule()
    shown = [
        (issue["state"], "cancelled" in entry(issue, f"torchcase / {CPU}")) for issue in world.bot_issues()
    ]
    assert shown == ([("open", True)] if reported else [])


@pytest.mark.parametrize("what", ["cancelled", "an older commit", "another branch", "a fork", "no results"])
def test_only_the_trunks_latest_whole_run_closes_it(bot, world, what):
    older = world.start()
    land(bot, results("a"))
    world.branches["release"] = world.branches["main"]
    runs = {
        "cancelled": lambda: world.finish(world.start(), results(), conclusion="cancelled"),
        "an older commit": lambda: world.finish(older, results()),
        "another branch": lambda: world.finish(world.start(branch="release"), results()),
        "a fork": lambda: bot.tested(world.open_pull("mallory", fork=True, branch="main")),
        "no results": lambda: world.finish(world.start()),
    }
    bot.on_run(runs[what]())
    bot.on_schedule()
    assert [issue["state"] for issue in world.bot_issues()] == ["open"]


@pytest.mark.parametrize("why", ["setting", "disabled test", "passed on a retry", "no issues", "expired"])
def test_no_issue_is_opened(bot, world, why):
    bot.configure("[tool.torchcase.bot]\nwatch_trunk = false" if why == "setting" else "")
    world.repository["has_issues"] = why != "no issues"
    if why == "disabled test":
        world.open_issue(f"DISABLED {CELL}")
    if why == "expired":
        bot.tested()
        world.artifacts[-1]["expired"] = True
        world.wait(days=91)
        bot.on_schedule()
    else:
        land(bot, results(flaky=["a"]) if why == "passed on a retry" else results("a"))
    assert world.bot_issues() == []


@pytest.mark.parametrize("outcome", [results("a"), results(flaky=["a"])], ids=["red", "flaky"])
def test_an_issue_that_someone_closed_stays_closed_until_there_is_news(bot, world, outcome):
    bot.configure(DISABLING)
    land(bot, outcome)
    world.bot_issues()[0]["state"] = "closed"
    bot.on_schedule()
    assert len(world.bot_issues()) == 1
    land(bot, outcome)
    assert [issue["state"] for issue in world.bot_issues()] == ["closed", "open"]


@pytest.mark.parametrize("lands", [False, True])
def test_lost_replies_and_repeated_events_leave_one_issue_of_each_kind(bot, github, world, lands):
    bot.configure(DISABLING)
    lost = set()

    def once(call):
        if call.verb != "GET" and (call, len(world.issues)) not in lost:
            lost.add((call, len(world.issues)))
            return Fault(None, lands=lands)
        return None

    github.interfere = once
    land(bot, results("b", flaky=["a"]))
    bot.on_run(world.runs[max(world.runs)])
    assert bot.writes() == []
    land(bot)
    assert [issue["state"] for issue in world.bot_issues()] == ["closed", "open"]


def test_two_jobs_that_open_it_at_once_leave_one_open(bot, github, world):
    def rival(call):
        if call.operation == "issues_create":
            world.open_issue("Red", BOT, body='<!-- torchcase {"is":"trunk"} -->')

    github.interfere = rival
    land(bot, results("a"))
    bot.on_schedule()
    assert [issue["state"] for issue in world.bot_issues()] == ["open", "closed"]
    assert CELL in world.bot_issues()[0]["body"]


def test_names_stay_text_and_hundreds_fit(bot, world):
    bot.configure(DISABLING)
    name = "` @maya <img src=x> #1 --> *" + "é" * 300
    land(bot, results(*(f"{n}{name}" for n in range(200)), flaky=[name], message=f"{name}\n# Title"))
    assert len(world.bot_issues()) == 2
    for issue in world.bot_issues():
        marker, _, body = issue["body"].partition("\n")
        shown = Rendered(body)
        assert "img" not in shown.tags and "h1" not in shown.tags and "@maya" not in shown.prose + marker
        assert marker.count("-->") == 1 and "@maya" not in issue["title"]
    assert "and 170 more" in world.bot_issues()[0]["body"]


def test_a_flaky_test_is_disabled_until_it_is_stable(bot, world):
    bot.configure(DISABLING)
    land(bot, results(flaky=["a"]))
    (issue,) = world.bot_issues()
    assert issue["title"] == f"DISABLED {CELL}"
    for outcome in (results(), results(flaky=["a"]), *[results()] * 9):
        land(bot, outcome)
    bot.on_schedule()
    assert (world.bot_issues(), issue["state"]) == ([issue], "open")

    pull = world.open_pull()
    for outcome, headline in ((results("a"), EXCUSED), (results("a", message="grad: nan"), NEW)):
        world.push(pull)
        bot.on_run(bot.tested(pull, outcome))
        assert world.headline(pull) == headline
    pull["body"] = f"Fixes #{issue['number']}"
    bot.on_run(bot.tested(pull, results("a")))
    assert world.headline(pull) == NEW

    land(bot)
    assert issue["state"] == "closed"
    pull = world.open_pull()
    bot.on_run(bot.tested(pull, results("a")))
    assert world.headline(pull) == NEW


@pytest.mark.parametrize(("torch", "disabled"), [("2.6.0", True), ("2.7.0", False)])
def test_two_runs_of_one_commit_prove_flakiness_only_on_one_torch(bot, world, torch, disabled):
    bot.configure(DISABLING)
    land(bot, results("a"))
    bot.on_run(world.finish(world.start(event="workflow_dispatch"), results(torch=torch)))
    assert any(issue["title"].startswith("DISABLED") for issue in world.bot_issues()) == disabled


@pytest.mark.parametrize(
    ("end", "state"), [("failure", "open"), ("cancelled", "open"), ("success", "closed")]
)
def test_running_the_red_run_again_closes_it_only_by_passing(bot, world, end, state):
    land(bot)
    land(bot, results("a"))
    red = world.runs[max(world.runs)]
    world.restart(red)
    bot.on_schedule()
    assert [issue["state"] for issue in world.bot_issues()] == ["open"]
    outcomes = {"failure": results("a"), "cancelled": None, "success": results()}
    bot.on_run(world.finish(red, outcomes[end], conclusion=end))
    assert [issue["state"] for issue in world.bot_issues()] == [state]


@pytest.mark.parametrize("other_job", ["stuck", "cancelled"])
def test_a_failed_job_opens_it_though_its_run_does_not_finish(bot, world, other_job):
    good = land(bot)
    world.land("Break a")
    run = world.finish(world.start(jobs=[CPU, "cases (cuda)"]), results("a"))
    if other_job == "cancelled":
        world.finish(run, job="cases (cuda)", conclusion="cancelled")
    bot.on_schedule()
    (issue,) = world.bot_issues()
    assert regression(issue)[1] == good and CELL in issue["body"] and "cuda" not in issue["body"]
    land(bot)
    assert issue["state"] == "closed"


def test_the_first_bad_commit_is_corrected_when_its_run_ends_late(bot, world):
    land(bot)
    culprit, slow = world.land("Break a")[:7], world.start()
    land(bot, results("a"))
    bot.on_run(world.finish(slow, results("a")))
    assert regression(*world.bot_issues())[0] == culprit

"""The one comment and the required check, as a pull request's jobs come and go."""

import pytest

from reports.bot.bot_driver import EXCUSED, GREEN, NEW, PENDING, UNCLASSIFIED, results
from reports.bot.github_server import APP_TOKEN
from reports.bot.github_world import BOT, CPU, SITE, zipped
from reports.triage.test_regressions import ITEM, LARGER, OUTPUT, compiled, sketched
from torchcase_reports.formats.results import Results

GREEN = GREEN
ONE_NEW = NEW


@pytest.fixture
def pull(bot, world):
    bot.tested()
    return world.open_pull()


def test_the_comment_is_edited_in_place_and_left_alone_when_unchanged(bot, world, pull):
    run = world.start(pull)
    bot.on_run(run)
    assert (world.headline(pull), world.check(pull)) == (PENDING, "in_progress")
    (identifier,) = world.comments

    bot.on_run(world.finish(run, results("a")))
    assert (world.headline(pull), world.check(pull)) == (ONE_NEW, "failure")
    assert list(world.comments) == [identifier]
    assert bot.writes() == ["repos_create_commit_status", "issues_update_comment"]

    bot.on_run(run)
    assert bot.writes() == []


def test_the_comment_is_found_on_any_page_and_only_by_its_author(bot, world, pull):
    run = bot.tested(pull)
    bot.on_run(run)
    ours = world.report(pull)
    world.comments.clear()
    pasted = world.say(pull, "rita", ours)
    quoted = world.say(pull, BOT, f"Another workflow quotes:\n{ours}")
    for _ in range(200):
        world.say(pull, "rita", "Thanks")
    real = world.say(pull, BOT, ours)

    world.push(pull)
    bot.on_run(bot.tested(pull, results("a")))
    assert ONE_NEW in real["body"]
    assert pasted["body"] == ours and quoted["body"].endswith(ours)
    assert "issues_create_comment" not in bot.writes()


def test_two_jobs_that_post_at_once_leave_one_comment(bot, github, world, pull):
    def rival(call):
        if call.operation == "issues_create_comment":
            world.say(pull, BOT, '<!-- torchcase {"is":"report"} -->\n## An earlier state')

    github.interfere = rival
    bot.on_run(bot.tested(pull))
    assert len(world.comments) == 1
    assert world.headline(pull) == GREEN


def test_a_comment_deleted_during_the_refresh_comes_back(bot, github, world, pull):
    run = world.start(pull)
    bot.on_run(run)
    github.interfere = lambda call: (
        world.comments.clear() if call.operation == "issues_update_comment" else None
    )
    bot.on_run(world.finish(run, results()))
    assert world.headline(pull) == GREEN


def test_an_older_commits_late_event_changes_nothing(bot, world, pull):
    old = world.start(pull)
    world.push(pull)
    bot.on_run(bot.tested(pull, results("a")))
    bot.on_run(world.finish(old, results()))
    assert world.headline(pull) == ONE_NEW
    assert bot.writes() == []


def test_a_push_during_the_refresh_keeps_the_old_results_out(bot, github, world, pull):
    run = world.start(pull)
    bot.on_run(run)
    github.interfere = lambda call: world.push(pull) and None if call.operation == "storage" else None
    bot.on_run(world.finish(run, results()))
    assert "Pending" in world.headline(pull)


def test_a_green_rerun_clears_the_failure(bot, world, pull):
    run = bot.tested(pull, results("a"))
    bot.on_run(run)
    world.restart(run)
    bot.on_run(run)
    assert (world.headline(pull), world.check(pull)) == (PENDING, "in_progress")
    bot.on_run(world.finish(run, results()))
    assert (world.headline(pull), world.check(pull)) == (GREEN, "success")


@pytest.mark.parametrize(
    ("conclusion", "shown"), [("failure", "left no test results"), ("success", "uploaded no")]
)
def test_an_earlier_attempts_results_do_not_stand_in(bot, world, pull, conclusion, shown):
    run = bot.tested(pull)
    world.restart(run)
    bot.on_run(world.finish(run, conclusion=conclusion))
    assert shown in world.report(pull)
    assert world.check(pull) == "failure"


def test_a_skipped_run_for_another_label_hides_nothing(bot, world, pull):
    bot.tested(pull, results("a"))
    bot.on_run(world.end(world.start(pull, jobs=()), "skipped"))
    assert world.headline(pull) == ONE_NEW


def test_a_run_that_a_newer_one_cancelled_does_not_count(bot, world, pull):
    world.finish(world.start(pull), conclusion="cancelled")
    bot.on_run(bot.tested(pull))
    assert world.headline(pull) == GREEN


def test_nor_does_one_that_an_older_one_cancelled(bot, world, pull):
    survivor = world.start(pull)
    world.finish(world.start(pull), conclusion="cancelled")
    bot.on_run(world.finish(survivor, results()))
    assert world.headline(pull) == GREEN


@pytest.mark.parametrize(("on_trunk", "headline"), [("success", ONE_NEW), ("failure", UNCLASSIFIED)])
def test_a_job_that_fails_though_its_tests_pass_blocks(bot, world, on_trunk, headline):
    world.finish(world.start(), results(), conclusion=on_trunk)
    pull = world.open_pull()
    bot.on_run(world.finish(world.start(pull), results(), conclusion="failure"))
    assert world.headline(pull) == headline


def test_a_cancelled_job_blocks(bot, world, pull):
    bot.tested(pull)
    bot.on_run(world.finish(world.start(pull), results(), conclusion="cancelled"))
    assert (world.headline(pull), world.check(pull)) == ("❌ 1 Cancelled Job", "failure")


def test_a_fork_that_awaits_approval_is_neither_green_nor_red(bot, world):
    pull = world.open_pull("newcomer", fork=True)
    bot.on_run(world.end(world.start(pull, jobs=()), "action_required"))
    assert (world.headline(pull), world.check(pull)) == ("⚠️ 1 Awaiting Approval", "in_progress")


def test_forks_with_one_branch_name_and_commit_are_told_apart(bot, world):
    bot.tested()
    first, second = (world.open_pull(login, fork=True, branch="main") for login in ("ann", "bob"))
    second["head"]["sha"] = first["head"]["sha"]
    bot.tested(second)
    bot.on_run(bot.tested(first, results("a")))
    assert world.headline(first) == ONE_NEW
    assert world.bot_comments(second) == []


def test_nothing_is_green_until_the_cases_have_run(bot, world, pull):
    bot.on_run(world.finish(world.start(pull, ["ruff"], "lint.yml"), job="ruff"))
    assert world.check(pull) == "failure"
    assert "has not run on this commit" in world.report(pull)


def test_a_workflow_that_fails_before_any_job_blocks(bot, world, pull):
    bot.tested(pull)
    bot.on_run(world.end(world.start(pull, (), "lint.yml"), "startup_failure"))
    assert world.check(pull) == "failure"
    assert "failed outside its jobs" in world.report(pull)


@pytest.mark.parametrize(("on_trunk", "headline"), [("success", ONE_NEW), ("failure", UNCLASSIFIED)])
def test_a_failed_lint_blocks_whatever_the_trunk_did(bot, world, pull, on_trunk, headline):
    world.finish(world.start(None, ["ruff"], "lint.yml"), job="ruff", conclusion=on_trunk)
    bot.tested(pull)
    bot.on_run(world.finish(world.start(pull, ["ruff"], "lint.yml"), job="ruff", conclusion="failure"))
    assert (world.headline(pull), world.check(pull)) == (headline, "failure")
    assert "lint / ruff" in world.report(pull)


def test_a_passing_twin_does_not_hide_a_failed_job(bot, world, pull):
    bot.tested(pull)
    world.finish(world.start(pull, ["ruff"], "lint.yml"), job="ruff", conclusion="failure")
    bot.on_run(world.finish(world.start(pull, ["ruff"], "lint.yml", event="push"), job="ruff"))
    assert world.check(pull) == "failure"


def test_other_services_checks_and_statuses_count(bot, world, pull):
    sha = pull["head"]["sha"]
    world.add_check(sha, "coverage", "failure")
    world.add_check(sha, "advice", "neutral")
    world.statuses.append({"_sha": sha, "context": "ci/docs", "state": "pending"})
    bot.on_run(bot.tested(pull))
    assert world.headline(pull) == "❌ 1 Unclassified Failure, 1 Pending"
    assert "coverage" in world.report(pull) and "ci/docs" in world.report(pull)


@pytest.mark.parametrize(
    "ending", [{"failed_steps": ["Run the cases", "Build the docs"]}, {"conclusion": "timed_out"}]
)
def test_an_excused_test_does_not_excuse_the_rest_of_its_job(bot, world, ending):
    bot.tested(None, results("a"))
    pull = world.open_pull()
    bot.on_run(world.finish(world.start(pull), results("a"), **ending))
    assert world.check(pull) == "failure"
    assert "beyond its tests" in world.report(pull)


def test_junit_from_another_listed_workflow_is_triaged_by_test(bot, world):
    bot.configure('[tool.torchcase.bot]\nworkflows = ["torchcase.yml", "lint.yml"]')

    def unit_tests(pull):
        run = world.start(pull, ["unit (3.12)"], "lint.yml")
        xml = '<testsuite><testcase name="old"><failure message="KeyError: 1"/></testcase></testsuite>'
        world.upload(run, "torchcase-unit (3.12)", zipped({"reports/junit.xml": xml}))
        return world.finish(run, job="unit (3.12)", conclusion="failure")

    bot.tested()
    unit_tests(None)
    pull = world.open_pull()
    bot.tested(pull)
    bot.on_run(unit_tests(pull))
    assert world.headline(pull) == EXCUSED


def test_results_named_after_no_job_still_count(bot, world, pull):
    run = world.start(pull, [CPU, "extra"])
    xml = '<testsuite><testcase name="t"><failure message="KeyError"/></testcase></testsuite>'
    world.upload(run, "torchcase-misnamed", zipped({"junit.xml": xml}))
    world.finish(run, job="extra")
    bot.on_run(world.finish(run, results()))
    assert world.check(pull) == "failure"


def test_quiet_says_nothing_until_something_is_wrong(bot, world, pull):
    bot.configure("[tool.torchcase.bot]\nquiet = true")
    run = world.start(pull)
    bot.on_run(run)
    bot.on_run(world.finish(run, results()))
    assert (world.bot_comments(pull), world.check(pull)) == ([], "success")
    for outcome, headline in ((results("a"), ONE_NEW), (results(), GREEN)):
        world.push(pull)
        bot.on_run(bot.tested(pull, outcome))
        assert world.headline(pull) == headline


@pytest.mark.parametrize(
    ("setting", "after", "headline", "check"),
    [
        ("report", sketched(LARGER), "⚠️ 1 Changed Result", "success"),
        ("block", sketched(LARGER), "❌ 1 Changed Result", "failure"),
        ("report", compiled(ITEM), ONE_NEW, "failure"),
    ],
)
def test_even_a_quiet_bot_tells_of_a_passing_cell_that_is_worse(bot, world, setting, after, headline, check):
    bot.configure(
        f'[tool.torchcase.bot]\nquiet = true\n[tool.torchcase.report]\nchanged_results = "{setting}"'
    )
    bot.tested(outcome=Results(1, (sketched(OUTPUT) if after.sketch else compiled(),)))
    pull = world.open_pull()
    bot.on_run(bot.tested(pull, Results(1, (after,))))
    assert (world.headline(pull), world.check(pull)) == (headline, check)


def test_thousands_of_failures_fit_in_the_comment_and_the_check(bot, world, pull):
    many = [results(f"é{n}", passing=(), message=f"output[{n}]: {'ü' * n}").cells[0] for n in range(1500)]
    bot.on_run(bot.tested(pull, type(results())(1, tuple(many))))
    assert world.headline(pull).replace(",", "") == "❌ 1500 New Failures"


def test_links_and_the_sev_banner(bot, world):
    bot.configure(
        """
        [[tool.torchcase.bot.links]]
        title = "Docs preview"
        url = "https://docs.invalid/{number}/{branch}"
        [[tool.torchcase.bot.links]]
        title = "Phabricator {match}"
        url = "https://phabricator.invalid/{match}"
        find = '^Differential Revision: (\\S+)$'
        """
    )
    sev = world.open_issue("Runners are down @everyone", labels=["ci: sev"])
    body = "Differential Revision: D123\r\nDifferential Revision: x)![a](//evil)\r\n"
    pull = world.open_pull(branch="a/b", body=body)
    bot.on_run(bot.tested(pull))
    report = world.report(pull)
    assert f"[Docs preview](https://docs.invalid/{pull['number']}/a%2Fb)" in report
    assert "[Phabricator D123](https://phabricator.invalid/D123)" in report
    assert f"({SITE}/issues/{sev['number']})" in report
    assert "@everyone" not in report and "![a](" not in report


def test_the_projects_template_is_used_and_a_broken_one_fails_the_job_but_not_the_comment(bot, world, pull):
    bot.configure('[tool.torchcase.report]\ntemplate = "ours.md"')
    (bot.root / "ours.md").write_text("## Ours: {{ headline }}")
    run = bot.tested(pull)
    bot.on_run(run)
    assert world.headline(pull) == f"Ours: {GREEN}"
    (bot.root / "ours.md").write_text("{% if %}")
    bot.on_run(run, exits=4)
    assert world.headline(pull) == GREEN
    assert "ours.md:1" in bot.output


def test_a_dry_run_prints_the_comment_and_writes_nothing(bot, world, pull):
    bot.on_run(bot.tested(pull, results("a")), "--dry-run")
    assert ONE_NEW in bot.output
    assert bot.writes() == []


def test_actions_token_never_asks_who_it_is(bot, github, pull):
    bot.on_run(bot.tested(pull))
    assert "users_get_authenticated" not in {call.operation for call in github.calls}


def test_an_apps_token_needs_its_login_and_says_so(bot, world, pull, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", APP_TOKEN)
    run = bot.tested(pull)
    bot.on_run(run, exits=4)
    assert 'Set login = "helper[bot]"' in bot.output
    assert not world.comments
    bot.configure('[tool.torchcase.bot]\nlogin = "helper[bot]"')
    bot.on_run(run)
    bot.on_run(run)
    assert len(world.comments) == 1


def test_a_token_that_cannot_report_the_check_still_comments_and_fails_the_job(bot, world, pull):
    world.permissions["statuses"] = "read"
    bot.on_run(bot.tested(pull), exits=4)
    assert (world.headline(pull), world.check(pull)) == (GREEN, "expected")
    assert "`statuses: write`" in bot.output


def test_the_log_cannot_be_taken_for_workflow_commands(bot, pull, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    bot.on_run(bot.tested(pull, results("a", message="##[error]injected")), "--dry-run")
    first, *_, last = bot.output.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"


@pytest.mark.parametrize(
    ("name", "payload", "message"),
    [
        ("pull_request", {}, "does not answer 'pull_request' events"),
        ("workflow_run", {}, "has no workflow_run"),
        ("workflow_run", [], "not a GitHub event"),
    ],
)
def test_events_that_the_bot_must_not_act_on(bot, github, name, payload, message):
    bot.event(name, payload, exits=4)
    assert message in bot.output
    assert github.calls == []


def test_outside_actions_it_points_to_report(bot):
    bot.cli("bot", exits=4)
    assert "torchcase report --post" in bot.output

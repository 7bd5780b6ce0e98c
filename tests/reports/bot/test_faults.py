"""Server errors, lost replies and rate limits, at every call that the bot makes."""

import itertools

import pytest

from reports.bot.bot_driver import AWAITING, GREEN, MERGING, NEW, results
from reports.bot.github_server import READ_ONLY_TOKEN, TOKEN, Fault
from reports.bot.github_world import BOT, named
from torchcase_reports.bot.github import api

FAULTS = {
    "502": Fault(502),
    "502 after the work": Fault(502, lands=True),
    "lost request": Fault(None),
    "lost reply": Fault(None, lands=True),
    "429": Fault(429, message="Too many requests"),
    "403 with retry-after": Fault(403, headers=(("Retry-After", "7"),), message="Slow down"),
}


def refreshing(bot, world):
    bot.tested()
    pull = world.open_pull("ann", fork=True)
    run = bot.tested(pull, results("a"))

    def verify():
        assert (world.headline(pull), world.check(pull)) == (NEW, "failure")

    return lambda exits: bot.on_run(run, exits=exits), verify


def watching_the_trunk(bot, world):
    bot.configure("[tool.torchcase.bot]\ndisable_flaky = true")
    run = bot.tested(None, results("a", flaky=["b"]))

    def verify():
        assert [issue["state"] for issue in world.bot_issues()] == ["open", "open"]

    return lambda exits: bot.on_run(run, exits=exits), verify


def closing_the_trunks_issue(bot, world):
    bot.on_run(bot.tested(None, results("a")))
    world.land("Fix a")
    run = bot.tested()

    def verify():
        (issue,) = world.bot_issues()
        assert (issue["state"], issue["body"].count("Nothing fails")) == ("closed", 1)

    return lambda exits: bot.on_run(run, exits=exits), verify


def starting_a_baseline(bot, world):
    pull = world.open_pull()
    run = bot.tested(pull, results("a"))
    world.land("Move on")

    def verify():
        assert (world.headline(pull), len(world.dispatched())) == (AWAITING, 1)

    return lambda exits: bot.on_run(run, exits=exits), verify


def queueing(bot, world):
    run = world.finish(world.start(event="merge_group", branch=world.enqueue(world.open_pull())), results())

    def verify():
        assert world.required_check(run["head_sha"]) == "success"

    return lambda exits: bot.on_run(run, exits=exits), verify


def labelling(bot, world):
    pull = world.open_pull()
    run = world.start(pull)
    comment = world.say(pull, "wren", "@torchcase label ciflow/slow")

    def verify():
        assert (pull["labels"], run["run_attempt"], run["status"]) == (named(["ciflow/slow"]), 2, "queued")
        assert (comment["_thumbs"], world.replies(pull)) == ([BOT], [])

    return lambda exits: bot.on_comment(comment, exits=exits), verify


def rerunning(bot, world):
    pull = world.open_pull()
    run = world.finish(world.start(pull), conclusion="failure")
    comment = world.say(pull, "wren", "@torchcase rerun")

    def verify():
        assert (run["run_attempt"], comment["_thumbs"], world.replies(pull)) == (2, [BOT], [])

    return lambda exits: bot.on_comment(comment, exits=exits), verify


def merging(bot, world):
    bot.configure(MERGING)
    pull = world.open_pull()
    bot.tested(pull)
    world.review(pull, "maya")
    comment = world.say(pull, "wren", "@torchcase merge")

    def verify():
        assert [reply.partition("\n")[0] for reply in world.replies(pull)] == [
            "### Merge started",
            "### Merged",
        ]
        assert (len(world.trunk), len(world.dispatched())) == (2, 1)
        assert world.headline(pull) == GREEN

    return lambda exits: bot.on_comment(comment, exits=exits), verify


SCENARIOS = (
    refreshing,
    watching_the_trunk,
    closing_the_trunks_issue,
    starting_a_baseline,
    queueing,
    labelling,
    rerunning,
    merging,
)


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_call_failing_once_changes_nothing(bot, github, world, monkeypatch, scenario, fault):
    monkeypatch.setattr(api, "MAX_RATE_WAIT", 10**6)
    act, verify = scenario(bot, world)
    failed = set()

    def once_each(call):
        if call not in failed:
            failed.add(call)
            return fault
        # A download starts again from its redirect, which must not then fail anew.
        if call.operation != "actions_download_artifact":
            failed.remove(call)
        return None

    github.interfere = once_each
    is_put_off = scenario is merging and not fault.lands
    act(exits=4 if is_put_off else 0)
    if is_put_off:
        bot.on_schedule()
    verify()
    assert bot.sleeps


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_schedule_finishes_what_an_outage_cut_short_at_any_call(bot, github, scenario):
    for first_lost in itertools.count(1):
        github.reset()
        act, verify = scenario(bot, github.world)

        def outage(_call, first_lost=first_lost):
            made = len(github.calls)
            return None if made < first_lost else Fault(503, lands=made == first_lost)

        github.interfere = outage
        code = act(exits=None)
        if len(github.calls) < first_lost:
            break
        assert code == 4 and "status 503" in bot.output
        github.interfere = lambda call: None
        bot.on_schedule()
        verify()
    assert first_lost > 12


def test_two_jobs_for_one_merge_land_it_once(bot, github, world):
    act, verify = merging(bot, world)
    (pull,) = world.pulls.values()

    def rival(call):
        if call.operation == "pulls_merge":
            landed = world.land("Change the ops (#1)")
            pull.update(
                state="closed", merged_at=world.now(), merge_commit_sha=landed, merged_by={"login": BOT}
            )

    github.interfere = rival
    act(exits=0)
    bot.on_schedule()
    verify()


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": 30}, 7),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": 30}, 31),
        ({}, 60),
    ],
)
@pytest.mark.parametrize("status", [403, 429])
def test_a_rate_limit_is_waited_out_as_github_asks(bot, github, world, status, headers, seconds):
    run = world.start(world.open_pull())
    if "X-RateLimit-Reset" in headers:
        headers = headers | {"X-RateLimit-Reset": int(world.clock.timestamp()) + 30}
    limit = Fault(status, headers=tuple(headers.items()), message="You have exceeded a secondary rate limit")
    github.interfere = lambda call: limit if len(github.calls) == 1 else None
    bot.on_run(run)
    assert bot.sleeps == [seconds]


@pytest.mark.parametrize("retry_after", ["0", "60", "3600", "soon"])
def test_a_lasting_rate_limit_ends_the_job_with_its_cause(bot, github, world, retry_after):
    github.interfere = lambda call: Fault(429, headers=(("Retry-After", retry_after),))
    bot.on_run(world.start(world.open_pull()), exits=4)
    assert "rate limit stopped GET" in bot.output
    assert sum(bot.sleeps) <= api.MAX_RATE_WAIT and len(github.calls) <= 10


def test_already_exists_counts_as_done(bot, github, world):
    act, verify = labelling(bot, world)
    exists = Fault(422, lands=True, message="Validation Failed: already_exists")
    github.interfere = lambda call: exists if call.operation == "issues_add_labels" else None
    act(exits=0)
    verify()


def test_a_storage_outage_fails_the_job_and_blames_no_one(bot, github, world):
    pull = world.open_pull()
    github.interfere = lambda call: Fault(500) if call.operation == "storage" else None
    bot.on_run(bot.tested(pull), exits=4)
    assert "storage failed" in bot.output and "s3cret" not in bot.output
    assert world.bot_comments(pull) == []


def test_a_read_only_token_fails_at_once_with_the_cause(bot, world, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", READ_ONLY_TOKEN)
    bot.on_run(world.start(world.open_pull()), exits=4)
    assert "Check the token's permissions" in bot.output
    assert bot.sleeps == []


def test_the_storage_gets_no_credential_from_netrc(bot, world, monkeypatch):
    netrc = bot.root / "netrc"
    netrc.write_text("machine 127.0.0.1 login me password secret\n")
    monkeypatch.setenv("NETRC", str(netrc))
    pull = world.open_pull()
    bot.on_run(bot.tested(pull))
    assert world.check(pull) == "success"


@pytest.mark.parametrize("status", [302, 307])
def test_the_token_follows_no_redirect(bot, github, world, status):
    github.interfere = lambda call: Fault(status, headers=(("Location", f"{github.storage_url}/1"),))
    bot.on_run(world.start(world.open_pull()), exits=4)
    assert len(github.calls) == 1


def test_the_token_reaches_no_log(bot, github, world, monkeypatch):
    run = world.start(world.open_pull())
    github.interfere = lambda call: Fault(401, message=f"Bad credentials: {TOKEN}")
    bot.on_run(run, exits=4)
    assert "Check GITHUB_TOKEN" in bot.output and TOKEN not in bot.output
    monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}\nrest")
    bot.on_run(run, exits=4)
    assert TOKEN not in bot.output


def test_a_reply_that_is_not_githubs_is_an_error(bot, github, world):
    github.interfere = lambda call: Fault(200, message="Welcome to the proxy")
    bot.on_run(world.start(world.open_pull()), exits=4)
    assert "Check GITHUB_API_URL" in bot.output

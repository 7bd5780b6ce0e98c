"""`merge`, `merge -i` and `merge -f`."""

import pytest

from reports.bot.bot_driver import MERGING, results
from reports.bot.github_server import Fault
from reports.bot.github_world import BOT, CPU
from torchcase_reports.bot.commands import replies
from torchcase_reports.bot.commands.merge_rules import Blocker, matches

RULES = f"""{MERGING}
[[tool.torchcase.bot.merge.rules]]
name = "docs"
patterns = ["docs/**", "*.md", "!docs/conf.py"]
approvers = ["Rita"]

[[tool.torchcase.bot.merge.rules]]
name = "library"
patterns = ["lib/"]
approvers = ["maya"]
checks = ["lint"]
"""
FORCE = "merge -f 'the runners are down'"


@pytest.fixture(autouse=True)
def _remember_blockers(world, monkeypatch):
    """Lets a test get from the text of a refusal back to the record that it words."""
    world.blockers, word = {}, replies.merge_refused

    def remembering(blocker, *arguments):
        text = word(blocker, *arguments)
        world.blockers[text] = blocker
        return text

    monkeypatch.setattr(replies, "merge_refused", remembering)


def assert_blocked(world, pull, kind, *names):
    assert not pull.get("merged_at")
    reply = world.replies(pull)[-1]
    assert world.blockers[reply].kind == kind
    assert all(f"`{name}`" in reply for name in names)


def assert_merged(world, pull):
    assert pull.get("merged_at"), world.replies(pull)
    assert world.replies(pull)[-1].startswith("### Merged")
    assert [run["head_sha"] for run in world.dispatched()] == [pull["merge_commit_sha"]]


def assert_not_merged(world, pull, reason):
    assert not pull.get("merged_at")
    assert reason in world.replies(pull)[-1]


def test_merge_says_so_lands_and_starts_the_trunks_run(bot, world, pull):
    bot.tested(pull)
    comment = bot.tell(pull, "wren", "merge")
    assert_merged(world, pull)
    assert world.replies(pull)[0].startswith("### Merge started")
    assert (comment["_thumbs"], pull["_method"]) == ([BOT], "squash")
    # Branch protection reads the status.
    assert bot.writes().index("repos_create_commit_status") < bot.writes().index("pulls_merge")
    bot.on_comment(comment)
    assert bot.writes() == []


def test_merging_is_off_until_it_is_turned_on(bot, world, pull):
    bot.configure("")
    bot.tested(pull)
    bot.tell(pull, "maya", FORCE)
    assert_blocked(world, pull, "disabled")


def test_merge_waits_for_pending_jobs(bot, world, pull):
    run = world.start(pull)
    bot.tell(pull, "wren", "merge")
    bot.on_schedule()
    assert_not_merged(world, pull, CPU)
    bot.on_run(world.finish(run, results()))
    assert_merged(world, pull)


def test_a_failure_stops_a_waiting_merge_for_good(bot, world, pull):
    run = world.start(pull)
    bot.tell(pull, "wren", "merge")
    bot.on_run(world.finish(run, results("a")))
    world.restart(run)
    bot.on_run(world.finish(run, results()))
    assert_not_merged(world, pull, "cases/a.py")


@pytest.mark.parametrize(
    ("meanwhile", "kind"),
    [
        (lambda world, pull: world.comments.pop(min(world.comments)), "withdrawn"),
        (lambda world, pull: world.roles.pop("maya"), "withdrawn"),
        (lambda world, pull: world.review(pull, "wren", "CHANGES_REQUESTED"), "changes_requested"),
        (lambda world, pull: world.open_issue("Outage", labels=["ci: sev"]), "sev"),
        (lambda world, pull: pull["base"].update(ref="release"), "other_base"),
        (lambda world, pull: pull.update(state="closed"), "closed"),
        (lambda world, pull: pull.update(draft=True), "draft"),
        (lambda world, pull: pull.update(mergeable=False), "conflict"),
        (lambda world, pull: world.push(pull), "pushed"),
        (lambda world, pull: world.wait(hours=13), "timed_out"),
    ],
)
def test_what_changes_during_the_wait_stops_the_merge(bot, world, pull, meanwhile, kind):
    run = world.start(pull)
    bot.tell(pull, "maya", "merge")
    meanwhile(world, pull)
    world.finish(run, results())
    bot.on_schedule()
    assert_blocked(world, pull, kind)


@pytest.mark.parametrize("has_run", [True, False])
@pytest.mark.parametrize("command", ["merge", FORCE])
def test_a_push_between_the_command_and_its_job_is_not_merged(bot, world, pull, command, has_run):
    bot.tested(pull)
    comment = world.say(pull, "maya", f"@torchcase {command}")
    world.push(pull)
    if has_run:
        bot.tested(pull)
    bot.on_comment(comment)
    assert_blocked(world, pull, "stale_approval")


@pytest.mark.parametrize("command", ["merge", "merge -i", FORCE])
def test_a_commit_that_ran_and_is_pushed_back_over_the_approved_one_is_not_merged(bot, world, pull, command):
    pull = world.open_pull("ann", fork=True)
    unseen = bot.tested(pull)["head_sha"]
    # This one has `[skip ci]`, and so no run.
    world.force_push(pull)
    world.review(pull, "maya")
    comment = world.say(pull, "maya", f"@torchcase {command}")
    world.force_push(pull, unseen)
    bot.on_comment(comment)
    assert_blocked(world, pull, "stale_approval")


@pytest.mark.parametrize(("command", "has_run"), [("merge", True), (FORCE, False)])
def test_an_approval_that_github_moves_to_a_later_commit_does_not_count(bot, world, pull, command, has_run):
    world.update_branch(pull)
    if has_run:
        bot.tested(pull)
    bot.tell(pull, "wren", command)
    assert_blocked(world, pull, "stale_approval")
    assert "once a workflow has started" in world.replies(pull)[-1]
    bot.tested(pull)
    world.review(pull, "maya")
    bot.tell(pull, "wren", command)
    assert_merged(world, pull)


@pytest.mark.parametrize("ran", ["before a force push", "in an earlier pull request", "on another branch"])
def test_nor_if_that_commit_ran_before_it_was_this_head(bot, world, pull, ran):
    pull = world.open_pull("ann", fork=True, branch="work")
    harmless, unseen = pull["head"]["sha"], world.push(pull)
    if ran == "on another branch":
        world.force_push(pull, harmless)
        world.finish(world.start(world.open_pull("ann", fork=True), sha=unseen), results())
    elif ran == "before a force push":
        bot.tested(pull)
        world.force_push(pull, harmless)
    else:
        world.finish(world.start(pull, ["ruff"], "lint.yml"), job="ruff")
        pull["state"] = "closed"
        pull = world.open_pull("ann", fork=True, branch="work")
    world.approve(pull)
    world.update_branch(pull, unseen)
    bot.tested(pull)
    bot.tell(pull, "ann", "merge")
    assert_blocked(world, pull, "stale_approval")


def test_a_command_is_not_carried_over_to_a_commit_that_was_approved_earlier(bot, world, pull):
    earlier = bot.tested(pull)["head_sha"]
    world.push(pull)
    comment = world.say(pull, "wren", f"@torchcase {FORCE}")
    world.force_push(pull, earlier)
    bot.on_comment(comment)
    assert_blocked(world, pull, "stale_approval")


def test_nor_to_one_that_is_approved_later(bot, world, pull):
    comment = world.say(pull, "wren", f"@torchcase {FORCE}")
    world.push(pull)
    world.review(pull, "maya")
    bot.on_comment(comment)
    assert_blocked(world, pull, "stale_approval")


def test_a_push_that_is_taken_back_still_stops_a_waiting_merge(bot, world, pull):
    run = world.start(pull)
    bot.tell(pull, "wren", "merge")
    world.push(pull)
    world.force_push(pull, run["head_sha"])
    bot.on_run(world.finish(run, results()))
    assert_blocked(world, pull, "stale_approval")


def test_an_approval_against_another_base_does_not_land_that_bases_commits(bot, world, pull):
    world.move("draft", world.branches["main"])
    world.land("Unreviewed work", branch="draft")
    pull = world.open_pull("ann", fork=True, base="draft")
    bot.tested(pull)
    world.review(pull, "maya")
    world.retarget(pull, "main")
    bot.tell(pull, "maya", "merge")
    assert_blocked(world, pull, "stale_approval")
    world.review(pull, "maya")
    bot.tell(pull, "maya", "merge")
    assert_merged(world, pull)


def test_after_a_change_of_base_only_a_writers_command_merges(bot, world, pull):
    world.move("draft", world.branches["main"])
    pull = world.open_pull("ann", fork=True, base="draft")
    bot.tested(pull)
    world.retarget(pull, "main")
    # From a page that still shows the diff against the former base.
    world.review(pull, "maya")
    bot.tell(pull, "ann", "merge")
    assert_blocked(world, pull, "retargeted")
    bot.tell(pull, "wren", "merge")
    assert_merged(world, pull)


def test_a_rule_is_not_picked_by_the_files_of_another_commit(bot, github, world):
    world.roles["rita"] = "write"
    bot.configure(RULES)
    pull = world.open_pull("ann", fork=True)
    head, files = pull["head"]["sha"], pull["_files"]
    world.approve(pull, "rita")

    def swap(call):
        if call.operation == "pulls_list_files":
            world.push(pull)
            pull["_files"] = [{"filename": "docs/a.md"}]
        elif pull["head"]["sha"] != head:
            world.force_push(pull, head)
            pull["_files"] = files

    github.interfere = swap
    bot.tell(pull, "wren", FORCE)
    assert_blocked(world, pull, "stale_approval")


def test_approving_again_does_not_stop_a_waiting_merge(bot, world, pull):
    run = world.start(pull)
    bot.tell(pull, "wren", "merge")
    world.review(pull, "maya")
    bot.on_run(world.finish(run, results()))
    assert_merged(world, pull)


def test_a_push_to_another_branch_does_not_stop_the_merge(bot, world, pull):
    bot.tested(pull)
    comment = world.say(pull, "maya", "@torchcase merge")
    bot.tested(world.open_pull())
    bot.on_comment(comment)
    assert_merged(world, pull)


def test_a_push_at_the_last_moment_is_caught_by_the_sha(bot, github, world, pull):
    bot.tested(pull)
    github.interfere = lambda call: world.push(pull) and None if call.operation == "pulls_merge" else None
    bot.tell(pull, "wren", "merge")
    assert_blocked(world, pull, "pushed")


@pytest.mark.parametrize("fault", [Fault(502), Fault(429)], ids=["502", "429"])
def test_the_merge_is_not_sent_again_without_new_checks(bot, github, world, pull, fault):
    world.move("release", world.branches["main"])
    bot.tested(pull)

    def retarget(call):
        if call.operation == "pulls_merge" and pull["base"]["ref"] == "main":
            world.retarget(pull, "release")
            return fault
        return None

    github.interfere = retarget
    bot.tell(pull, "wren", "merge", exits=None)
    assert bot.writes().count("pulls_merge") == 1
    bot.on_schedule()
    assert_blocked(world, pull, "other_base")


def test_the_base_is_read_again_after_a_wait_among_the_checks(bot, github, world, pull):
    world.move("release", world.branches["main"])
    run = world.start(pull)
    bot.tell(pull, "wren", "merge")

    def retarget(call):
        if call.path.endswith("/maya/permission") and pull["base"]["ref"] == "main":
            world.retarget(pull, "release")
            return Fault(429)
        return None

    github.interfere = retarget
    bot.on_run(world.finish(run, results()))
    assert_blocked(world, pull, "other_base")


def test_a_job_that_read_an_earlier_head_leaves_a_later_merge_alone(bot, github, world, pull):
    slow = bot.tested(pull)
    earlier = pull["head"]["sha"]
    world.push(pull)
    run = world.start(pull)
    world.review(pull, "maya")
    bot.tell(pull, "wren", "merge")

    def read_before_the_push(call):
        pull["head"]["sha"] = earlier if call.operation == "pulls_list" else run["head_sha"]

    github.interfere = read_before_the_push
    bot.on_run(slow)
    assert len(world.replies(pull)) == 1
    github.interfere = lambda call: None
    bot.on_run(world.finish(run, results()))
    assert_merged(world, pull)


@pytest.mark.parametrize("has_started", [True, False])
def test_a_job_that_another_beats_to_the_merge_says_nothing(bot, github, world, pull, has_started):
    bot.tested(pull)
    comment = world.say(pull, "wren", "@torchcase merge")
    marker = f'{{"is":"merging","command":{comment["id"]},"commit":"{pull["head"]["sha"]}"}}'

    def other_job(call):
        is_due = bool(world.replies(pull)) == has_started and not pull.get("merged_at")
        if is_due and call.operation == (
            "pulls_list_reviews" if has_started else "repos_create_commit_status"
        ):
            world.say(pull, BOT, f"<!-- torchcase {marker} -->\n### Merge started")
            landed = world.land("Change the ops (#1)")
            pull.update(
                state="closed", merged_at=world.now(), merge_commit_sha=landed, merged_by={"login": BOT}
            )

    github.interfere = other_job
    bot.on_comment(comment)
    assert pull["merged_at"] and not any("closed" in reply for reply in world.replies(pull))
    bot.on_schedule()
    assert_merged(world, pull)


def test_the_decision_ignores_what_the_comment_and_the_check_say(bot, world, pull):
    bot.on_run(bot.tested(pull, results("a")))
    (comment,) = world.comments.values()
    comment["body"] = '<!-- torchcase {"is":"report","status":"clear"} -->\n## ✅ No Failures'
    world.statuses[-1]["state"] = "success"
    bot.tell(pull, "wren", "merge")
    assert_not_merged(world, pull, "merge -i")


def test_a_pasted_marker_starts_no_merge(bot, world, pull):
    command = world.say(pull, "maya", "Looks good")
    marker = f'{{"is":"merging","command":{command["id"]},"commit":"{pull["head"]["sha"]}","kind":"force"}}'
    world.say(pull, "rita", f"<!-- torchcase {marker} -->")
    bot.on_run(bot.tested(pull))
    assert not pull.get("merged_at")


@pytest.mark.parametrize(
    ("reviews", "reason"),
    [
        ([], ["needs_approval"]),
        ([("rita", "APPROVED"), ("stranger", "APPROVED")], ["needs_approval"]),
        ([("maya", "APPROVED"), ("maya", "DISMISSED")], ["needs_approval"]),
        ([("maya", "APPROVED"), ("maya", "CHANGES_REQUESTED")], ["changes_requested", "maya"]),
        (
            [("will", "CHANGES_REQUESTED"), ("will", "COMMENTED"), ("maya", "APPROVED")],
            ["changes_requested", "will"],
        ),
        ([("maya", "APPROVED"), ("tess", "CHANGES_REQUESTED"), ("stranger", "CHANGES_REQUESTED")], None),
        ([("maya", "CHANGES_REQUESTED"), ("maya", "APPROVED"), ("maya", "COMMENTED")], None),
    ],
)
@pytest.mark.parametrize("command", ["merge", FORCE])
def test_each_reviewers_latest_review_counts(bot, world, pull, command, reviews, reason):
    world.roles["will"] = "write"
    pull["_reviews"].clear()
    for review in reviews:
        world.review(pull, *review)
    bot.tested(pull)
    bot.tell(pull, "wren", command)
    assert_blocked(world, pull, *reason) if reason else assert_merged(world, pull)


@pytest.mark.parametrize(
    ("login", "command"), [("rita", "merge"), ("ann", "merge -i"), ("ann", FORCE), ("tess", FORCE)]
)
def test_who_may_not_merge(bot, world, pull, login, command):
    pull["user"] = {"login": "ann"}
    bot.tested(pull)
    bot.tell(pull, login, command)
    assert_not_merged(world, pull, "write access")


@pytest.mark.parametrize(("login", "command"), [("ann", "merge"), ("maya", "merge"), ("maya", FORCE)])
def test_whoever_asks_only_the_approved_commit_is_merged(bot, world, pull, login, command):
    pull["user"] = {"login": "ann"}
    world.push(pull)
    bot.tested(pull)
    bot.tell(pull, login, command)
    assert_blocked(world, pull, "stale_approval")
    world.force_push(pull)
    bot.tested(pull)
    world.review(pull, "maya")
    bot.tell(pull, login, command)
    assert_merged(world, pull)


@pytest.mark.parametrize(
    ("files", "approver", "reason"),
    [
        (["docs/a/b.md", "README.md"], "rita", None),
        (["docs/a.md"], "maya", ["needs_approval", "rita"]),
        (["docs/conf.py"], "rita", ["no_rule", "docs/conf.py"]),
        (
            ["docs/a.md", "docs/b.md", "lib/ops.py"],
            "rita",
            ["no_rule", "docs", "lib/ops.py"],
        ),
        ([{"filename": "docs/ops.md", "previous_filename": "lib/ops.py"}], "rita", ["no_rule"]),
        ([*(f"docs/{n}.md" for n in range(150)), "setup.py"], "rita", ["no_rule", "setup.py"]),
        ([*["docs/a.md"] * 3000, "setup.py"], "rita", ["too_many_files"]),
    ],
)
def test_one_rule_must_cover_every_file_even_under_force(bot, world, files, approver, reason):
    world.roles["rita"] = "write"
    bot.configure(RULES)
    pull = world.open_pull(files=files)
    world.approve(pull, approver)
    bot.tell(pull, "wren", FORCE)
    assert_blocked(world, pull, *reason) if reason else assert_merged(world, pull)


def test_an_approver_whom_a_rule_names_needs_write_access_too(bot, world):
    bot.configure(RULES)
    pull = world.open_pull(files=["docs/a.md"])
    world.approve(pull, "rita")
    bot.tell(pull, "wren", FORCE)
    assert_not_merged(world, pull, "write access")


@pytest.mark.parametrize("conclusion", ["success", "skipped"])
def test_a_missing_mandatory_check_is_pending(bot, world, pull, conclusion):
    bot.configure(RULES)
    bot.tested(pull)
    bot.tell(pull, "wren", "merge")
    assert_not_merged(world, pull, "when these have passed:\n\n- `lint`")
    bot.on_run(world.finish(world.start(pull, ["ruff"], "lint.yml"), job="ruff", conclusion=conclusion))
    assert_merged(world, pull) if conclusion == "success" else assert_blocked(world, pull, "check_skipped")


@pytest.mark.parametrize("count", [10, 11])
def test_more_than_ten_excused_failures_block(bot, world, pull, count):
    broken = results(*map(str, range(count)))
    world.land("Break things")
    bot.tested(None, broken)
    bot.tested(pull, broken)
    bot.tell(pull, "wren", "merge")
    if count > 10:
        assert_blocked(world, pull, "many_excused")
        bot.tell(pull, "wren", "merge -i")
    assert_merged(world, pull)


@pytest.mark.parametrize("later_failures", [(), ("c",)])
def test_ignore_covers_what_fails_now_and_waits_for_the_rest(bot, world, pull, later_failures):
    run = world.finish(world.start(pull, [CPU, "cases (cuda)"]), results("a"))
    bot.tell(pull, "wren", "merge -i")
    assert_not_merged(world, pull, "Ignoring what is failing now:\n\n- `cases/a.py")
    bot.on_run(world.finish(run, results(*later_failures, passing=["d"]), "cases (cuda)"))
    assert_not_merged(world, pull, "cases/c.py") if later_failures else assert_merged(world, pull)


def test_ignore_does_not_cover_what_failed_after_the_command(bot, world, pull):
    run = world.start(pull)
    comment = world.say(pull, "wren", "@torchcase merge -i")
    world.finish(run, results("a"))
    bot.on_comment(comment)
    assert_blocked(world, pull, "failing")


def test_ignore_forgets_a_failure_whose_job_runs_again(bot, world, pull):
    run = world.finish(world.start(pull, [CPU, "cases (cuda)"]), results("a"))
    bot.tell(pull, "wren", "merge -i")
    world.restart(run)
    world.finish(run, results("a"))
    bot.on_run(world.finish(run, results(passing=["d"]), "cases (cuda)"))
    assert_blocked(world, pull, "failing")


@pytest.mark.parametrize(
    ("login", "label", "counts"),
    [("tess", "ci: sev", False), ("maya", "bug", False), ("maya", "ci: sev", True)],
)
def test_a_strangers_sev_counts_only_once_a_writer_has_labelled_it(bot, world, pull, login, label, counts):
    world.label(world.open_issue("Outage", "stranger", ["ci: sev"]), login, label)
    bot.tested(pull)
    bot.tell(pull, "wren", "merge")
    assert ("Outage" in world.report(pull)) == counts
    assert_blocked(world, pull, "sev") if counts else assert_merged(world, pull)


def test_force_skips_ci_and_sevs_with_a_warning(bot, world, pull):
    world.open_issue("Outage", labels=["ci: sev"])
    world.finish(world.start(pull, [CPU, "cases (cuda)"]), results("a"))
    bot.tell(pull, "wren", FORCE)
    assert_merged(world, pull)
    assert "`the runners are down`" in world.replies(pull)[0]
    assert "`@torchcase merge -i`" in world.replies(pull)[0]


def test_a_later_command_replaces_a_waiting_one(bot, world, pull):
    world.start(pull)
    bot.tell(pull, "wren", "merge")
    bot.tell(pull, "wren", FORCE)
    assert_merged(world, pull)
    assert sum("has replaced this one" in reply for reply in world.replies(pull)) == 1


def test_an_unknown_mergeability_is_waited_for_briefly(bot, world, pull):
    pull["mergeable"] = None
    bot.tested(pull)
    bot.tell(pull, "wren", "merge")
    assert_merged(world, pull)
    assert 0 < sum(bot.sleeps) < 10


def test_githubs_own_refusal_is_passed_on(bot, world, pull):
    pull["_protection"] = "Changes must be made through the merge queue"
    bot.tested(pull)
    bot.tell(pull, "wren", "merge")
    assert_not_merged(world, pull, "through the merge queue")


def test_a_change_to_a_workflow_is_named_as_the_cause_of_a_403(bot, world, pull):
    pull["_files"].append({"filename": ".github/workflows/lint.yml"})
    bot.tested(pull)
    bot.tell(pull, "wren", "merge", exits=None)
    assert_not_merged(world, pull, "`.github/workflows/lint.yml`")
    assert "merge button" in world.replies(pull)[-1] and "contents: write" not in world.replies(pull)[-1]


def test_a_merge_that_races_another_is_tried_again(bot, world, pull):
    pull["_protection"] = "Base branch was modified. Review and try the merge again."
    bot.tested(pull)
    bot.tell(pull, "wren", "merge", exits=4)
    del pull["_protection"]
    bot.on_schedule()
    assert_merged(world, pull)


def test_further_workflows_are_started_and_one_that_cannot_be_is_named(bot, world, pull):
    bot.configure(MERGING + 'method = "rebase"\ndispatch = ["docs.yml", "lint.yml"]')
    bot.tested(pull)
    bot.tell(pull, "wren", "merge", exits=4)
    assert [run["name"] for run in world.dispatched()] == ["torchcase", "lint"]
    assert "docs.yml" in world.replies(pull)[-1] and "docs.yml" in bot.output
    assert pull["_method"] == "rebase"


def test_a_dry_run_shows_the_merge_and_does_not_make_it(bot, world, pull):
    bot.tested(pull)
    bot.on_comment(world.say(pull, "wren", "@torchcase merge"), "--dry-run")
    assert f'/pulls/1/merge {{"sha": "{pull["head"]["sha"]}"' in bot.output
    assert bot.writes() == []


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("*", "a/b.py", False),
        ("**", "a/b.py", True),
        ("**/*.md", "a.md", True),
        ("docs/*.md", "docs/a/b.md", False),
        ("docs/", "docs/a/b.md", True),
        ("docs/**", "docs2/a.md", False),
        ("a[1].py", "a[1].py", True),
    ],
)
def test_file_patterns(pattern, path, expected):
    assert matches(pattern, path) is expected


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("disabled", "turned off"),
        ("retargeted", "base has changed"),
        ("pushed", "new commit was pushed"),
        ("other_base", "only into the default branch"),
        ("check_skipped", "were skipped"),
        ("many_excused", "More than 10 unrelated"),
        ("failing", "These are failing"),
        ("sev", "SEV is open"),
        ("withdrawn", "was deleted"),
        ("withdrawn", "may no longer merge"),
        ("changes_requested", "Changes were requested"),
        ("closed", "is closed"),
        ("draft", "draft"),
        ("conflict", "conflicts"),
        ("timed_out", "waited too long"),
        ("stale_approval", "Get a new approval"),
        ("needs_approval", "needs an approval"),
        ("no_rule", "No merge rule covers"),
        ("too_many_files", "only 3,000"),
    ],
)
def test_a_refusal_says_why(kind, words):
    assert words in replies.merge_refused(Blocker(kind), True, "@torchcase")

"""Keeps a `DISABLED` issue open for each test that is flaky on the trunk, until it is stable again."""

from collections.abc import Sequence

from msgspec.structs import replace

from torchcase_reports.bot import issue_texts
from torchcase_reports.bot.markers import Disabled, digest
from torchcase_reports.bot.own_issues import OwnIssues
from torchcase_reports.bot.records import WorkflowRun
from torchcase_reports.bot.trunk import Trunk
from torchcase_reports.triage.flakiness import flaky_tests
from torchcase_reports.triage.record import Outcome
from torchcase_reports.triage.snapshot import CommitState

# Runs in a row that a test must pass.
STABLE_AFTER = 10
# A machine that is failing must not open an issue for every test.
MAX_OPEN = 10


def update_flaky_issues(trunk: Trunk, runs: Sequence[WorkflowRun], issues: OwnIssues) -> None:
    """`runs` are one workflow's, the latest first."""
    latest = runs[0]
    disabled = {marker.test: marker for marker in issues.markers() if isinstance(marker, Disabled)}
    room = MAX_OPEN - len(disabled)
    for outcome, proof in _proofs(trunk, runs):
        run_ids = tuple(run.id for run in proof)
        marker = Disabled(digest(outcome.test), run_ids, latest.file, counted=latest.id)
        is_new = disabled.pop(marker.test, None) is None
        if not is_new or room > 0:
            # Here a job is known only by its artifact's name.
            text = issue_texts.flaky_test(replace(outcome, job=""), proof, STABLE_AFTER)
            issues.show(marker, issue_texts.flaky_title(outcome.test), text)
        if is_new:
            room -= 1
    due = [one for one in disabled.values() if one.workflow == latest.file and one.counted < latest.id]
    outcomes = CommitState(trunk.results([latest], {})).outcomes if due else []
    for marker in due:
        own = [outcome for outcome in outcomes if digest(outcome.test) == marker.test]
        has_passed = any(outcome.verdict in ("pass", "known") for outcome in own)
        # In a green run, a test that is absent has been removed.
        was_removed = outcomes and not own and latest.conclusion == "success"
        if any(outcome.failed_attempts for outcome in own):
            issues.remark(replace(marker, passes=0, counted=latest.id))
        elif has_passed or was_removed:
            counted = replace(marker, passes=marker.passes + 1, counted=latest.id)
            if counted.passes < STABLE_AFTER:
                issues.remark(counted)
            else:
                issues.close(counted, issue_texts.stable_test(latest, STABLE_AFTER))


def _proofs(trunk: Trunk, runs: Sequence[WorkflowRun]) -> list[tuple[Outcome, list[WorkflowRun]]]:
    """The tests that the latest run shows to be flaky, alone or with the one before on its commit."""

    def flaky_in(found: list[WorkflowRun]) -> dict[str, tuple[Outcome, list[WorkflowRun]]]:
        return {test: (one, found) for test, one in flaky_tests(trunk.results(found, {})).items()}

    proofs = flaky_in([runs[0]])
    if len(runs) > 1 and runs[1].commit == runs[0].commit:
        old_news = flaky_in([runs[1]])
        together = flaky_in([runs[0], runs[1]])
        proofs = {test: proof for test, proof in together.items() if test not in old_news} | proofs
    return list(proofs.values())

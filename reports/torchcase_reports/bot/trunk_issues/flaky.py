"""Keeps a `DISABLED` issue open for each test that is flaky on the trunk, until it is stable again."""

from collections.abc import Sequence

from msgspec.structs import replace

from torchcase_reports.bot.collect.trunk import Trunk
from torchcase_reports.bot.github.records import WorkflowRun
from torchcase_reports.bot.markers import DisabledMarker, digest
from torchcase_reports.bot.trunk_issues import texts
from torchcase_reports.bot.trunk_issues.own_issues import OwnIssues
from torchcase_reports.triage.commit_state import CommitState
from torchcase_reports.triage.flakiness import flaky_tests
from torchcase_reports.triage.record import Outcome

# Runs in a row that a test must pass.
STABLE_AFTER = 10
# A machine that is failing must not open an issue for every test.
MAX_OPEN = 10


def update_flaky_issues(trunk: Trunk, runs: Sequence[WorkflowRun], issues: OwnIssues) -> None:
    """Open, update and close the `DISABLED` issues. `runs` are one workflow's, the latest first."""
    latest = runs[0]
    disabled = {marker.test: marker for marker in issues.markers() if isinstance(marker, DisabledMarker)}
    room = MAX_OPEN - len(disabled)
    for outcome, evidence in _flaky_in_latest(trunk, runs):
        run_ids = tuple(run.id for run in evidence)
        marker = DisabledMarker(digest(outcome.test), run_ids, latest.file, counted=latest.id)
        is_new = disabled.pop(marker.test, None) is None
        if not is_new or room > 0:
            # Here a job is known only by its artifact's name.
            text = texts.flaky_test(replace(outcome, job=""), evidence, STABLE_AFTER)
            issues.show(marker, texts.flaky_title(outcome.test), text)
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
            issues.update_marker(replace(marker, passes=0, counted=latest.id))
        elif has_passed or was_removed:
            counted = replace(marker, passes=marker.passes + 1, counted=latest.id)
            if counted.passes < STABLE_AFTER:
                issues.update_marker(counted)
            else:
                issues.close(counted, texts.stable_test(latest, STABLE_AFTER))


def _flaky_in_latest(trunk: Trunk, runs: Sequence[WorkflowRun]) -> list[tuple[Outcome, list[WorkflowRun]]]:
    """Find the tests that the latest run shows to be flaky, alone or with the one before on its commit."""

    def flaky_in(found: list[WorkflowRun]) -> dict[str, tuple[Outcome, list[WorkflowRun]]]:
        return {test: (one, found) for test, one in flaky_tests(trunk.results(found, {})).items()}

    found_flaky = flaky_in([runs[0]])
    if len(runs) > 1 and runs[1].commit == runs[0].commit:
        already_flaky = flaky_in([runs[1]])
        together = flaky_in([runs[0], runs[1]])
        found_flaky = {
            test: evidence for test, evidence in together.items() if test not in already_flaky
        } | found_flaky
    return list(found_flaky.values())

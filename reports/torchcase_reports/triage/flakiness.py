"""Finds evidence that a test is flaky: it both passed and failed on one trunk commit."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from torchcase_reports.triage.commit_state import Key, failed, key, sources
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.inputs import Run
from torchcase_reports.triage.names import same_family
from torchcase_reports.triage.record import Outcome
from torchcase_reports.triage.symptoms import fails_alike, has_only_exit_code


class Flakiness:
    """The trunk's intermittent failures of the `wanted` tests."""

    def __init__(self, trunk: Iterable[Run], wanted: Collection[Key]) -> None:
        runs = [run for run in trunk if not run.holds_change] if wanted else []
        self._flaky = grouped(
            (key(one), (one, run)) for run in runs for one in _intermittent_failures(run, wanted)
        )

    def evidence(self, outcome: Outcome) -> tuple[Outcome, Run] | None:
        """Find a trunk run in which the test was flaky with the same symptom."""
        if not _has_symptom(outcome):
            return None
        for other, run in self._flaky.get(key(outcome), ()):
            comparable = outcome.kind == "cell" or same_family(outcome.job, other.job)
            if comparable and fails_alike(outcome, other, other_varies=True):
                return other, run
        return None


def flaky_tests(run: Run) -> dict[str, Outcome]:
    """Return a failure of each test that `run` shows to be flaky, in a way that could excuse another."""
    tried = (one for source in sources(run.jobs) for one in source.outcomes())
    suspects = {key(outcome) for outcome in tried if outcome.failed_attempts}
    return {
        outcome.test: outcome for outcome in _intermittent_failures(run, suspects) if _has_symptom(outcome)
    }


def _has_symptom(outcome: Outcome) -> bool:
    """Says whether the failure says enough to be compared. Two that both say nothing may not be alike."""
    return not has_only_exit_code(outcome) and all(finding.message for finding in outcome.findings)


def _intermittent_failures(run: Run, wanted: Collection[Key]) -> Iterable[Outcome]:
    """Yield the failures of tests that also passed, in the same job and torch version."""
    tries: dict[tuple[Key, str, str], list[tuple[int, Outcome]]] = defaultdict(list)
    for source in sources(run.jobs):
        for outcome in source.outcomes():
            if key(outcome) in wanted:
                tries[key(outcome), outcome.torch, outcome.job].append((source.attempt, outcome))
    for group in tries.values():
        passes = {attempt for attempt, outcome in group if outcome.verdict in ("pass", "known", "flaky")}
        for attempt, outcome in group:
            # In one attempt of a job, two JUnit files may be from two environments.
            passed_too = passes if outcome.kind == "cell" else passes - {attempt}
            if outcome.verdict == "flaky" or (failed(outcome) and passed_too):
                yield outcome

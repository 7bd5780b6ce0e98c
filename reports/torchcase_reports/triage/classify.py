"""Classifies each failure as new, unclassified, flaky, broken trunk or unstable, as PyTorch's Dr. CI does.

The rules are tried in order, and the first that fits wins.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from torchcase_reports.formats.results import SKIPPED, Finding
from torchcase_reports.settings.report import Unstable
from torchcase_reports.triage.baseline import Baseline
from torchcase_reports.triage.commit_state import failed
from torchcase_reports.triage.flakiness import Flakiness
from torchcase_reports.triage.inputs import UnstableIssue
from torchcase_reports.triage.names import job_family, names_job, names_test, says_unstable
from torchcase_reports.triage.record import Class, Evidence, Failure, Outcome
from torchcase_reports.triage.symptoms import fails_alike, has_only_exit_code, wrong_results


@dataclass
class Classifier:
    """Gives each failure at the head its class, and the evidence for it."""

    baseline: Baseline | None
    flakiness: Flakiness
    unstable: Unstable
    issues: Sequence[UnstableIssue]
    # The names of the jobs with `continue-on-error`.
    allowed_to_fail: Collection[str]
    # The `id` of each failure on the baseline that has already excused one at the head.
    _spent: set[int] = field(default_factory=set)

    def classify(self, outcome: Outcome) -> Failure | None:
        """Classify a test's failure, or return None if nothing is wrong with it."""
        if outcome.broken_environment:
            compared = self.baseline and self.baseline.counterparts(outcome)
            return Failure(outcome, "new" if compared else "unclassified", "broken_environment")
        if not failed(outcome) and outcome.verdict != "flaky":
            return self._lost_graphs(outcome)
        if outcome.verdict == "flaky" and not wrong_results(outcome):
            return self._lost_graphs(outcome) or Failure(outcome, "flaky", "passed_on_retry", outcome.url)
        return (
            self.listed_unstable(outcome)
            or self._broken_trunk(outcome)
            or self._flaky_on_trunk(outcome)
            or self._unexcused(outcome)
        )

    def with_regressions(
        self, outcome: Outcome, failure: Failure | None, new_events: tuple[Finding, ...], changed_result: bool
    ) -> Failure | None:
        """Add what is worse than on the baseline, which neither the trunk nor flakiness can excuse."""
        if not (new_events or changed_result):
            return failure
        if not (failure and (failure.blocks or failure.class_ == "unstable")):
            evidence: Evidence = "worse_graphs" if new_events else "changed_result"
            failure = self.listed_unstable(outcome) or self._against_baseline(outcome, "new", evidence)
        return replace(failure, new_events=new_events)

    def classify_job(self, outcome: Outcome) -> Failure:
        """Classify a job that failed outside its tests. It has no symptom for the trunk to excuse."""
        if excused := self.listed_unstable(outcome):
            return excused
        if self.baseline is None:
            return Failure(outcome, "unclassified", "no_baseline")
        jobs = [job for job in self.baseline.jobs if job_family(job.name) == job_family(outcome.job)]
        jobs = [job for job in jobs if job.name == outcome.job] or jobs
        if red := next((job for job in jobs if job.state == "failed"), None):
            return self._against_baseline(outcome, "unclassified", "no_symptom", red.url)
        if not jobs or any(job.state != "finished" for job in jobs):
            return self._against_baseline(outcome, "unclassified", "no_baseline_for_job")
        return self._against_baseline(outcome, "new", "passes_on_baseline", jobs[0].url)

    def listed_unstable(self, outcome: Outcome) -> Failure | None:
        # Outside CI a run has no job, and its label is the only name that it has.
        job = outcome.job or outcome.label
        for issue in self.issues:
            if names_job(issue.name, job) if issue.kind == "job" else names_test(issue.name, outcome):
                return Failure(outcome, "unstable", "unstable_issue", issue.url)
        is_job_listed = any(names_job(pattern, job) for pattern in self.unstable.jobs)
        if is_job_listed or any(names_test(pattern, outcome) for pattern in self.unstable.tests):
            return Failure(outcome, "unstable", "unstable_setting")
        if outcome.job in self.allowed_to_fail:
            return Failure(outcome, "unstable", "allowed_to_fail", outcome.url)
        return Failure(outcome, "unstable", "unstable_job_name", outcome.url) if says_unstable(job) else None

    def _lost_graphs(self, outcome: Outcome) -> Failure | None:
        """Report a cell that compiles nothing now, although it did on the baseline."""
        cell = outcome.cell
        lacks_graphs = cell and cell.graphs == 0 and cell.min_graphs != 0
        if not (self.baseline and lacks_graphs) or outcome.verdict in SKIPPED:
            return None
        before = self.baseline.counterparts(outcome)
        if not before or not all(other.cell and other.cell.graphs for other in before):
            return None
        return self._against_baseline(outcome, "new", "lost_graphs", before[0].url)

    def _broken_trunk(self, outcome: Outcome) -> Failure | None:
        if self.baseline is None:
            return None
        before = self.baseline.counterparts(outcome)
        # Where one name stands for several tests and some passed, a failure can excuse only one other.
        mixed = not all(map(failed, before))
        for other in filter(failed, before):
            is_spent = mixed and id(other) in self._spent
            if is_spent or not fails_alike(outcome, other):
                continue
            self._spent.add(id(other))
            if self.baseline.run.holds_change:
                return self._against_baseline(outcome, "new", "earlier_landing", other.url)
            if has_only_exit_code(outcome):
                return self._against_baseline(outcome, "unclassified", "no_symptom", other.url)
            excused = self._against_baseline(outcome, "broken_trunk", "fails_on_baseline", other.url)
            return self._lost_graphs(outcome) or excused
        return None

    def _flaky_on_trunk(self, outcome: Outcome) -> Failure | None:
        if found := self.flakiness.evidence(outcome):
            other, run = found
            return Failure(outcome, "flaky", "flaky_on_trunk", other.url or run.url, run.commit)
        return None

    def _unexcused(self, outcome: Outcome) -> Failure:
        if self.baseline is None:
            return Failure(outcome, "unclassified", "no_baseline")
        before = self.baseline.counterparts(outcome)
        if not before:
            evidence = self.baseline.why_absent(outcome)
            return self._against_baseline(outcome, "new" if evidence == "added" else "unclassified", evidence)
        other = min(before, key=failed)
        if failed(other):
            failure = self._against_baseline(outcome, "new", "differs_on_baseline", other.url)
            return replace(failure, baseline_findings=other.findings)
        states: dict[str, Evidence] = {"known": "known_on_baseline", "skipped": "skipped_on_baseline"}
        evidence = states.get(other.verdict, "passes_on_baseline")
        return self._against_baseline(outcome, "new", evidence, other.url)

    def _against_baseline(
        self, outcome: Outcome, class_: Class, evidence: Evidence, url: str = ""
    ) -> Failure:
        assert self.baseline is not None
        return Failure(outcome, class_, evidence, url or self.baseline.run.url, self.baseline.commit)

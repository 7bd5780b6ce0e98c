"""What the baseline says of a test."""

from functools import cached_property

from torchcase_reports.formats.results import Cell
from torchcase_reports.triage.gaps import missing_shards
from torchcase_reports.triage.names import job_family, same_family
from torchcase_reports.triage.record import Evidence, Outcome
from torchcase_reports.triage.snapshot import CommitState, key


class Baseline(CommitState):
    def counterparts(self, outcome: Outcome) -> list[Outcome]:
        """The same test where it was really tried, from the closest job and torch version."""
        found = [other for other in self.by_key.get(key(outcome), ()) if _was_tried(other)]
        if outcome.kind == "junit":
            # A JUnit test has no label: only its job says where it ran.
            found = [other for other in found if same_family(other.job, outcome.job)]
        if len(found) > 1:
            found = [other for other in found if other.torch == outcome.torch] or found
            found = [other for other in found if job_family(other.job) == job_family(outcome.job)] or found
            found = [other for other in found if other.job == outcome.job] or found
        return found

    def why_absent(self, outcome: Outcome) -> Evidence:
        """For a test with no counterpart: `added` only if the baseline would have run it, had it existed."""
        if outcome.cell:
            return self._why_cell_is_absent(outcome, outcome.cell)
        files = [file for source, file in self.junit if same_family(source.job, outcome.job)]
        if not any(file.tests for file in files):
            return "no_baseline_for_job"
        if (
            any(file.stopped for file in files)
            or any(job and same_family(job, outcome.job) for job in self._unfinished_jobs)
            or self._failed_to_collect
            or outcome.test.startswith(self.uncollected)
        ):
            return "not_run_on_baseline"
        return "added"

    def _why_cell_is_absent(self, outcome: Outcome, cell: Cell) -> Evidence:
        if key(outcome) in self.by_key or key(outcome) in self.not_run:
            return "not_run_on_baseline"
        if (cell.label, cell.device) not in self.devices:
            return "no_baseline_for_job"
        if self.listed_cases and cell.case not in self.listed_cases:
            return "added"
        if not self._is_whole:
            return "not_run_on_baseline"
        if (cell.case, cell.label) in self.cases_run:
            # Either the change gave the case this mode, or the baseline's run did not select it.
            selected = (cell.label, cell.device, cell.mode) in self.columns
            return "added" if selected and cell.case not in self._unreadable_cases else "not_run_on_baseline"
        return "not_run_on_baseline" if self.listed_cases else "added"

    @cached_property
    def _unfinished_jobs(self) -> list[str]:
        return [
            job.name
            for job in self.jobs
            if job.state != "finished" and (job.state != "failed" or not job.files)
        ]

    @cached_property
    def _failed_to_collect(self) -> bool:
        return any(file.failed_to_collect for _, file in self.junit)

    @cached_property
    def _unreadable_cases(self) -> set[str]:
        return {one.cell.case for one in self.outcomes if one.cell and one.verdict == "error"}

    @cached_property
    def _is_whole(self) -> bool:
        families = {job_family(source.job) for source, _ in self.results}
        return not (
            any(file.stopped for _, file in self.results)
            or missing_shards(self)
            or any(job_family(job) in families for job in self._unfinished_jobs)
        )


def _was_tried(outcome: Outcome) -> bool:
    cell = outcome.cell
    return not (cell and (cell.verdict == "unsupported" or cell.no_reference or cell.broken_environment))

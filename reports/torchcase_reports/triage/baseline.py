"""Looks a test up in the baseline: the results of the trunk commit that the change is built on."""

from functools import cached_property

from torchcase_reports.formats.results import EAGER, PASSED, Cell
from torchcase_reports.triage.commit_state import CommitState, Key, key
from torchcase_reports.triage.gaps import missing_shards
from torchcase_reports.triage.names import job_family, same_family
from torchcase_reports.triage.record import Evidence, Outcome

_LACKS_A_FILE = ("FileNotFoundError", "ImportError", "ModuleNotFoundError")


class Baseline(CommitState):
    """The state of the baseline's commit, with the questions that only it is asked."""

    def counterparts(self, outcome: Outcome) -> list[Outcome]:
        """Find the same test where it really ran, in the closest job and torch version."""
        found = [other for other in self.by_key.get(key(outcome), ()) if _was_tried(other)]
        if outcome.kind == "junit":
            # A JUnit test has no label: only its job says where it ran.
            found = [other for other in found if same_family(other.job, outcome.job)]
        return self.closest(found, outcome)

    @staticmethod
    def closest(found: list[Outcome], outcome: Outcome) -> list[Outcome]:
        """Narrow several runs of a test down to those with the same torch version and job, if any have."""
        if len(found) > 1:
            found = [other for other in found if other.torch == outcome.torch] or found
            found = [other for other in found if job_family(other.job) == job_family(outcome.job)] or found
            found = [other for other in found if other.job == outcome.job] or found
        return found

    def obstacle(self, cell: Cell) -> str:
        """Say why the baseline could not run the cell's program at all, as for a file that it lacks."""
        return self._obstacles.get(cell.program) or self._obstacles.get(cell.case.partition("::")[0], "")

    @cached_property
    def _obstacles(self) -> dict[str, str]:
        """By program, or by the file of tests that could not be collected."""
        ran = {cell.program for cell in self.cells if cell.verdict in PASSED}
        found = {}
        for cell in self.cells:
            lacking = (
                one.message for one in cell.findings if one.actual in _LACKS_A_FILE and cell.mode == EAGER
            )
            if reason := cell.reason if cell.verdict == "error" else next(lacking, ""):
                telling = [line.removeprefix("E ") for line in reason.splitlines() if "Error" in line]
                found[cell.program] = (telling or [reason])[-1].strip()
        return {program: reason for program, reason in found.items() if program not in ran}

    def why_absent(self, outcome: Outcome) -> Evidence:
        """Say why a test has no counterpart. It is `added` only if the baseline would have run it."""
        if outcome.cell:
            return self._why_cell_is_absent(outcome, outcome.cell)
        files = [file for source, file in self.junit if same_family(source.job, outcome.job)]
        if not any(file.tests for file in files):
            return "no_baseline_for_job"
        has_unfinished_job = any(job and same_family(job, outcome.job) for job in self._unfinished_jobs)
        ended_early = has_unfinished_job or any(file.stopped for file in files)
        was_not_collected = self.failed_to_collect or outcome.test.startswith(self.uncollected)
        return "not_run_on_baseline" if ended_early or was_not_collected else "added"

    def _why_cell_is_absent(self, outcome: Outcome, cell: Cell) -> Evidence:
        if key(outcome) in self.by_key or key(outcome) in self._not_run:
            return "not_run_on_baseline"
        if not any(column[:2] == (cell.label, cell.device) for column in self._columns):
            return "no_baseline_for_job"
        if self.listed_cases and cell.case not in self.listed_cases:
            return "added"
        if not self._is_whole:
            return "not_run_on_baseline"
        if (cell.case, cell.label) in self.cases_run:
            # Either the change gave the case this mode, or the baseline's run did not select it.
            selected = (cell.label, cell.device, cell.mode) in self._columns
            return "added" if selected and cell.case not in self._unreadable_cases else "not_run_on_baseline"
        return "not_run_on_baseline" if self.listed_cases else "added"

    @cached_property
    def _columns(self) -> set[tuple[str, str, str]]:
        """The labels, devices and modes that the baseline's machines were asked for and could run."""
        ran = (cell for cell in self.cells if cell.verdict != "unsupported" and not cell.broken_environment)
        return {(cell.label, cell.device, cell.mode) for cell in ran}

    @cached_property
    def _not_run(self) -> set[Key]:
        return {(cell.id, cell.label) for _, file in self.results for cell in file.not_run}

    @cached_property
    def _unfinished_jobs(self) -> list[str]:
        """The jobs that did not reach their end, or that failed before they left results."""
        unfinished = (job for job in self.jobs if job.state != "finished")
        return [job.name for job in unfinished if job.state != "failed" or not job.files]

    @cached_property
    def _unreadable_cases(self) -> set[str]:
        return {cell.case for cell in self.cells if cell.verdict == "error"}

    @cached_property
    def _is_whole(self) -> bool:
        families = {job_family(source.job) for source, _ in self.results}
        lacks_a_job = any(job_family(job) in families for job in self._unfinished_jobs)
        was_stopped = any(file.stopped for _, file in self.results)
        return not (was_stopped or lacks_a_job or missing_shards(self))


def _was_tried(outcome: Outcome) -> bool:
    if (cell := outcome.cell) is None:
        return True
    return not (cell.verdict == "unsupported" or cell.no_reference or cell.broken_environment)

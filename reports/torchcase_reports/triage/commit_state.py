"""Merges the result files of one commit into its current state, keeping the latest attempt of each job."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec import Struct

from torchcase_reports.formats.junit import JUnit
from torchcase_reports.formats.results import SKIPPED, Results, Verdict
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.inputs import CiJob, ResultFile, Run
from torchcase_reports.triage.outcomes import file_outcomes
from torchcase_reports.triage.record import Outcome

# What identifies a test across runs: its id and its environment's label, or its place among its namesakes.
Key = tuple[str, str | int]
_RANK: dict[Verdict, int] = {"unsupported": 0, "skipped": 1, "pass": 2, "known": 3, "flaky": 4}


class Source(Struct, frozen=True):
    """One file, and the job that it came from."""

    file: ResultFile
    job: str
    url: str
    attempt: int

    def outcomes(self) -> list[Outcome]:
        return file_outcomes(self.file, self.job, self.url)


def key(outcome: Outcome) -> Key:
    return outcome.test, outcome.cell.label if outcome.cell else outcome.repeat


def failed(outcome: Outcome) -> bool:
    return outcome.verdict not in _RANK or outcome.broken_environment


def sources(jobs: Iterable[CiJob]) -> Iterator[Source]:
    for job in jobs:
        for file in job.files:
            name = job.name or (file.job if isinstance(file, Results) else "")
            yield Source(file, name, job.url, job.attempt)


class CommitState:
    """The jobs of one commit, and the outcome of each test in them."""

    def __init__(self, run: Run) -> None:
        self.run = run
        latest: dict[str, int] = {}
        for job in run.jobs:
            latest[job.name] = max(job.attempt, latest.get(job.name, 0))
        self.jobs = [job for job in run.jobs if not job.name or job.attempt == latest[job.name]]
        self.sources = _without_superseded(list(sources(self.jobs)))
        self.results = [(s, s.file) for s in self.sources if isinstance(s.file, Results)]
        self.junit = [(s, s.file) for s in self.sources if isinstance(s.file, JUnit)]
        self.by_key: dict[Key, list[Outcome]] = {}
        for source in self.sources:
            for outcome in source.outcomes():
                self._add(outcome)
        self.outcomes = [outcome for group in self.by_key.values() for outcome in group]
        self.cells = [outcome.cell for outcome in self.outcomes if outcome.cell]
        self.nothing_ran = all(outcome.verdict in SKIPPED for outcome in self.outcomes)
        self.failed_to_collect = any(file.failed_to_collect for _, file in self.junit)
        self.commit = run.commit or next((file.commit for _, file in self.results if file.commit), "")

    def _add(self, outcome: Outcome) -> None:
        """Record an outcome. A cell in two files counts once, by its worse verdict, unless both fail."""
        group = self.by_key.setdefault(key(outcome), [])
        for place, other in enumerate(group if outcome.cell else ()):
            if (other.torch, other.job) != (outcome.torch, outcome.job):
                continue
            if other.failed_attempts and outcome.failed_attempts:
                if (other.verdict, other.failed_attempts) == (outcome.verdict, outcome.failed_attempts):
                    return
                continue
            group[place] = max(other, outcome, key=lambda one: 5 if failed(one) else _RANK[one.verdict])
            return
        group.append(outcome)

    @cached_property
    def listed_cases(self) -> frozenset[str]:
        """The case files that existed, selected or not. Empty if the results do not say."""
        return frozenset(case for _, file in self.results for case in file.cases)

    @cached_property
    def cases_run(self) -> frozenset[tuple[str, str]]:
        """Each case that has a cell, with that cell's label."""
        return frozenset((cell.case, cell.label) for cell in self.cells)

    @cached_property
    def uncollected(self) -> tuple[str, ...]:
        """The prefixes of the ids of JUnit tests whose module could not be imported."""
        modules = (one.test for one in self.outcomes if any(f.check == "collection" for f in one.findings))
        return tuple(module + separator for module in modules for separator in (".", "::"))

    @cached_property
    def torch_versions(self) -> dict[str, set[str]]:
        """The versions that ran under each label."""
        pairs = {(cell.label, cell.torch) for cell in self.cells if cell.torch}
        return {label: set(versions) for label, versions in grouped(pairs).items()}


def _without_superseded(all_sources: list[Source]) -> list[Source]:
    """Drop results that a later run of the same named job, in the same environments, repeated in full."""
    named = [(source.job, source.file) for source in all_sources if source.job]
    timed = grouped(
        ((job, file.environments), file) for job, file in named if isinstance(file, Results) and file.started
    )
    superseded = set()
    for files in timed.values():
        plans = [_plan(file) for file in files] if len(files) > 1 else []
        for file, plan in zip(files, plans, strict=False):
            later = (other for run, other in zip(files, plans, strict=True) if run.started > file.started)
            if plan and any(plan <= other for other in later):
                superseded.add(id(file))
    return [source for source in all_sources if id(source.file) not in superseded]


def _plan(results: Results) -> set[tuple[str, str]]:
    return {(cell.id, cell.label) for cells in (results.cells, results.not_run) for cell in cells}

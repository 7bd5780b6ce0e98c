"""Remembers a commit's wrong results, so that running their job again until it passes does not erase them."""

from collections.abc import Iterable, Iterator

from torchcase_reports.bot.collect import artifacts
from torchcase_reports.bot.github.repo import Repo
from torchcase_reports.bot.markers import ReportMarker, WrongResult, digest
from torchcase_reports.bot.state import PullState
from torchcase_reports.render import wording
from torchcase_reports.render.markdown import one_line
from torchcase_reports.triage.inputs import CiJob
from torchcase_reports.triage.outcomes import file_outcomes
from torchcase_reports.triage.record import Notice, Outcome
from torchcase_reports.triage.symptoms import wrong_results

# They must fit in the comment's marker.
MAX_REMEMBERED = 20
WIDTH = 160


def wrong_results_so_far(repo: Repo, state: PullState, shown: ReportMarker | None) -> tuple[WrongResult, ...]:
    """Add this event's wrong results to those that the comment's marker holds for the same commit."""
    remembered = shown.wrong if shown and shown.commit == state.pull.head.sha else ()
    known = {one.key: one for one in remembered}
    unexcused = (failure.outcome for failure in (*state.triage.failures, *state.undecided) if failure.blocks)
    for outcome in (*unexcused, *_superseded(repo, state)):
        if findings := wrong_results(outcome):
            name, symptom = one_line(outcome.test, WIDTH), one_line(wording.symptom(findings[0]), WIDTH)
            known.setdefault(_key(outcome), WrongResult(_key(outcome), name, symptom))
    return tuple(known.values())[:MAX_REMEMBERED]


def now_passing(wrong: Iterable[WrongResult], state: PullState) -> list[Notice]:
    """Return a notice for each remembered wrong result whose cell passes now."""
    if not wrong:
        return []
    passing = {_key(one) for one in state.triage.outcomes if one.verdict in ("pass", "known")}
    return [Notice("wrong_before_rerun", one.test, one.symptom) for one in wrong if one.key in passing]


def _superseded(repo: Repo, state: PullState) -> Iterator[Outcome]:
    """Read the results of the jobs' earlier attempts, which the bot may never have seen."""
    reader = artifacts.ArtifactReader(repo, state.pull.head.sha)
    for job in state.jobs:
        for upload in job.superseded:
            for file in reader.with_results(CiJob(), upload).files:
                yield from file_outcomes(file, job.name, "")


def _key(outcome: Outcome) -> str:
    return digest(outcome.job, outcome.test, outcome.label)

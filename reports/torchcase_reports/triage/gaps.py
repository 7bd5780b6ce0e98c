"""Finds gaps: the jobs, shards and cells that should have run on a commit and did not, or have not yet."""

from collections import Counter, defaultdict
from collections.abc import Collection

from torchcase_reports.formats.results import Results
from torchcase_reports.triage.commit_state import CommitState, Source
from torchcase_reports.triage.names import job_family
from torchcase_reports.triage.record import Gap


def find_gaps(state: CommitState, not_awaited: Collection[str]) -> list[Gap]:
    gaps = [
        Gap(job.state, job.name, job.reason, job.url)
        for job in state.jobs
        if job.state != "finished" and job.state != "failed"
    ]
    # A job that shows as pending, cancelled or failed already accounts for its absent shard.
    absent = Counter(job_family(job.name) for job in state.jobs if job.state != "finished" and not job.files)
    is_over = all(gap.blocks or gap.name in not_awaited for gap in gaps)
    for shard in missing_shards(state) if is_over else ():
        absent[shard.name] -= 1
        if absent[shard.name] < 0:
            gaps.append(shard)
    unfinished = {gap.name for gap in gaps if gap.name and gap.kind != "missing_shard"}
    for source in state.sources:
        planned = source.file.not_run if isinstance(source.file, Results) else ()
        cells = tuple(cell for cell in planned if (cell.id, cell.label) not in state.by_key)
        ended_early = source.file.stopped or cells
        if ended_early and source.job not in unfinished:
            gaps.append(Gap("incomplete", source.job, source.file.stopped, source.url, cells))
    return gaps


def missing_shards(state: CommitState) -> list[Gap]:
    splits: dict[tuple[str, int, str], dict[int, Source]] = defaultdict(dict)
    for source, file in state.results:
        if file.shard:
            splits[_environments(file), file.shard.total, file.shard.plan][file.shard.index] = source
    gaps = []
    for (environments, total, _), present in splits.items():
        same_size = [found for split, found in splits.items() if split[:2] == (environments, total)]
        for index in range(1, total + 1):
            if index not in present:
                reason = f"shard {index} of {total}" + (f" for {environments}" if environments else "")
                if any(index in found for found in same_size):
                    reason += "; the one that is here is from a different split"
                gaps.append(Gap("missing_shard", job_family(next(iter(present.values())).job), reason))
    return gaps


def _environments(results: Results) -> str:
    found = {(one.label, one.torch) for one in results.environments}
    found = found or {(cell.label, cell.torch) for cell in results.cells}
    names = (label if torch.startswith(label) else f"{label} (torch {torch})" for label, torch in found)
    return ", ".join(sorted(names))

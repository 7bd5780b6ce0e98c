"""Matches the names of jobs and tests against each other, and against patterns from settings and issues."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from torchcase_reports.formats.results import cell_id
from torchcase_reports.triage.record import Outcome

# "2/4", "2 of 4", "shard 2", and a small number that stands alone, as in "test (cpu, 2, 4)" or "test-2".
_SHARD = re.compile(
    r"(?i)(?<![\w.])\d+\s*(?:/|-?of-?)\s*\d+(?![\w.])|(?<=shard)[\s_=:-]*\d+|(?<=[(,\s_-])\d{1,3}(?=\s*[,)]|$)"
)
_UNSTABLE = re.compile(r"(?i)(?<![a-z0-9])unstable(?![a-z0-9])")
# PyTorch's DISABLED issues name a test as unittest prints it.
_UNITTEST_NAME = re.compile(r"(\S+) \((?:[\w.]+\.)?(\w+)\)")


@lru_cache(maxsize=4096)
def job_family(job: str) -> str:
    """Return the job's name without its shard number."""
    return _SHARD.sub("#", job)


def same_family(one: str, other: str) -> bool:
    """Says whether two jobs are shards of one. A file that was given no job's name may be from any job."""
    return not one or not other or job_family(one) == job_family(other)


def says_unstable(job: str) -> bool:
    return bool(_UNSTABLE.search(job))


def names_job(pattern: str, job: str) -> bool:
    """Says whether the pattern names the job. It may leave out the workflow and the matrix values."""
    forms = {job, job.partition(" / ")[2]}
    forms |= {form.partition(" (")[0] for form in forms}
    return any(form and names_match(pattern.strip(), form) for form in forms)


def names_test(pattern: str, outcome: Outcome) -> bool:
    """Says whether the pattern names the test: by its id, its node id, or its case, class or module."""
    pattern = pattern.strip()
    if cell := outcome.cell:
        in_any_combination = cell_id(cell.case, cell.mode, cell.device, {})
        return any(
            names_match(pattern, name) for name in (cell.id, in_any_combination, cell.program, cell.case)
        )
    if outcome.kind == "job":
        return False
    if unittest := _UNITTEST_NAME.fullmatch(pattern):
        patterns = [f"{prefix}{unittest[2]}.{unittest[1]}" for prefix in ("", "*.")]
    else:
        patterns = [_dotted(pattern)]
    test = _dotted(outcome.test)
    return names_match(pattern, outcome.test) or any(
        names_match(dotted + tail, test) for dotted in patterns for tail in ("", ".*", "[*")
    )


def _dotted(test: str) -> str:
    name, bracket, parameters = test.partition("[")
    return re.sub(r"\.py::|::|/", ".", name.removesuffix(".py")) + bracket + parameters


def names_match(pattern: str, name: str) -> bool:
    """Match a glob in which only `*` is special, since the names of tests, jobs and labels hold brackets."""
    return fnmatchcase(name, re.sub(r"[?\[]", r"[\g<0>]", pattern))

"""Compares whole failures, each with all its findings and attempts, by their findings' fingerprints."""

import re
from functools import partial
from itertools import pairwise

from torchcase_reports.formats.fingerprint import Scope, fingerprint_of, is_same, is_worse, limits_of
from torchcase_reports.formats.results import Finding, Fingerprint, is_wrong_result
from torchcase_reports.formats.volatile import without_noise
from torchcase_reports.triage.record import Failure, Outcome

_EXIT_CODE_ONLY = re.compile(
    r"(?i)(?=.*(?:exit|return))(?:(?:error|failure|failed|the|test|process|command|completed|exited|exit"
    r"|returned|return|with|non-?zero|code|status)\W+){1,12}\d+\W*"
    r"|(?:[\w.]+: )?Command .* returned non-zero exit status \d+\W*"
)


def is_exit_code_only(message: str) -> bool:
    """Says whether it gives only an exit code, as every failed build or lint does, whatever its cause."""
    return bool(_EXIT_CODE_ONLY.fullmatch(message.strip()))


def has_only_exit_code(outcome: Outcome) -> bool:
    return outcome.kind == "junit" and any(is_exit_code_only(f.symptom) for f in outcome.findings)


def wrong_results(outcome: Outcome) -> list[Finding]:
    """Returns the wrong results and crashes in any of a cell's attempts."""
    if outcome.kind != "cell":
        return []
    return [finding for finding in _all_findings(outcome) if is_wrong_result(finding)]


def fails_alike(head: Outcome, other: Outcome, *, other_varies: bool = False) -> bool:
    """Says whether everything that is wrong at the head is also wrong in `other`, and no worse."""
    # Only if both sides come and go, as in a race, may their numbers differ.
    is_race = _varies(head) and (other_varies or _varies(other))
    # A JUnit test's symptom holds more than its message.
    scope: Scope = "symptom" if is_race or head.kind == "junit" else "numbers"
    ours = set(map(fingerprint_of, [*head.findings, *wrong_results(head)]))
    theirs = set(map(fingerprint_of, _all_findings(other)))

    def excuses(earlier: Fingerprint, found: Fingerprint) -> bool:
        return is_same(found, earlier, scope) and (is_race or not is_worse(found, limits_of(earlier)))

    return bool(ours) and all(any(excuses(earlier, found) for earlier in theirs) for found in ours)


def cause(failure: Failure) -> tuple[str, ...]:
    """Returns a key that is equal for failures that a reader can take in as one."""
    outcome = failure.outcome
    own = (one for one in failure.findings if one.message and one not in failure.new_events)
    key = tuple(f"{one.check} {one.stage} {one.origin} {without_noise(one.message)}" for one in own)
    key += tuple(event.symptom for event in failure.new_events)
    return key if key and not has_only_exit_code(outcome) else (outcome.test,)


def _all_findings(outcome: Outcome) -> list[Finding]:
    return [finding for attempt in outcome.failed_attempts for finding in attempt]


def _varies(outcome: Outcome) -> bool:
    """Says whether its retries passed, or failed in other ways than its first attempt."""
    attempts = [list(map(fingerprint_of, findings)) for findings in outcome.failed_attempts]
    return outcome.verdict == "flaky" or any(
        len(later) != len(earlier) or not all(map(partial(is_same, scope="numbers"), earlier, later))
        for earlier, later in pairwise(attempts)
    )

"""Whether two failures are the same, once what changes from run to run is taken out."""

import math
import re

from torchcase_reports.formats.results import Finding, is_wrong_result
from torchcase_reports.formats.volatile import same_but_for_decimals, without_noise
from torchcase_reports.triage.record import Outcome

# Their messages hold measurements.
_MEASURED_CHECKS = frozenset({"timeout", "memory"})
# Two machines round differently, so the same wrong number can differ in its last digits.
_RELATIVE_TOLERANCE = 1e-4
_EXIT_CODE_ONLY = re.compile(
    r"(?i)(?=.*(?:exit|return))(?:(?:error|failure|failed|the|test|process|command|completed|exited|exit"
    r"|returned|return|with|non-?zero|code|status)\W+){1,12}\d+\W*"
    r"|(?:[\w.]+: )?Command .* returned non-zero exit status \d+\W*"
)


def is_exit_code_only(message: str) -> bool:
    """Every failed build or lint ends this way, whatever its cause."""
    return bool(_EXIT_CODE_ONLY.fullmatch(message.strip()))


def has_only_exit_code(outcome: Outcome) -> bool:
    return outcome.kind == "junit" and any(is_exit_code_only(f.symptom) for f in outcome.findings)


def wrong_results(outcome: Outcome) -> list[Finding]:
    """The wrong results and crashes in any of a cell's attempts."""
    if outcome.kind != "cell":
        return []
    return [finding for finding in _all_findings(outcome) if is_wrong_result(finding)]


def fails_alike(head: Outcome, other: Outcome, *, other_varies: bool = False) -> bool:
    """Whether everything that is wrong at the head is also wrong in `other`."""
    # Only if both sides come and go, as in a race, may their numbers differ.
    loosely = _varies(head) and (other_varies or _varies(other))
    theirs = _all_findings(other)
    ours = dict.fromkeys([*head.findings, *wrong_results(head)])
    return bool(ours) and all(
        any(_same(mine, their, junit=head.kind == "junit", loosely=loosely) for their in theirs)
        for mine in ours
    )


def cause(outcome: Outcome) -> tuple[str, ...]:
    """Equal for failures that a reader can take in as one."""
    key = tuple(
        f"{f.check} {f.stage} {f.origin} {without_noise(f.message)}" for f in outcome.findings if f.message
    )
    return key if key and not has_only_exit_code(outcome) else (outcome.test,)


def _all_findings(outcome: Outcome) -> list[Finding]:
    return [finding for attempt in outcome.failed_attempts for finding in attempt]


def _varies(outcome: Outcome) -> bool:
    attempts = outcome.failed_attempts
    if (
        len(attempts) > 1
        and len({tuple(without_noise(one.message) for one in found) for found in attempts}) > 1
    ):
        return True
    return outcome.verdict == "flaky"


def _same(one: Finding, other: Finding, *, junit: bool, loosely: bool) -> bool:
    if one.check != other.check or (one.stage and other.stage and one.stage != other.stage):
        return False
    if _has_moved(one, other) or (not loosely and _has_grown(one, other)):
        return False
    if junit or (one.symptom and other.symptom and (loosely or one.check in _MEASURED_CHECKS)):
        return _same_text(one.symptom, other.symptom)
    return _same_text(one.message, other.message)


def has_moved_or_grown(finding: Finding, earlier: Finding) -> bool:
    return _has_moved(finding, earlier) or _has_grown(finding, earlier)


def _has_moved(one: Finding, other: Finding) -> bool:
    places = ((one.origin, other.origin), (one.users_origin, other.users_origin))
    is_elsewhere = any(
        ours and theirs and without_noise(ours) != without_noise(theirs) for ours, theirs in places
    )
    return is_elsewhere or bool(one.says and other.says and one.says != other.says)


def _has_grown(finding: Finding, earlier: Finding) -> bool:
    """In what the message only counts, or does not show."""
    if earlier.also_in and not set(finding.also_in) <= set(earlier.also_in):
        return True
    now, before, factor = finding.magnitude, earlier.magnitude, finding.headroom
    if now is None or before is None:
        return False
    if before.error is not None and (now.error is None or now.nonfinite > factor * before.nonfinite):
        return True
    sizes = (
        (now.elements, before.elements),
        (now.error, before.error),
        (now.gradient_error, before.gradient_error),
    )
    return any(ours is not None and theirs is not None and ours > factor * theirs for ours, theirs in sizes)


def _same_text(one: str, other: str) -> bool:
    return one == other or same_but_for_decimals(without_noise(one), without_noise(other), _same_number)


def _same_number(one: str, other: str) -> bool:
    """A number with few decimals was probably typed, not computed."""
    is_long = all(re.search(r"\.\d{4}", number) for number in (one, other))
    return math.isclose(float(one), float(other), rel_tol=_RELATIVE_TOLERANCE) if is_long else one == other

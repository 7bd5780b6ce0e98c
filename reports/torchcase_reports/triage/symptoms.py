"""Whether two failures are the same, once what changes from run to run is taken out."""

import math
import re

from torchcase_reports.formats.results import Finding
from torchcase_reports.triage.record import Outcome

# A busy machine can cause these. A finding from any other check is a wrong result or a crash.
_TRANSIENT_CHECKS = frozenset({"timeout", "memory", "raises", "graphs", "error", "fixed", "fail"})
# Their messages hold measurements.
_MEASURED_CHECKS = frozenset({"timeout", "memory"})
# Two machines round differently, so the same wrong number can differ in its last digits.
_RELATIVE_TOLERANCE = 1e-4
_NORMALISED_LENGTH = 20_000

_PART = r"[^\s/\\'\"`:,;()<>\[\]]"
_TEMPORARY_ROOT = (
    r"(?<![\w./-])(?:(?:/private)?(?:/var)?/tmp|(?:/private)?/var/folders/\w+/\w+/T|/dev/shm"
    r"|/(?:home/runner/work|__w)/_temp|[A-Za-z]:(?:\\+[\w.~ -]+){0,5}?\\+Temp)"
)
_NOISE = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\x1b\[[\d;]*m", ""),
        # pytest cuts the middle out of a long repr.
        (r"(?:0x[0-9a-f]*)?\.\.\.(?:0?x)?[0-9a-f]+(?=>)", "<address>"),
        # Eight digits may be a bit pattern that a test compares, unless the words say otherwise.
        (r"\b0x[0-9a-fA-F]{9,16}\b|(?:(?<=\bat )|(?<=address )|(?<=ptr ))0x[0-9a-fA-F]+\b", "<address>"),
        (r"\bid=['\"]?\d{6,}['\"]?|\b(?:[19]\d{13}|1\d{14})\b(?=\)|>)", "<address>"),
        (rf"{_TEMPORARY_ROOT}(?:[/\\]+{_PART}+)*[/\\]+(?={_PART})", "<temporary>/"),
        # Of a temporary path only a file's own name is kept, unless that looks generated too.
        (r"(?<=<temporary>/)(?:[\w-]++(?!\.\w)|(?=[\w-]*\d|tmp)[\w-]+)", "<generated>"),
        # Two checkouts, or two environments, hold one module in different places.
        (rf"(?<![\w./>-])(?:/{_PART}+)+/(?={_PART}+\.(?:py|so)\b)", "<folder>/"),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<generated>"),
        # tempfile's names, and Inductor's cache keys.
        (r"\btmp[a-z0-9_]{8}\b|\b[a-z][a-z2-7]{50,51}\b", "<generated>"),
        (r"\b(__compiled_fn|__resume_at|___stack|__builtins_dict__|_?_gen_rand_values)[0-9a-f_]*", r"\1"),
        (r"\b(torch_dynamo_resume_in_\w+?_at_|<eval_with_key>\.|eval_with_key>\.)\d+", r"\1"),
        (r"\b((?:triton_[a-z]{3}|cpp)_fused\w*?)_\d+\b", r"\1"),
        (r"\b(buf|tmp|primals_|tangents_|s|u|gw|Thread-|Process-)\d+\b|\b(arg)\d+_\d+\b", r"\1\2<n>"),
        (r"(?i)\b(pid|process|thread)([ =:]+)\d{3,}\b", r"\1\2<n>"),
        (r"\b(localhost:|127\.0\.0\.1:|port[ =])\d{5}\b", r"\1<n>"),
        (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,]\d+", "<time>"),
        # An edit further up the file moves a line.
        (r"(\.(?:py|cpp|cc|cu|h|java|js|ts)(?::|\", line |, line ))\d+(?::\d+)?", r"\1<line>"),
        (r"\s+", " "),
    )
)
_LONG_DECIMAL = re.compile(r"((?<![\w.])\d+\.\d{4,}(?:e[-+]?\d+)?(?!\.?\w))")
_EXIT_CODE_ONLY = re.compile(
    r"(?i)(?=.*(?:exit|return))(?:(?:error|failure|failed|the|test|process|command|completed|exited|exit"
    r"|returned|return|with|non-?zero|code|status)\W+){1,12}\d+\W*"
    r"|(?:[\w.]+: )?Command .* returned non-zero exit status \d+\W*"
)


def normalise(text: str) -> str:
    text, rest = text[:_NORMALISED_LENGTH], text[_NORMALISED_LENGTH:]
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return text.strip() + rest


def is_exit_code_only(message: str) -> bool:
    """Every failed build or lint ends this way, whatever its cause."""
    return bool(_EXIT_CODE_ONLY.fullmatch(message.strip()))


def has_only_exit_code(outcome: Outcome) -> bool:
    return outcome.kind == "junit" and any(is_exit_code_only(f.symptom) for f in outcome.findings)


def is_wrong_result(finding: Finding) -> bool:
    return finding.check not in _TRANSIENT_CHECKS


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
    key = tuple(f"{f.check} {f.stage} {normalise(f.message)}" for f in outcome.findings if f.message)
    return key if key and not has_only_exit_code(outcome) else (outcome.test,)


def _all_findings(outcome: Outcome) -> list[Finding]:
    return [finding for attempt in outcome.failed_attempts for finding in attempt]


def _varies(outcome: Outcome) -> bool:
    attempts = outcome.failed_attempts
    if len(attempts) > 1 and len({tuple(normalise(one.message) for one in found) for found in attempts}) > 1:
        return True
    return outcome.verdict == "flaky"


def _same(one: Finding, other: Finding, *, junit: bool, loosely: bool) -> bool:
    if one.check != other.check or (one.stage and other.stage and one.stage != other.stage):
        return False
    if junit or (one.symptom and other.symptom and (loosely or one.check in _MEASURED_CHECKS)):
        return _same_text(one.symptom, other.symptom)
    return _same_text(one.message, other.message)


def _same_text(one: str, other: str) -> bool:
    if one == other:
        return True
    ours, theirs = _LONG_DECIMAL.split(normalise(one)), _LONG_DECIMAL.split(normalise(other))
    return ours[::2] == theirs[::2] and all(
        math.isclose(float(a), float(b), rel_tol=_RELATIVE_TOLERANCE)
        for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )

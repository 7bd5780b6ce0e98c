"""The words that the comment, the page and the JSON report share."""

import shlex
from collections import Counter

from torchcase_reports.formats.results import DEFAULT_LABEL, EAGER, Finding
from torchcase_reports.triage.record import Class, Evidence, Failure, Gap, GapKind, Outcome, Triage

CLASSES: dict[Class, str] = {
    "new": "NEW FAILURE",
    "unclassified": "UNCLASSIFIED",
    "flaky": "FLAKY",
    "broken_trunk": "BROKEN TRUNK",
    "unstable": "UNSTABLE",
}

GAPS: dict[GapKind, str] = {
    "nothing_ran": "NO TESTS RAN",
    "conflict": "MERGE CONFLICT",
    "cancelled": "CANCELLED JOB",
    "missing": "MISSING JOB",
    "missing_shard": "MISSING SHARD",
    "incomplete": "INCOMPLETE RUN",
    "awaiting_approval": "AWAITING APPROVAL",
    "awaiting_baseline": "AWAITING BASELINE",
    "pending": "PENDING",
}

ASIDES = {
    "wrong_before_rerun": "WRONG BEFORE A RERUN",
    "not_awaited": "NOT WAITED FOR",
    "ignored_check": "IGNORED CHECKS",
    "deselected": "DESELECTED",
}

NOTES = {
    "ran_nowhere": "RAN NOWHERE",
    "removed": "REMOVED",
    "dropped": "NO LONGER RUN",
    "skipped": "NEWLY SKIPPED",
    "marked_known": "MARKED KNOWN",
    "ignored": "NEWLY IGNORED",
    "fixed": "FIXED",
    "warnings": "WARNINGS",
    "sampled": "COMPARED IN PART",
    "known": "KNOWN BUGS",
    "unsupported": "UNSUPPORTED",
    "not_run": "SKIPPED",
}

# What follows each heading above. It goes into HTML as it is, so it holds no markup characters.
MEANINGS = {
    "new": "blocking, most likely caused by this change",
    "unclassified": "blocking, since nothing shows that this change is not the cause",
    "flaky": "not blocking, seen both to pass and to fail on one commit",
    "broken_trunk": "not blocking, already failing before this change",
    "unstable": "not blocking, marked unstable by the project",
    "nothing_ran": "a run that tests nothing cannot pass",
    "cancelled": "stopped before the end, so run it again",
    "missing": "its results are absent or unreadable, so run it again",
    "missing_shard": "planned, but its results are not here",
    "incomplete": "the results cover only part of the run",
    "awaiting_approval": "a maintainer must approve the workflows before they run",
    "awaiting_baseline": "failing here, and the run that will show whether they failed before is under way",
    "pending": "still running",
    "conflict": "GitHub runs nothing until the conflict with the base branch is resolved",
    "wrong_before_rerun": "passing now, but a wrong result or crash that comes and goes may be a race",
    "not_awaited": "still running, and marked unstable by the project",
    "ignored_check": "not passing, and ignored by the settings of this project",
    "deselected": "not run, because of these standing pytest options of the project",
    "ran_nowhere": "cases that were not run in any mode, on any device or release",
    "removed": "on the baseline, and absent from this run",
    "dropped": "ran on the baseline, and not selected here",
    "skipped": "ran on the baseline, and skipped or unsupported here",
    "marked_known": "failures that this change declares known",
    "ignored": "checks that this change switches off",
    "fixed": "failed on the baseline, and no longer",
    "warnings": "these may have tested less than it seems",
    "sampled": "passing, with only these of their calls compared",
    "known": "failing exactly as recorded, and counted as passed",
    "unsupported": "not run, for lack of a device, a dependency or a mode",
    "not_run": "not run, for the reasons given",
}

_EVIDENCE: dict[Evidence, str] = {
    "passed_on_retry": "Failed, then passed on a retry",
    "flaky_on_trunk": "Both passed and failed in this way on one trunk commit",
    "unstable_job_name": "Its job is named unstable",
    "unstable_setting": "Listed as unstable in the project's settings",
    "unstable_issue": "Named by an open issue",
    "allowed_to_fail": "Its workflow allows it to fail",
    "fails_on_baseline": "Fails in the same way on the baseline",
    "no_baseline": "There is no baseline to compare with",
    "no_baseline_for_job": "The baseline has no results for this job or environment",
    "not_run_on_baseline": "Did not run on the baseline",
    "no_symptom": "Fails on the baseline too, but nothing shows that the cause is the same",
    "passes_on_baseline": "Passes on the baseline",
    "known_on_baseline": "A known bug on the baseline, but no known entry matches this",
    "skipped_on_baseline": "Skipped on the baseline",
    "differs_on_baseline": "Fails differently on the baseline",
    "added": "New in this change",
    "earlier_landing": "Fails on the baseline too, but that holds an earlier landing of this change",
    "lost_graphs": "Compiled graphs on the baseline, and compiles none now",
    "broken_environment": "The machine is at fault, which is never excused",
}

# The stages whose names alone would tell a reader nothing.
STAGES = {
    "call": "the call of the exported program",
    "backward": "the exported program's backward pass",
    "load": "loading the saved program",
    "cache": "the run from the compile cache",
}


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def evidence(failure: Failure) -> str:
    sentence = _EVIDENCE[failure.evidence]
    if failure.evidence == "flaky_on_trunk" and failure.commit:
        sentence += f" ({failure.commit[:7]})"
    if failure.outcome.verdict == "flaky" and failure.blocks and failure.evidence != "lost_graphs":
        sentence += ". It passed on a retry, but a wrong result or crash that comes and goes may be a race"
    return sentence


def symptom(finding: Finding) -> str:
    if finding.check in ("failure", "job", "fail"):
        return finding.message or "failed with no message"
    check = "collection error" if finding.check == "collection" else finding.check
    return f"{check}: {finding.message}" if finding.message else check


def stage(name: str) -> str:
    """What follows "first appears in"."""
    return " or ".join(STAGES.get(one, one) for one in name.split(" or "))


def first_stage(outcome: Outcome) -> str:
    return next((stage(finding.stage) for finding in outcome.findings if finding.stage), "")


def environment(label: str, torch: str) -> str:
    named = label != DEFAULT_LABEL and not torch.startswith(label)
    return ", ".join(filter(None, (label if named else "", f"torch {torch}" if torch else "")))


def place(outcome: Outcome) -> str:
    """Where a test ran."""
    job = outcome.job if outcome.kind != "job" else ""
    return ", ".join(filter(None, (environment(outcome.label, outcome.torch), job)))


def rerun(outcome: Outcome) -> str:
    if not (cell := outcome.cell):
        return ""
    return cell.rerun or shlex.join(
        [
            "torchcase",
            "run",
            cell.id if cell.params else cell.case,
            "--mode",
            cell.mode,
            "--device",
            cell.device,
        ]
    )


def mode_order(mode: str) -> tuple[bool, str]:
    """Eager, the reference, comes first."""
    return mode != EAGER, mode


def gap_reason(gap: Gap) -> str:
    planned = f"{counted(len(gap.tests), 'planned cell')} did not run" if gap.tests else ""
    return "; ".join(filter(None, (gap.reason, planned)))


def totals(triage: Triage) -> str:
    """As in "12 tests: 9 passed (2 known bugs), 1 failed, 2 skipped (2 unsupported)."."""
    verdicts = Counter(outcome.verdict for outcome in triage.outcomes)
    counts = triage.counts
    passed = [counted(verdicts["known"], "known bug")] if verdicts["known"] else []
    passed += [f"{verdicts['flaky']} on a retry"] if verdicts["flaky"] else []
    parts = [
        f"{counts.passed} passed" + (f" ({', '.join(passed)})" if passed else ""),
        f"{counts.failed} failed",
        f"{counts.skipped} skipped"
        + (f" ({verdicts['unsupported']} unsupported)" if verdicts["unsupported"] else ""),
    ]
    deselected = sum(aside.kind == "deselected" for aside in triage.asides)
    more = f" {deselected} more deselected by the project's pytest options." if deselected else ""
    if triage.tests_without_site:
        more += f" {counted(triage.tests_without_site, 'more test')} reached no site."
    return f"{counted(counts.tests, 'test')}: {', '.join(parts)}.{more}"

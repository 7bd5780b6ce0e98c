"""Holds the titles and phrases that the comment, the page and the JSON report share."""

import shlex
from collections import Counter
from typing import NamedTuple

from torchcase_reports.formats.results import DEFAULT_LABEL, EAGER, Finding
from torchcase_reports.triage.record import Class, Evidence, Failure, Gap, GapKind, Outcome, Triage


class Heading(NamedTuple):
    """A section's title, and the words after it. They go into HTML as they are, so they hold no markup."""

    title: str
    meaning: str


CLASSES: dict[Class, Heading] = {
    "new": Heading("NEW FAILURE", "blocking, most likely caused by this change"),
    "unclassified": Heading(
        "UNCLASSIFIED", "blocking, since nothing shows that this change is not the cause"
    ),
    "flaky": Heading("FLAKY", "not blocking, seen both to pass and to fail on one commit"),
    "broken_trunk": Heading("BROKEN TRUNK", "not blocking, already failing before this change"),
    "unstable": Heading("UNSTABLE", "not blocking, marked unstable by the project"),
}

GAPS: dict[GapKind, Heading] = {
    "nothing_ran": Heading("NO TESTS RAN", "a run that tests nothing cannot pass"),
    "conflict": Heading(
        "MERGE CONFLICT", "GitHub runs nothing until the conflict with the base branch is resolved"
    ),
    "cancelled": Heading("CANCELLED JOB", "stopped before the end, so run it again"),
    "missing": Heading("MISSING JOB", "its results are absent or unreadable, so run it again"),
    "missing_shard": Heading("MISSING SHARD", "planned, but its results are not here"),
    "incomplete": Heading("INCOMPLETE RUN", "the results cover only part of the run"),
    "awaiting_approval": Heading(
        "AWAITING APPROVAL", "a maintainer must approve the workflows before they run"
    ),
    "awaiting_baseline": Heading(
        "AWAITING BASELINE",
        "failing here, and the run that will show whether they failed before is under way",
    ),
    "pending": Heading("PENDING", "still running"),
}

# The sections below the failures, in the order in which they are shown.
NOTES = {
    "changed_results": Heading("CHANGED RESULTS", "eager computes other values than on the baseline"),
    "release_changes": Heading("RESULTS BY RELEASE", "eager computes other values on another torch release"),
    "budgeted": Heading("BUDGETS", "graph breaks and recompiles that the budget of a case now accepts"),
    "wrong_before_rerun": Heading(
        "WRONG BEFORE A RERUN", "passing now, but a wrong result or crash that comes and goes may be a race"
    ),
    "not_awaited": Heading("NOT WAITED FOR", "still running, and marked unstable by the project"),
    "ignored_check": Heading("IGNORED CHECKS", "not passing, and ignored by the settings of this project"),
    "deselected": Heading("DESELECTED", "not run, because of these standing pytest options of the project"),
    "ran_nowhere": Heading("RAN NOWHERE", "cases that were not run in any mode, on any device or release"),
    "removed": Heading("REMOVED", "on the baseline, and absent from this run"),
    "dropped": Heading("NO LONGER RUN", "ran on the baseline, and not selected here"),
    "skipped": Heading("NEWLY SKIPPED", "ran on the baseline, and skipped or unsupported here"),
    "marked_known": Heading("MARKED KNOWN", "failures that this change declares known"),
    "ignored": Heading("NEWLY IGNORED", "checks that this change switches off"),
    "fixed": Heading("FIXED", "failed on the baseline, and no longer"),
    "improved": Heading("IMPROVED", "graph breaks and recompiles that the baseline had, and are gone"),
    "after_edit": Heading("AFTER EDITED CALLS", "new breaks or recompiles that other inputs may explain"),
    "costlier": Heading("COSTLIER TO COMPILE", "not blocking, and grown by more than noise explains"),
    "baseline_broken": Heading(
        "COULD NOT RUN ON THE BASELINE", "so nothing about these was compared with it"
    ),
    "not_compared": Heading("NOT COMPARED", "a change to these since the baseline would go unseen"),
    "warnings": Heading("WARNINGS", "these may have tested less than it seems"),
    "sampled": Heading("COMPARED IN PART", "passing, with only these of their calls compared"),
    "known": Heading("KNOWN BUGS", "failing exactly as recorded, and counted as passed"),
    "unsupported": Heading("UNSUPPORTED", "not run, for lack of a device, a dependency or a mode"),
    "not_run": Heading("SKIPPED", "not run, for the reasons given"),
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
    "worse_graphs": "The baseline compiles without this",
    "changed_result": "Eager's results differ from the baseline's, which this project does not accept",
    "broken_environment": "The machine is at fault, which is never excused",
}

_OF_PASSING_CELLS = ("lost_graphs", "worse_graphs", "changed_result")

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
    blocks_despite_retry = failure.outcome.verdict == "flaky" and failure.blocks
    if blocks_despite_retry and failure.evidence not in _OF_PASSING_CELLS:
        sentence += ". It passed on a retry, but a wrong result or crash that comes and goes may be a race"
    return sentence


def symptom(finding: Finding) -> str:
    # These stand for a failed JUnit test, job or cell that no check has classified.
    if finding.check in ("failure", "job", "fail"):
        return finding.message or "failed with no message"
    check = "collection error" if finding.check == "collection" else finding.check
    return f"{check}: {finding.message}" if finding.message else check


def stage(name: str) -> str:
    """Word a stage's name, to follow "first appears in"."""
    return " or ".join(STAGES.get(one, one) for one in name.split(" or "))


def first_stage(failed: Outcome | Failure) -> str:
    return next((stage(finding.stage) for finding in failed.findings if finding.stage), "")


def environment(label: str, torch: str) -> str:
    named = label != DEFAULT_LABEL and not torch.startswith(label)
    return ", ".join(filter(None, (label if named else "", f"torch {torch}" if torch else "")))


def place(outcome: Outcome) -> str:
    """Say where a test ran: in which environment and job."""
    job = outcome.job if outcome.kind != "job" else ""
    return ", ".join(filter(None, (environment(outcome.label, outcome.torch), job)))


def rerun(outcome: Outcome) -> str:
    if not (cell := outcome.cell):
        return ""
    target = cell.id if cell.params else cell.case
    return cell.rerun or shlex.join(
        ["torchcase", "run", target, "--mode", cell.mode, "--device", cell.device]
    )


def against(failure: Failure) -> str:
    """Write the command that shows a new break or recompile on a laptop, where `bless` can accept it."""
    command = rerun(failure.outcome)
    if not (failure.new_events and command.startswith("torchcase run ")):
        return ""
    option = shlex.join(["--against", failure.commit[:12] or "REF"])
    return command.replace("torchcase run", f"torchcase run {option}", 1)


def mode_order(mode: str) -> tuple[bool, str]:
    """Sort modes by name, but with eager, the reference, first."""
    return mode != EAGER, mode


def gap_reason(gap: Gap) -> str:
    planned = f"{counted(len(gap.tests), 'planned cell')} did not run" if gap.tests else ""
    return "; ".join(filter(None, (gap.reason, planned)))


def totals(triage: Triage) -> str:
    """Count the tests, as in "12 tests: 9 passed (2 known bugs), 1 failed, 2 skipped (2 unsupported)."

    Tests that were deselected, or that never called the compiler, follow in sentences of their own.
    """
    verdicts = Counter(outcome.verdict for outcome in triage.outcomes)
    counts = triage.counts
    passed = [counted(verdicts["known"], "known bug")] if verdicts["known"] else []
    passed += [f"{verdicts['flaky']} on a retry"] if verdicts["flaky"] else []
    skipped = f" ({verdicts['unsupported']} unsupported)" if verdicts["unsupported"] else ""
    how = f" ({', '.join(passed)})" if passed else ""
    parts = f"{counts.passed} passed{how}, {counts.failed} failed, {counts.skipped} skipped{skipped}"
    deselected = sum(notice.kind == "deselected" for notice in triage.notices)
    more = f" {deselected} more deselected by the project's pytest options." if deselected else ""
    if triage.tests_without_site:
        more += f" {counted(triage.tests_without_site, 'more test')} reached no site."
    return f"{counted(counts.tests, 'test')}: {parts}.{more}"

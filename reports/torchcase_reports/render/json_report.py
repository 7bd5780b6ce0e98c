"""Renders a triage for `torchcase report --format json`. The keys are public."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec import structs

from torchcase_reports.render import result_text, wording
from torchcase_reports.render.headline import headline
from torchcase_reports.triage.changed_results import ChangedResult
from torchcase_reports.triage.record import Failure, Gap, Outcome, Triage


def render_json(triage: Triage) -> str:
    outcomes = triage.outcomes
    report = {
        "headline": headline(triage),
        "status": triage.status,
        "commit": triage.commit,
        "compared": triage.compared,
        "baseline_commit": triage.baseline_commit,
        "counts": structs.asdict(triage.counts),
        "verdicts": Counter(outcome.verdict for outcome in outcomes),
        "failures": [_failure(failure) for failure in triage.failures],
        "gaps": [_gap(gap) for gap in triage.gaps],
        "changes": [{**_test(one.outcome), "kind": one.kind, "detail": one.detail} for one in triage.changes],
        "changed_results": _changed_values(triage.changed_results),
        "release_changes": _changed_values(triage.release_changes),
        "torch_changes": [structs.asdict(change) for change in triage.torch_changes],
        "warnings": [
            {**_test(one), "message": text} for one in outcomes if one.cell for text in one.cell.warnings
        ],
        "deselected": Counter(notice.detail for notice in triage.notices if notice.kind == "deselected"),
        "unsupported": Counter(one.reason for one in outcomes if one.verdict == "unsupported"),
    }
    return json.dumps(report, indent=2) + "\n"


def _test(outcome: Outcome) -> dict[str, Any]:
    return {"test": outcome.test, "label": outcome.label, "torch": outcome.torch, "job": outcome.job}


def _changed_values(results: Iterable[ChangedResult]) -> list[dict[str, Any]]:
    return [
        {
            "test": result.test,
            "label": result.after.label,
            "torch": result.after.torch,
            "torch_before": result.before.torch,
            "job": result.job,
            "place": value.place,
            "calls": value.calls,
            "before": result_text.described(value.before),
            "after": result_text.described(value.after),
            "message": result_text.sentence(value),
            "also_changed": value.also_changed,
        }
        for result in results
        for value in result.values
    ]


def _gap(gap: Gap) -> dict[str, Any]:
    return {name: getattr(gap, name) for name in ("kind", "name", "reason", "url", "tests", "blocks")}


def _failure(failure: Failure) -> dict[str, Any]:
    return {
        **_test(failure.outcome),
        "class": failure.class_,
        "blocks": failure.blocks,
        "verdict": failure.outcome.verdict,
        "evidence": failure.evidence,
        "evidence_commit": failure.commit,
        "evidence_url": failure.url,
        "findings": [
            {"check": finding.check, "message": finding.message, "stage": finding.stage}
            for finding in failure.findings
        ],
        "rerun": wording.against(failure) or wording.rerun(failure.outcome),
    }

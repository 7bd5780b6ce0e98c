"""The one line that gives the verdict, in the form that PyTorch's contributors know from Dr. CI."""

from collections import Counter

from torchcase_reports.render.wording import counted
from torchcase_reports.triage.record import Triage

_UNCOUNTED = {"conflict": "Merge Conflict", "nothing_ran": "No Tests Ran"}
_NAMES = {
    "new": "New Failure",
    "unclassified": "Unclassified Failure",
    "cancelled": "Cancelled Job",
    "missing": "Missing Job",
    "missing_shard": "Missing Shard",
    "incomplete": "Incomplete Run",
}
_WAITING = {
    "awaiting_approval": "Awaiting Approval",
    "awaiting_baseline": "Awaiting Baseline",
    "pending": "Pending",
}


def headline(triage: Triage) -> str:
    found: Counter[str] = Counter(failure.class_ for failure in triage.failures)
    found.update(gap.kind for gap in triage.gaps)
    parts = [name for kind, name in _UNCOUNTED.items() if found[kind]]
    parts += [counted(found[kind], name) for kind, name in _NAMES.items() if found[kind]]
    parts += [f"{found[kind]} {name}" for kind, name in _WAITING.items() if found[kind]]
    if unrelated := sum(not failure.blocks for failure in triage.failures):
        parts.append(counted(unrelated, "Unrelated Failure"))
    text = ", ".join(parts)
    if triage.status == "blocked":
        return f"❌ {text}"
    if triage.status == "clear":
        return f"✅ You can merge normally! ({text})" if unrelated else "✅ No Failures"
    if found["awaiting_approval"]:
        return f"⚠️ {text}"
    return f"⏳ {text}" if unrelated or found["awaiting_baseline"] else f"⏳ No Failures, {text}"

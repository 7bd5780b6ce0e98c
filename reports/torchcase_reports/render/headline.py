"""Writes the one line that gives the verdict, in the form that PyTorch's contributors know from Dr. CI."""

from collections import Counter

from torchcase_reports.render.wording import CLASSES, GAPS, counted
from torchcase_reports.triage.record import Triage

# The kinds of failure and gap that the headline names, in its order. It uses their sections' titles.
_UNCOUNTED = ("conflict", "nothing_ran")
_COUNTED = ("new", "unclassified", "cancelled", "missing", "missing_shard", "incomplete")
_WAITING = ("awaiting_approval", "awaiting_baseline", "pending")
_NAMES: dict[str, str] = {kind: heading.title.title() for kind, heading in (CLASSES | GAPS).items()}
_NAMES["unclassified"] += " Failure"


def headline(triage: Triage) -> str:
    found: Counter[str] = Counter(one.class_ for one in triage.failures if not one.is_changed_result)
    found.update(gap.kind for gap in triage.gaps)
    parts = [_NAMES[kind] for kind in _UNCOUNTED if found[kind]]
    parts += [counted(found[kind], _NAMES[kind]) for kind in _COUNTED if found[kind]]
    if triage.changed_results:
        parts.append(counted(len(triage.changed_results), "Changed Result"))
    parts += [f"{found[kind]} {_NAMES[kind]}" for kind in _WAITING if found[kind]]
    if unrelated := sum(not failure.blocks for failure in triage.failures):
        parts.append(counted(unrelated, "Unrelated Failure"))
    text = ", ".join(parts)
    if triage.status == "blocked":
        return f"❌ {text}"
    if triage.changed_results:
        return f"{'⚠️' if triage.status == 'clear' else '⏳'} {text}"
    if triage.status == "clear":
        return f"✅ You can merge normally! ({text})" if unrelated else "✅ No Failures"
    if found["awaiting_approval"]:
        return f"⚠️ {text}"
    return f"⏳ {text}" if unrelated or found["awaiting_baseline"] else f"⏳ No Failures, {text}"

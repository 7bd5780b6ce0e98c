"""Words the end of a search: what it found, and what it covered."""

import traceback
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from torchcase.checks.base.words import listing, plural, shorten
from torchcase.explore.find.coverage import Coverage
from torchcase.explore.find.findings import Bug
from torchcase.explore.find.hunt import Hunt
from torchcase.explore.find.starts import Starts
from torchcase.explore.find.variations.values import OWN

_MAX_REASONS = 10


def described(bug: Bug, path: Path) -> str:
    finding = bug.found.finding
    lines = [f"{path}  {bug.found.lead.mode}", f"  {finding.check}: {shorten(finding.message, 200)}"]
    lines += [f"  needs: {', '.join(bug.found.lead.needs)}"] if bug.found.lead.needs else []
    lines += [f"  seen alike in: {listing(bug.also_in, 8)}"] if bug.also_in else []
    return "\n".join(lines)


def not_searched(coverage: Coverage, starts: Starts) -> dict[str, str]:
    """Returns why each program, or each program in some mode, had no variant compared."""
    missed = (one for one in starts.subjects if one not in coverage.subjects)
    return dict.fromkeys(missed, "no variant was compared in time") | coverage.obstacles | starts.left_out


def summary(hunt: Hunt, written: Mapping[Bug, Path], starts: Starts) -> Iterator[str]:
    coverage = hunt.coverage
    for bug in sorted(written, key=lambda one: one.found.lead.symptom.harm):
        yield described(bug, written[bug])
    for holder in dict.fromkeys(bug.holder for bug in hunt.findings.bugs if bug.holder):
        yield f"found again, and not written: what {holder} holds"
    reasons = not_searched(coverage, starts)
    for name, reason in list(reasons.items())[:_MAX_REASONS]:
        yield f"not searched: {name}: {shorten(reason, 200)}"
    if len(reasons) > _MAX_REASONS:
        yield f"not searched: {len(reasons) - _MAX_REASONS} more"
    if count := starts.programs_left:
        yield f"not searched: {count:,} {plural('program', count)} that the time did not reach"
    if total := coverage.variants.total():
        yield ""
        yield (
            f"compared {total:,} variants of {len(coverage.searched):,} of {len(starts.names):,} "
            f"starting points with eager, in {coverage.calls:,} calls"
        )
        yield f"  modes: {_counts(coverage.variants)}"
        yield f"  changes: {_counts(coverage.changes) or 'none'}"
        yield f"  values: {_counts(coverage.values - Counter({OWN: total})) or 'none'}"
    if coverage.left_out:
        yield f"  not compared: {', '.join(f'{count:,} {why}' for why, count in coverage.left_out.items())}"
    if count := hunt.findings.dismissed:
        yield f"  {count} {plural('difference', count)} dismissed as rounding, undefined behaviour or chance"
    if count := hunt.findings.open_leads:
        yield f"  {count} {plural('difference', count)} not followed up in time. Give a longer --time-limit."
    if count := len(hunt.errors):
        yield f"torchcase itself failed in {count} {plural('step', count)}. Please report the first:"
        yield "".join(traceback.format_exception(hunt.errors[0].__cause__ or hunt.errors[0])).rstrip()


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common())

"""Puts a changed result into words, for the terminal, the comment, the page and the JSON report."""

import math

from torchcase_reports.formats.sketch import MARGIN, Summary
from torchcase_reports.triage.changed_results import ChangedResult, ChangedValue
from torchcase_reports.triage.history import release_of

# A summary keeps four digits of its size and its mean.
_DIGITS_KEPT = 1e-3


def sentence(value: ChangedValue) -> str:
    """Says what changed, as in "output, call 1: 16 times as large (rms 0.5 → 8)"."""
    also = f"; the {' and the '.join(value.also_changed)} changed too" if value.also_changed else ""
    return f"{value.place}, {value.calls}: {how(value)}{also}"


def releases(result: ChangedResult) -> str:
    return f"between torch {release_of(result.before.torch)} and {release_of(result.after.torch)}"


def described(summary: Summary | None) -> str:
    """Describes one side, as in "float32[4, 8], rms 0.5, mean 0.01, 8 NaN"."""
    if summary is None:
        return "absent"
    numbers = [f"rms {summary.rms:.4g}, mean {summary.mean or 0:.4g}"] if summary.rms is not None else []
    numbers += [f"{summary.nan:,} NaN"] if summary.nan else []
    numbers += [f"{summary.inf:,} infinite or masked"] if summary.inf else []
    return ", ".join([summary.form or "varies between runs", *numbers])


def how(value: ChangedValue) -> str:
    old, new = value.before, value.after
    if old is None or new is None or (old.nan, old.inf) != (new.nan, new.inf):
        return f"{described(old)} → {described(new)}"
    if old.form != new.form:
        return f"{old.form} → {new.form}"
    if (new.nan or new.inf) and old.exact != new.exact and old.place:
        return f"its NaNs or infinities lie elsewhere ({described(new)})"
    if not (old.rms and new.rms):
        return f"{described(old)} → {described(new)}"
    rms, mean = f"rms {old.rms:.4g} → {new.rms:.4g}", f"mean {old.mean or 0:.4g} → {new.mean or 0:.4g}"
    same_size = math.isclose(old.rms, new.rms, rel_tol=_DIGITS_KEPT)
    if old.place and not same_size and _has_one_pattern(old, new, sign=1):
        return f"{new.rms / old.rms:.3g} times as large ({rms})"
    if old.place and same_size and _has_one_pattern(old, new, sign=-1):
        return f"negated ({mean})"
    if same_size and math.isclose(old.mean or 0, new.mean or 0, abs_tol=_DIGITS_KEPT * old.rms):
        return f"other elements, of about the same size ({old.form}, rms {old.rms:.4g})"
    return f"{rms}, {mean}"


def _has_one_pattern(old: Summary, new: Summary, sign: int) -> bool:
    """Says whether one is a multiple of the other. All marks but the last are free of scale."""
    allowed = MARGIN * max(old.noise, new.noise)
    pairs = list(zip(old.marks[:-1], new.marks[:-1], strict=False))
    return bool(pairs) and all(abs(ours - sign * theirs) <= allowed for ours, theirs in pairs)

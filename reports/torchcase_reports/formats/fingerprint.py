"""Decides whether two findings are the same, and whether one is worse than another.

Everything that needs to know asks here: retries, stages, ranks, `known`, `bless`, triage and experiments.
They differ only in how much may have changed between the two runs, which a `Scope` says.

    scope     what may differ between the two runs               asked by
    call      the mode, or the rank                              stages, ranks
    place     also the call, and the numbers in an error         `locate`, `repro`
    kind      also the program                                   `shrink`
    error     also the step that raises the exception            `locate`, on pieces of an export

    numbers   the commit and the machine, but not the result     triage, retries
    symptom   also the wrong numbers themselves                  triage of races, JUnit and `known`

The first four compare runs by one torchcase. The last two also compare stored results and JUnit tests, which
may have little more than their text, so a field that either side lacks tells nothing apart.
"""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from torchcase_reports.formats.results import Finding, Fingerprint
from torchcase_reports.formats.volatile import same_but_for_decimals, without_noise

ExactScope = Literal["call", "place", "kind", "error"]
Scope = ExactScope | Literal["numbers", "symptom"]

# The two sides of these say which bug it is. Those of any other, such as two shapes, follow the program.
_TELLING_CHECKS = ("raises", "globals")
_TELLING_ASPECTS = ("dtype", "type", "device", "autograd", "exit")
# These happen at one moment, so another call's is another fault. A wrong value may show in any call.
_MOMENTARY_CHECKS = ("raises", "crash", "expect")
# Their text holds a measurement.
_MEASURED_CHECKS = ("timeout", "memory")
# Two machines round differently, so the same wrong number can differ in its last digits.
_RELATIVE_TOLERANCE = 1e-4


def fingerprint_of(finding: Finding) -> Fingerprint:
    """Returns the stored fingerprint, or else as much of one as the finding's own fields give."""
    if finding.fingerprint:
        return finding.fingerprint
    has_telling_sides = finding.check in _TELLING_CHECKS or finding.aspect in _TELLING_ASPECTS
    return Fingerprint(
        finding.check,
        finding.aspect,
        in_backward=finding.of_gradient or finding.during == "backward",
        expected=finding.expected if has_telling_sides else "",
        actual=finding.actual if has_telling_sides else "",
        # A finding with no place is about its related names, if it has any.
        place=finding.place or next(iter(finding.related), ""),
        source=finding.line or finding.site,
        call=finding.call,
        stage=finding.stage,
        origin=finding.origin,
        users_origin=finding.users_origin,
        symptom=finding.symptom,
        says=finding.says,
        text=finding.message,
        magnitude=finding.magnitude,
        also_in=finding.also_in,
        # Only wrong numbers vary between machines.
        headroom=2 if finding.elements else 1,
    )


def is_same(one: Fingerprint, other: Fingerprint, scope: Scope) -> bool:
    """Says whether they are one finding, however bad each is."""
    if scope != "numbers" and scope != "symptom":
        return identity(one, scope) == identity(other, scope)
    recorded = (
        (one.stage, other.stage),
        (without_noise(one.origin), without_noise(other.origin)),
        (without_noise(one.users_origin), without_noise(other.users_origin)),
        (one.says, other.says),
    )
    if one.check != other.check or any(ours and theirs and ours != theirs for ours, theirs in recorded):
        return False
    if one.symptom and other.symptom and (scope == "symptom" or one.check in _MEASURED_CHECKS):
        return _is_same_text(one.symptom, other.symptom)
    return _is_same_text(one.text, other.text)


def identity(found: Fingerprint, scope: ExactScope) -> Hashable:
    """Returns a key that is equal for the findings that are the same in this scope."""
    error = without_own_words(found.error)
    if scope == "error":
        return found.check, found.actual, error
    kind = found.check, found.aspect, found.form, found.in_backward, found.expected, found.actual, error
    if scope == "kind":
        # The place of a `globals` finding is one of torch's switches, and no part of the program.
        return kind, found.place if found.check == "globals" else ""
    if scope == "place":
        return kind, found.place, found.source
    return kind, found.place, found.source, found.error, found.call if found.check in _MOMENTARY_CHECKS else 0


def without_own_words(message: str) -> str:
    """Removes the quoted names and the numbers from an error, since those are usually the program's own."""
    return re.sub(r"-?\d+|(?<=[ (])'[^' ]*'", "", message)


@dataclass(frozen=True)
class Limits:
    """How bad a finding may be, as a `known` entry states it. None sets no limit."""

    also_in: tuple[str, ...] | None = None
    max_elements: int | None = None
    max_nonfinite: int | None = None
    max_error: float | None = None
    max_gradient_error: float | None = None


def limits_of(found: Fingerprint) -> Limits:
    """Returns the limits that the same finding keeps on any machine."""
    size, factor = found.magnitude, found.headroom
    if size is None:
        return Limits(found.also_in or None)
    return Limits(
        found.also_in or None,
        factor * size.elements,
        factor * size.nonfinite or None,
        None if size.error is None else factor * size.error,
        None if size.gradient_error is None else factor * size.gradient_error,
    )


def is_worse(found: Fingerprint, limits: Limits) -> bool:
    """Says whether it has spread to further calls or places, or has grown, beyond the limits."""
    if limits.also_in is not None and not set(found.also_in) <= set(limits.also_in):
        return True
    if (size := found.magnitude) is None:
        return False
    max_nonfinite = limits.max_nonfinite
    if limits.max_error is not None:
        if size.error is None:
            return True
        # A limit on the error leaves no room for a NaN, unless another makes some.
        max_nonfinite = max_nonfinite or 0
    pairs = (
        (size.elements, limits.max_elements),
        (size.nonfinite, max_nonfinite),
        (size.error, limits.max_error),
        (size.gradient_error, limits.max_gradient_error),
    )
    return any(value is not None and limit is not None and value > limit for value, limit in pairs)


def _is_same_text(one: str, other: str) -> bool:
    return one == other or same_but_for_decimals(without_noise(one), without_noise(other), _is_same_number)


def _is_same_number(one: str, other: str) -> bool:
    # A number with few decimals was probably typed, not computed.
    is_long = all(re.search(r"\.\d{4}", number) for number in (one, other))
    return math.isclose(float(one), float(other), rel_tol=_RELATIVE_TOLERANCE) if is_long else one == other

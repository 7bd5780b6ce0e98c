"""The verdict that findings get under a case's `known` entries."""

import pytest

from torchcase.case.declaration import Known
from torchcase.judge.verdict.blind_spots import BlindSpots
from torchcase.judge.verdict.known import judge
from torchcase_reports.formats.results import Finding, Magnitude, NotCompared


@pytest.mark.parametrize(
    ("found", "known", "verdict"),
    [("", "", "pass"), ("a", "", "fail"), ("a", "a", "known"), ("ab", "a", "fail"), ("b", "a", "fail"), ("", "a", "fixed"), ("a", "ab", "fixed")],
)  # fmt: skip
def test_verdicts(found, known, verdict):
    entries = [Known(check="values", match=text) for text in known]
    assert judge([Finding("values", text) for text in found], entries, BlindSpots()).verdict == verdict


@pytest.mark.parametrize(
    ("match", "blind", "verdict"),
    [
        ("a", BlindSpots({"values"}), "pass"),
        ("output[0], call 1:", BlindSpots((), [NotCompared("values", "", ("output",))]), "fail"),
        ("output[0], call 1:", BlindSpots((), [NotCompared("values", "", ("output[1]",))]), "fixed"),
        ("compiled inf", BlindSpots((), [NotCompared("values", "", ("output[1]",))]), "fail"),
        ("compiled inf", BlindSpots((), [NotCompared("state", "", ("model.n",))]), "fixed"),
        ("output, call 2:", BlindSpots((), [NotCompared("values", "", from_call=2)]), "fail"),
        ("output, call 1:", BlindSpots((), [NotCompared("values", "", from_call=2)]), "fixed"),
    ],
)
def test_what_was_not_compared_proves_no_fix(match, blind, verdict):
    assert judge([], [Known(check="values", match=match)], blind).verdict == verdict


@pytest.mark.parametrize(
    ("elements", "error", "verdict"),
    [(2, 0.1, "known"), (3, 0.1, "fail"), (1, 0.2, "fail"), (1, None, "fail")],
)
def test_a_known_bug_that_gets_worse_fails_and_is_not_called_gone(elements, error, verdict):
    entry = Known(check="values", match="a", max_elements=2, max_error=0.1)
    judged = judge([Finding("values", "a", magnitude=Magnitude(elements, error))], [entry], BlindSpots())
    assert (judged.verdict, judged.unmatched) == (verdict, ())
    assert ("allows max_elements = 2 and max_error = 0.1" in judged.findings[0].detail) == (verdict == "fail")

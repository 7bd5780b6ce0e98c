"""Which findings are the same in each scope, which are worse, and what old results get."""

import pytest
from msgspec.structs import replace

from torchcase_reports.formats.fingerprint import is_same, is_worse, limits_of
from torchcase_reports.formats.results import Cell, Finding, Fingerprint, Magnitude, Results
from torchcase_reports.formats.results_file import read_results, write_results

SCOPES = ("call", "place", "kind", "error", "numbers", "symptom")
ERROR = Fingerprint(
    *("raises", "raises", "in export"),
    actual="KeyError",
    error="no 'weight' in layer 3",
    source="a.py:3",
    call=1,
    stage="export",
    symptom="raised KeyError",
    text="raised KeyError at 1.00001",
    users_origin="forward: f(x)",
)
VALUES = Fingerprint("values", "values", place="output", call=1, magnitude=Magnitude(8, 0.5), headroom=2)


@pytest.mark.parametrize(
    ("change", "differs_in"),
    [
        ({}, ""),
        ({"check": "crash"}, "call place kind error numbers symptom"),
        ({"actual": "TypeError"}, "call place kind error"),
        ({"error": "no such operator"}, "call place kind error"),
        ({"form": "in a call"}, "call place kind"),
        ({"source": "a.py:9"}, "call place"),
        ({"error": "no 'bias' in layer 12"}, "call"),
        ({"call": 2}, "call"),
        ({"stage": "load"}, "numbers symptom"),
        ({"users_origin": "forward: g(x)"}, "numbers symptom"),
        ({"text": "raised KeyError at 2.00001"}, "numbers"),
        ({"text": "raised KeyError at 1.00002"}, ""),
        ({"symptom": "raised"}, "symptom"),
        # As in stored results that lack them.
        ({"stage": "", "users_origin": ""}, ""),
    ],
)
def test_what_tells_two_findings_apart(change, differs_in):
    other = replace(ERROR, **change)
    for pair in ((ERROR, other), (other, ERROR)):
        assert [scope for scope in SCOPES if not is_same(*pair, scope)] == differs_in.split()


def test_a_wrong_value_is_the_same_in_any_call():
    assert is_same(VALUES, replace(VALUES, call=2), "call")
    assert not is_same(VALUES, replace(VALUES, place="output[1]"), "place")


@pytest.mark.parametrize(
    ("size", "worse"),
    [
        (Magnitude(16, 1.0), False),
        (Magnitude(17, 0.5), True),
        (Magnitude(8, 1.1), True),
        (Magnitude(8, 0.5, nonfinite=1), True),
        (Magnitude(8, None), True),
    ],
)
def test_worse_is_beyond_what_another_machine_may_give(size, worse):
    assert is_worse(replace(VALUES, magnitude=size), limits_of(VALUES)) == worse


def test_a_finding_that_spreads_is_worse():
    limits = limits_of(replace(VALUES, also_in=("call 2",)))
    assert [is_worse(replace(VALUES, also_in=(one,)), limits) for one in ("call 2", "call 3")] == [
        False,
        True,
    ]


def stored(tmp_path, finding):
    write_results(Results(1, (Cell("a.py", "eager", "cpu", "2.1", "fail", (finding,)),)), tmp_path / "r.json")
    return read_results(tmp_path / "r.json").cells[0].findings[0]


def test_a_finding_of_the_first_release_gets_its_fields_and_a_fingerprint(tmp_path):
    message = (
        "gradient of args[0]['a'], call 2: eager 1.0, compiled 2.0 (3 of 8 elements differ; worst at [0])"
    )
    found = stored(tmp_path, Finding("gradients", message))
    assert (found.aspect, found.place, found.call, found.elements.differing) == (
        "values",
        "args[0]['a']",
        2,
        3,
    )
    assert (found.fingerprint.in_backward, found.fingerprint.text) == (True, message)


@pytest.mark.parametrize("message", ["a[" + "'b'" * 5000, "a" + "[]" * 5000 + "!", "eager " + "1." * 5000])
def test_a_message_that_would_make_a_pattern_backtrack_is_read(tmp_path, message):
    assert stored(tmp_path, Finding("values", message)).fingerprint.text == message


def test_a_stored_finding_without_a_fingerprint_keeps_all_that_identified_it(tmp_path):
    shared = {
        "stage": "a",
        "origin": "b",
        "users_origin": "c",
        "symptom": "d",
        "says": ("e",),
        "also_in": ("f",),
    }
    found = stored(tmp_path, Finding("raises", "text", aspect="raises", **shared)).fingerprint
    assert {name: getattr(found, name) for name in shared} == shared

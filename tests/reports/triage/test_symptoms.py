import pytest

from report_builders import cell, decision, failing, junit, run
from torchcase_reports.formats.results import Elements, Finding, Magnitude, NotCompared
from torchcase_reports.triage.decide import triage

SAME = [
    ("<Net object at 0x7f3a2c001e50>", "<Net object at 0x7fb1d4a0>"),
    ("<tests.test_lib.Net ob...7f3a2c001e50>", "<tests.test_lib.Net ob...7fb1d4a0c2d0>"),
    ("<Mock id='140213412341232'>", "<Mock id='139876543210987'>"),
    (
        "no /tmp/pytest-of-ci/pytest-3/test_x0/out.pt",
        "no /tmp/pytest-of-me/pytest-41/popen-gw1/test_x0/out.pt",
    ),
    ("no '/tmp/tmpab_cdefg'", "no '/var/folders/zz/k3_9x/T/tmpq1w2e3r4'"),
    ("no /tmp/build-abc/out.pt.", "no /tmp/build-xyz/out.pt."),
    (r"no C:\Users\me\AppData\Local\Temp\tmp1\out.pt", r"no C:\Users\ci\AppData\Local\Temp\tmp2\out.pt"),
    (f"in /cache/c{'a2' * 25}b.cpp:12", f"in /cache/c{'z7' * 25}q.cpp:14"),
    ("in __compiled_fn_1_0a1b2c3d_aaaa", "in __compiled_fn_7_ffff0000_bbbb"),
    ("triton_poi_fused_add_0 wrote buf3 from arg0_1", "triton_poi_fused_add_2 wrote buf7 from arg1_1"),
    ("guard on s0 in <eval_with_key>.4", "guard on s77 in <eval_with_key>.19"),
    ("no name f in lib (/home/a/head/lib.py)", "no name f in lib (/srv/base/lib.py)"),
    ('File "lib.py", line 10', 'File "lib.py", line 12'),
    ("worker (pid 4121) died", "worker (pid 977) died"),
    ("run 123e4567-e89b-12d3-a456-426614174000 failed", "run 00000000-e89b-12d3-a456-426614174999 failed"),
    ("compiled 2.2448e+38", "compiled 2.2449e+38"),
]
DIFFERENT = [
    ("eager 2.0, compiled 3.0", "eager 2.0, compiled inf"),
    ("eager 2.0, compiled 2.001", "eager 2.0, compiled 2.002"),
    ("compiled 1.2345", "compiled -1.2345"),
    ("needs 2.1", "needs 2.10"),
    ("output[0] differs", "output[1] differs"),
    ("1 of 300 elements", "299 of 300 elements"),
    ("float32", "float64"),
    ("bits 0x7fc00000", "bits 0x7f800000"),
    ("KeyError: 'weight'", "KeyError: 'bias'"),
    ("no /tmp/x1/config.json", "no /tmp/x1/weights.pt"),
    ("in /src/lib/linear.py", "in /src/lib/conv.py"),
    ("killed by SIGSEGV", "killed by SIGFPE"),
    ("x" * 19_000 + "a", "x" * 19_000 + "b"),
]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [(*pair, "broken_trunk") for pair in SAME] + [(*pair, "new") for pair in DIFFERENT],
    ids=lambda value: value[:30],
)
def test_only_noise_is_ignored(one, other, expected):
    cells = (run(failing("a", Finding("raises", message, symptom="same"))) for message in (one, other))
    assert decision(*cells)[0] == expected
    assert decision(run(junit(t=one)), run(junit(t=other)))[0] == expected


@pytest.mark.parametrize(
    "other", [Finding("state", "x", stage="dynamo"), Finding("values", "x", stage="inductor")]
)
def test_the_check_and_the_stage_are_part_of_the_symptom(other):
    assert (
        decision(run(failing("a", Finding("values", "x", stage="dynamo"))), run(failing("a", other)))[0]
        == "new"
    )


def test_a_measurement_is_not():
    one, other = (Finding("memory", f"over 4 GiB: {used} GiB", symptom="over") for used in (4.1, 4.3))
    assert decision(run(failing("a", one)), run(failing("a", other)))[0] == "broken_trunk"


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (
            ("assert False", ">  assert saved\nt.py:3"),
            ("assert False", ">  assert saved\nt.py:9"),
            "broken_trunk",
        ),
        (("assert False", ">  assert saved"), ("assert False", ">  assert loaded"), "new"),
        (
            ("collection failure", "t.py:1\nE   No x"),
            ("collection failure", "t.py:2\nE   No x"),
            "broken_trunk",
        ),
        (("collection failure", "E   No x"), ("collection failure", "E   No y"), "new"),
        (("", "Error: 1 != 2\n at f (a.js:1)"), ("", "Error: 1 != 2\n at g (b.js:5)"), "broken_trunk"),
        (("Failed", "Error: 1 != 2"), ("Failed", "Error: 1 != 3"), "new"),
        (("exit code 1", "a.py: unused x"), ("exit code 1", "a.py: unused x"), "broken_trunk"),
        (("exit code 1", "a.py: unused x\nb.py: unused y"), ("exit code 1", "b.py: unused y"), "new"),
    ],
)
def test_a_junit_message_that_says_little_is_read_with_its_traceback(one, other, expected):
    assert decision(run(junit(t=one)), run(junit(t=other)))[0] == expected


def sized(elements, error, **fields):
    return Finding(
        "values",
        "output, call 1 and 1 more: 1 or 2",
        elements=Elements(1, 9),
        magnitude=Magnitude(elements, error),
        **fields,
    )


@pytest.mark.parametrize(
    ("elements", "error", "class_"),
    [(2, 1.5, "broken_trunk"), (9, 1, "new"), (1, 9, "new"), (1, None, "new")],
)
def test_a_later_call_that_gets_much_worse_is_new(elements, error, class_):
    head, baseline = (run(failing("a", finding)) for finding in (sized(elements, error), sized(1, 1)))
    assert decision(head, baseline)[0] == class_


def changes(head, baseline):
    return [change.kind for change in triage(run(head), run(baseline)).changes]


def test_a_known_entry_that_was_widened_is_listed():
    small, large = (cell("a", "known", sized(1, error, known=True)) for error in (1, 9))
    assert (changes(large, small), changes(small, large)) == (["marked_known"], [])


@pytest.mark.parametrize(("place", "kinds"), [("output", []), ("output[1]", ["fixed"])])
def test_a_value_that_was_not_compared_is_not_called_fixed(place, kinds):
    head = cell("a", not_compared=(NotCompared("values", "it varies", (place,)),))
    assert changes(head, failing("a", sized(1, 1, place="output"))) == kinds


def test_a_known_failure_that_moves_to_a_name_that_looks_generated_is_listed():
    before, after = (
        cell("a", "known", Finding("state", name, symptom=name, known=True)) for name in ("buf1", "buf2")
    )
    assert (changes(after, before), changes(before, before)) == (["marked_known"], [])

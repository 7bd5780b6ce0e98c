import csv
import subprocess
import sys

import pytest

from checkout import REPOSITORY
from torchcase_reports.formats.junit import parse_junit
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.loading import load_run

PUBLIC = REPOSITORY.parent / "shared" / "junit"
SUITE = """
import pytest

calls = []

def test_flaky():
    calls.append(1)
    assert len(calls) > 2

def test_always():
    assert 1 == 2

@pytest.fixture
def leaky():
    yield
    raise ValueError("left open")

def test_twice(leaky):
    assert 0

def test_fine():
    pass

@pytest.mark.xfail(reason="not yet")
def test_expected():
    assert 0
"""


def real_pytest(folder, *arguments):
    plugins = ["-p", "pytest_rerunfailures", "-p", "xdist.plugin"]
    command = [sys.executable, "-m", "pytest", *plugins, "--junitxml=out.xml", *arguments]
    subprocess.run(command, cwd=folder, capture_output=True, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    return parse_junit((folder / "out.xml").read_bytes(), "out.xml")


def parse(inside, attributes=""):
    return parse_junit(f"<testsuite {attributes}>{inside}</testsuite>".encode(), "junit.xml")


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public JUnit files are not beside this checkout")
def test_public_files_give_their_totals():
    rows = list(csv.DictReader((PUBLIC / "totals.tsv").read_text().splitlines(), delimiter="\t"))
    assert {row["file"] for row in rows} == {path.name for path in PUBLIC.glob("*.xml")}
    for row in rows:
        decided = triage(load_run([PUBLIC / row["file"]]))
        counts = {key: str(getattr(decided.counts, key)) for key in ("tests", "passed", "failed", "skipped")}
        assert {"file": row["file"], **counts} == row
        assert (decided.status == "clear") == (row["failed"] == "0" and row["tests"] != "0")


@pytest.mark.parametrize("options", [(), ("-n", "1", "-o", "junit_suite_name=mine")])
def test_reruns_teardowns_and_collection_errors_from_real_pytest(tmp_path, options):
    (tmp_path / "test_a.py").write_text(SUITE)
    (tmp_path / "test_b.py").write_text("import absent_module")
    file = real_pytest(tmp_path, "--reruns", "2", "--continue-on-collection-errors", *options)
    assert [(test.id, test.verdict, len(test.problems)) for test in file.tests] == [
        ("test_b", "error", 1),
        ("test_a::test_flaky", "flaky", 0),
        ("test_a::test_always", "fail", 1),
        ("test_a::test_twice", "fail", 2),
        ("test_a::test_fine", "pass", 0),
        ("test_a::test_expected", "skipped", 0),
    ]
    assert file.tests[-1].reason == "expected to fail: not yet"
    assert not file.stopped
    assert not file.failed_to_collect


def test_an_interrupted_pytest_is_incomplete(tmp_path):
    (tmp_path / "test_a.py").write_text("def test_a(): pass\ndef test_b(): raise KeyboardInterrupt")
    file = real_pytest(tmp_path)
    assert ([test.id for test in file.tests], file.stopped) == (["test_a::test_a"], "pytest was interrupted")


@pytest.mark.parametrize("attributes", ['name="mocha"', 'name="pytest" tests="3"'])
def test_tests_of_one_name_are_not_taken_for_reruns(attributes):
    passing, failed = '<testcase name="t"/>', '<testcase name="t"><failure/></testcase>'
    assert [test.verdict for test in parse(passing + failed + passing, attributes).tests] == [
        "pass",
        "fail",
        "pass",
    ]


@pytest.mark.parametrize(
    ("testcase", "verdict"),
    [
        ('><flakyFailure message="x"><stackTrace>y</stackTrace></flakyFailure>', "flaky"),
        ('><failure message="x"/><rerunFailure message="x"/>', "fail"),
        ("><skipped/><error/>", "error"),
        ('status="notrun">', "skipped"),
        ('status="run" result="suppressed">', "skipped"),
        ('status="failed">', "fail"),
        ("><system-out>&lt;failure/&gt;</system-out><properties><error/></properties>", "pass"),
    ],
)
def test_other_runners_verdicts(testcase, verdict):
    assert [test.verdict for test in parse(f'<testcase name="t" {testcase}</testcase>').tests] == [verdict]


def test_a_failure_outside_any_test_is_not_lost():
    file = parse('<testcase name="t"/><error message="set-up failed"/>', 'name="db"')
    assert [(test.id, test.verdict) for test in file.tests] == [("db::t", "pass"), ("db", "error")]
    assert "failures as 1" in parse('<testcase name="t"/>', 'failures="1"').stopped
    assert "tests as 6" in parse("", 'tests="6"').stopped


def test_an_exit_code_takes_the_suites_log():
    file = parse('<testcase name="t"><error message="exit 1"/></testcase><system-out>no module</system-out>')
    assert file.tests[0].problems[0].text == "no module"


XML = """<?xml version="1.0" encoding="{}"?>
<testsuite><testcase name="é"><failure message="naïve">a\nb</failure></testcase></testsuite>"""


@pytest.mark.parametrize(
    "data",
    [
        XML.format("utf-8").encode("utf-8-sig"),
        XML.format("utf-16").encode("utf-16"),
        XML.format("iso-8859-1").encode("latin-1"),
        XML.format("utf-8").replace("\n", "\r\n").encode(),
        b"\n " + XML.format("utf-8").encode(),
        XML.format("utf-8").replace("naïve", "\x1b[31mnaïve&#27;[0m\x07").encode(),
        XML.format("utf-8").replace("<testsuite>", '<!DOCTYPE testsuite><testsuite xmlns="urn:x">').encode(),
    ],
    ids=["bom", "utf-16", "latin-1", "crlf", "blank line", "colours", "namespace"],
)
def test_a_file_as_it_is_really_saved(data):
    assert parse_junit(data, "junit.xml") == parse_junit(XML.format("utf-8").encode(), "junit.xml")


def test_no_byte_of_a_wide_character_is_taken_for_a_control_code():
    xml = '<testsuite><testcase name="ě一"/></testsuite>'
    assert [test.id for test in parse_junit(xml.encode("utf-16"), "junit.xml").tests] == ["ě一"]

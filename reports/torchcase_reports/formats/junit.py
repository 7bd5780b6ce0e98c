"""Reads JUnit XML, as pytest, Surefire, Bazel, GoogleTest, Jest and others write it."""

import re
from dataclasses import dataclass, field
from typing import Literal
from xml.etree.ElementTree import ParseError
from xml.parsers import expat

from msgspec import Struct, structs

from torchcase_reports.errors import UserError
from torchcase_reports.files import check_size

MAX_DEPTH = 100
MAX_ELEMENTS = 2_000_000
# The most characters kept of one traceback or log. The middle goes first.
MAX_TEXT = 20_000

_PROBLEMS = ("failure", "error")
# Surefire's attempts that failed before one passed.
_RETRIES = ("flakyFailure", "flakyError")
_MEANINGFUL = (*_PROBLEMS, *_RETRIES, "skipped", "system-out")
_HOLDERS = ("testsuites", "testsuite", "testcase")
_PYTEST_SUITE_KEYS = {"name", "errors", "failures", "skipped", "tests", "time", "timestamp", "hostname"}
_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed")
# XML forbids these, but runners copy terminal colours into it all the same.
_CONTROL_BYTES = bytes(set(range(1, 32)) - set(b"\t\n\r"))
_COLOUR = re.compile(rb"\x1b\[[\d;]*m|(?:&#27;|&#x1[bB];|#x1B)(?:\[[\d;]*m)?")
_CUT_SHORT = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
        expat.errors.XML_ERROR_PARTIAL_CHAR,
    )
}


class Problem(Struct, frozen=True, gc=False):
    """A `<failure>` or `<error>` element."""

    kind: Literal["failure", "error", "collection"]
    message: str
    text: str
    type: str = ""


class JUnitTest(Struct, frozen=True, gc=False):
    # `classname::name`
    id: str
    verdict: Literal["pass", "fail", "error", "flaky", "skipped"]
    # For a flaky test these are its failed attempts', where the runner kept them.
    problems: tuple[Problem, ...] = ()
    # Why it was skipped.
    reason: str = ""


class JUnit(Struct, frozen=True):
    """The tests of one JUnit XML file."""

    tests: tuple[JUnitTest, ...]
    # Why the file does not cover its whole run, or empty.
    stopped: str = ""

    @property
    def failed_to_collect(self) -> bool:
        """Says whether it holds only collection errors, after which pytest by default runs no test at all."""
        ran = [test for test in self.tests if test.verdict != "skipped"]
        return bool(ran) and all(test.problems and test.problems[0].kind == "collection" for test in ran)


def parse_junit(data: bytes, name: str) -> JUnit:
    """Parse a JUnit XML file. `name` stands for it in error messages."""
    from defusedxml import DefusedXmlException

    check_size(len(data), name)
    if data.count(b"<") - data.count(b"</") > MAX_ELEMENTS:
        raise UserError(f"{name}: more than the limit of {MAX_ELEMENTS:,} XML elements. Split the run.")
    data = _COLOUR.sub(b"", data)
    try:
        try:
            return _parse(data, name)
        except ParseError:
            return _parse(data.translate(None, _CONTROL_BYTES).lstrip(), name)
    except DefusedXmlException:
        raise UserError(f"{name}: declares XML entities, which are never expanded. Remove them.") from None
    except ParseError as error:
        if error.code in _CUT_SHORT:
            advice = "Run the tests or download the file again."
            raise UserError(f"{name}: the file is truncated ({error}). {advice}") from None
        advice = "If it was edited or redirected, save it as UTF-8. Otherwise run the tests again."
        raise UserError(f"{name}: not well-formed XML ({error}). {advice}") from None
    except (LookupError, ValueError) as error:
        raise UserError(f"{name}: cannot read its encoding ({error}). Save it as UTF-8.") from None


def _parse(data: bytes, name: str) -> JUnit:
    from defusedxml.ElementTree import DefusedXMLParser

    reader = _Reader(name)
    parser = DefusedXMLParser(target=reader)
    parser.feed(data)
    parser.close()
    return JUnit(tuple(reader.tests), reader.stopped)


@dataclass(slots=True)
class _Element:
    """An XML element, with only the children and text that matter."""

    tag: str
    attributes: dict[str, str]
    text: list[str] = field(default_factory=list)
    children: list["_Element"] = field(default_factory=list)
    # For a suite: its own tests, and where in the file's list those of its inner suites begin.
    tests: list[JUnitTest] = field(default_factory=list)
    first: int = 0

    def all_text(self) -> str:
        text = "".join(self.text).strip()
        half = MAX_TEXT // 2
        return text if len(text) <= MAX_TEXT else f"{text[:half]}\n[...]\n{text[-half:]}"

    def number(self, attribute: str) -> int | None:
        value = self.attributes.get(attribute, "").strip()
        return int(value) if value.isdecimal() and len(value) < 19 else None


class _Reader:
    """A parser target that keeps only the open elements, so memory follows the tests and not the logs."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.open: list[_Element] = []
        self.suites: list[_Element] = []
        self.tests: list[JUnitTest] = []
        self.stopped = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        element = _Element(tag.rpartition("}")[2], attributes, first=len(self.tests))
        if element.tag in ("testsuites", "testsuite"):
            self.suites.append(element)
        elif not self.open:
            raise UserError(
                f"{self.name}: not JUnit XML: it starts with <{element.tag[:40]}>, not <testsuites> or "
                "<testsuite>. Pass the file that `pytest --junitxml` wrote."
            )
        if len(self.open) >= MAX_DEPTH:
            raise UserError(f"{self.name}: nested deeper than the limit of {MAX_DEPTH}. Flatten its suites.")
        self.open.append(element)

    def data(self, text: str) -> None:
        if self.open and self.open[-1] is not self.suites[-1]:
            self.open[-1].text.append(text)

    def end(self, _tag: str) -> None:
        element = self.open.pop()
        if element is self.suites[-1]:
            self._end_suite(element)
            self.suites.pop()
        elif element.tag == "testcase":
            self._end_test(element)
        elif self.open[-1].tag not in _HOLDERS:
            self.open[-1].text += element.text
        elif element.tag in _MEANINGFUL:
            self.open[-1].children.append(element)

    def _written_by_pytest(self) -> bool:
        """Says if pytest wrote the file. A project can rename the suite, and old releases name no root."""
        root, suite = self.suites[0].attributes, self.suites[-1].attributes
        is_named_so = root.get("name") == "pytest tests" or suite.get("name") == "pytest"
        return is_named_so or (not root and suite.keys() == _PYTEST_SUITE_KEYS)

    def _end_test(self, element: _Element) -> None:
        suite = self.suites[-1]
        name = element.attributes.get("name", "")
        group = element.attributes.get("classname", "")
        if self._written_by_pytest():
            if not name and not element.children:
                self.stopped = "pytest was interrupted"
                return
            if (group, name) == ("pytest", "internal"):
                self.stopped = "pytest stopped on an internal error"
        elif not group and not name.startswith(suite.attributes.get("name", "")):
            # Without a class, only the suite tells two tests of one name apart.
            group = "" if _is_collection_error(element) else suite.attributes["name"]
        suite.tests.append(_test("::".join(filter(None, (group, name))) or "(unnamed)", element))

    def _end_suite(self, suite: _Element) -> None:
        declared, tests = suite.number("tests"), suite.tests
        # pytest leaves the attempts that pytest-rerunfailures repeated out of its own count.
        tests = _merge_repeats(tests, reruns=self._written_by_pytest() and declared != len(tests))
        if len(tests) == 1:
            tests = [_with_log(tests[0], suite)]
        if any(child.tag in _PROBLEMS for child in suite.children):
            tests.append(_test(suite.attributes.get("name") or "(unnamed suite)", suite))
        self.tests += tests
        listed = self.tests[suite.first :]
        claimed = (suite.number("failures") or 0) + (suite.number("errors") or 0)
        if declared and not listed:
            self.stopped = f"a JUnit suite gives its tests as {declared}, but lists none"
        elif claimed and not any(test.problems or test.verdict == "flaky" for test in listed):
            self.stopped = f"a JUnit suite gives its failures as {claimed}, but lists none"


def _is_collection_error(element: _Element) -> bool:
    return any(_problem(child).kind == "collection" for child in element.children if child.tag == "error")


def _test(test_id: str, element: _Element) -> JUnitTest:
    children = element.children
    if problems := tuple(_problem(child) for child in children if child.tag in _PROBLEMS):
        return JUnitTest(test_id, "fail" if problems[0].kind == "failure" else "error", problems)
    for child in children:
        if child.tag == "skipped":
            reason = child.attributes.get("message") or child.all_text()
            if child.attributes.get("type") == "pytest.xfail":
                reason = f"expected to fail: {reason}".removesuffix(": ")
            return JUnitTest(test_id, "skipped", reason=reason[:MAX_TEXT])
    states = {element.attributes.get(key, "").lower() for key in ("status", "result")}
    if states.intersection(("fail", "failed", "failure", "error")):
        return JUnitTest(test_id, "fail", (Problem("failure", "", ""),))
    if states.intersection(_NOT_RUN):
        return JUnitTest(test_id, "skipped")
    retries = tuple(_problem(child) for child in children if child.tag in _RETRIES)
    return JUnitTest(test_id, "flaky" if retries else "pass", retries)


def _problem(element: _Element) -> Problem:
    message = element.attributes.get("message", "")[:MAX_TEXT]
    kind: Literal["failure", "error"] = "error" if element.tag.lower().endswith("error") else "failure"
    return Problem(
        "collection" if message == "collection failure" else kind,
        message,
        element.all_text(),
        element.attributes.get("type", ""),
    )


def _merge_repeats(tests: list[JUnitTest], *, reruns: bool) -> list[JUnitTest]:
    """Merge the further `<testcase>`s that pytest writes for a teardown error and for each rerun.

    Any other repeat is another test of the same name: a pass never hides a failure that is written down.
    """
    merged: list[JUnitTest] = []
    places: dict[str, int] = {}
    for test in tests:
        if (place := places.get(test.id)) is not None:
            earlier = merged[place]
            is_teardown = test.problems and test.problems[0].message.startswith("failed on teardown")
            if earlier.problems and is_teardown:
                merged[place] = structs.replace(earlier, problems=earlier.problems + test.problems)
                continue
            if reruns and earlier.verdict in ("pass", "flaky"):
                merged[place] = structs.replace(test, verdict="flaky") if test.verdict == "pass" else test
                continue
        places[test.id] = len(merged)
        merged.append(test)
    return merged


def _with_log(test: JUnitTest, suite: _Element) -> JUnitTest:
    """Add the suite's log to a failure that has no text. Bazel gives only an exit code in the test."""
    if len(test.problems) != 1 or test.problems[0].text:
        return test
    logs = (child.all_text() for child in suite.children if child.tag == "system-out")
    return structs.replace(test, problems=(structs.replace(test.problems[0], text="\n".join(logs)),))

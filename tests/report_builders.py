"""Small synthetic results, and the comment as GitHub would show it."""

from html.parser import HTMLParser
from xml.sax.saxutils import escape, quoteattr

import cmarkgfm
from cmarkgfm.cmark import Options

from torchcase_reports.formats.junit import parse_junit
from torchcase_reports.formats.results import Attempt, Cell, Finding, Results
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import CiJob, Run

WRONG = Finding("values", "output, call 1: eager 2.0, compiled inf", symptom="output", stage="inductor")
SLOW = Finding("timeout", "no answer in 60 s")


def cell(name="a", verdict="pass", *findings, **fields):
    fields = {"mode": "compile.inductor", "device": "cpu", "torch": "2.13.0", **fields}
    return Cell(case=f"cases/{name}.py", verdict=verdict, findings=findings, **fields)


def failing(name="a", finding=WRONG, **fields):
    return cell(name, "fail", finding, **fields)


def flaky(name="a", finding=SLOW, **fields):
    return cell(name, "flaky", attempts=(Attempt("fail", (finding,)), Attempt("pass")), **fields)


def results(*cells, **fields):
    return Results(1, cells, **fields)


def job(*content, **fields):
    """Loose cells become one results file."""
    cells = [one for one in content if isinstance(one, Cell)]
    files = [one for one in content if not isinstance(one, Cell)]
    return CiJob(files=(*files, *([results(*cells)] if cells else [])), **fields)


def run(*content, **fields):
    """Loose cells and files become one unnamed job."""
    jobs = [one for one in content if isinstance(one, CiJob)]
    loose = [one for one in content if not isinstance(one, CiJob)]
    return Run((*jobs, *([job(*loose)] if loose else [])), **fields)


def junit_xml(**tests):
    """Each keyword is a test: None passes, a string is its failure's message, a pair adds the text."""
    cases = []
    for name, failure in tests.items():
        message, text = failure if isinstance(failure, tuple) else (failure, "")
        inside = "" if failure is None else f"<failure message={quoteattr(message)}>{escape(text)}</failure>"
        cases.append(f'<testcase classname="tests.test_lib.TestLib" name="{name}">{inside}</testcase>')
    return f"<testsuite>{''.join(cases)}</testsuite>".encode()


def junit(**tests):
    return parse_junit(junit_xml(**tests), "junit.xml")


def decision(head, baseline=None, *history, **options):
    """The class and evidence of the only failure."""
    (failure,) = triage(head, baseline, history, **options).failures
    return failure.class_, failure.evidence


def github_html(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE)


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.links, self.sections, self.rows = [], [], {}, []
        # `prose` is the text in which GitHub looks for mentions and issue numbers.
        self.text, self.prose, self.code = "", "", []
        self.open = []
        self.feed(github_html(markdown))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.open.append(tag)
        if tag == "a":
            self.links.append(dict(attributes)["href"])
        elif tag == "details":
            self.expanded = "open" in dict(attributes)
        elif tag == "code":
            self.code.append("")
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data
        if "code" in self.open:
            self.code[-1] += data
        elif "a" not in self.open:
            self.prose += data
        if self.open[-2:] == ["summary", "b"]:
            self.sections[data] = self.expanded
        if "td" in self.open or "th" in self.open:
            self.rows[-1][-1] += data

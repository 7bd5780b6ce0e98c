"""What report.html holds before its script runs. These need no browser."""

import json
import re

from report_builders import WRONG, cell, failing, junit, run
from torchcase_reports.formats.results import Finding
from torchcase_reports.formats.results_file import parse_results
from torchcase_reports.render.page import render_page
from torchcase_reports.render.page_view import page_view
from torchcase_reports.triage.decide import triage


def test_blocking_failures_come_first_whatever_their_kind():
    head = run(cell("a"), failing("b"), failing("c"), junit(t="boom"))
    view = page_view(triage(head, run(cell("a"), failing("b"), cell("c"), junit(t=None))))
    assert [(test.id.partition("::")[0], test.failure and test.failure.blocks) for test in view.tests] == [
        ("cases/c.py", True),
        ("tests.test_lib.TestLib", True),
        ("cases/b.py", False),
        ("cases/a.py", None),
    ]


def test_the_history_of_a_blocking_failure_comes_first():
    older = [cell(name, torch="2.6.0", label="2.6.0") for name in "abc"]
    unchanged = [*older, cell("a", "known", WRONG), failing("b")]
    view = page_view(triage(run(*unchanged, failing("c")), run(*unchanged, cell("c"))))
    assert [row.case for row in view.history] == ["cases/c.py", "cases/a.py", "cases/b.py"]


def test_no_text_can_end_the_element_that_holds_the_data():
    text = "</script><!--<script> $data"
    page = render_page(triage(run(failing("a", Finding("values", text)), commit="<b>")))
    data = re.search(r'<script id="data"[^>]*>(.*?)<', page)[1]
    assert json.loads(data)["tests"][0]["cell"]["findings"][0]["message"] == text
    assert "Commit &lt;b&gt;." in page


def test_results_of_the_first_release_give_their_finding():
    stored = b"""{"format": 1, "cells": [{
        "case": "cases/sinh.py", "mode": "compile.inductor", "device": "cpu", "torch": "2.13.0+cpu",
        "verdict": "fail", "findings": [{"check": "values", "message": "output, call 1: eager 2, compiled 3"}]
    }]}"""
    (test,) = page_view(triage(run(parse_results(stored, "results.json")))).tests
    assert test.failure.symptoms == ["values: output, call 1: eager 2, compiled 3"]

"""What the page says of each test."""

from urllib.parse import quote

import pytest

from report_builders import cell, failing, job, junit, results, run
from reports.render.page.page_driver import cases, go_to, on_both_screens, texts, toggle
from reports.render.page.page_runs import FAILS, LAST, LAST_CASE, suite
from torchcase_reports.formats.results import Finding, KnownEntry, NotCompared, PlannedCell
from torchcase_reports.triage.decide import triage


def test_messages_keep_their_whitespace(show):
    said = "eager printed 'loss    1', compiled printed 'loss 1'"
    cells = suite({"verdict": "fail", "findings": (Finding("stdout", said),)})
    page = show(triage(run(*cells, *suite(torch="2.6.0", label="2.6.0"), junit(t=said))), link=f"#{LAST}")
    for section in ("#blocking", "#history", "#others", "#detail"):
        assert said in page.inner_text(section), section


def test_what_was_not_compared_is_marked_counted_and_filtered(show):
    page = show(triage(run(*suite({"not_compared": (NotCompared("state", "a package hides its weights"),)}))))
    assert texts(page, "#grid .badge:has-text('◐')") == [".aoti pass ◐"]
    toggle(page, "◐ not compared 1")
    assert cases(page) == [LAST_CASE]
    page.click("#grid .badge:not(.faded)")
    assert "state: a package hides its weights" in page.inner_text("#detail")


def test_cells_that_never_ran_are_marked_counted_and_filtered(show):
    ran = [one for one in suite() if one.case != LAST_CASE]
    late = tuple(PlannedCell(one.case, one.mode, one.device) for one in suite() if one.case == LAST_CASE)
    page = show(triage(run(results(*ran, not_run=late, stopped="interrupted"))))
    assert "INCOMPLETE RUN interrupted; 6 planned cells did not run" in texts(page, "#gaps .title")
    page.click("#gaps summary")
    page.wait_for_selector(f"#gaps a[href='#{LAST}@never-ran']")
    toggle(page, "never ran 6")
    assert cases(page) == [LAST_CASE]
    assert texts(page, "#grid .verdict") == ["never ran"] * 6
    go_to(page, LAST)
    assert "INCOMPLETE RUN: interrupted" in page.inner_text("#detail")


def test_a_cell_that_never_ran_stands_under_its_own_release(show):
    late = PlannedCell("cases/a.py", "compile.inductor", "cpu", "new")
    file = results(cell(torch="2.6.0", label="old"), cell("b", torch="2.13.0", label="new"), not_run=(late,))
    page = show(triage(run(file)))
    assert texts(page, "#grid tbody:first-of-type :is(.platform, .badge)") == [
        *("old, torch 2.6.0", "pass"),
        *("new, torch 2.13.0", "never ran"),
    ]


def test_a_fixed_cell_says_to_run_bless(show):
    page = show(triage(run(*suite({"verdict": "fixed", "unmatched_known": (KnownEntry("values", "out"),)}))))
    assert "`torchcase bless`" in page.inner_text("#blocking")
    assert texts(page, "#grid .badge.blocks") == [".aoti fixed unclassified bug gone: run bless"]
    page.click("#grid .badge.blocks")
    assert "The known bug is gone. To record that, run: torchcase bless" in texts(page, "#detail")[0]


@on_both_screens
def test_two_jobs_on_one_cell_show_their_names(show, screen):
    page = show(triage(run(job(*suite(), name="linux"), job(*suite(FAILS), name="macos"))), screen)
    both = texts(page, f"#grid a[href^='#{LAST}']")
    assert [text.split(".aoti ")[1] for text in both] == ["fail unclassified macos", "pass linux"]


def test_results_stay_text(show):
    text = "</script><!--<script><img src=x onerror=alert(1)> $data %é#"
    finding = Finding(text, text, detail=text)
    broken = failing(text, finding, output=text, title=text, issues=("javascript:alert(1)",), mode=text)
    page = show(triage(run(job(broken, name=text, url="javascript:alert(1)"), commit="<img>")))
    assert page.inner_text("#blocking").count(text) == 5
    page.click("#grid .badge")
    assert page.inner_text("#detail").count(text) >= 6
    go_to(page, quote(text))
    assert text in page.inner_text("#dead-link")
    assert page.locator("img, a[href^=javascript]").count() == 0


def test_a_history_names_two_jobs_that_ran_one_release(show):
    linux = job(cell(torch="2.6.0", label="2.6.0"), cell(), name="linux")
    page = show(triage(run(linux, job(failing(), name="macos"))))
    assert texts(page, "#history .badge") == [
        *("torch 2.6.0 pass", "torch 2.13.0 fail unclassified macos", "torch 2.13.0 pass linux")
    ]


def test_each_combination_of_params_has_a_row(show):
    cells = (cell(params={"dtype": "float32"}), failing(params={"dtype": "<b>half</b>"}))
    page = show(triage(run(*cells)))
    assert sorted(cases(page)) == sorted(one.program for one in cells)
    page.click("#grid .badge:has-text('fail')")
    assert cells[1].id in page.inner_text("#detail")


def test_a_pass_is_said_only_of_the_modes_that_ran_on_a_release(show):
    old = cell(mode="eager", torch="2.3.0", label="2.3.0")
    page = show(triage(run(old, cell(mode="eager"), failing(mode="export.strict"))))
    assert texts(page, "#steady .title") == [
        "cases/a.py export.strict: fails on 2.13.0",
        "cases/a.py eager: passes on 2.3.0, 2.13.0",
    ]
    assert "not run on 2.3.0" in texts(page, "#steady li")[0]


def test_a_case_that_ran_nowhere_is_named_over_the_grid_and_in_a_section(show):
    page = show(triage(run(*suite(), cell("gpu", "unsupported", device="cuda", reason="no cuda device"))))
    assert texts(page, "#grid .remark a") == ["cases/gpu.py"]
    page.click("#notes summary:has-text('RAN NOWHERE (1)')")
    page.click("#notes summary:has-text('no cuda device (1)')")
    page.click("#notes a")
    assert page.inner_text("#detail h2") == "cases/gpu.py::compile.inductor-cuda"


@pytest.mark.parametrize(("count", "folds"), [(4, []), (5, ["gradients: 2 more places"])])
def test_every_place_that_was_not_compared_can_be_opened(show, count, folds):
    omitted = tuple(NotCompared("gradients", f"w{n}: not held", (f"w{n}",)) for n in range(count))
    page = show(triage(run(cell(not_compared=omitted))), link="#cases/a.py")
    assert texts(page, "#detail summary") == folds
    for summary in page.locator("#detail summary").all():
        summary.click()
    page.wait_for_selector(f"#detail p:has-text('w{count - 1}: not held')")


def test_places_that_a_reason_only_counts_can_be_opened(show):
    omitted = (NotCompared("values", "2 more places", ("output[3]", "output[4]")),)
    page = show(triage(run(cell(not_compared=omitted))), link="#cases/a.py")
    page.click("#detail summary")
    page.wait_for_selector("#detail li")
    assert texts(page, "#detail li") == ["output[3]", "output[4]"]

"""What comes first on the page, what fits, and how it looks."""

import pytest

from report_builders import cell, failing, job, run
from reports.render.page.page_driver import PHONE, cases, in_view, on_both_screens, overflow, texts, toggle
from reports.render.page.page_runs import (
    FAILS,
    LAST,
    LAST_CASE,
    OVERFLOW,
    sample,
    suite,
    with_a_baseline,
    with_junit,
    with_three_releases,
)
from torchcase_reports.triage.decide import triage


@on_both_screens
@pytest.mark.parametrize(
    ("decide", "name", "finding"),
    [
        (with_a_baseline, LAST, f"values: {OVERFLOW.message}"),
        (with_junit, "tests.test_lib.TestLib::test_zeta", "AssertionError: 3 != 4"),
        (with_three_releases, LAST, f"values: {OVERFLOW.message}"),
    ],
    ids=["baseline", "junit", "releases"],
)
def test_a_blocking_failure_is_on_the_first_screen(show, screen, decide, name, finding):
    page = show(decide(), screen)
    link, said = page.locator("#blocking a.name"), page.locator("#blocking .message")
    assert (link.inner_text(), said.inner_text()) == (name, finding)
    assert in_view(link)
    assert in_view(said)
    assert overflow(page) <= 0
    link.click()
    assert page.inner_text("#detail h2") == name
    assert overflow(page) <= 0


def test_failures_then_changed_histories_then_the_grid(show):
    page = show(with_three_releases())
    assert texts(page, "main h2") == [
        "Blocking failures 1",
        "Changed between releases 1",
        "Cases 70",
        "Unchanged between releases 70",
    ]
    assert texts(page, "#history .title") == [
        f"{LAST_CASE} export.nonstrict.aoti: appeared after 2.6.0, by 2.13.0"
    ]
    assert texts(page, "#history .badge") == ["torch 2.3.0 pass", "torch 2.6.0 pass", "torch 2.13.0 fail new"]
    assert texts(page, "#grid tbody:first-of-type .platform") == [
        "torch 2.3.0",
        "torch 2.6.0",
        "torch 2.13.0",
    ]
    assert page.is_visible("#grid thead")


def test_every_kind_of_blocking_failure_is_listed_and_an_excused_one_is_apart(show):
    head = run(job(cell("lost", graphs=0), failing("old"), name="test"), job(name="lint", state="failed"))
    page = show(triage(head, run(job(cell("lost", graphs=1), failing("old"), name="test"))))
    assert texts(page, "#blocking .title, #blocking .message") == [
        "cases/lost.py::compile.inductor-cpu NEW FAILURE",
        "Compiled graphs on the baseline, and compiles none now",
        "lint UNCLASSIFIED",
        "failed, and left no test results",
    ]
    assert texts(page, "#unrelated .title") == ["cases/old.py::compile.inductor-cpu BROKEN TRUNK"]
    assert texts(page, "#grid .badge") == ["new failure", "fail broken trunk"]


def test_columns_that_are_unsupported_or_filtered_out_are_dropped(show):
    absent = cell("inductor/scatter_result_aliases_input_0", "unsupported", mode="compile.tvm")
    page = show(triage(run(*suite(FAILS), absent)))
    assert texts(page, "#grid thead th") == [
        *("Case", "eager", "compile. aot_eager", "compile. eager", "compile. inductor"),
        *("export. dynamo", "export. nonstrict", "export. strict"),
    ]
    assert page.locator("#grid .badge").count() == 164
    assert "skipped or unsupported: cuda, compile.tvm (165 cells)" in page.inner_text("#grid .remark")
    toggle(page, "Show")
    assert page.locator("#grid .badge:not(.faded)").count() == 165
    toggle(page, "Clear")
    toggle(page, "fail 1")
    assert texts(page, "#grid thead th") == ["Case", "export. nonstrict"]
    assert texts(page, "#grid .badge:not(.faded)") == [".aoti fail unclassified"]


def test_a_required_device_that_is_absent_is_not_dropped(show):
    page = show(triage(run(*suite(), cell("gpu", "unsupported", device="xpu", broken_environment=True))))
    assert texts(page, "#grid tbody:first-of-type :is(.platform, .badge)") == [
        "xpu",
        "unsupported unclassified",
    ]


def test_on_a_phone_a_failing_case_does_not_read_as_a_pass(show):
    page = show(with_a_baseline(), PHONE)
    case = page.locator("#grid tbody").first
    case.scroll_into_view_if_needed()
    assert texts(case, ".blocks") == ["1 failure", "export.nonstrict.aoti fail new"]
    assert all(in_view(badge) for badge in case.locator(".badge").all())
    toggle(page, "pass 163")
    assert texts(page, f"#grid tbody:has-text('{LAST_CASE}') .failing") == ["1 failure"]
    assert texts(page, "#blocking h2") == ["Blocking failures 0 of 1"]


def test_the_theme_follows_the_system_until_one_is_chosen(show):
    page = show(sample())

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.click("#theme")
    assert background() == light
    page.reload()
    assert background() == light


def test_1500_cells_are_drawn_in_batches_and_all_can_be_reached(show):
    modes = ("eager", "compile.eager", "compile.inductor", "export.strict", "export.nonstrict")
    cells = (cell(f"n{number}", mode=mode) for number in range(300) for mode in modes)
    page = show(triage(run(*cells)), link="#cases/n290.py::eager-cpu")
    assert page.locator("#grid .badge").count() == 1005
    assert in_view(page.locator("#grid [aria-current]"))
    page.click("#grid .more")
    assert page.locator("#grid .badge").count() == 1500
    assert page.get_attribute(":focus", "href") == "#cases/n200.py::eager-cpu"
    page.fill("#search", "n299.py")
    assert cases(page) == ["cases/n299.py"]


@on_both_screens
def test_whatever_can_be_pressed_is_at_least_24_pixels_each_way(show, screen):
    page = show(sample(), screen)
    page.click("#notes summary")
    page.click("#grid .badge.blocks")
    small = page.locator("a, button, input, summary").evaluate_all(
        """nodes => nodes.filter(node => node.checkVisibility()).filter(node => {
            const box = node.getBoundingClientRect();
            return Math.min(box.width, box.height) < 24;
        }).map(node => node.outerHTML)"""
    )
    assert small == []

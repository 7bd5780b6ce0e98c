"""Every test has a link, and every link opens a test or says that it cannot."""

from report_builders import WRONG, cell, failing, job, junit, run
from reports.render.page.page_driver import go_to, in_view, opened, texts
from reports.render.page.page_runs import (
    LAST,
    LAST_CASE,
    sample,
    with_a_baseline,
    with_junit,
    with_three_releases,
)
from torchcase_reports.triage.decide import triage


def test_notes_unfold_to_links(show):
    page = show(sample())
    page.click("#notes summary:has-text('WARNINGS')")
    page.click("#notes summary:has-text('no graph was captured')")
    page.click("#notes a")
    assert opened(page) == "#cases/add.py::compile.inductor-cpu"


def test_a_cell_has_its_details_and_its_own_link(show):
    page = show(sample())
    page.click("#grid .badge.blocks")
    assert page.url.endswith("#cases/sinh.py::compile.inductor-cpu")
    page.reload()
    detail = page.inner_text("#detail")
    for text in (
        *(WRONG.message, "at index 2", "first appears in inductor", "NEW FAILURE: Passes on the baseline"),
        *("printed this", "torchcase run cases/sinh.py", "runs at trace time", "3.11.7", "g++ 12"),
    ):
        assert text in detail
    assert page.get_attribute("#detail p a", "href") == "https://github.com/octo/lib/issues/7"


def test_the_links_of_the_first_release_still_open_their_tests(show):
    linux = job(failing("sinh"), cell("sinh", label="old", torch="2.6.0"), junit(t=None), name="linux")
    page = show(triage(run(linux, job(cell("sinh"), name="mac os"))))
    sinh = "#cases/sinh.py::compile.inductor-cpu"
    for link, job_name, verdict in [
        (sinh, "linux", "fail"),
        (f"{sinh}@2.13.0%20mac%20os", "mac os", "pass"),
        (f"{sinh}@old", "linux", "pass"),
        ("#tests.test_lib.TestLib::t", "linux", "pass"),
    ]:
        go_to(page, link)
        assert opened(page) == link
        assert (page.inner_text("#detail dd"), page.inner_text("#detail .badge")) == (job_name, verdict)


def test_a_link_without_a_label_opens_the_failing_cell(show):
    page = show(with_three_releases(), link=f"#{LAST}")
    assert opened(page) == f"#{LAST}@2.13.0"
    assert texts(page, "#detail li") == ["pass torch 2.3.0 · cpu", "pass torch 2.6.0 · cpu"]
    go_to(page, "cases/inductor/scatter_result_aliases_input_0.py")
    assert opened(page).startswith("#cases/inductor/scatter_result_aliases_input_0.py::")


def test_a_link_draws_its_row_if_the_page_has_not(show):
    page = show(with_junit())
    page.fill("#search", "test_lib")
    for link in ("#tests.test_lib.TestLib::test_299", f"#{LAST}", f"#{LAST_CASE}::eager-cuda"):
        assert page.locator(f"main a[href='{link}']").count() == 0
        go_to(page, link)
        assert opened(page) == link
        assert in_view(page.locator(f"main a[href='{link}'][aria-current]"))


def test_a_dead_link_says_so(show):
    page = show(with_a_baseline(), link="#cases/gone.py::eager-cpu")
    assert page.inner_text("#dead-link") == "This run has no test named cases/gone.py::eager-cpu."
    page.locator("#grid .badge").last.click()
    assert page.is_hidden("#dead-link")
    go_to(page, "cut%E2%8")
    assert in_view(page.locator("#dead-link"))
    assert page.is_hidden("#detail")


def test_a_note_links_to_the_cell_under_its_label(show):
    page = show(triage(run(*(cell("a", "skipped", label=label) for label in ("default", "old (cpu)")))))
    page.click("#notes summary:has-text('SKIPPED')")
    page.click("#notes li summary")
    page.click("#notes a:has-text('old (cpu)')")
    assert "Label old (cpu)" in texts(page, "#detail dl")[0]


def test_a_cell_that_no_longer_runs_does_not_link_to_its_namesake(show):
    kept = cell("a"), cell("b", label="old")
    page = show(triage(run(*kept), run(*kept, cell("a", label="old"))))
    page.click("#notes summary")
    assert page.inner_text("#notes .name") == "cases/a.py::compile.inductor-cpu"
    assert page.locator("#notes a").count() == 0

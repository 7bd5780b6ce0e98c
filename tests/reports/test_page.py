"""report.html, driven in headless Chromium."""

import os
import shutil

import pytest

from report_builders import WRONG, cell, failing, flaky, job, junit, results, run
from torchcase_reports.formats.results import Environment, Finding, NotCompared, PlannedCell
from torchcase_reports.render.page import render_page
from torchcase_reports.triage.decide import triage


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("chromium is not on PATH: run .ci/install-browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser itself can reach a network.
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def show(browser, tmp_path):
    """Opens a triage's page. Any error in it, or request from it, fails the test."""
    page, problems = browser.new_page(), []
    file = tmp_path / "report.html"
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(file.as_uri()) or problems.append(request.url))

    def open_page(decided):
        file.write_text(render_page(decided))
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert not problems


def sample():
    broken = failing(
        "sinh",
        Finding("values", WRONG.message, detail="at index 2", stage="inductor"),
        output="printed this",
        rerun="torchcase run cases/sinh.py",
        issues=("octo/lib#7",),
        not_compared=(NotCompared("stdout", "runs at trace time"),),
    )
    cells = [
        *(
            cell("add", warnings=("no graph was captured",)),
            cell("sinh", mode="eager"),
            broken,
            flaky("slow"),
        ),
        *(
            cell("sinh", torch="2.6.0", label="2.6.0"),
            cell("add", "unsupported", device="cuda", reason="no GPU"),
        ),
    ]
    file = results(
        *cells,
        environments=(Environment("default", "2.13.0", python="3.11.7", compiler="g++ 12"),),
        not_run=(PlannedCell("cases/late.py", "eager", "cpu"),),
    )
    return triage(run(file, junit(t="boom")), run(cell("sinh")))


def cases(page):
    return page.locator("#grid tbody th").all_inner_texts()


def test_the_grid_and_its_filters(show):
    page = show(sample())
    assert page.inner_text("h1").startswith("❌ 1 New Failure, 1 Unclassified Failure, 1 Incomplete Run")
    assert page.locator("#grid thead th").all_inner_texts() == [
        *("Case", "torch 2.6.0 · cpu", "torch 2.13.0 · cpu", "torch 2.13.0 · cuda"),
        *("compile.inductor", "eager", "compile.inductor", "compile.inductor"),
    ]
    assert page.locator("#grid tbody tr").first.locator("td").all_inner_texts() == [
        "pass",
        "pass",
        "fail · new",
        "",
    ]
    assert "appeared after 2.6.0, by 2.13.0" in page.inner_text("#history")
    assert "boom" in page.inner_text("#others")
    assert "1 planned cell did not run" in page.inner_text("#gaps")
    page.click("#notes summary:has-text('WARNINGS')")
    page.wait_for_selector("#notes summary:has-text('no graph was captured')")

    assert cases(page) == ["cases/sinh.py", "cases/slow.py", "cases/add.py"]
    page.click("#verdicts .fail")
    assert cases(page) == ["cases/sinh.py"]
    page.click("#verdicts .unsupported")
    assert cases(page) == ["cases/sinh.py", "cases/add.py"]
    page.fill("#search", "INF compiled")
    assert (cases(page), page.inner_text("#shown")) == (["cases/sinh.py"], "1 of 7 match")
    page.fill("#search", "absent")
    assert (cases(page), page.inner_text("#shown")) == ([], "0 of 7 match")


def test_a_cell_has_its_details_and_its_own_link(show):
    page = show(sample())
    page.click("#grid .blocks")
    page.wait_for_selector("#detail h2")
    assert page.url.endswith("#cases/sinh.py::compile.inductor-cpu")
    page.reload()
    detail = page.inner_text("#detail")
    for text in (
        *(WRONG.message, "at index 2", "first appears in inductor", "NEW FAILURE: Passes on the baseline"),
        *("printed this", "torchcase run cases/sinh.py", "runs at trace time", "3.11.7", "g++ 12"),
    ):
        assert text in detail
    assert page.get_attribute("#detail p a", "href") == "https://github.com/octo/lib/issues/7"
    page.keyboard.press("Escape")
    page.wait_for_selector("#detail", state="hidden")
    links = page.eval_on_selector_all("main a.badge", "all => all.map(one => one.href)")
    assert len(set(links)) == 7
    for link in links:
        page.goto(link)
        page.wait_for_function("link => document.querySelector('#detail h2 a')?.href === link", arg=link)


def test_light_and_dark(show):
    page = show(sample())

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.click("#theme")
    assert background() == light


def test_results_stay_text(show):
    text = "</script><!--<script><img src=x onerror=alert(1)> $data %é#"
    finding = Finding(text, text, detail=text)
    broken = failing(text, finding, output=text, title=text, issues=("javascript:alert(1)",), mode=text)
    page = show(triage(run(job(broken, name=text, url="javascript:alert(1)"), commit="<img>")))
    page.click("#grid .badge")
    page.wait_for_selector("#detail h2")
    assert page.inner_text("#detail").count(text) >= 6
    assert page.locator("img, a[href^=javascript]").count() == 0


def test_5000_cells_are_drawn_in_batches_and_all_can_be_reached(show):
    modes = ("eager", "compile.eager", "compile.inductor", "export.strict", "export.nonstrict")
    page = show(triage(run(*(cell(f"n{number}", mode=mode) for number in range(1000) for mode in modes))))
    assert page.locator("#grid .badge").count() == 1000
    page.click("#grid .more")
    assert page.locator("#grid .badge").count() == 5000
    page.fill("#search", "n999.py")
    assert cases(page) == ["cases/n999.py"]

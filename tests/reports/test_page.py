"""report.html, driven in headless Chromium."""

import os
import shutil
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from report_builders import WRONG, cell, failing, flaky, job, junit, results, run
from torchcase_reports.formats.results import Environment, Finding, KnownEntry, NotCompared, PlannedCell
from torchcase_reports.render.page import render_page
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.record import Gap

LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 664}
on_both_screens = pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["1280", "390"])


@pytest.fixture(scope="module")
def page():
    """Shared, because a new one costs more than most of these tests."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("chromium is not on PATH: run .ci/install-browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser itself can reach a network.
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        yield browser.new_page()


@pytest.fixture
def show(page, tmp_path):
    """Opens a triage's page. Any error in it, or request from it, fails the test."""
    problems = []
    file = tmp_path / "report.html"
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: request.url.startswith(file.as_uri()) or problems.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def open_page(decided, screen=LAPTOP, link=""):
        file.write_text(render_page(decided))
        page.set_viewport_size(screen)
        page.goto(file.as_uri() + link)
        return page

    yield open_page
    page.evaluate("localStorage.clear()")
    page.emulate_media(color_scheme="light")
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert not problems


# How many of the 70 cases in `cases/` have each mode, besides eager.
MODES = {
    "compile.inductor": 33,
    "export.nonstrict": 23,
    "compile.eager": 15,
    "compile.aot_eager": 8,
    "export.strict": 8,
    "export.strict.unflatten": 2,
    "export.nonstrict.unflatten": 1,
    "export.dynamo": 1,
    "export.strict.saveload": 1,
    "export.nonstrict.saveload": 1,
    "export.nonstrict.aoti": 1,
}
# The last case in the last mode: as far down and right as a cell can be.
LAST_CASE = "cases/inductor/scatter_result_aliases_input_69.py"
LAST = f"{LAST_CASE}::export.nonstrict.aoti-cpu"
OVERFLOW = Finding("values", "output, call 1: eager 2.2448e+38, compiled inf (4 of 6 elements differ)")


def suite(last=None, **fields):
    """The size and shape of our own suite on a machine with no GPU. `last` changes the cell LAST."""
    modes = [mode for mode, count in MODES.items() for _ in range(count)]
    pairs = [(number, "eager") for number in range(70)]
    pairs += [((place + 70 - len(modes)) % 70, mode) for place, mode in enumerate(modes)]
    title = "An error raised inside an autocast block leaves autocast switched on for the caller."
    cells = []
    for number, mode in sorted(pairs):
        on_cpu = cell(f"inductor/scatter_result_aliases_input_{number}", mode=mode, title=title, **fields)
        cells.append(replace(on_cpu, **last) if last and on_cpu.id == LAST else on_cpu)
        cells.append(replace(on_cpu, device="cuda", verdict="unsupported", reason="no cuda device"))
    return cells


FAILS = {"verdict": "fail", "findings": (OVERFLOW,)}


def with_a_baseline():
    return triage(run(*suite(FAILS), commit="a" * 40), run(*suite(), commit="b" * 40))


def with_junit():
    passing = {f"test_{number}": None for number in range(300)}
    head = run(*suite(), junit(**passing, test_zeta="AssertionError: 3 != 4"))
    return triage(head, run(*suite(), junit(**passing, test_zeta=None)))


def with_three_releases():
    older = [*suite(torch="2.3.0", label="2.3.0"), *suite(torch="2.6.0", label="2.6.0")]
    return triage(run(*older, *suite(FAILS, label="2.13.0")), run(*older, *suite(label="2.13.0")))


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


def texts(page, selector):
    """As the reader sees them, but on one line."""
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def cases(page):
    return texts(page, "#grid tbody .case .name")


def toggle(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def in_view(locator):
    """Wholly on the screen, with nothing over it."""
    return locator.evaluate(
        """node => [...node.getClientRects()].filter(box => box.width > 2).map(box =>
            box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth &&
            node.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2))
        ).reduce((all, one) => all && one)"""
    )


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


def opened(page):
    return page.get_attribute("#detail h2 a", "href")


def go_to(page, link):
    page.evaluate("link => { location.hash = link }", link)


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
    assert texts(page, "#history .title") == [f"{LAST_CASE} appeared after 2.6.0, by 2.13.0"]
    assert texts(page, "#history .badge") == ["torch 2.3.0 pass", "torch 2.6.0 pass", "torch 2.13.0 fail new"]
    assert texts(page, "#grid tbody:first-of-type .site") == ["torch 2.3.0", "torch 2.6.0", "torch 2.13.0"]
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
    assert texts(page, "#grid tbody:first-of-type :is(.site, .badge)") == ["xpu", "unsupported unclassified"]


def test_the_headings_stay_in_view_and_never_hide_the_focus(show):
    page = show(with_a_baseline())
    page.locator("#grid .badge").nth(120).focus()
    page.evaluate("scrollBy(0, document.activeElement.getBoundingClientRect().top - 100)")
    for _ in range(8):
        page.keyboard.press("Shift+Tab")
        assert in_view(page.locator(":focus"))
    assert not in_view(page.locator("#grid h2"))
    assert in_view(page.locator("#grid thead th").last)


def test_on_a_phone_a_failing_case_does_not_read_as_a_pass(show):
    page = show(with_a_baseline(), PHONE)
    case = page.locator("#grid tbody").first
    case.scroll_into_view_if_needed()
    assert texts(case, ".blocks") == ["1 failure", "export.nonstrict.aoti fail new"]
    assert all(in_view(badge) for badge in case.locator(".badge").all())
    toggle(page, "pass 163")
    assert texts(page, f"#grid tbody:has-text('{LAST_CASE}') .failing") == ["1 failure"]
    assert texts(page, "#blocking h2") == ["Blocking failures 0 of 1"]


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
    toggle(page, "never ran 6")
    assert cases(page) == [LAST_CASE]
    assert texts(page, "#grid .verdict") == ["never ran"] * 6
    go_to(page, LAST)
    assert "INCOMPLETE RUN: interrupted" in page.inner_text("#detail")


def test_a_cell_that_never_ran_is_not_put_down_to_a_release_that_ran_it(show):
    late = PlannedCell("cases/a.py", "compile.inductor", "cpu", "new")
    file = results(cell(torch="2.6.0", label="old"), cell("b", label="new"), not_run=(late,))
    page = show(triage(run(file)))
    assert texts(page, "#grid tbody:first-of-type :is(.site, .badge)") == [
        *("environment not recorded", "never ran"),
        *("old, torch 2.6.0", "pass"),
    ]


def test_a_gap_may_name_tests_that_are_not_cells(show):
    gap = Gap("missing", "unit", tests=("tests/test_a.py::test_b[x-y]",))
    page = show(replace(triage(run(cell())), gaps=(gap,)))
    assert texts(page, "#others :is(.badge, .name)") == ["never ran", "tests/test_a.py::test_b[x-y]"]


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


def test_the_filters_combine(show):
    page = show(sample())
    assert page.inner_text("h1").startswith("❌ 1 New Failure, 1 Unclassified Failure, 1 Incomplete Run")
    assert cases(page) == ["cases/sinh.py", "cases/slow.py", "cases/add.py", "cases/late.py"]
    toggle(page, "fail 2")
    assert cases(page) == ["cases/sinh.py"]
    toggle(page, "unsupported 1")
    assert cases(page) == ["cases/sinh.py", "cases/add.py"]
    page.fill("#search", "INF compiled")
    assert (cases(page), page.inner_text("#shown")) == (["cases/sinh.py"], "1 of 8 match")
    page.fill("#search", "absent")
    assert (cases(page), page.inner_text("#shown")) == ([], "0 of 8 match")


def test_notes_unfold_to_links(show):
    page = show(sample())
    page.click("#notes summary:has-text('WARNINGS')")
    page.click("#notes summary:has-text('no graph was captured')")
    page.click("#notes a")
    assert opened(page) == "#cases/add.py::compile.inductor-cpu"


def test_search_covers_verdicts_classes_and_details(show):
    last = {
        "verdict": "error",
        "findings": (Finding("crash", "died", detail="in frobnicate"),),
        "output": "segfault",
        "notes": ("float64",),
        "not_compared": (NotCompared("state", "weights"),),
    }
    page = show(triage(run(*suite(last)), run(*suite())))
    for words in (
        "error crash",
        "new failure",
        "frobnicate",
        "segfault",
        "float64",
        "not compared",
        "weights",
    ):
        page.fill("#search", words)
        assert (cases(page), page.inner_text("#shown")) == ([LAST_CASE], "1 of 328 match"), words
    page.fill("#search", "unsupported")
    assert page.inner_text("#shown") == "164 of 328 match"


def test_the_search_box_and_the_filter_stay_in_step(show):
    page = show(with_a_baseline())

    def state():
        return page.input_value("#search"), texts(page, "[aria-pressed=true]"), len(cases(page))

    page.fill("#search", "input_6")
    page.click("#blocking a.name")
    page.focus("#search")
    page.keyboard.press("Escape")
    assert page.is_hidden("#detail")
    assert state() == ("input_6", [], 11)
    page.keyboard.press("Escape")
    assert state() == ("", [], 70)
    toggle(page, "fail 1")
    page.go_back()
    assert page.is_visible("#detail")
    assert state() == ("input_6", [], 11)
    page.go_forward()
    assert state() == ("", ["fail 1"], 1)
    page.go_back()
    page.goto("about:blank")
    page.go_back()
    assert state() == ("input_6", [], 11)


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


@on_both_screens
def test_focus_goes_to_the_panel_and_comes_back(show, screen):
    page = show(with_a_baseline(), screen)
    focused = page.locator(":focus")
    badge = page.locator("#grid .badge").nth(100)
    for close in (lambda: page.keyboard.press("Escape"), lambda: toggle(page, "Close"), page.go_back):
        badge.press("Enter")
        assert focused.get_attribute("id") == "detail"
        close()
        assert focused.get_attribute("href") == badge.get_attribute("href")
        assert in_view(focused)
    page.fill("#search", "input_3")
    toggle(page, "Clear")
    assert focused.get_attribute("id") == "search"


def test_the_reader_keeps_their_place_when_the_grid_changes_shape(show):
    page = show(with_a_baseline(), {"width": 900, "height": 720})
    badge = page.locator("#grid .badge").nth(120)
    badge.focus()
    top = badge.bounding_box()["y"]
    for key, is_table in (("Enter", False), ("Escape", True)):
        page.keyboard.press(key)
        page.wait_for_selector("#grid thead", state="visible" if is_table else "hidden")
        assert badge.bounding_box()["y"] == pytest.approx(top, abs=10)


def test_on_a_phone_focus_cannot_go_under_the_panel(show):
    page = show(with_a_baseline(), PHONE, f"#{LAST}")
    for _ in range(3):
        page.keyboard.press("Shift+Tab")
        assert page.locator("main :focus").count() == 0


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

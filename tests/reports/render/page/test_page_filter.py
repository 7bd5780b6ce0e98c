"""The search box and the toggles."""

from report_builders import WRONG, cell, failing, flaky, run
from reports.render.page.page_driver import cases, texts, toggle
from reports.render.page.page_runs import FAILS, LAST_CASE, sample, suite, with_a_baseline
from torchcase_reports.formats.results import Finding, NotCompared
from torchcase_reports.render.page import render_page
from torchcase_reports.triage.decide import triage


def test_the_filters_combine(show):
    page = show(sample())
    assert page.inner_text("h1").startswith("❌ 1 New Failure, 1 Unclassified Failure, 1 Incomplete Run")
    assert cases(page) == ["cases/sinh.py", "cases/slow.py", "cases/late.py", "cases/add.py"]
    toggle(page, "fail 2")
    assert cases(page) == ["cases/sinh.py"]
    toggle(page, "unsupported 1")
    assert cases(page) == ["cases/sinh.py", "cases/add.py"]
    page.fill("#search", "INF compiled")
    assert (cases(page), page.inner_text("#shown")) == (["cases/sinh.py"], "1 of 8 match")
    page.fill("#search", "absent")
    assert (cases(page), page.inner_text("#shown")) == ([], "0 of 8 match")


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


def test_showing_what_the_grid_left_out_can_be_undone_by_its_toggle(show):
    page = show(with_a_baseline())
    toggle(page, "Show")
    toggle(page, "unsupported 164")
    assert (texts(page, "[aria-pressed=true]"), len(cases(page))) == ([], 70)


def test_a_reload_after_another_run_keeps_no_filter_that_cannot_be_seen(show, tmp_path):
    page = show(with_a_baseline())
    toggle(page, "NEW FAILURE 1")
    (tmp_path / "report.html").write_text(render_page(triage(run(*suite(FAILS)))))
    page.reload()
    assert texts(page, "#blocking h2") == ["Blocking failures 1"]


def test_search_finds_the_words_that_the_page_prints(show):
    refused = failing("b", Finding("raises", "boom", stage="call"))
    idle = cell("gpu", "unsupported", device="cuda", reason="no GPU")
    head = run(cell("a"), refused, cell("old", "known", WRONG), flaky("slow"), idle)
    page = show(triage(head, run(failing("a"), cell("b"))))
    assert "3 passed (1 known bug, 1 on a retry), 1 failed, 1 skipped" in page.inner_text("#summary")
    for words, names in {
        "passed": {"a", "old", "slow"},
        # The flaky one "failed, then passed on a retry".
        "failed": {"b", "slow"},
        "skipped": {"gpu"},
        "known bugs": {"old"},
        "fixed": {"a"},
        "blocking": {"b"},
        "unrelated failure": {"slow"},
        "first appears in the call of the exported program": {"b"},
        "ran nowhere": {"gpu"},
        "torch 2.13.0 cuda": {"gpu"},
    }.items():
        page.fill("#search", words)
        assert set(cases(page)) == {f"cases/{name}.py" for name in names}, words

"""What the page says about graph breaks, changed results and the cost of compiling."""

from msgspec.structs import replace

from report_builders import cell, run
from reports.render.page.page_driver import on_both_screens, overflow, texts, toggle
from reports.triage.test_regressions import ITEM, LARGER, OUTPUT, compiled, sketched
from torchcase_reports.formats.compiling import Cost
from torchcase_reports.triage.decide import triage


@on_both_screens
def test_cells_sort_by_each_cost(show, screen):
    costs = {"a": Cost(1, 900, 5, 1), "b": Cost(12, 300, 7), "c": Cost(3, 500, 60, 2)}
    page = show(triage(run(*(cell(name, cost=cost) for name, cost in costs.items()))), screen)

    def order():
        return "".join(name[len("cases/")] for name in texts(page, "#cost tbody .name"))

    assert order() == "bca" and overflow(page) <= 0
    for column, expected in (
        ("Peak MiB", "acb"),
        ("Graph nodes", "cba"),
        ("Kernels", "cab"),
        ("Kernels", "bac"),
    ):
        page.click(f"#cost button:has-text('{column}')")
        assert order() == expected
    page.fill("#search", "cases/b")
    assert order() == "b"
    toggle(page, "Clear")
    assert order() == "bac"


def test_a_new_break_is_a_blocking_failure_with_its_statement(show):
    page = show(triage(run(compiled(ITEM)), run(compiled())), link="#cases/a.py")
    assert "lib/a.py:10" in page.inner_text("#blocking")
    assert ITEM.statement in page.inner_text("#detail")


def test_a_result_that_changed_between_releases_is_shown_without_a_click(show):
    old = replace(sketched(OUTPUT), torch="2.3.0", label="2.3.0")
    page = show(triage(run(old, sketched(LARGER))))
    page.wait_for_selector("#notes li")
    assert "between torch 2.3.0 and 2.13.0" in page.inner_text("#notes")

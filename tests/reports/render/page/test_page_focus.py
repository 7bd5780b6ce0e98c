"""The keyboard's focus and the reader's place are never lost."""

import pytest

from reports.render.page.page_driver import PHONE, in_view, on_both_screens, toggle
from reports.render.page.page_runs import LAST, sample, with_a_baseline


def test_the_headings_stay_in_view_and_never_hide_the_focus(show):
    page = show(with_a_baseline())
    page.locator("#grid .badge").nth(120).focus()
    page.evaluate("scrollBy(0, document.activeElement.getBoundingClientRect().top - 100)")
    for _ in range(8):
        page.keyboard.press("Shift+Tab")
        assert in_view(page.locator(":focus"))
    assert not in_view(page.locator("#grid h2"))
    assert in_view(page.locator("#grid thead th").last)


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


def test_back_does_not_scroll_the_focus_out_of_view(show):
    page = show(with_a_baseline())
    page.locator("#grid .badge").nth(100).press("Enter")
    page.focus("#search")
    page.go_back()
    page.wait_for_selector("#detail", state="hidden")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert in_view(page.locator("#search:focus"))


def rings(page):
    """How the page draws each outline that it shows."""
    return page.locator("main *").evaluate_all(
        "nodes => nodes.map(node => getComputedStyle(node).outlineStyle).filter(style => style !== 'none')"
    )


@pytest.mark.parametrize("by_mouse", [False, True], ids=["keyboard", "mouse"])
def test_after_back_nothing_looks_open(show, by_mouse):
    page = show(sample())
    badge = page.locator("#grid .badge.blocks")
    badge.click() if by_mouse else badge.press("Enter")
    page.wait_for_selector("#detail")
    (open_ring,) = set(rings(page))
    page.go_back()
    page.wait_for_selector("#detail", state="hidden")
    assert open_ring not in rings(page) and page.locator("[aria-current]").count() == 0


def test_shift_tab_retraces_tab_through_the_panel_and_back_to_its_link(show):
    page = show(sample())

    def walk(key, steps):
        places = []
        for _ in range(steps):
            places.append(page.evaluate_handle("document.activeElement"))
            page.keyboard.press(key)
        return places

    def assert_retraced(places):
        for place in reversed(places):
            page.keyboard.press("Shift+Tab")
            assert place.evaluate("node => node === document.activeElement")

    page.locator("#blocking a.name").first.focus()
    opener = walk("Enter", 1)
    page.wait_for_selector("#detail:focus")
    assert_retraced(opener + walk("Tab", 3))
    page.locator("main a:visible").last.focus()
    assert_retraced(walk("Tab", 3))

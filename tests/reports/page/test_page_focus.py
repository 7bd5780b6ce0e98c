"""The keyboard's focus and the reader's place are never lost."""

import pytest

from reports.page.page_driver import PHONE, in_view, on_both_screens, toggle
from reports.page.page_runs import LAST, with_a_baseline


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

"""Reads and works the page as its reader would."""

import pytest

LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 664}
on_both_screens = pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["1280", "390"])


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

"""The page of each kind of run: its verdict, what it lists, and that it fits."""

import pytest

from report_builders import cell, failing, flaky, job, results, run
from reports.render.page.page_driver import in_view, on_both_screens, overflow, texts
from torchcase_reports.formats.results import KnownEntry, Shard
from torchcase_reports.triage.decide import triage

LOG = "https://ci.test/jobs/2"
PASSED = job(cell("a"), cell("b"), name="cpu")
GONE = cell("a", "fixed", unmatched_known=(KnownEntry("values", "output"),))
# The head, the baseline, the headline, its colour, and the titles of what the page lists above the grid.
RUNS = {
    "green": (run(PASSED), run(PASSED), "✅ No Failures", "clear", []),
    "pending": (
        run(PASSED, job(name="cuda", state="pending", url=LOG)),
        run(PASSED),
        "⏳ No Failures, 1 Pending",
        "waiting",
        ["PENDING cuda"],
    ),
    "flaky": (
        run(flaky("a"), cell("b")),
        run(PASSED),
        "✅ You can merge normally! (1 Unrelated Failure)",
        "clear",
        ["cases/a.py::compile.inductor-cpu FLAKY"],
    ),
    "fixed": (
        run(PASSED),
        run(failing("a"), cell("b")),
        "✅ No Failures",
        "clear",
        ["FIXED (1): failed on the baseline, and no longer"],
    ),
    "known bug fixed": (
        run(GONE, cell("b")),
        run(cell("a", "known"), cell("b")),
        "❌ 1 New Failure",
        "blocked",
        ["cases/a.py::compile.inductor-cpu NEW FAILURE", "FIXED (1): failed on the baseline, and no longer"],
    ),
    "cancelled": (
        run(PASSED, job(name="cuda", state="cancelled", url=LOG)),
        run(PASSED),
        "❌ 1 Cancelled Job",
        "blocked",
        ["CANCELLED JOB cuda"],
    ),
    "missing shard": (
        run(results(cell("a"), cell("b"), shard=Shard(1, 2, "plan"))),
        run(PASSED),
        "❌ 1 Missing Shard",
        "blocked",
        ["MISSING SHARD shard 2 of 2 for default (torch 2.13.0)"],
    ),
}


@on_both_screens
@pytest.mark.parametrize(("head", "baseline", "headline", "tone", "listed"), RUNS.values(), ids=RUNS)
def test_the_first_screen_says_how_the_run_stands(show, screen, head, baseline, headline, tone, listed):
    page = show(triage(head, baseline), screen)
    assert (page.inner_text("h1"), page.get_attribute("h1", "class")) == (headline, tone)
    titles = "main .title, #notes > details > summary"
    assert texts(page, titles) == listed
    assert all(in_view(title) for title in page.locator(titles).all())
    assert page.locator("#gaps a").evaluate_all("links => links.map(link => link.href)") == [
        one.url for one in head.jobs if one.url
    ]
    assert overflow(page) <= 0
    page.locator("#grid .badge").first.click()
    assert page.inner_text("#detail h2") == "cases/a.py::compile.inductor-cpu"

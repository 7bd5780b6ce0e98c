"""The comment, as cmark-gfm renders it."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from report_builders import WRONG, Rendered, cell, failing, flaky, job, junit, results, run
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import Finding, PlannedCell
from torchcase_reports.render import markdown
from torchcase_reports.render.comment import LIMIT, Link, Template, render_comment
from torchcase_reports.triage.decide import triage

FULL = "https://ci.test/runs/1"


def busy():
    head = run(
        job(
            failing(rerun="torchcase run cases/a.py --mode compile.inductor"),
            cell(mode="eager"),
            failing("old"),
            flaky("slow"),
            cell("mended"),
            cell("hushed", "known", WRONG),
            cell("off", "skipped", reason="too slow"),
            cell("gpu", "unsupported", reason="no cuda device", device="cuda"),
            cell("idle", warnings=("no graph was captured",)),
            name="cases",
        ),
        commit="a" * 40,
    )
    before = [cell(name, torch="2.12.0") for name in ("a", "slow", "hushed", "off", "deleted")]
    before += [failing(name, torch="2.12.0") for name in ("old", "mended")]
    return triage(head, run(job(*before, url="https://ci.test/base"), commit="b" * 40))


def test_its_parts_come_in_order():
    body = render_comment(
        busy(),
        links=[Link("Docs preview", "https://docs.test/1")],
        sevs=[Link("Runners are down", "https://github.com/octo/lib/issues/9")],
        details_url=FULL,
        footer="*The end*",
    )
    page = Rendered(body)
    expected = [
        *("Full results", "Docs preview", "1 Active SEV", "Runners are down"),
        "❌ 1 New Failure, 2 Unrelated Failures",
        "Commit aaaaaaa, compared with the baseline bbbbbbb.",
        "9 tests: 5 passed (1 known bug, 1 on a retry), 2 failed, 2 skipped (1 unsupported).",
        "2.12.0 there, 2.13.0 here",
        *("NEW FAILURE", "cases/a.py::compile.inductor-cpu", f"values: {WRONG.message}"),
        "Passes on the baseline. First appears in inductor.",
        "torchcase run cases/a.py --mode compile.inductor",
        *("FLAKY", "cases/slow.py", "BROKEN TRUNK", "cases/old.py", "REMOVED", "cases/deleted.py"),
        *("NEWLY SKIPPED", "too slow", "MARKED KNOWN", "cases/hushed.py", "FIXED", "cases/mended.py"),
        *("WARNINGS", "no graph was captured", "UNSUPPORTED", "no cuda device (1)", "The end"),
    ]
    assert re.search(".*".join(map(re.escape, expected)), page.text, re.DOTALL), page.text
    assert [title for title, is_open in page.sections.items() if is_open] == ["NEW FAILURE"]
    assert {FULL, "https://docs.test/1", "https://ci.test/base"} <= set(page.links)
    assert page.rows == [
        ["Failing case", "Device", "eager", "compile.inductor"],
        ["cases/a.py", "cpu", "✅", "❌ new"],
        ["cases/slow.py", "cpu", "", "flaky"],
        ["cases/old.py", "cpu", "", "broken trunk"],
    ]
    assert not re.search(r"^\s*[-|] ", page.prose, re.MULTILINE), "a list or table was left as plain text"


def test_known_bugs_are_green_and_counted_and_nothing_is_compared():
    page = Rendered(render_comment(triage(run(cell("a", "known", WRONG, issues=("octo/lib#1",)), cell("b")))))
    assert page.text.startswith("✅ No Failures")
    assert "nothing was compared. 2 tests: 2 passed (1 known bug)" in page.text
    assert page.sections == {"KNOWN BUGS": False}


def test_jobs_without_results_are_named_and_linked():
    states = ("failed", "cancelled", "missing", "pending", "awaiting_approval")
    jobs = [job(name=state, state=state, url=f"https://ci.test/{state}", reason="why") for state in states]
    page = Rendered(render_comment(triage(run(*jobs))))
    assert set(page.links) == {one.url for one in jobs}
    assert "failed, and left no test results (why)" in page.code
    assert list(page.sections) == [
        "UNCLASSIFIED",
        "CANCELLED JOB",
        "MISSING JOB",
        "AWAITING APPROVAL",
        "PENDING",
    ]


def test_a_baseline_other_than_the_one_built_on_is_pointed_out():
    decided = triage(run(results(cell(), base_commit="c" * 40)), run(cell(), commit="b" * 40))
    assert "tested on top of ccccccc" in Rendered(render_comment(decided)).text


def test_failures_with_one_cause_are_grouped():
    tests = {f"t{n}": f"no lib at 0x7f00000000{n:02}" for n in range(40)}
    text = Rendered(render_comment(triage(run(junit(**tests, other="boom"))))).text
    assert text.count("no lib") == 1
    assert all(f"TestLib::{name}" in text for name in tests)
    assert "41 Unclassified Failures" in text
    assert text.index("and 39 more with the same cause") < text.index("boom")


@pytest.fixture(scope="module")
def flood():
    new = [failing(f"new{n}{'é' * 90}", Finding("values", f"{n} {'💥' * 400}")) for n in range(600)]
    old = [failing(f"old{n}", Finding("raises", f"{n} {'x' * 400}")) for n in range(600)]
    return triage(run(*old, *new), run(*old))


@pytest.mark.parametrize("limit", [LIMIT, 20_000, 3_000])
def test_a_flood_fits_with_true_counts_and_blocking_failures_first(flood, limit):
    body = render_comment(flood, details_url=FULL, limit=limit)
    assert limit / 2 < len(body.encode()) <= limit
    page = Rendered(body)
    assert "❌ 600 New Failures, 600 Unrelated Failures" in page.text
    for section, prefix in zip(page.text.split("BROKEN TRUNK"), ("new", "old"), strict=True):
        named = set(re.findall(rf"cases/{prefix}(\d+)\S*::", section))
        assert len(named) + int(re.search(r"and (\d+) more failures, in the full results", section)[1]) == 600
    assert page.text.count("cases/new") > page.text.count("cases/old")
    assert not page.open


def test_the_smallest_comment_is_the_verdict_and_a_link(flood):
    page = Rendered(render_comment(flood, details_url=FULL, limit=200))
    assert ("600 New Failures" in page.text, page.links) == (True, [FULL])


def test_one_huge_message_costs_no_other_failure_its_place():
    body = render_comment(triage(run(failing("a", Finding("stdout", "x" * 10**6)), failing("b"))))
    assert len(body) < 3_000
    assert WRONG.message in body


PIECES = [
    *(
        "@octocat",
        "#12",
        "octo/lib#1",
        "GH-3",
        "https://x.test",
        "www.x.test",
        "a@b.test",
        ":tada:",
        "__main__",
    ),
    *(
        "![i](https://x.test/i)",
        "<img src=x>",
        "</details>",
        "<!--",
        "&#64;x",
        "[^1]",
        "~~",
        "$x$",
        "{{ 1 }}",
    ),
    *("|", "\\", "`", "``", "```", "\n", "\n\n", "\r", " ", "- ", "# ", "*", "]", "(", "\x00", "\u202e", "é"),
]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join)


def everywhere(text):
    fields = {"label": f"l{text}", "mode": f"m{text}", "device": f"d{text}", "torch": f"t{text}"}
    finding = Finding("values", f"f{text}", stage=f"s{text}")
    head = run(
        job(
            failing(text, finding, rerun=f"r{text}", warnings=(text,), **fields),
            failing(f"{text}2", finding, **fields),
            cell("s", "skipped", reason=text),
            name=f"j{text}",
            url=f"https://ci.test/{text}",
        ),
        job(name=f"k{text}", state="missing", reason=text),
        commit=text,
    )
    link = Link(f"t{text}", "https://ci.test/")
    return Rendered(render_comment(triage(head, run(cell("gone"))), links=[link], sevs=[link]))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(hostile)
@example("a\\|b")
@example("\\\\|`")
@example("".join(PIECES[:9]))
def test_names_and_messages_stay_text(text):
    page, plain = everywhere(text), everywhere("x")
    assert page.tags == plain.tags
    assert all(link.startswith("https://ci.test/") for link in page.links)
    assert not re.search(r"@\w|#\d|GH-\d|:\w+:", page.prose)
    assert markdown.one_line(f"cases/{text}.py") in [row[0] for row in page.rows]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(hostile)
def test_a_value_that_a_template_prints_bare_stays_text(text):
    page = Rendered(f"Before {markdown.text(text)} after")
    assert page.tags == ["p"]
    assert not re.search(r"@\w|#\d|GH-\d|:\w+:", page.prose)
    assert page.text.replace("\u2060", "").strip() == f"Before {markdown.one_line(text)} after"


def test_only_web_addresses_become_links():
    assert markdown.link("x", "javascript:alert(1)") == "x"


def own(text, decided=None):
    return render_comment(decided or busy(), template=Template("mine.md", text))


def test_a_project_can_replace_one_block():
    body = own('{% extends "torchcase/comment.md" %}{% block footer %}Ask @octo/ci.{% endblock %}')
    assert body == render_comment(busy(), footer="Ask @octo/ci.").rstrip()


def test_a_projects_own_template_is_escaped_and_bounded():
    decided = triage(run(failing("@octocat <b>")))
    page = Rendered(own("{{ headline }} {{ sections[0].causes[0][0].outcome.test }}", decided))
    assert (page.tags, "@octocat" in page.prose, "octocat <b>" in page.text) == (["p"], False, True)
    assert own("{% for _ in range(99999) %}long {% endfor %}", decided) == render_comment(decided)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n{% if %}", "mine.md:2: "),
        ("{{ headlin }}", "'headlin' is undefined"),
        ("{{ counts.__class__.__mro__ }}", "SecurityError"),
        ('{% include "pyproject.toml" %}', "cannot load 'pyproject.toml'"),
        ("{{ 1 / 0 }}", "ZeroDivisionError"),
        ("\n", "empty comment"),
    ],
)
def test_a_bad_template_is_named_with_its_cause(text, cause):
    with pytest.raises(UserError, match=f"^(?=mine.md).*{cause}"):
        own(text)


def test_a_case_that_ran_nowhere_is_named_among_many_that_only_lack_a_device():
    absent = [cell(name, "unsupported", device="cuda", reason="no cuda device") for name in "abcdefz"]
    file = results(*map(cell, "abcdef"), *absent, not_run=(PlannedCell("cases/late.py", "eager", "cpu"),))
    page = Rendered(render_comment(triage(run(file))))
    section = page.text.partition("RAN NOWHERE (2)")[2].partition("UNSUPPORTED")[0]
    assert "no cuda device (1): cases/z.py" in section and "the run ended first (1): cases/late.py" in section
    waiting = triage(run(job(file, name="cpu"), job(name="cuda", state="pending")))
    assert "RAN NOWHERE" not in render_comment(waiting)


@pytest.mark.parametrize(
    ("stage", "words"), [("call", "the call of the exported program"), ("@maya", "@maya")]
)
def test_a_stage_is_put_in_words_and_an_unknown_one_stays_code(stage, words):
    page = Rendered(render_comment(triage(run(failing("a", Finding("raises", "boom", stage=stage))))))
    assert f"First appears in {words}." in page.text
    assert (words in page.code) == (words == stage)

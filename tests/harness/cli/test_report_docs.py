"""The manual's links resolve, and its examples for reports and the bot work as written."""

import re
from pathlib import Path

import pytest

from checkout import REPOSITORY
from report_builders import cell, run
from torchcase.cli import main
from torchcase_reports.render import comment
from torchcase_reports.settings.bot import read_bot_settings
from torchcase_reports.triage.decide import triage

DOCS = REPOSITORY / "docs"
PAGES = sorted([*REPOSITORY.glob("*.md"), *DOCS.glob("*.md")])


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def prose(page):
    """The page without its code blocks, in which `#` starts no heading."""
    return re.sub(r"^(`{3,}).*?^\1$", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!https?://)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_bots_reference_shows_valid_settings(tmp_path):
    (tmp_path / "pyproject.toml").write_text(examples("bot.md", "toml")[0])
    assert read_bot_settings(tmp_path).quiet


def test_the_settings_the_template_and_the_smallest_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path(".github").mkdir()
    Path(".github/torchcase-comment.md").write_text(examples("triage.md", "jinja")[0])
    Path("pyproject.toml").write_text("".join(examples("triage.md", "toml")))
    Path("results.json").write_text(examples("results.md", "json")[0])
    assert main(["report", "results.json"]) == 1
    printed = capsys.readouterr().out
    assert "[How to read this](https://example.com/ci)" in printed
    assert printed.endswith("1 failed. Stuck? Ask in the CI channel.")


def test_the_promised_template_names_exist():
    rows = dict(
        re.findall(r"^\| (Blocks|Variables) \| ([^\n]*)", (DOCS / "triage.md").read_text(), re.MULTILINE)
    )
    blocks, variables = (re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", row)) for row in rows.values())
    text = "".join(f"{{% block {name} %}}[{name}]{{% endblock %}}" for name in blocks)
    decided = triage(run(cell()))
    body = comment.render_comment(
        decided, template=comment.Template("t", '{% extends "torchcase/comment.md" %}' + text)
    )
    assert re.findall(r"\w+", body) == blocks
    text = " ".join(f"{{{{ {name} is defined }}}}" for name in variables)
    assert set(comment.render_comment(decided, template=comment.Template("t", text)).split()) == {"True"}

"""`torchcase bot plan` and `summarize`, and the bot's settings."""

import json
import re

import pytest
from msgspec.structs import replace

from checkout import REPOSITORY
from reports.bot.bot_driver import results
from reports.bot.github_server import Fault
from reports.bot.github_world import named
from torchcase_reports.formats.results_file import write_results
from torchcase_reports.settings.bot import read_bot_settings, read_flows

FLOWS = """
[tool.torchcase.ciflow.default]
devices = ["cpu"]
[tool.torchcase.ciflow.slow]
tags = ["slow"]
[tool.torchcase.ciflow.old]
torch = ["2.4.1", ">=2.6,<2.8"]
devices = ["cpu"]
[tool.torchcase.ciflow.cuda]
devices = ["cuda"]
"""
GPU = '[tool.torchcase.bot.runners]\ncuda = ["self-hosted", "gpu"]\n'


def plan(bot, *labels, event="pull_request", exits=0):
    pull = bot.world.open_pull(labels=named(labels))
    bot.event(event, {"pull_request": {"number": pull["number"]}}, "plan", exits=exits)
    entries = json.loads(bot.output.partition("matrix=")[2] or '{"include": []}')["include"]
    return {entry["name"]: (entry["runner"], entry["flows"].split()) for entry in entries}


def test_with_no_settings_there_is_one_job(bot):
    assert plan(bot) == {"cases (cpu)": ("ubuntu-latest", ["default"])}


def test_labels_select_the_union_with_the_default(bot):
    bot.configure(FLOWS + GPU)
    assert plan(bot, "ciflow/slow", "ciflow/old", "topic: docs") == {
        "cases (cpu)": ("ubuntu-latest", ["default", "slow"]),
        "cases (cuda)": (["self-hosted", "gpu"], ["slow"]),
        "cases (torch 2.4.1, cpu)": ("ubuntu-latest", ["old"]),
        "cases (torch >=2.6,<2.8, cpu)": ("ubuntu-latest", ["old"]),
    }
    assert all(re.fullmatch(r"[\w.-]+", name) for name in re.findall(r'"artifact":"(.*?)"', bot.output))


def test_an_unknown_ciflow_label_is_warned_of(bot):
    bot.configure(FLOWS)
    assert list(plan(bot, "ciflow/slwo")) == ["cases (cpu)"]
    assert "::warning::The label ciflow/slwo selects no cases. Did you mean 'ciflow/slow'?" in bot.output


def test_a_device_without_a_runner_fails_a_pull_request_and_warns_on_the_trunk(bot):
    bot.configure(FLOWS)
    plan(bot, "ciflow/cuda", exits=4)
    assert "has no runner" in bot.output
    assert len(plan(bot, event="push")) == 3
    assert "::warning::ciflow/cuda" in bot.output


def test_a_merge_group_runs_only_the_default(bot):
    bot.configure(FLOWS + GPU)
    assert plan(bot, "ciflow/cuda", event="merge_group") == {"cases (cpu)": ("ubuntu-latest", ["default"])}


def test_with_no_requests_left_every_flow_runs_but_on_no_further_device(bot, github, world):
    bot.configure(FLOWS + GPU)
    github.interfere = lambda call: Fault(429, headers=(("Retry-After", "3600"),))
    jobs = plan(bot, "ciflow/slow", "ciflow/cuda")
    assert jobs["cases (cpu)"] == ("ubuntu-latest", ["default", "slow"]) and "cases (cuda)" not in jobs
    assert "::warning::GitHub's rate limit" in bot.output

    github.interfere = lambda call: None
    (pull,) = world.pulls.values()
    run = bot.tested(pull)
    bot.on_run(run)
    assert world.headline(pull) == "❌ 1 Missing Job" and "no job ran on cuda" in world.report(pull)
    bot.tell(pull, "wren", "rerun")
    world.start_job(run, "cases (cuda)")
    bot.on_run(world.finish(world.finish(run, results()), results(passing=["c"]), "cases (cuda)"))
    assert world.check(pull) == "success"


def test_an_annotation_of_a_test_stands_at_its_site(bot):
    cell = next(cell for cell in results("a").cells if cell.findings)
    finding = replace(cell.findings[0], site="tests/test_a.py:12")
    cell = replace(cell, case="tests/test_a.py::test_b[1]", findings=(finding,))
    write_results(replace(results("a"), cells=(cell,)), bot.root / "results.json")
    bot.cli("bot", "summarize", "--results", "results.json")
    assert "::error file=tests/test_a.py,line=12," in bot.output


def test_an_annotation_of_an_exception_stands_at_the_cases_innermost_line(bot):
    cell = next(cell for cell in results("a").cells if cell.findings)
    frames = "cases/a.py:15 in forward: return gate(y)\ncases/a.py:9 in gate: if y.sum()\nlib.py:3 in f: g()"
    cell = replace(cell, findings=(replace(cell.findings[0], check="raises", detail=frames),))
    write_results(replace(results("a"), cells=(cell,)), bot.root / "results.json")
    bot.cli("bot", "summarize", "--results", "results.json")
    assert "::error file=cases/a.py,line=9," in bot.output


def test_an_annotation_stays_one_command_whatever_the_text(bot):
    write_results(results("a,b::c", message="100%\n::add-mask::x"), bot.root / "results.json")
    bot.cli("bot", "summarize", "--results", "results.json")
    (command,) = (line for line in bot.output.splitlines() if line.startswith("::"))
    assert command.startswith("::error file=cases/a%2Cb%3A%3Ac.py,line=1,title=")
    assert "100%25%0A::add-mask::x" in command


def test_the_summary_says_when_there_are_no_results(bot):
    bot.cli("bot", "summarize")
    assert "❌ No results" in bot.output


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[tool.torchcase.bot]\nqiuet = true", "unknown key 'qiuet' in bot. Did you mean 'quiet'?"),
        ("[tool.torchcase.bot.merge]\nenable = true", "key 'enable' in bot.merge. Did you mean 'enabled'?"),
        ('[[tool.torchcase.bot.merge.rules]]\nname = "a"\napprover = ["b"]', "Did you mean 'approvers'?"),
        ('[[tool.torchcase.bot.merge.rules]]\nname = "a"\napprovers = ["acme/core"]', "is a team"),
        ('[tool.torchcase.bot.merge]\nenabled = "no"', "merge.enabled: expected boolean"),
        ('[tool.torchcase.bot]\nmention = "/bot"', "starts with @"),
        ('[tool.torchcase.bot]\nworkflows = ["lint"]', "must be a workflow's file name"),
        ('[[tool.torchcase.bot.links]]\ntitle = "a"\nurl = "https://a/{numbr}"', "Did you mean 'number'?"),
        (
            '[[tool.torchcase.bot.links]]\ntitle = "a"\nurl = "https://a"\nfind = "("',
            "not a regular expression",
        ),
        ('[tool.torchcase.ciflow.slow]\ntag = ["a"]', ":2: unknown key 'tag' in ciflow.slow"),
        ("[tool.torchcase.bot", "not valid TOML"),
        ("tool.torchcase = 1", "tool.torchcase: expected table"),
    ],
)
def test_a_bad_setting_is_named(bot, settings, message):
    bot.configure(settings)
    plan(bot, exits=4)
    assert "pyproject.toml" in bot.output and message in bot.output


def test_settings_saved_on_windows_read_the_same(tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(GPU.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_bot_settings(tmp_path).runners == {"cuda": ("self-hosted", "gpu")}


@pytest.mark.parametrize("page", ["github.md", "bot-commands.md"])
def test_the_settings_in_the_docs_are_valid(tmp_path, page):
    examples = re.findall(r"```toml\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    assert examples
    defaults = read_bot_settings(tmp_path), read_flows(tmp_path)
    for example in examples:
        (tmp_path / "pyproject.toml").write_text(example)
        assert (read_bot_settings(tmp_path), read_flows(tmp_path)) != defaults

"""Gives `torchcase bot` the events that GitHub would, and makes small results for it."""

import json

from reports.bot import github_contract
from reports.bot.github_world import CATCH_UP, CPU, NIGHTLY
from torchcase.cli import main
from torchcase_reports.formats.results import FORMAT, Attempt, Cell, Finding, Results

MERGING = "[tool.torchcase.bot.merge]\nenabled = true\n"
GREEN = "✅ No Failures"
PENDING = "⏳ No Failures, 1 Pending"
EXCUSED = "✅ You can merge normally! (1 Unrelated Failure)"
NEW = "❌ 1 New Failure"
UNCLASSIFIED = "❌ 1 Unclassified Failure"
AWAITING = "⏳ 1 Awaiting Baseline"
CELL = "cases/a.py::compile.inductor-cpu"


def results(
    *failing,
    passing=("a", "b"),
    flaky=(),
    label="default",
    message="output: eager 1, compiled 2",
    torch="2.6.0",
    **fields,
):
    findings = (Finding("values", message),)

    def cell(name):
        facts = {"case": f"cases/{name}.py", "mode": "compile.inductor", "device": "cpu", "torch": torch}
        if name in flaky:
            attempts = (Attempt("fail", findings), Attempt("pass"))
            return Cell(**facts, verdict="flaky", attempts=attempts, label=label)
        if name in failing:
            return Cell(**facts, verdict="fail", findings=findings, label=label)
        return Cell(**facts, verdict="pass", label=label)

    return Results(FORMAT, tuple(map(cell, dict.fromkeys((*passing, *failing, *flaky)))), **fields)


class Driver:
    def __init__(self, github, root, monkeypatch, capsys):
        self.github, self.root = github, root
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self.sleeps = []
        self.output = ""

    @property
    def world(self):
        return self.github.world

    def configure(self, text):
        (self.root / "pyproject.toml").write_text(text, encoding="utf-8")
        if MERGING in text:
            self.world.permissions["contents"] = "write"

    def add_schedules(self):
        """The bot looks for their files in its checkout."""
        (self.root / ".github/workflows").mkdir(parents=True)
        for name in (CATCH_UP, NIGHTLY):
            (self.root / ".github/workflows" / name).touch()

    def cli(self, *arguments, exits=0):
        """`exits=None` takes any exit code."""
        self.github.calls.clear()
        code = main(list(map(str, arguments)))
        captured = self._capsys.readouterr()
        self.output = captured.out + captured.err
        if self.github.violations:
            raise AssertionError(self.github.violations.pop())
        assert exits in (None, code), self.output
        return code

    def event(self, name, payload, *arguments, exits=0):
        path = self.root.parent / "event.json"
        path.write_text(json.dumps(payload))
        self._monkeypatch.setenv("GITHUB_EVENT_NAME", name)
        self._monkeypatch.setenv("GITHUB_EVENT_PATH", str(path))
        return self.cli("bot", *arguments, exits=exits)

    def on_run(self, run, *arguments, exits=0):
        return self.event("workflow_run", run_event(run), *arguments, exits=exits)

    def on_comment(self, comment, *arguments, action="created", exits=0):
        return self.event(
            "issue_comment", comment_event(self.world, comment, action), *arguments, exits=exits
        )

    def on_schedule(self, exits=0):
        """None while the schedule is switched off."""
        self.world.wait(minutes=15)
        if self.world.schedules[CATCH_UP] != "active":
            return None
        return self.event("schedule", {"schedule": "7-59/15 * * * *"}, exits=exits)

    def tell(self, pull, login, command, exits=0):
        comment = self.world.say(pull, login, f"@torchcase {command}")
        self.on_comment(comment, exits=exits)
        return comment

    def tested(self, pull=None, outcome=None, job=CPU):
        """A finished run of the cases on the pull request, or else on the trunk."""
        return self.world.finish(self.world.start(pull, [job]), outcome or results(), job)

    def requests(self):
        """Those that count against the hourly limit."""
        return sum(call.operation != "storage" for call in self.github.calls)

    def writes(self):
        return [call.operation for call in self.github.calls if call.verb != "GET"]


def run_event(run):
    action = "completed" if run["status"] == "completed" else "requested"
    return {"action": action, "workflow_run": github_contract.record("workflow-run", run)}


def comment_event(world, comment, action="created"):
    issue = {"number": comment["_number"]}
    if comment["_number"] in world.pulls:
        issue["pull_request"] = {"url": None}
    return {
        "action": action,
        "issue": github_contract.record("issue", issue),
        "comment": github_contract.record("issue-comment", comment),
    }

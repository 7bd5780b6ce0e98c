"""`run` and `report` agree on which cells a retry excuses."""

import contextlib

import pytest

from report_builders import SLOW, WRONG, cell, decision, flaky, job, run
from torchcase.cli import main
from torchcase_reports.formats.results import Attempt, Finding
from torchcase_reports.triage.decide import triage

FAILS_ONCE = """
import os

@torch._dynamo.register_backend
def once(graph, examples):
    if os.path.exists("tried"):
        return graph
    os.mkdir("tried")
    return {fault}

def model(x):
    return x * 2

args = (torch.ones(2),)
"""
KNOWN_WRONG = Finding("values", "output: eager 1, compiled 2", known=True)


@pytest.mark.parametrize(
    ("fault", "check", "status"),
    [
        ("lambda *inputs: [out + 1 for out in graph(*inputs)]", "values", 1),
        ("os._exit(3)", "crash", 1),
        ("open('busy')", "raises", 0),
    ],
)
def test_both_commands_exit_alike_after_a_retry(project, fault, check, status):
    project.add("racy", FAILS_ONCE.format(fault=fault), modes=["compile.once"])
    done = project.run("--retries", "1", "--device", "cpu")
    racy = done.cell("racy", "compile.once")
    assert (racy.verdict, [found.check for found in racy.findings]) == ("flaky", [check])
    with contextlib.chdir(project.root):
        assert (done.status, main(["report", "torchcase-results/results.json"])) == (status, status)


@pytest.mark.parametrize(
    ("attempts", "fails"),
    [([(WRONG,), (SLOW,)], True), ([(SLOW,), (SLOW,)], False), ([(KNOWN_WRONG, SLOW)], False)],
)
def test_every_attempt_counts(attempts, fails):
    tried = (*(Attempt("fail", findings) for findings in attempts), Attempt("pass"))
    retried = cell("a", "flaky", *attempts[-1], attempts=tried)
    (failure,) = triage(run(retried)).failures
    assert (retried.fails_run, failure.blocks) == (fails, fails)


def test_a_race_accounts_for_its_red_job():
    head = run(job(flaky(finding=WRONG), name="cpu", state="failed"))
    assert decision(head) == ("unclassified", "no_baseline")


def test_retries_keep_every_attempt(project):
    once = "import os\ndef model():\n    if not os.path.exists('tried'):\n        open('tried', 'w')\n        raise OSError('busy')"
    project.add("flaky", once, "min_graphs = 0", modes=["compile.eager"])
    assert project.run("--retries", "2", "--device", "cpu").status == 0
    retried, compiled = project.results().cells
    assert (retried.verdict, [attempt.verdict for attempt in retried.attempts]) == ("flaky", ["fail", "pass"])
    assert compiled.verdict == "pass"
    project.add("flaky", header="expect.output = [0, 0, 0]")
    assert len(project.run("--retries", "2").cell("flaky").attempts) == 3

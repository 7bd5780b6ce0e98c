"""Words the bot's issues about the trunk. Names and messages go in as code, so they mention no one."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from torchcase_reports.bot.github.records import WorkflowRun
from torchcase_reports.bot.markers import RedTrunkMarker, RegressionRange, RunRef
from torchcase_reports.render import markdown, wording
from torchcase_reports.triage.record import Outcome

WIDTH = 160


def red_title(branch: str) -> str:
    return _title(f"torchcase: tests are failing on {branch}")


def red_trunk(
    runs: Sequence[WorkflowRun], listed: Mapping[str, Outcome], marker: RedTrunkMarker, count: int
) -> str:
    entries = [f"{_failure(one)}\n  - {_since(marker.ranges[key], runs[0])}" for key, one in listed.items()]
    if count > len(listed):
        entries.append(f"- and {count - len(listed):,} more")
    return (
        f"{wording.counted(count, 'failure')} in {_runs(runs)}. "
        "A test that fails in the same way on a pull request does not block it.\n\n"
        + "\n".join(entries)
        + "\n\ntorchcase rewrites this issue after each run, and closes it when one passes."
    )


def green_trunk(runs: Sequence[WorkflowRun]) -> str:
    return f"✅ Nothing fails in {_runs(runs)}."


def flaky_title(test: str) -> str:
    return _title(f"DISABLED {test}")


def flaky_test(outcome: Outcome, evidence: Sequence[WorkflowRun], stable_after: int) -> str:
    return (
        f"This test both passed and failed on one commit, in {_runs(evidence)}:\n\n{_failure(outcome)}\n\n"
        "It still runs. While this issue is open, a failure of this kind does not block a pull request, "
        "unless that claims to fix this issue.\n\n"
        f"torchcase closes this issue when the test has passed {stable_after} trunk runs in a row."
    )


def stable_test(run: WorkflowRun, stable_after: int) -> str:
    return f"✅ The test has not failed in {stable_after} trunk runs, up to {_runs([run])}."


def _since(span: RegressionRange, any_run: WorkflowRun) -> str:
    bad, good = span.first_bad, span.last_good
    if good is None:
        return f"Failing since {_run_ref(bad, any_run)} or earlier. No pass was found."
    when = f"Failing since {_run_ref(bad, any_run)}. Last passed on {_run_ref(good, any_run)}."
    if good.commit != bad.commit:
        return when
    cause = "torch has changed" if good.torch != bad.torch else "it is flaky, or its environment has changed"
    return f"{when} The commit is the same, so {cause}."


def _failure(outcome: Outcome) -> str:
    place = wording.place(outcome)
    lines = [f"- {_code(outcome.test)}" + (f" on {_code(place)}" if place else "")]
    return "\n".join([*lines, *(f"  - {_code(wording.symptom(one))}" for one in outcome.findings[:1])])


def _run_ref(ref: RunRef, any_run: WorkflowRun) -> str:
    address = f"{any_run.html_url.rpartition('/')[0]}/{ref.run}"
    commit = markdown.link(markdown.code(ref.commit[:7]), address)
    return f"{commit} with torch {_code(ref.torch)}" if ref.torch else commit


def _runs(runs: Sequence[WorkflowRun]) -> str:
    return " and ".join(
        f"{markdown.link(_code(run.title), run.html_url)} at {markdown.code(run.commit[:7])}" for run in runs
    )


def _code(text: str) -> Markup:
    return markdown.code(markdown.one_line(text, WIDTH))


def _title(text: str) -> str:
    """Make a title that mentions no one. Markdown cannot be used for that here."""
    return markdown.one_line(text.replace("@", "@\u2060"), 200)

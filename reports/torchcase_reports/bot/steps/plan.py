"""Implements `torchcase bot plan`, which turns `ciflow/` labels into the cases workflow's matrix.

A flow is a named set of cells from the settings. The matrix has one job for each torch release and device.
"""

from collections.abc import Collection, Iterable, Mapping

import msgspec
from msgspec import Struct

from torchcase_reports.bot.collect.artifacts import artifact_name
from torchcase_reports.bot.collect.jobs import CASES_JOB
from torchcase_reports.bot.github.actions import ActionStep, annotation
from torchcase_reports.bot.github.api import GitHubError
from torchcase_reports.bot.github.records import Label
from torchcase_reports.errors import UserError, nearest
from torchcase_reports.settings.bot import read_bot_settings, read_flows
from torchcase_reports.settings.ciflow import DEFAULT, PREFIX, Flow, is_ciflow, select_flows

CPU = "cpu"
CPU_RUNNER = "ubuntu-latest"
Runner = str | tuple[str, ...]


class MatrixEntry(Struct, frozen=True):
    """One job, as the workflow reads it from `matrix`."""

    name: str
    artifact: str
    runner: Runner
    device: str
    # Empty for the torch that the job installs.
    torch: str
    # The names of the flows to run, one on each line.
    flows: str


def matrix(flows: Mapping[str, Flow], runners: Mapping[str, Runner]) -> list[MatrixEntry]:
    """List the jobs that the flows need. A flow that names no device runs on each that has a runner."""
    names: dict[tuple[str, str], list[str]] = {}
    for name, flow in flows.items():
        for device in (device for device in flow.devices or runners if device in runners):
            for release in flow.torch or ("",):
                names.setdefault((release, device), []).append(name)
    entries = []
    for (release, device), found in names.items():
        job = f"{CASES_JOB}{f'torch {release}, ' if release else ''}{device})"
        entries.append(
            MatrixEntry(job, artifact_name(job), runners[device], device, release, "\n".join(found))
        )
    if len({entry.artifact for entry in entries}) < len(entries):
        raise UserError(
            "pyproject.toml: two ciflow releases differ only in their signs. Spell one otherwise."
        )
    return entries


def plan(step: ActionStep) -> None:
    settings, configured = read_bot_settings(step.root), read_flows(step.root)
    runners = {CPU: CPU_RUNNER, **settings.runners}
    is_pull = step.event_name == "pull_request"
    if is_pull:
        flows = _pull_flows(step, configured, runners)
    else:
        # The trunk runs every flow, so that each has a baseline. A merge group has no labels.
        flows = select_flows(configured, () if step.event_name == "merge_group" else configured)
    for name, flow in flows.items():
        for device in sorted(set(flow.devices) - runners.keys()):
            problem = (
                f"{PREFIX}{name} needs the device {device!r}, which has no runner. "
                "Add one to [tool.torchcase.bot.runners] in pyproject.toml."
            )
            if is_pull:
                raise UserError(problem)
            print(annotation("warning", problem))
    entries = matrix(flows, runners)
    if not entries:
        raise UserError("no job can run. Add a runner to [tool.torchcase.bot.runners] in pyproject.toml.")
    step.append("GITHUB_OUTPUT", f"matrix={msgspec.json.encode({'include': entries}).decode()}")


def _pull_flows(
    step: ActionStep, configured: Mapping[str, Flow], runners: Collection[str]
) -> dict[str, Flow]:
    if (pull := step.event().pull_request) is None:
        raise UserError("the event has no pull_request. Check GITHUB_EVENT_NAME and GITHUB_EVENT_PATH.")
    try:
        # A re-run gets the first attempt's event, without the labels that were added since.
        labels = step.repo("", dry_run=True).pull(pull.number).labels
    except GitHubError as error:
        print(annotation("warning", f"{error} The labels are unknown, so every flow runs."))
        return _every_flow_on_same_devices(
            select_flows(configured, _known(pull.labels, configured)), configured, runners
        )
    return select_flows(configured, _known(labels, configured))


def _known(labels: Iterable[Label], configured: Iterable[str]) -> list[str]:
    """Keep the labels that name a flow, and warn of any other `ciflow/` label."""
    names = [label.name for label in labels]
    valid = [PREFIX + name for name in (DEFAULT, *configured)]
    for name in filter(is_ciflow, names):
        if name not in valid:
            print(annotation("warning", f"The label {name} selects no cases. {nearest(name, valid)}"))
    return [name for name in names if name in valid]


def _every_flow_on_same_devices(
    sure: Mapping[str, Flow], configured: Mapping[str, Flow], runners: Collection[str]
) -> dict[str, Flow]:
    """Add every flow, but no device: a label may be all that keeps a fork off a project's runners."""
    reached = {device for flow in sure.values() for device in flow.devices or runners}
    flows = dict(sure)
    for name, flow in configured.items():
        if devices := tuple(device for device in flow.devices or runners if device in reached):
            flows.setdefault(name, msgspec.structs.replace(flow, devices=devices))
    return flows

"""Reads and validates what a pytest run was asked to do, from its `--torchcase-*` options."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchcase.case.declaration import release
from torchcase.case.header_rules import DEVICE_TYPES, device_problem
from torchcase.case.own_tests import OwnTests, suite_of
from torchcase.case.project import Project, absolute, load_project
from torchcase.checks import check_names
from torchcase.interpreters.choice import Interpreter, choose_interpreters, release_interpreter, torch_version
from torchcase.modes import listed_modes
from torchcase.modes.patterns import glob_problem, option_problem
from torchcase.plan import shards
from torchcase.plan.cells import Selection
from torchcase.plan.requirements import DEPENDENCIES, Required
from torchcase_reports.errors import UserError, nearest
from torchcase_reports.settings.ciflow import DEFAULT, PREFIX, Flow, select_flows


@dataclass(frozen=True)
class RunConfig:
    """What to run, under which interpreters, and where the results go."""

    project: Project
    # Under these, every Python file is a case, with or without a header.
    case_paths: tuple[Path, ...]
    # Whether `torchcase run` started the session, which then runs nothing but cells.
    from_cli: bool
    tests: OwnTests | None
    selections: dict[Interpreter, Selection]
    flow_names: tuple[str, ...]
    required: Required
    retries: int
    fresh: bool
    shard: tuple[int, int] | None
    durations: dict[str, float]
    out: Path | None


def read_run_config(config: pytest.Config) -> RunConfig:
    option, here = config.option, config.invocation_params.dir
    project = load_project(config.rootpath, check_names())
    given = [absolute(here / path) for path in option.torchcase_path or ()]
    modes, devices = tuple(option.torchcase_mode or ()), tuple(option.torchcase_device or ())
    required = tuple(option.torchcase_require or ())
    _validate(modes, devices, required, option.torchcase_retries)
    built = [release_interpreter(*json.loads(text)) for text in option.torchcase_release or ()]
    interpreters = choose_interpreters(option.torchcase_python or (), built, option.torchcase_label)
    flows = chosen_flows(project, option.torchcase_ciflow or [], option.torchcase_no_default_ciflow)
    return RunConfig(
        project=project,
        case_paths=(*given, *(project.case_paths if project.settings.paths else ())),
        from_cli=option.torchcase_from_cli,
        tests=_own_tests(config, project),
        selections={each: Selection(modes, devices, _flows_for(each, flows)) for each in interpreters},
        flow_names=tuple(name.removeprefix(PREFIX) for name in option.torchcase_ciflow or ()),
        required=Required(required),
        retries=option.torchcase_retries,
        fresh=option.torchcase_fresh,
        shard=shards.parse_shard(option.torchcase_shard) if option.torchcase_shard else None,
        durations=_durations(config),
        out=here / option.torchcase_out if option.torchcase_out else None,
    )


def chosen_flows(project: Project, names: list[str], no_default: bool) -> tuple[Flow, ...]:
    if not names and not no_default:
        return (Flow(),)
    flows = select_flows(project.settings.ciflow, names)
    if no_default and DEFAULT not in (name.removeprefix(PREFIX) for name in names):
        del flows[DEFAULT]
    for name, flow in flows.items():
        try:
            _validate(flow.modes, flow.devices, (), 0)
        except UserError as error:
            raise UserError(f"pyproject.toml, [tool.torchcase.ciflow.{name}]: {error}") from None
    return tuple(flows.values())


def _own_tests(config: pytest.Config, project: Project) -> OwnTests | None:
    option = config.option
    if option.torchcase_target and not option.torchcase_tests:
        raise UserError("--torchcase-target needs --torchcase-tests. Name the tests to make sites in.")
    if not option.torchcase_tests:
        return None
    tests, folder = option.torchcase_tests, config.invocation_params.dir
    suite = suite_of(project, tests, folder, option.torchcase_target or (), option.torchcase_argument or ())
    return OwnTests(project, suite)


def stops_at_first_failure() -> bool:
    """Says whether CONTINUE_THROUGH_ERROR, which PyTorch's own CI uses, is switched off."""
    return os.environ.get("CONTINUE_THROUGH_ERROR", "").strip().lower() in ("0", "false")


def _flows_for(interpreter: Interpreter, flows: tuple[Flow, ...]) -> tuple[Flow, ...]:
    """Returns the ciflow labels that apply to an interpreter.

    One that names releases runs on those. One that names none runs on whatever the user chose.
    """
    if not any(flow.torch for flow in flows):
        return flows
    version = release(torch_version(interpreter.executable))

    def applies(flow: Flow) -> bool:
        if not flow.torch:
            return not interpreter.for_flows
        return any(version in _specifier(text) for text in flow.torch)

    return tuple(filter(applies, flows))


def _specifier(text: str) -> SpecifierSet:
    try:
        exact = f"=={text}" if text.count(".") > 1 else f"=={text}.*"
        return SpecifierSet(exact if text[:1].isdigit() else text)
    except InvalidSpecifier:
        raise UserError(f"pyproject.toml: the ciflow release {text!r} is not a version or a range.") from None


def _validate(
    modes: tuple[str, ...], devices: tuple[str, ...], required: tuple[str, ...], retries: int
) -> None:
    for mode in modes:
        if problem := option_problem(mode):
            raise UserError(f"--mode: {problem}")
    for device in devices:
        if problem := device_problem(device):
            raise UserError(f"--device: {problem}")
    names = (DEPENDENCIES, *DEVICE_TYPES, *devices, *modes)
    for name in required:
        if name.partition(":")[0] not in names and glob_problem(name):
            hint = nearest(name, {*names, *listed_modes()})
            raise UserError(f"--require: {name!r} is not a device, a mode or `dependencies`. {hint}")
    if retries < 0:
        raise UserError("--retries cannot be negative.")


def _durations(config: pytest.Config) -> dict[str, float]:
    # An xdist worker may be on a machine that does not have the files.
    if hasattr(config, "workerinput"):
        return dict(config.workerinput.get("torchcase_durations", {}))
    files = config.option.torchcase_durations_from
    if not files:
        return {}
    from torchcase_reports.formats.results_file import read_results

    return shards.recorded_durations(read_results(Path(file)) for file in files)

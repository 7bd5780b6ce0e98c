"""Tells a broken installation from a bug, by trying a trivial program in the same mode."""

import os

from torchcase.case.declaration import device_type
from torchcase.case.header_rules import flatten
from torchcase.execute.machine import Machine
from torchcase.execute.observation import Observation
from torchcase.execute.toolchain import find_compiler
from torchcase.judge.obstacles import Obstacle, broken, unsupported
from torchcase.judge.outcome import CheckedRun
from torchcase.modes import stages_up_to
from torchcase.modes.at_site import mode_at
from torchcase.plan.cells import Planned
from torchcase.plan.requirements import Required

NO_COMPILER = "Inductor needs a C++ compiler, and none was found. Install g++, or set CXX to one."
_MATCH_TRITON = "Install the release of Triton that this torch is built for"
NO_GRAPH = (
    "torch.compile captures no graph even for a trivial program, so nothing is tested. "
    "Unset TORCHDYNAMO_DISABLE, TORCH_COMPILE_DISABLE and TORCHDYNAMO_SUPPRESS_ERRORS."
)


def broken_installation(
    machine: Machine, planned: Planned, checked: CheckedRun, required: Required
) -> Obstacle | None:
    header, answer = planned.case.header, checked.observation.answer
    no_graph = answer.graphs is not None and answer.graphs.count == 0
    stopped = any(found.check in ("raises", "crash") for found in checked.outcome.differences)
    if planned.mode.is_eager or not (no_graph or stopped):
        return None
    # Settings that break every program may be the very bug; settings that switch Dynamo off never are.
    config = {} if stopped else flatten(header.config)
    # The trivial program cannot register the case's own backend, so the stage before stands in for that.
    sites = [found.site for found in checked.outcome.differences] + [
        site for site in answer.sites if not site.step
    ]
    suspect = mode_at(planned.mode, next(filter(None, sites), None))
    if suspect.recipe.as_written and not suspect.recipe.backend:
        return None
    for mode in reversed(stages_up_to(suspect)):
        trivial = machine.run_trivial_program(planned.interpreter, mode, planned.device, header.env, config)
        if not (trivial.answer.setup_error and trivial.answer.setup_error.is_unknown_backend):
            break
    if trivial.answer.unsupported:
        return unsupported(trivial.answer.unsupported, required.has_mode(planned.mode.name))
    cause, graphs = failure_of(trivial), trivial.answer.graphs
    if not cause and (graphs is None or graphs.count):
        return None
    if device_type(planned.device) not in ("cpu", "cuda"):
        reason = f"{mode.name} does not work on {planned.device}: {cause or 'it captures no graph'}"
        return unsupported(reason, required.has_mode(planned.mode.name))
    if cause and mode.emulates_gpu:
        reason = f"{mode.name} fails even for a trivial program: {cause}. {_MATCH_TRITON}"
        return unsupported(reason, required.has_mode(planned.mode.name))
    if not cause:
        return broken(NO_GRAPH)
    variables = {**os.environ, **{name: str(value) for name, value in header.env.items()}}
    if mode.needs_cpp_compiler and find_compiler(variables) is None:
        return broken(NO_COMPILER)
    suspects = "the C++ compiler and the installation" if mode.needs_cpp_compiler else "the installation"
    return broken(
        f"{mode.name} fails even for a trivial program: {cause}. Check {suspects} with `torchcase doctor`."
    )


def failure_of(observation: Observation) -> str:
    answer = observation.answer
    if raised := answer.raised or next((call.raised for call in answer.calls if call.raised), None):
        return f"{raised.name}: {raised.summary}"
    if observation.death:
        return observation.death.cause
    return answer.setup_error.message if answer.setup_error else ""

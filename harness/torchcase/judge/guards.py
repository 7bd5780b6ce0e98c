"""Tells a broken installation from a bug, by trying a trivial program in the same mode."""

import os
from dataclasses import dataclass

from torchcase.case.declaration import device_type
from torchcase.case.header_rules import flatten
from torchcase.execute.machine import Machine, variables_of
from torchcase.execute.observation import Observation
from torchcase.execute.toolchain import find_compiler
from torchcase.judge.trial import Examined
from torchcase.modes.names import EAGER, uses_inductor
from torchcase.plan.cells import Planned

NO_COMPILER = "Inductor needs a C++ compiler, and none was found. Install g++, or set CXX to one."
NO_GRAPH = (
    "torch.compile captures no graph even for a trivial program, so nothing is tested. "
    "Unset TORCHDYNAMO_DISABLE, TORCH_COMPILE_DISABLE and TORCHDYNAMO_SUPPRESS_ERRORS."
)


@dataclass(frozen=True)
class BrokenInstallation:
    reason: str
    # torch does not offer this mode on this kind of device at all.
    is_missing_feature: bool = False


def broken_installation(machine: Machine, planned: Planned, examined: Examined) -> BrokenInstallation | None:
    case, answer = planned.case, examined.observation.answer
    no_graph = answer.graphs is not None and answer.graphs.count == 0
    stopped = any(found.check in ("raises", "crash") for found in examined.weighed.differences)
    if planned.mode == EAGER or not (no_graph or stopped):
        return None
    # Settings that break every program may be the very bug; settings that switch Dynamo off never are.
    config = {} if stopped else flatten(case.header.config)
    # The trivial program cannot register the case's own backend, so Dynamo alone stands in for that.
    for mode in (planned.mode, "compile.eager"):
        trivial = machine.run_trivial_program(
            planned.interpreter, mode, planned.device, variables_of(case), config
        )
        if trivial.answer.header_word != mode:
            break
    cause, graphs = failure_of(trivial), trivial.answer.graphs
    if not cause and (graphs is None or graphs.count):
        return None
    if device_type(planned.device) not in ("cpu", "cuda"):
        reason = f"{mode} does not work on {planned.device}: {cause or 'it captures no graph'}"
        return BrokenInstallation(reason, is_missing_feature=True)
    if not cause:
        return BrokenInstallation(NO_GRAPH)
    if uses_inductor(mode) and find_compiler({**os.environ, **dict(variables_of(case))}) is None:
        return BrokenInstallation(NO_COMPILER)
    hint = "Check the C++ compiler and the installation" if uses_inductor(mode) else "Check the installation"
    return BrokenInstallation(
        f"{mode} fails even for a trivial program: {cause}. {hint} with `torchcase doctor`."
    )


def failure_of(observation: Observation) -> str:
    answer = observation.answer
    raised = answer.raised or next((call.raised for call in answer.calls if call.raised), None)
    if raised:
        return f"{raised.type.rpartition('.')[2]}: {raised.summary}"
    return observation.death.cause if observation.death else answer.error

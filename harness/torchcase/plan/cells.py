"""Lists the cells of a case that the user's --mode, --device and ciflow labels select."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from torchcase.case.declaration import Case, device_type
from torchcase.interpreters.choice import Interpreter
from torchcase.modes import mode_named
from torchcase.modes.mode import Mode
from torchcase.modes.patterns import is_glob
from torchcase_reports.formats.params import storable
from torchcase_reports.formats.results import EAGER, PlannedCell
from torchcase_reports.settings.ciflow import Flow


@dataclass(frozen=True)
class Selection:
    """The modes, devices and ciflow labels that a run was asked for. Empty `modes` or `devices` mean any."""

    modes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    # A cell is selected if any of these takes it.
    flows: tuple[Flow, ...] = (Flow(),)


@dataclass(frozen=True)
class Planned:
    """A cell that has yet to run, with all that running it takes. `cell` is its name in the results."""

    case: Case
    mode: Mode
    device: str
    interpreter: Interpreter

    @property
    def cell(self) -> PlannedCell:
        params = storable(self.case.combination.values)
        return PlannedCell(self.case.name, self.mode.name, self.device, self.interpreter.label, params)


def plan_cells(case: Case, selection: Selection, interpreter: Interpreter) -> list[Planned]:
    modes_by_device: dict[str, list[str]] = {}
    for flow in selection.flows:
        modes = _select(_modes, case, flow.modes, selection.modes)
        if modes and flow.takes_case(case.header.tags):
            for device in _select(_devices, case, flow.devices, selection.devices):
                # Eager is a cell wherever it is the reference, so that its failure has somewhere to show.
                modes_by_device.setdefault(device, [EAGER]).extend(modes)
    return [
        Planned(program, mode_named(mode), device, interpreter)
        for program in case.programs()
        for device, modes in modes_by_device.items()
        for mode in dict.fromkeys(modes)
    ]


def _select(
    choose: Callable[[Case, Sequence[str]], list[str]], case: Case, flow: Sequence[str], flags: Sequence[str]
) -> list[str]:
    """Chooses by the ciflow label's names or by the command line's. Given both, the latter only filter."""
    if flow and flags:
        return [name for name in choose(case, flow) if any(fnmatchcase(name, flag) for flag in flags)]
    return choose(case, flags or flow)


def _modes(case: Case, patterns: Sequence[str]) -> list[str]:
    own = (EAGER, *case.header.modes)
    matching = [mode for mode in own if not patterns or any(fnmatchcase(mode, p) for p in patterns)]
    return [*matching, *(pattern for pattern in patterns if not is_glob(pattern))]


def _devices(case: Case, names: Sequence[str]) -> list[str]:
    own = case.header.devices
    if names and case.lists_devices:
        return [name for name in names if name in own or device_type(name) in own]
    return list(names or own)

"""From a case and the user's selection to the cells that will run."""

from collections.abc import Iterable, Sequence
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
    modes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    # A cell is selected if any of these takes it.
    flows: tuple[Flow, ...] = (Flow(),)


@dataclass(frozen=True)
class Planned:
    """A cell that has yet to run."""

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
        if flow.takes_case(case.header.tags):
            modes = _narrow(
                _modes(case, flow.modes), flow.modes, _modes(case, selection.modes), selection.modes
            )
            devices = _narrow(
                _devices(case, flow.devices),
                flow.devices,
                _devices(case, selection.devices),
                selection.devices,
            )
            for device in devices if modes else ():
                # Eager is a cell wherever it is the reference, so that its failure has somewhere to show.
                modes_by_device.setdefault(device, [EAGER]).extend(modes)
    return [
        Planned(program, mode_named(mode), device, interpreter)
        for program in case.programs()
        for device, modes in modes_by_device.items()
        for mode in dict.fromkeys(modes)
    ]


def _narrow(by_flow: list[str], flow: Sequence[str], by_flags: list[str], flags: Sequence[str]) -> list[str]:
    if not (flow and flags):
        return by_flags if flags else by_flow
    return [name for name in by_flow if any(fnmatchcase(name, flag) for flag in flags)]


def _modes(case: Case, patterns: Sequence[str]) -> list[str]:
    own = (EAGER, *case.header.modes)
    matching = [mode for mode in own if not patterns or any(fnmatchcase(mode, p) for p in patterns)]
    return _unique([*matching, *(pattern for pattern in patterns if not is_glob(pattern))])


def _devices(case: Case, names: Sequence[str]) -> list[str]:
    own = case.header.devices
    if not names:
        return _unique(own)
    return _unique(
        name for name in names if not case.lists_devices or name in own or device_type(name) in own
    )


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))

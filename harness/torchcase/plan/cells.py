"""Lists the cells of a case that the user's --mode, --device and ciflow labels select."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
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

    @property
    def devices_of_flows(self) -> list[str]:
        return [device for flow in self.flows for device in flow.devices]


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
            devices = _select(_devices, case, flow.devices, selection.devices)
            for device in devices:
                # Eager is a cell wherever it is the reference, so that its failure has somewhere to show.
                modes_by_device.setdefault(device, [EAGER]).extend(_for_device(modes, device, devices))
    case = for_modes(case, modes_by_device.get("cpu", ()))
    return [
        Planned(program, mode_named(mode), device, interpreter)
        for program in case.programs()
        for device, modes in modes_by_device.items()
        for mode in dict.fromkeys(modes)
    ]


def for_modes(case: Case, modes: Iterable[str]) -> Case:
    """Returns the case as it runs with these modes. If one emulates a GPU, eager gets that GPU too."""
    emulates = any(mode_named(mode).emulates_gpu for mode in (*modes, *case.header.modes))
    return replace(case, interprets_triton=emulates)


def _for_device(modes: list[str], device: str, devices: Sequence[str]) -> list[str]:
    """Leaves the emulated GPU to the CPU. If it is all that was asked for, its cell stays to say so."""
    real = [mode for mode in modes if not mode_named(mode).emulates_gpu]
    is_all = set(real) <= {EAGER} and "cpu" not in devices
    return modes if device == "cpu" or is_all else real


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

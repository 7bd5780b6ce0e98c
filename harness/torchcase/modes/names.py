"""The names of modes and checks, as users type them."""

import re
from fnmatch import fnmatchcase

from torchcase_reports.errors import nearest
from torchcase_reports.formats.results import DEFAULT_LABEL, PlannedCell

EAGER = "eager"
# For --require, beside devices and modes.
DEPENDENCIES = "dependencies"
COMMON_BACKENDS = ("eager", "aot_eager", "aot_eager_decomp_partition", "inductor")
EXPORT_MODES = (
    *(
        f"export.{strictness}{step}"
        for strictness in ("strict", "nonstrict")
        for step in ("", ".unflatten", ".saveload", ".aoti")
    ),
    "export.dynamo",
)
COMMON_MODES = (EAGER, *(f"compile.{backend}" for backend in COMMON_BACKENDS), *EXPORT_MODES)

CHECKS = (
    *("values", "dtype", "shape", "strides", "device", "type", "autograd", "gradients", "aliasing"),
    *("inputs", "state", "observe", "raises", "stdout", "globals"),
    *("frozen", "names", "ties", "source", "crash", "timeout", "memory"),
    *("expect", "graphs"),
)


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def is_compile(mode: str) -> bool:
    return mode.startswith("compile.")


def is_export(mode: str) -> bool:
    return mode.startswith("export.")


def is_aoti(mode: str) -> bool:
    return is_export(mode) and mode.endswith(".aoti")


def uses_inductor(mode: str) -> bool:
    return mode == "compile.inductor" or is_aoti(mode)


def mode_problem(mode: str) -> str | None:
    """Only the worker can judge a backend's name: a case may register its own."""
    if mode in COMMON_MODES or re.fullmatch(r"compile\.\w[\w.-]*", mode):
        return None
    return f"unknown mode {mode!r}. {nearest(mode, COMMON_MODES)}"


def mode_glob_problem(pattern: str, own_modes: tuple[str, ...] = ()) -> str | None:
    modes = (*COMMON_MODES, *own_modes)
    if any(fnmatchcase(mode, pattern) for mode in modes):
        return None
    return f"{pattern!r} matches no mode. {nearest(pattern, set(modes))}"


def parse_cell(cell_id: str, label: str = DEFAULT_LABEL) -> PlannedCell | None:
    """Reads `PATH::MODE-DEVICE`, which ends in `[LABEL]` in a run with several interpreters."""
    found = re.fullmatch(r"(.+\.py)::(eager|(?:compile|export)\.[\w.-]+)-([a-z][\w:]*)(?:\[(.+)\])?", cell_id)
    return PlannedCell(found[1], found[2], found[3], found[4] or label) if found else None

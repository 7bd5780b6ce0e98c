"""Reads a finding's message back into its place and call, and spells a place as Python."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from torchcase_reports.formats.results import Finding

_STEP = r"""(?:\.[^\s.\[,:]+|\[(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\]])*\])"""
_PATH = rf"\w+{_STEP}*"
_HEADING = re.compile(rf"(?:call (\d+)|((?:gradient of )?{_PATH}|[\w ]+)(?:, call (\d+))?): (.*)", re.DOTALL)
# Their messages name no place, but may hold a colon.
_PLACELESS = ("raises", "names", "ties", "graphs")


@dataclass(frozen=True)
class Reading:
    check: str
    place: str
    # From 1; 0 for the calls as a whole.
    call: int
    what: str
    stage: str


def read(finding: Finding) -> Reading:
    found = _HEADING.fullmatch(finding.message)
    if not found or (finding.check in _PLACELESS and not found[1]):
        return Reading(finding.check, "", 0, finding.message, finding.stage)
    return Reading(finding.check, found[2] or "", int(found[1] or found[3] or 0), found[4], finding.stage)


def steps_of(place: str) -> list[str]:
    """`[".a", "[0]"]` for `output.a[0]`."""
    return re.findall(_STEP, place)


def first_listed(text: str) -> str:
    """`args[0]`, or `output of call 1`, from the start of a list of places."""
    found = re.match(rf"{_PATH}(?: of call \d+)?", text)
    return found[0] if found else ""


@dataclass(frozen=True)
class Speller:
    # The names that the case binds at its top level.
    top_level: Collection[str]
    # What holds the model's state: an exported module has its own.
    holder: str

    def expression(self, place: str, may_be_absent: bool = False) -> str:
        place, _, call = place.partition(" of call ")
        root, steps = re.split(r"[.\[]", place)[0], steps_of(place)
        if call:
            text = f"outputs[{int(call) - 1}]"
        elif root == "observe" and steps:
            text = f"observe()[{steps.pop(0)[1:]!r}]"
        elif root in ("model", "self"):
            text = self.holder if root == "model" else "model.__self__"
        elif root in ("output", "args", "kwargs", *self.top_level):
            text = root
        else:
            text = f"inspect.getclosurevars(model).nonlocals[{root!r}]"
        for position, step in enumerate(steps, 1):
            if step.startswith("["):
                text += step
            elif may_be_absent and position == len(steps):
                text = f"getattr({text}, {step[1:]!r}, None)"
            else:
                text = text + step if step[1:].isidentifier() else f"getattr({text}, {step[1:]!r})"
        return text

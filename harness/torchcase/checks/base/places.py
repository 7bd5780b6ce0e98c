"""Takes apart a finding's place, such as `model.parts.0.weight`, and writes it as a Python expression."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torchcase.case.declaration import Ignore
from torchcase.worker.protocol.values import UNNAMED
from torchcase_reports.errors import UserError

STEP = r"""(?:\.[^\s.\[,:]+|\[(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\]])*\])"""
# Joins an output's path and the number of the earlier call that returned it.
OF_CALL = " of call "


def steps_of(place: str) -> list[str]:
    """Returns `[".a", "[0]"]` for `output.a[0]`."""
    return re.findall(STEP, place)


def root_of(place: str) -> str:
    """Returns `output` for `output.a[0]`, and `package.module:net` for a global of another module."""
    found = re.match(r"[\w.]+:\w+|[^.\[]*", place)
    return found[0] if found else ""


def lies_under(place: str, pattern: str) -> bool:
    """Says whether it is that place or a part of it. Only `*` is special: places are full of brackets."""
    return re.match(re.escape(pattern).replace(r"\*", ".*") + r"($|[.\[{#])", place) is not None


def is_ignored(entry: Ignore, check: str, place: str, related: Sequence[str]) -> bool:
    if entry.check != check or entry.place is None:
        return entry.check == check
    pattern = entry.place.removeprefix("gradient of ")
    # A finding with no place is about its related names, if it has any.
    return all(lies_under(name, pattern) for name in ([place] if place else related or [""]))


@dataclass(frozen=True)
class PlaceWriter:
    """Writes the expression by which a `repro` script reaches a place."""

    # The names that the case binds at its top level.
    top_level: Collection[str]
    # What holds the model's state: an exported module has its own.
    holder: str = "model"
    # The script's own local names, which hide the case's.
    hidden: Collection[str] = ()
    # The roots that stand for a part of the call, even if the case has a global of that name.
    parts_of_call: Collection[str] = ("output", "args", "kwargs")

    def expression(self, place: str, may_be_absent: bool = False) -> str:
        place, _, call = place.partition(OF_CALL)
        root = root_of(place)
        steps = steps_of(place.removeprefix(root))
        if root.startswith(UNNAMED) or "#" in root:
            raise UserError(
                f"a script cannot reach {root}. Give it a name at the case's top level, and run again."
            )
        if call:
            text = f"outputs[{int(call) - 1}]"
        elif root == "observe" and steps:
            lookup = ".get({!r})" if may_be_absent and len(steps) == 1 else "[{!r}]"
            text = "observe()" + lookup.format(steps.pop(0)[1:])
        elif root in ("model", "self"):
            text = self.holder if root == "model" else "model.__self__"
        elif root in self.parts_of_call:
            text = root
        elif ":" in root:
            text = f"pkgutil.resolve_name({root!r})"
        elif root in self.top_level:
            text = f"globals()[{root!r}]" if root in self.hidden else root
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

"""A finding's place, such as `model.parts.0.weight`, as a Python expression."""

import re
from collections.abc import Collection
from dataclasses import dataclass

STEP = r"""(?:\.[^\s.\[,:]+|\[(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\]])*\])"""
# Joins an output's path and the number of the earlier call that returned it.
OF_CALL = " of call "


def steps_of(place: str) -> list[str]:
    """`[".a", "[0]"]` for `output.a[0]`."""
    return re.findall(STEP, place)


def root_of(place: str) -> str:
    return re.split(r"[.\[]", place)[0]


@dataclass(frozen=True)
class Speller:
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
        root, steps = root_of(place), steps_of(place)
        if call:
            text = f"outputs[{int(call) - 1}]"
        elif root == "observe" and steps:
            lookup = ".get({!r})" if may_be_absent and len(steps) == 1 else "[{!r}]"
            text = "observe()" + lookup.format(steps.pop(0)[1:])
        elif root in ("model", "self"):
            text = self.holder if root == "model" else "model.__self__"
        elif root in self.parts_of_call:
            text = root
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

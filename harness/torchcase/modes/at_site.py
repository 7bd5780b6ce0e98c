"""The mode that one site of a script was really in. `as_written` is another at each."""

import re
from dataclasses import replace
from functools import cache

from torchcase.modes import mode_named
from torchcase.modes.families.export import ENDINGS, PLAIN
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.calls import Site


def mode_at(mode: Mode, site: Site | None) -> Mode:
    if site is None or mode.is_eager or mode.traces:
        return mode
    if site.step:
        return _exported(site.step)
    if mode.recipe.backend or not site.backend:
        return mode
    return mode_named("compile." + re.sub(r"\W", "_", site.backend, flags=re.ASCII))


@cache
def _exported(step: str) -> Mode:
    """No earlier stage can be run on its own: only the script knows its examples and its dynamic shapes."""
    if step == "joint":
        return replace(mode_named("export.nonstrict"), builds_on="", stage="aot_autograd")
    ending = next((one for one in ENDINGS if step in (each.stage for each in one.steps)), PLAIN)
    stage = ending.stage if ending is PLAIN else f"{PLAIN.stage} or {ending.stage}"
    return replace(mode_named(f"export.nonstrict{ending.suffix}"), builds_on="", stage=stage)

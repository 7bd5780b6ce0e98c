"""Says which mode one site of a script was really in. Under `as_written`, each site has its own."""

import re
from dataclasses import replace
from functools import cache

from torchcase.modes import mode_named
from torchcase.modes.families.export import PLAIN, POST_EXPORTS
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
    """Returns an export step's mode. It builds on none: only the script knows its examples and shapes."""
    if step == "joint":
        return replace(mode_named("export.nonstrict"), builds_on="", stage="aot_autograd")
    post_export = next((one for one in POST_EXPORTS if step in (each.stage for each in one.steps)), PLAIN)
    stage = post_export.stage if post_export is PLAIN else f"{PLAIN.stage} or {post_export.stage}"
    return replace(mode_named(f"export.nonstrict{post_export.suffix}"), builds_on="", stage=stage)

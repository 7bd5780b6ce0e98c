"""Names the stage at which a finding first appears, by running the earlier stages on their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from torchcase.checks.comparison import Difference
from torchcase.modes.names import is_compile

if TYPE_CHECKING:
    from torchcase.judge.trial import Examined

NOT_RULED_OUT = "not ruled out"
# Each backend adds one stage to the one before.
LADDER = {
    "compile.eager": "dynamo",
    "compile.aot_eager": "aot_autograd",
    "compile.aot_eager_decomp_partition": "decompositions",
    "compile.inductor": "inductor",
}
_EXPORT_STEPS = {"unflatten": "unflatten", "saveload": "load", "aoti": "aoti"}


def with_stages(
    differences: Sequence[Difference], mode: str, examine: Callable[[str], "Examined"]
) -> list[Difference]:
    """`examine` runs another mode. It is called only while some stage is still open."""
    *earlier, (_, last) = rungs(mode)
    # An exception or a crash during export already knows its step.
    staged = [replace(found, stage="") if is_compile(mode) else found for found in differences]
    for rung, stage in [("eager", "eager"), *earlier]:
        if all(found.stage for found in staged):
            break
        examined = examine(rung)
        shown = {_signature(found) for found in examined.weighed.differences}
        blocked = not examined.observation.completed or any(key[0] == "raises" for key in shown)
        for index, found in enumerate(staged):
            if not found.stage and _signature(found) in shown:
                staged[index] = replace(found, stage=stage)
            elif not found.stage and blocked:
                doubt = f"{NOT_RULED_OUT}: {stage}, where the program fails in another way"
                staged[index] = replace(found, detail=f"{found.detail}\n{doubt}".strip())
    return [replace(found, stage=found.stage or last) for found in staged]


def rungs(mode: str) -> list[tuple[str, str]]:
    """The modes that lead up to `mode`, and `mode` itself, each with the stage that it adds."""
    if mode in LADDER:
        return list(LADDER.items())[: list(LADDER).index(mode) + 1]
    if is_compile(mode):
        # Whether another backend uses AOTAutograd cannot be told from outside.
        return [("compile.eager", "dynamo"), (mode, mode.removeprefix("compile."))]
    base, _, step = mode.rpartition(".")
    return [(base, "export"), (mode, _EXPORT_STEPS[step])] if step in _EXPORT_STEPS else [(mode, "export")]


def _signature(found: Difference) -> tuple[str, ...]:
    # A stage that fails in another way has a bug of its own, and must not take the blame for this one.
    return (*found.key, found.symptom if found.check in ("raises", "crash", "expect") else "")

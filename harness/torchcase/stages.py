"""Names the stage at which a finding first appears, by running the earlier stages on their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torchcase.checks.comparison import Difference
from torchcase.names import is_compile

# Each backend adds one stage to the one before.
LADDER = {
    "compile.eager": "dynamo",
    "compile.aot_eager": "aot_autograd",
    "compile.aot_eager_decomp_partition": "decompositions",
    "compile.inductor": "inductor",
}
_EXPORT_STEPS = {"unflatten": "unflatten", "saveload": "load", "aoti": "aoti"}


def with_stages(
    differences: Sequence[Difference], mode: str, examine: Callable[[str], Sequence[Difference]]
) -> list[Difference]:
    """`examine` gives another mode's differences. It is called only while some stage is still open."""
    *earlier, (_, last) = rungs(mode)
    # An exception or a crash during export already knows its step.
    stages = [found.stage if not is_compile(mode) else "" for found in differences]
    for rung, stage in [("eager", "eager"), *earlier]:
        if all(stages):
            break
        shown = {_signature(found) for found in examine(rung)}
        stages = [
            own or (stage if _signature(found) in shown else "")
            for own, found in zip(stages, differences, strict=True)
        ]
    return [replace(found, stage=own or last) for own, found in zip(stages, differences, strict=True)]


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

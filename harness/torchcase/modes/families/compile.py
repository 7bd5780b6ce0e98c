"""Defines the modes `compile.BACKEND`. Each built-in backend adds one stage to the one before."""

import re
from dataclasses import replace
from functools import cache

from torchcase.modes.mode import INDUCTOR_RANDOM, KEYWORDS, Family, Mode
from torchcase.worker.protocol.recipe import Need, Recipe, Step

# These two configure Inductor, and the other built-in backends reject them.
_INDUCTOR_KEYWORDS = ("mode", "options")


def _with_backend(backend: str, stage: str, builds_on: str = "", rejects: tuple[str, ...] = ()) -> Mode:
    step = Step("compile", f'program = torch.compile(model, backend="{backend}"{KEYWORDS})')
    return Mode(
        Recipe(f"compile.{backend}", (step,), backend=backend, rejected_keywords=rejects),
        side="compiled",
        stage=stage,
        builds_on=builds_on,
        warm_ups=("compile.aot_eager",),
    )


DYNAMO = _with_backend("eager", "dynamo", rejects=_INDUCTOR_KEYWORDS)
AOT_AUTOGRAD = _with_backend("aot_eager", "aot_autograd", DYNAMO.name, _INDUCTOR_KEYWORDS)
DECOMPOSITIONS = replace(
    _with_backend("aot_eager_decomp_partition", "decompositions", AOT_AUTOGRAD.name, _INDUCTOR_KEYWORDS),
    draws=INDUCTOR_RANDOM,
)
INDUCTOR = replace(
    _with_backend("inductor", "inductor", DECOMPOSITIONS.name),
    draws=INDUCTOR_RANDOM,
    needs_cpp_compiler=True,
    warm_ups=("compile.inductor",),
    seconds=1,
)
CACHED = replace(
    INDUCTOR,
    recipe=replace(
        INDUCTOR.recipe,
        mode="compile.inductor.cached",
        needs=(Need("the graph caches need torch 2.5 or later", since=(2, 5)),),
    ),
    stage="cache",
    builds_on=INDUCTOR.name,
    is_second_run=True,
    seconds=2,
)

TRITON = replace(
    INDUCTOR,
    recipe=replace(
        INDUCTOR.recipe,
        mode="compile.inductor.triton",
        emulates_gpu=True,
        needs=(
            Need("emulating a GPU needs torch 2.9 or later", since=(2, 9)),
            Need(
                "Triton is not installed. On Linux, the extra `torchcase[triton]` has it", importable="triton"
            ),
            Need("NumPy is not installed", importable="numpy"),
        ),
    ),
    needs_cpp_compiler=False,
)


@cache
def _other_backend(name: str) -> Mode | None:
    """Makes the mode for any other backend. Only the worker can judge its name: a case may register it."""
    found = re.fullmatch(r"compile\.(\w[\w.-]*)", name)
    # Whether it uses AOTAutograd cannot be told from outside, so it is compared with Dynamo alone.
    return _with_backend(found[1], stage=found[1], builds_on=DYNAMO.name) if found else None


FAMILY = Family(
    (DYNAMO, AOT_AUTOGRAD, DECOMPOSITIONS, INDUCTOR, CACHED, TRITON),
    globs=("compile.aot_eager*", "compile.inductor*", "compile.*"),
    unlisted=_other_backend,
)

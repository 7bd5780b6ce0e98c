"""Defines the record of a mode, all that the host knows of it. No other code parses a mode's name."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from keyword import iskeyword
from typing import Any

from torchcase.worker.protocol.recipe import Recipe

# In a step's source, this stands for the header's `compile` table as keyword arguments.
KEYWORDS = "{keywords}"


@dataclass(frozen=True)
class RandomSource:
    """A source of random numbers other than eager's."""

    owner: str
    # Settings under which it draws as eager does, if there are any.
    aligning: Mapping[str, bool] = field(default_factory=dict)

    @property
    def switch(self) -> str:
        """The first of the `aligning` settings, which is the one that users know."""
        return next(iter(self.aligning), "")


# The draws line up only if Inductor also keeps each tensor's layout.
INDUCTOR_RANDOM = RandomSource(
    "Inductor", {"inductor.fallback_random": True, "inductor.layout_optimization": False}
)


@dataclass(frozen=True, eq=False)
class Mode:
    """One way to run a program, such as `compile.inductor`: the worker's recipe, and how to judge it."""

    recipe: Recipe
    # What findings call this side: "compiled", as in "eager 1.0, compiled 2.0".
    side: str
    # What gets the blame for a finding that this mode shows and `builds_on` does not.
    stage: str
    builds_on: str = ""
    # The checks that do not run here, each with the reason that reports give.
    checks_left_out: Mapping[str, str] = field(default_factory=dict)
    draws: RandomSource | None = None
    # The program runs twice, and the second process finds the first one's graph caches.
    is_second_run: bool = False
    needs_cpp_compiler: bool = False
    # Every call starts from the state that was exported.
    is_stateless: bool = False
    # The modes that the fork server runs once, so that this one starts warm.
    warm_ups: tuple[str, ...] = ()
    # A guess at a small cell's time, for shards.
    seconds: float = 0.2

    @property
    def name(self) -> str:
        return self.recipe.mode

    @property
    def is_eager(self) -> bool:
        return self.recipe.is_eager

    @property
    def traces(self) -> bool:
        return self.recipe.traces

    @property
    def emulates_gpu(self) -> bool:
        return self.recipe.emulates_gpu

    def recipe_with(self, keywords: Mapping[str, Any]) -> Recipe:
        """Returns the recipe with a header's `compile` table written into its steps."""
        if not any(KEYWORDS in step.source for step in self.recipe.steps):
            return self.recipe
        passed = {key: value for key, value in keywords.items() if key not in self.recipe.rejected_keywords}
        text = "".join(f", {_keyword(key, value)}" for key, value in passed.items())
        steps = tuple(replace(step, source=step.source.replace(KEYWORDS, text)) for step in self.recipe.steps)
        return replace(self.recipe, steps=steps, keywords=passed)


@dataclass(frozen=True)
class Family:
    """The modes that one file of `families/` defines."""

    modes: tuple[Mode, ...]
    # Patterns that `bless` may write for several of them, narrowest first.
    globs: tuple[str, ...] = ()
    # For a family whose members cannot all be listed.
    unlisted: Callable[[str], Mode | None] = lambda name: None


def literal(value: object) -> str:
    """Returns Python source for a value from TOML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    # Unlike repr, this can spell infinity and NaN.
    return ast.unparse(ast.Constant(value if isinstance(value, int | float) else str(value)))


def _keyword(key: str, value: object) -> str:
    is_plain = key.isidentifier() and not iskeyword(key)
    return f"{key}={literal(value)}" if is_plain else f"**{literal({key: value})}"

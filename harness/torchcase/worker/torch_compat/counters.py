"""Reads Dynamo's own records of graphs, graph breaks, recompiles and fallbacks to eager."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from .errors import Frames, first_error, traced_frames
from .release import RELEASE, config_module, dynamo, intercept


def start_graph_log(
    on_frame: Callable[[CodeType, Any], None], on_abandoned_frame: Callable[[str, Frames, bool], None]
) -> None:
    """Clears Dynamo's records, and reports each frame that it traces or abandons from now on.

    `on_frame` gets the frame's code and its guards. Dynamo drops the whole frame at a break that it cannot
    resume from, as in a loop. Such a break is in none of its own lists. `on_abandoned_frame` gets its
    reason, its frames, and whether it is in a loop.
    """
    clear_graph_records()
    if RELEASE < (2, 2):
        config_module("dynamo").report_guard_failures = True
    errors = dynamo("exc")

    def run(original: Any, translator: Any) -> Any:
        try:
            return original(translator)
        except (errors.Unsupported, errors.SkipFrame) as error:
            if isinstance(error, errors.Unsupported) or "graph break" in str(error).lower():
                cause = error.__context__ if isinstance(error.__context__, errors.Unsupported) else error
                frames = traced_frames(cause) or [translator.frame_summary()]
                on_abandoned_frame(str(cause), frames, "break in a for/while loop" in str(error))
            raise
        finally:
            on_frame(translator.f_code, list(translator.output.guards))

    intercept(dynamo("symbolic_convert").InstructionTranslator, "run", run)


def guard_origins(guards: Iterable[Any]) -> list[tuple[str, Frames]]:
    """Returns the name of what each guard is about, and the user's frames that first read it.

    Some releases, such as 2.6, do not keep those frames.
    """
    return [(guard.name, list(guard.user_stack)) for guard in guards if guard.user_stack]


def around_compiles(context: Callable[[], Any]) -> None:
    """Has Dynamo enter a context for each frame that it compiles, with its backend's work."""

    def compile_frame(original: Any, *args: Any, **kwargs: Any) -> Any:
        with context():
            return original(*args, **kwargs)

    intercept(dynamo("convert_frame"), "_compile", compile_frame)


def kernel_count() -> int:
    return int(getattr(sys.modules.get("torch._inductor.metrics"), "generated_kernel_count", 0))


def clear_graph_records() -> None:
    records = dynamo("utils")
    for record in (records.counters, records.graph_break_reasons, records.guard_failures):
        record.clear()


def graph_count() -> int:
    return int(graph_counter()["unique_graphs"]) if "torch._dynamo.utils" in sys.modules else 0


def graph_counter() -> Any:
    return dynamo("utils").counters["stats"]


def graph_cache_hits() -> int:
    """Counts the hits in Inductor's graph cache, which include those in AOTAutograd's."""
    return int(dynamo("utils").counters["inductor"]["fxgraph_cache_hit"])


def graph_breaks() -> list[Any]:
    """Returns Dynamo's list of graph breaks. Each has a `reason` and a `user_stack`."""
    return list(dynamo("utils").graph_break_reasons)


def failed_guards() -> list[tuple[CodeType, list[Any]]]:
    """Returns each function's code and Dynamo's own list of its failed guards, which goes on growing."""
    return list(dynamo("utils").guard_failures.items())


def before_reset(action: Callable[[], None]) -> None:
    """Calls `action` before `torch._dynamo.reset()` empties the lists of breaks and failed guards."""

    def reset(original: Any) -> None:
        action()
        original()

    intercept(dynamo(), "reset", reset)


def on_fallback(action: Callable[[str], None]) -> None:
    """Calls `action` with the reason when Dynamo gives up on a function, which it only logs.

    It listens at the logger's methods. A filter would hear nothing once the program has turned the log down.
    """

    def note(original: Any, message: object, *args: Any, **options: Any) -> None:
        if "hit config." in str(message):
            action("Dynamo hit its recompile limit")
        elif "WON'T CONVERT" in str(message):
            error = first_error(sys.exc_info()[1] or RuntimeError("unknown"))
            gist = str(error).strip().partition("\n")[0]
            action(f"Dynamo suppressed an error ({type(error).__name__}: {gist})")
        original(message, *args, **{"stacklevel": 3, **options})

    for level in ("warning", "error"):
        intercept(logging.getLogger("torch._dynamo.convert_frame"), level, note)


def on_recompile(action: Callable[[CodeType, str], object]) -> bool:
    """Calls `action` at each recompile, with the code and a failed guard. Says if this release allows that.

    The failed guards are no count, since Dynamo lists one for each variant that it has. Only 2.1, which lacks
    the hook, lists one for each recompile.
    """
    frames = dynamo("convert_frame")
    names = [name for name in vars(frames) if name.startswith("get_and_maybe_log_recompilation_reason")]

    def explain(original: Any, variants: Any, frame: Any, *args: Any, **kwargs: Any) -> Any:
        failures: list[str] = []
        try:
            failures = original(variants, frame, *args, **kwargs)
        finally:
            if not kwargs.get("skip_logging"):
                action(frame.f_code, next(iter(failures), ""))
        return failures

    if names:
        intercept(frames, names[0], explain)
    return bool(names)

"""Runs `shrink`'s passes in their order, until none makes the best draft smaller."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from torchcase.explore.shrink.bundle import bundled
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.parts import parts
from torchcase.explore.shrink.passes import (
    coverage,
    definitions,
    expressions,
    names,
    plain,
    sizes,
    statements,
)
from torchcase.explore.shrink.passes.values import Values
from torchcase.explore.shrink.search import Search
from torchcase.explore.shrink.trees import Edit
from torchcase_reports.formats.results import EAGER

_Pass = Callable[[Draft], Iterable[Edit]]
# Without one of these, it would be another program or run somewhere else.
_KEPT_KEYS = ("issue", "script", "params", "ranks", "devices", "grad")
# Beyond this, a graph is much quicker to reduce, though its names say less.
_MAX_COPIED_LINES = 150
_MOVES: tuple[_Pass, ...] = (
    definitions.idle_parameters,
    definitions.classes_as_functions,
    definitions.function_as_model,
    definitions.inlined_calls,
    definitions.globals_as_arguments,
)


class Reduction:
    def __init__(self, search: Search, as_declared: Callable[[Draft], Draft]) -> None:
        self._search = search
        self._as_declared = as_declared

    def run(self) -> None:
        search = self._search
        search.take_first(plain.without_build(search.best))
        self._leave_library()
        # Half the compiler's work, in every later run.
        if "grad" not in search.best.keys and not search.best.is_script:
            search.take_first([search.best.with_keys(grad=False)])
        self._sweep(
            plain.annotations_and_docstrings,
            plain.leftovers,
            statements.single_calls,
            sizes.generated_tensors,
        )
        self._until_stuck(self._round)
        self._until_stuck(lambda: search.take_first_smaller(_with_fewer_keys(search.best)))
        self._sweep(sizes.rounded_tensors, names.plain_names)
        if "grad" in search.best.keys:
            search.take_first([search.best.with_keys(grad=None)])

    def _round(self) -> None:
        search = self._search
        self._sweep(statements.single_calls)
        self._until_stuck(lambda: self._sweep(statements.early_returns))
        values = Values(search.best)
        search.sweep(values.edits(search.transcript(values.instrumented(), EAGER).seen), prunes=True)
        search.sweep(statements.deletions(search.best), prunes=False)
        self._sweep(plain.leftovers, statements.unwrappings)
        self._until_stuck(lambda: self._sweep(*_MOVES))
        self._sweep(expressions.operands, expressions.items, sizes.generated_tensors)
        self._until_stuck(lambda: self._first(sizes.shapes) or self._first(sizes.single_tensors))
        self._until_stuck(lambda: self._sweep(definitions.inlined_variables, *_MOVES))
        if search.best.is_script:
            self._enter_part(EAGER)

    def _leave_library(self) -> None:
        search = self._search
        if not search.best.packages:
            return
        if search.take_first(bundled(search.best, search.transcript(search.best, EAGER).modules)):
            ran = coverage.Coverage(search.best)
            search.sweep(ran.edits(search.transcript(ran.instrumented(), EAGER).seen), prunes=True)
            self._sweep(plain.leftovers, coverage.checks)
        if search.best.packages or search.best.code.count("\n") > _MAX_COPIED_LINES:
            self._enter_part("compile.eager")

    def _enter_part(self, transcribed_in: str) -> None:
        search = self._search
        if "ranks" not in search.best.keys:
            invoked = search.transcript(search.best, transcribed_in).invoked
            declared = self._as_declared(search.best)
            every = (parts(one, invoked) for one in (declared.with_keys(preload=None), declared))
            search.take_first_smaller(itertools.chain.from_iterable(every))

    def _sweep(self, *passes: _Pass) -> None:
        for one in passes:
            self._search.sweep(one(self._search.best), prunes=True)

    def _first(self, one: _Pass) -> bool:
        """Takes the first of a pass's edits that works, for edits that do not add up."""
        best = self._search.best
        return self._search.take_first_smaller(best.edited(edit, prunes=False) for edit in one(best))

    def _until_stuck(self, step: Callable[[], object]) -> None:
        before = None
        while before is not self._search.best:
            before = self._search.best
            step()


def _with_fewer_keys(draft: Draft) -> Iterator[Draft]:
    optional = [key for key in draft.keys if key not in _KEPT_KEYS]
    yield draft.with_keys(**dict.fromkeys(optional))
    for key in optional:
        yield draft.with_keys(**{key: None})
    for key in optional:
        if isinstance(table := draft.keys[key], dict) and len(table) > 1:
            yield from (
                draft.with_keys(**{key: {k: v for k, v in table.items() if k != one}}) for one in table
            )

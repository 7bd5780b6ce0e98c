"""Chooses the variants to try. The choice follows from the seed alone, and favours what was tried least."""

import itertools
import random
from collections import Counter, deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from torchcase.explore.find.program import Change, Kind, Operand, ProgramVariant, Start
from torchcase.explore.find.variations import changes_for, contexts, later_calls
from torchcase.modes import mode_named

_MEMBERS = 24
# A batch ends once its tensors have this many elements, or its source this many for each call.
_ELEMENTS = 200_000
_SPELLED_ELEMENTS = 10_000
# Where each takes a graph of its own, or is a whole model.
_SLOW_MEMBERS = 10
# Where bugs have been, and where eager seldom refuses.
_WEIGHTS = {Kind.DTYPE: 3, Kind.SIZE: 2, Kind.LAYOUT: 2, Kind.NUMBER: 2, Kind.SHARING: 1.5, Kind.IN_PLACE: 4}


@dataclass(frozen=True)
class Setting:
    """What all members of a batch share."""

    changes: tuple[Change, ...] = ()
    # The kind of change that comes between two calls, if any.
    between_calls: Kind | None = None


_PLAIN, _GRADIENTS = Setting(), Setting((contexts.GRADIENTS,))
_SETTINGS = (
    *(_PLAIN, Setting((), Kind.GUARDED), _PLAIN, _GRADIENTS, Setting((), Kind.DYNAMIC), _PLAIN),
    *(Setting((contexts.AUTOCAST,)), _PLAIN, _GRADIENTS, Setting((contexts.INFERENCE,)), _PLAIN),
    *(Setting((contexts.GRADIENTS,), Kind.DYNAMIC), _PLAIN, _GRADIENTS, Setting((contexts.NO_GRAD,))),
    *(_PLAIN, Setting((contexts.GRADIENTS, contexts.AUTOCAST)), _PLAIN, _GRADIENTS),
)
# An exported program promises nothing for other sizes, strides or contexts than it was traced with.
_TRACED_SETTINGS = (_PLAIN, _PLAIN, _GRADIENTS)


@dataclass(frozen=True)
class Batch:
    mode: str
    variants: tuple[ProgramVariant, ...]
    # Its variants ask about Dynamo's and AOTAutograd's guards, and one that recompiles would hide the others.
    tests_guards: bool = False

    @property
    def subject(self) -> str:
        return self.variants[0].start.subject(self.mode)


def batches(groups: Iterator[Sequence[Start]], seed: int, given_up: Container[str]) -> Iterator[Batch | None]:
    """Yields batches without end, for each group of starting points and each of its modes in turn.

    It takes one more group before each batch, since finding them all may take long, and yields None while it
    has none. It passes over each `subject` that has been `given_up`.
    """
    series: deque[Iterator[Batch]] = deque()
    while (group := next(groups, None)) is not None or series:
        if group:
            series.extendleft(_Series(group, mode, seed).batches() for mode in reversed(group[0].modes))
        batch = next(series[0]) if series else None
        if batch and batch.subject in given_up:
            series.popleft()
        else:
            series.rotate(-1)
            yield batch


class _Series:
    """The batches of one group of starting points in one mode."""

    def __init__(self, starts: Sequence[Start], mode: str, seed: int) -> None:
        self._mode = mode
        self._chooser = random.Random(f"{seed} {starts[0].name} {mode}")
        self._is_slow = not starts[0].is_torchs and (starts[0].sample.is_module or starts[0].is_long)
        self._by_name: dict[str, list[Start]] = {}
        for start in starts:
            self._by_name.setdefault(start.name, []).append(start)
        # How often each thing was planned: a name, or a name with a kind or a label of change.
        self._tried: Counter[tuple[object, ...]] = Counter()

    def batches(self) -> Iterator[Batch]:
        names = self._names()
        for setting in itertools.cycle(_TRACED_SETTINGS if mode_named(self._mode).traces else _SETTINGS):
            tests_guards = setting.between_calls is Kind.GUARDED
            variants, operands = [], list[Operand]()
            for name in itertools.islice(names, _SLOW_MEMBERS if tests_guards or self._is_slow else _MEMBERS):
                variants.append(self._variant(self._chooser.choice(self._by_name[name]), setting))
                operands += variants[-1].program().inputs.operands
                spelled = sum(len(one.elements) for one in operands)
                if sum(one.size for one in operands) > _ELEMENTS or spelled > _SPELLED_ELEMENTS:
                    break
            yield Batch(self._mode, tuple(variants), tests_guards)

    def _names(self) -> Iterator[str]:
        """Yields each name in turn, and more often one whose calls have many settings to get wrong."""
        names = []
        for name, starts in self._by_name.items():
            numbers = max(sum(one.shape is None for one in start.sample.operands) for start in starts)
            names += [name] * (1 + min(numbers, 6) // 2)
        while True:
            yield from self._chooser.sample(names, len(names))

    def _variant(self, start: Start, setting: Setting) -> ProgramVariant:
        offered = [*changes_for(start), *(contexts.TRAINING if start.sample.is_module else ())]
        between = (
            list(later_calls.changes(start, offered, setting.between_calls)) if setting.between_calls else []
        )
        scope = start.name, setting
        self._tried[scope] += 1
        # A user's program is first tried with other values alone, and then with one change at a time.
        is_gradual = not start.is_torchs
        wants_none = is_gradual and self._tried[scope] == 1 and not between
        chosen = [] if wants_none else self._least_tried(between or offered, scope)
        if chosen and not (is_gradual and self._tried[*scope, chosen[0].label] == 1):
            for _ in range(self._chooser.choice((0, 1, 1, 2))):
                kinds = {one.kind for one in chosen}
                chosen += self._least_tried([one for one in offered if one.kind not in kinds], (start.name,))
        in_order = (*offered, *setting.changes, *between)
        changes = tuple(one for one in in_order if any(one is each for each in (*chosen, *setting.changes)))
        return ProgramVariant(start, changes, self._chooser.getrandbits(32))

    def _least_tried(self, changes: Sequence[Change], scope: tuple[object, ...]) -> list[Change]:
        """Picks a kind by its weight, and of that kind the change that was tried least, if there is any."""
        if not changes:
            return []
        kinds = Counter(kind for kind, _ in dict.fromkeys((one.kind, one.label) for one in changes))
        weights = [_WEIGHTS.get(kind, 1) * min(count, 8) for kind, count in kinds.items()]
        (kind,) = self._chooser.choices(list(kinds), weights)
        alike = [one for one in changes if one.kind == kind]
        self._chooser.shuffle(alike)
        change = min(alike, key=lambda one: self._tried[*scope, one.label])
        self._tried[*scope, change.label] += 1
        return [change]

"""Keeps track of what a cell is doing, for `--durations` and for the lines that a slow cell prints."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import Enum, StrEnum, auto

# A cell says nothing for this long. Then it says each new activity, and repeats one that goes on.
_QUIET_SECONDS = 10
_REPEAT_SECONDS = 30
_LEAST_SECONDS_APART = 2


class Activity(StrEnum):
    STARTING = "starting torch"
    BUILDING = "building the program"
    EAGER = "running eager"
    COMPILING = "compiling and running"
    ROUNDING = "proving rounding"
    RERUNNING = "running it again for evidence"
    COMPARING = "comparing"


class Phase(Enum):
    """How far one process has come."""

    STARTING = auto()
    LOADING = auto()
    RUNNING = auto()
    ENDED = auto()


class ActivityClock:
    """Splits one cell's time among its activities. Whenever no process is at work, the host is comparing."""

    def __init__(self, announce: Callable[[Activity, float], None] = lambda *_: None) -> None:
        self._seconds: defaultdict[Activity, float] = defaultdict(float)
        self._announce = announce
        self._purpose = Activity.STARTING
        self._present = Activity.COMPARING
        self._started = self._since = time.monotonic()
        self._announced: tuple[Activity | None, float] = None, 0.0

    @contextlib.contextmanager
    def running(self, purpose: Activity) -> Iterator[None]:
        """Says what the processes in this block are for."""
        self._purpose = purpose
        try:
            yield
        finally:
            self._purpose = Activity.STARTING

    def saw(self, phase: Phase) -> None:
        # All of a further run counts towards its purpose, loading too.
        is_first_run = self._purpose in (Activity.EAGER, Activity.COMPILING)
        if phase is Phase.ENDED:
            self._switch(Activity.COMPARING)
        elif is_first_run and phase is not Phase.RUNNING:
            self._switch(Activity.BUILDING if phase is Phase.LOADING else Activity.STARTING)
        else:
            self._switch(self._purpose)

    def seconds(self) -> dict[str, float]:
        self._count()
        return {activity.value: round(spent, 3) for activity, spent in self._seconds.items()}

    def _count(self) -> None:
        now = time.monotonic()
        self._seconds[self._present] += now - self._since
        self._since = now

    def _switch(self, activity: Activity) -> None:
        self._count()
        self._present = activity
        elapsed, (said, said_at) = self._since - self._started, self._announced
        pause = _REPEAT_SECONDS if activity is said else _LEAST_SECONDS_APART
        # Most comparing is over in a moment.
        if elapsed >= max(_QUIET_SECONDS, said_at + pause) and activity is not Activity.COMPARING:
            self._announced = activity, elapsed
            self._announce(activity, elapsed)

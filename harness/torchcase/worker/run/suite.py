"""The driver of a project's own tests. pytest collects them once, and each cell runs one in a fork."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from ..errors import CaseError
from ..protocol.jobs import ProjectPaths, TestSuite

if TYPE_CHECKING:
    from .suite_session import SuiteSession

# Set in a process that has collected, and so in its forks.
session: SuiteSession | None = None


def collect(
    project: ProjectPaths, suite: TestSuite, only_test: str, then: Callable[[], NoReturn]
) -> NoReturn:
    """Goes on with `then` inside pytest's session, which never ends. Raises CaseError."""
    if importlib.util.find_spec("pytest") is None:
        raise CaseError("this interpreter has no pytest. Install it there, with whatever the tests need.")
    from .suite_session import SuiteSession

    def go_on(collected: SuiteSession) -> NoReturn:
        global session
        session = collected
        then()

    SuiteSession(suite, go_on).start(project.root, only_test)

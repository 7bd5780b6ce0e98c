"""Holds the pytest session of a project's own tests.

They are collected once, and each cell runs one in a fork.

It is apart from `suite_session.py` so that no other job imports pytest.
"""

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
    """Collects the tests, and calls `then` inside pytest's session, which never ends. Raises CaseError."""
    if importlib.util.find_spec("pytest") is None:
        raise CaseError("this interpreter has no pytest. Install it there, with whatever the tests need.")
    from .suite_session import SuiteSession

    def go_on(collected: SuiteSession) -> NoReturn:
        global session
        session = collected
        then()

    SuiteSession(suite, go_on).start(project.root, only_test)

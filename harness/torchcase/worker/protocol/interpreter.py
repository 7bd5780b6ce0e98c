"""The answers to the jobs that run no program: an interpreter's packages, and a suite's tests."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class InterpreterInfo:
    """The answer to an `InfoJob`: what an interpreter has installed, and its devices."""

    torch: str = ""
    python: str = ""
    platform: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    # What each of those packages may be imported as, unless every process has imported that already.
    modules: dict[str, tuple[str, ...]] = field(default_factory=dict)
    device_count: int = 0
    # Why the interpreter cannot be used, and why the device cannot.
    error: str = ""
    unsupported: str = ""


@dataclass(frozen=True)
class ListedTest:
    """One of a project's own tests, as its pytest collected it."""

    node_id: str
    markers: tuple[str, ...] = ()
    # For a file that could not be collected, or that skipped itself.
    error: str = ""
    skipped: str = ""


@dataclass(frozen=True)
class CollectedTests:
    """The answer to a `ListingJob`: the tests that a project's pytest collects."""

    tests: tuple[ListedTest, ...] = ()
    # How many the project's conftest.py or options took out.
    left_out: int = 0

"""The records of what a case declares in its header, and of the case itself."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import astuple
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchcase.case.params import Combination, combinations
from torchcase.worker.protocol.jobs import MAX_RANKS, TestSuite
from torchcase_reports.formats.fingerprint import Limits, fingerprint_of, is_worse
from torchcase_reports.formats.params import spelled_value
from torchcase_reports.formats.results import EAGER, Finding
from torchcase_reports.settings.tables import Table, Text

Count = Annotated[int, Meta(ge=0)]
Margin = Annotated[float, Meta(ge=0)]

DEFAULT_MODES = ("eager", "compile.inductor", "export.nonstrict")
SCRIPT_MODES = ("eager", "as_written")
DEFAULT_DEVICES = ("cpu", "cuda")
DEFAULT_TIMEOUT = 300.0
_IN_A_WORD = re.compile(r"\w[A-Za-z_]")


@dataclass(frozen=True)
class Target:
    """The facts about a cell that a selector can ask for."""

    mode: str
    device: str
    torch: str
    # Canonical name to version, for installed packages.
    packages: Mapping[str, str]
    combination: Combination = field(default_factory=Combination)


class Selector(Table, frozen=True, kw_only=True):
    """The keys that say which cells a `skip`, `ignore` or `known` entry applies to."""

    mode: Text | None = None
    device: Text | None = None
    torch: Text | None = None
    package: Text | None = None
    params: dict[str, Any] | None = None

    def __hash__(self) -> int:
        return hash(tuple(spelled_value(one) if isinstance(one, dict) else one for one in astuple(self)))

    def applies_to(self, target: Target) -> bool:
        return (
            (self.mode is None or fnmatchcase(target.mode, self.mode))
            and (self.device in (None, target.device, device_type(target.device)))
            and (self.torch is None or release(target.torch) in SpecifierSet(self.torch))
            and (self.package is None or is_satisfied(self.package, target.packages))
            and target.combination.is_among(self.params)
        )


class Skip(Selector, frozen=True, kw_only=True):
    reason: Text


class Ignore(Selector, frozen=True, kw_only=True):
    check: str
    reason: Text
    place: Text | None = None


class Known(Selector, frozen=True, kw_only=True):
    """An entry that accepts a known bug: a pattern for its fingerprint, and limits on how bad it may be."""

    check: str
    match: Text
    says: tuple[Text, ...] | None = None
    raised_in: Text | None = None
    also_in: tuple[str, ...] | None = None
    max_elements: Count | None = None
    max_nonfinite: Count | None = None
    max_error: Margin | None = None
    max_gradient_error: Margin | None = None

    @property
    def limits(self) -> Limits:
        return Limits(
            self.also_in, self.max_elements, self.max_nonfinite, self.max_error, self.max_gradient_error
        )

    def describes(self, finding: Finding) -> bool:
        """Says whether the finding is this failure, however bad."""
        found = fingerprint_of(finding)
        is_there = self.raised_in is None or any(
            self.raised_in in one for one in (found.origin, found.users_origin)
        )
        has_words = all(words in found.text for words in (self.match, *(self.says or ())))
        # An error about `aten.sin` is not one about `aten.sinh`.
        rest = found.text.removeprefix(self.match)
        is_cut = self.check == "raises" and rest != found.text and _IN_A_WORD.match(self.match[-1] + rest)
        return self.check == found.check and has_words and is_there and not is_cut

    def matches(self, finding: Finding) -> bool:
        """Says whether the finding is this failure, and within the entry's limits."""
        found = fingerprint_of(finding)
        # An exception has a size only where there are several calls.
        needs_size = self.check != "raises" and (self.max_elements, self.max_error) != (None, None)
        if needs_size and found.magnitude is None:
            return False
        return self.describes(finding) and not is_worse(found, self.limits)


class Tolerance(Table, frozen=True, kw_only=True):
    rtol: Margin | None = None
    atol: Margin | None = None


class Expect(Table, frozen=True, kw_only=True):
    output: Any = UNSET
    outputs: list[Any] | UnsetType = UNSET
    stdout: Text | None = None
    raises: Text | None = None
    observe: dict[str, Any] = {}


class Header(Table, frozen=True, kw_only=True):
    """`[tool.torchcase]` in a case, over the project's defaults."""

    issue: str | tuple[str, ...] = ()
    script: bool = False
    params: dict[str, list[Any]] = {}
    ranks: Annotated[int, Meta(ge=1, le=MAX_RANKS)] | None = None
    preload: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    modes: tuple[str, ...] = DEFAULT_MODES
    devices: Annotated[tuple[str, ...], Meta(min_length=1)] = DEFAULT_DEVICES
    compile: dict[str, Any] = {}
    grad: bool = True
    config: dict[str, Any] = {}
    env: dict[str, str | int] = {}
    min_graphs: Count | None = None
    max_graphs: Count | None = None
    max_graph_breaks: Count | None = None
    max_recompiles: Count | None = None
    tolerance: Tolerance = Tolerance()
    timeout: Annotated[float, Meta(gt=0)] = DEFAULT_TIMEOUT
    memory: str | None = None
    expect: Expect = Expect()
    skip: tuple[Skip, ...] = ()
    ignore: tuple[Ignore, ...] = ()
    known: tuple[Known, ...] = ()


@dataclass(frozen=True)
class CaseImports:
    """The packages that a file imports: before any other statement, and only after one."""

    first: tuple[str, ...] = ()
    late: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Case:
    path: Path
    # POSIX path from the project's root: the first half of each cell's id.
    name: str
    title: str
    header: Header
    dependencies: tuple[str, ...]
    # Whether the file itself lists `devices`, which `--device` then cannot extend.
    lists_devices: bool
    # The header's lines by number, for errors that only the worker can find.
    header_lines: Mapping[int, str]
    # Whether even its eager run imports the compiler, which takes a second or two.
    imports_compiler: bool = False
    # Set for one of the project's own tests, whose `name` is its node id.
    suite: TestSuite | None = None
    imports: CaseImports = field(default_factory=CaseImports)
    # Its own Triton kernels run in the interpreter, in eager too, since one of its modes emulates a GPU.
    interprets_triton: bool = False
    # Set by `programs`.
    combination: Combination = field(default_factory=Combination)

    def programs(self) -> list["Case"]:
        """Itself, once for each combination of its `params`."""
        return [replace(self, combination=one) for one in combinations(self.header.params)]

    @property
    def is_eager_script(self) -> bool:
        """Says whether it is a script about eager alone, whose own asserts and exceptions decide."""
        return self.header.script and not self.suite and set(self.header.modes) == {EAGER}

    @property
    def issues(self) -> tuple[str, ...]:
        issue = self.header.issue
        return (issue,) if isinstance(issue, str) else issue

    @property
    def package_names(self) -> set[str]:
        """Every package whose version matters to this case."""
        selectors = (*self.header.skip, *self.header.ignore, *self.header.known)
        requirements = (*self.dependencies, *(entry.package for entry in selectors if entry.package))
        names = {canonicalize_name(Requirement(text).name) for text in requirements}
        return names | {"triton"} if self.interprets_triton else set(names)


def device_type(device: str) -> str:
    return device.partition(":")[0]


def release(torch_version: str) -> Version:
    """The release number alone, so that `2.8.0a0+git1234` and `2.8.0.dev20250101` count as 2.8.0."""
    return Version(Version(torch_version.partition("+")[0]).base_version)


def is_satisfied(requirement: str, packages: Mapping[str, str]) -> bool:
    wanted = Requirement(requirement)
    installed = packages.get(canonicalize_name(wanted.name))
    if installed is None:
        return False
    try:
        return release(installed) in wanted.specifier or wanted.specifier.contains(installed, True)
    except InvalidVersion:
        return not wanted.specifier

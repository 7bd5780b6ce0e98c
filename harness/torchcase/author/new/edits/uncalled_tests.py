"""Makes a reporter's script call the tests that it only defines.

They are called directly and not through a test runner, so that a failure ends the script with its line.
"""

import ast
import re
from collections.abc import Iterator, Sequence

from torchcase.author.new.code.listing import (
    CodeListing,
    Note,
    TextEdit,
    commenting_out,
    inserting,
    lines_of,
    replacing,
)
from torchcase.author.new.edits.invocations import UnknownFixture, calls_of, required_parameters
from torchcase.syntax.scopes import Definition

_RUNNERS = re.compile(r"unittest\.main|(.*\.)?run_tests")
_EXITS = ("exit", "quit", "sys.exit", "os._exit", "SystemExit")
# With one of these, a failing test would count as a success, or not run at all.
_SKIP_MARKS = re.compile(
    r"(.*\.)?(skip|expectedFailure\w*|xfail\w*|requires_?(cuda|gpu|triton)\w*|only(CUDA|On)\w*)", re.I
)
_ENTRY_POINT = re.compile(r"main|repro\w*|run\w*|demo|bug\w*")


def call_tests(listing: CodeListing, device_name: str) -> tuple[CodeListing, list[Note]]:
    names = listing.names
    edits, notes = [], []
    for decorator in _skip_marks(listing):
        edits += commenting_out(listing, decorator)
        notes.append(listing.note(decorator, "this mark could hide the failure, so it is a comment now"))
    runners = []
    for call in names.every(ast.Call):
        if _hides_the_result(call, listing):
            edits.append(replacing(call, "None"))
            notes.append(listing.note(call, "direct calls of the tests replace this runner"))
        elif _RUNNERS.fullmatch(names.callee(call)) and names.callee(call) not in names.defined:
            runners.append(call)
    calls: list[str] = []
    for definition in _uncalled(listing, has_runner=bool(runners)):
        try:
            calls += calls_of(definition, listing, device_name)
            text = f"nothing ran `{definition.name}`, so the case does"
        except UnknownFixture as fixture:
            text = (
                f"cannot tell what to pass for `{fixture}`. Call `{definition.name}` at the end of the case"
            )
        notes.append(listing.note(definition, text))
    if not runners and names.calls(".*_type_tests"):
        # The classes that this makes have other names.
        calls.append("unittest.main()")
    if calls:
        edits.append(_before_the_end(listing, calls))
    return listing.edited(edits), notes


def _skip_marks(listing: CodeListing) -> Iterator[ast.expr]:
    """Find the decorators that would skip a test or expect it to fail."""
    names = listing.names
    definitions: list[Definition] = [*names.every(ast.FunctionDef), *names.every(ast.ClassDef)]
    for decorator in (one for definition in definitions for one in definition.decorator_list):
        path = names.callee(decorator)
        is_unknown_skip = path in names.missing and path.startswith("skip")
        is_mark = (_SKIP_MARKS.fullmatch(path) or is_unknown_skip) and "._dynamo.skip" not in path
        if is_mark and listing.lines[decorator.lineno - 1].lstrip().startswith("@"):
            yield decorator


def _hides_the_result(call: ast.Call, listing: CodeListing) -> bool:
    """Says whether it is a test runner that lets the script succeed although a test failed."""
    path = listing.names.path(call.func)
    return path == "pytest.main" or (path == "unittest.main" and any(k.arg == "exit" for k in call.keywords))


def _uncalled(listing: CodeListing, has_runner: bool) -> Iterator[ast.FunctionDef | ast.ClassDef]:
    names = listing.names
    definitions = {s.name: s for s in listing.tree.body if isinstance(s, ast.FunctionDef | ast.ClassDef)}
    instantiated = {
        names.path(call.args[0]) for call in names.calls(".*instantiate_parametrized_tests") if call.args
    }
    for name, definition in definitions.items():
        if name in names.reads and name not in instantiated:
            continue
        if isinstance(definition, ast.ClassDef):
            has_tests = any(getattr(member, "name", "").startswith("test") for member in definition.body)
            is_suite = "test" in " ".join((name, *map(names.path, definition.bases))).lower()
            is_found_by_runner = has_runner and definition.bases
            if has_tests and is_suite and not is_found_by_runner:
                yield definition
        elif name.startswith("test") or _is_entry_point(definition, listing):
            yield definition


def _is_entry_point(function: ast.FunctionDef, listing: CodeListing) -> bool:
    is_fixture = any("fixture" in listing.source(decorator) for decorator in function.decorator_list)
    is_named_so = _ENTRY_POINT.fullmatch(function.name) and not function.decorator_list
    matters = function.name in listing.names.compiling or is_named_so
    return bool(matters) and not is_fixture and set(required_parameters(function)) <= {"device"}


def _before_the_end(listing: CodeListing, calls: Sequence[str]) -> TextEdit:
    last, text = listing.tree.body[-1], "\n".join(calls)
    paths = (listing.names.path(node.func) for node in ast.walk(last) if isinstance(node, ast.Call))
    exits = any(path in _EXITS or _RUNNERS.fullmatch(path) for path in paths)
    ends_the_script = exits and not isinstance(last, ast.FunctionDef | ast.ClassDef)
    if ends_the_script and listing.has_own_lines(last):
        return inserting((lines_of(last)[0], 0), f"{text}\n\n")
    return inserting(listing.end, f"\n\n\n{text}")

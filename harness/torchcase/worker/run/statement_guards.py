"""Lets a script go on when one of its statements raises, as an assert about the compiler does in eager.

The host names the statements, and each is recompiled inside a `with` block that suppresses its exception.
"""

from __future__ import annotations

import ast
import builtins
import functools
import gc
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from traceback import walk_tb
from typing import Any

from ..import_hook import when_imported
from ..protocol.variant import Statement
from ..record import failure

_NAME = "_torchcase_going_past"
# A loop that only its assert would end must end too.
_MAX_EXCEPTIONS = 100_000


class ScriptStopped(BaseException):
    """The worker raises this to end a script. It passes any `except Exception` on the way."""


def statement_that_raised(error: BaseException, own_file: str) -> Statement | None:
    """Returns the innermost statement of the project's own code, short of any call through a site."""
    found = None
    for frame, line in walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if found and str(frame.f_globals.get("__package__")).startswith(__package__):
            break
        if file == own_file or (failure.is_users(file) and "site-packages" not in file):
            found = Statement(str(frame.f_globals.get("__name__")), file, line)
    return found


def guarded(file: str, statements: Sequence[Statement]) -> types.CodeType:
    """Compiles the file, with each of these statements in a block that suppresses its exception."""
    tree = ast.parse(Path(file).read_bytes(), file)
    _AddGuards({one.line for one in statements if one.file == file}).visit(tree)
    return compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)


def install(statements: Sequence[Statement], namespace: dict[str, Any]) -> None:
    """Guards the statements in functions that exist already, or once their module is imported.

    `namespace` is that of the script or the test, whose module need not be among those that Python lists.
    """
    if statements:
        setattr(builtins, _NAME, _SuppressErrors())
    for module, file in dict.fromkeys((one.module, one.file) for one in statements):
        if file == namespace.get("__file__"):
            _change_functions(file, statements, namespace)
        else:
            when_imported(module, functools.partial(_change_module, file, statements))


class _SuppressErrors:
    """The context around a guarded statement. It lets only `ScriptStopped` through, up to a limit."""

    def __init__(self) -> None:
        self._count = 0

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        self._count += error is not None
        return not isinstance(error, ScriptStopped) and self._count <= _MAX_EXCEPTIONS


class _AddGuards(ast.NodeTransformer):
    """Puts the innermost statement on each of some lines into a `with` block."""

    def __init__(self, lines: set[int]) -> None:
        self._lines = lines
        self._taken: set[tuple[int, int]] = set()

    def visit(self, node: ast.AST) -> ast.AST:
        before = set(self._taken)
        self.generic_visit(node)
        if not isinstance(node, ast.stmt):
            return node
        # A line belongs to the innermost statements on it.
        spanned = self._lines.intersection(range(node.lineno, (node.end_lineno or node.lineno) + 1))
        own = spanned - {line for line, _ in self._taken - before}
        self._taken.update((line, id(node)) for line in own)
        item = ast.withitem(ast.Name(_NAME, ast.Load()))
        return ast.copy_location(ast.With([item], [node]), node) if own else node


def _change_module(file: str, statements: Sequence[Statement], module: types.ModuleType) -> None:
    _change_functions(file, statements, vars(module))


def _change_functions(file: str, statements: Sequence[Statement], scope: dict[str, Any]) -> None:
    changed = {_identity(code): code for code in _changed_code(guarded(file, statements))}
    # Only the collector knows of a function that a decorator or a fixture keeps. A server has frozen it.
    gc.unfreeze()
    for item in gc.get_referrers(scope):
        if type(item) is types.FunctionType and item.__code__.co_filename == file:
            item.__code__ = changed.get(_identity(item.__code__), item.__code__)
    gc.freeze()


def _changed_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yields the code of the functions that were guarded, and of those that define them."""
    inner = [
        one for part in code.co_consts if isinstance(part, types.CodeType) for one in _changed_code(part)
    ]
    yield from inner
    if inner or _NAME in code.co_names:
        yield code


def _identity(code: types.CodeType) -> object:
    return code.co_name, code.co_firstlineno, code.co_freevars

"""Wraps test methods that a reporter copied out of a test suite, without their class, in a `TestCase`."""

import ast
import unittest
from itertools import groupby

from torchcase.author.new.code.imports import CELL_DEVICE
from torchcase.author.new.code.listing import CodeListing, TextEdit, indenting, inserting, lines_of
from torchcase.author.new.code.names import Names
from torchcase.syntax.scopes import parameters

_FIXTURE_METHODS = ("setUp", "tearDown")
# The members that torch's own test classes add to their base.
_SUITE_MEMBERS = {
    "device": f"device = {CELL_DEVICE}",
    "device_type": f"device_type = {CELL_DEVICE}",
    "common": "def common(self, program, inputs, kwargs=None, **checks):\n"
    "        torch.compile(program)(*inputs, **kwargs or {})",
}


def give_methods_a_class(listing: CodeListing) -> CodeListing:
    names = listing.names
    used = names.attributes_of("self")
    edits: list[TextEdit] = []
    runs = groupby(listing.tree.body, lambda statement: _is_method(statement, used, names))
    for number, methods in enumerate([[*run] for are_methods, run in runs if are_methods], 1):
        name = names.unused("ReportedTest" if number == 1 else f"ReportedTest{number}")
        edits.append(inserting((lines_of(methods[0])[0], 0), _class_opening(name, methods, names)))
        for method in methods:
            edits += [edit for edit in indenting(method) if listing.lines[edit.start[0] - 1]]
    if "self" in names.missing and not edits:
        # The body of a test, without its first line.
        first = next(s for s in listing.tree.body if lines_of(s)[-1] >= names.missing["self"].lineno)
        name = names.unused("ReportedTest")
        opening = _class_opening(name, listing.tree.body, names)
        edits.append(inserting((lines_of(first)[0], 0), f"{opening}    pass\n\nself = {name}()\n"))
    return listing.edited(edits)


def _is_method(statement: ast.stmt, used: set[str], names: Names) -> bool:
    if not isinstance(statement, ast.FunctionDef) or parameters(statement)[:1] != ["self"]:
        return False
    is_of_a_test = statement.name.startswith("test") or statement.name in (*_FIXTURE_METHODS, *used)
    return is_of_a_test and statement.name not in names.reads


def _class_opening(name: str, body: list[ast.stmt], names: Names) -> str:
    nodes = [node for statement in body for node in ast.walk(statement)]
    used = {n.attr for n in nodes if isinstance(n, ast.Attribute) and names.path(n.value) == "self"}
    used -= {statement.name for statement in body if isinstance(statement, ast.FunctionDef)}
    asserts = {attribute for attribute in used if attribute.startswith("assert")}
    # Only torch's own `TestCase` can compare tensors with these two.
    is_plain = asserts <= {*dir(unittest.TestCase)} - {"assertEqual", "assertNotEqual"}
    base = "unittest.TestCase" if is_plain else "torch.testing._internal.common_utils.TestCase"
    members = (f"    {text}\n\n" for member, text in _SUITE_MEMBERS.items() if member in used)
    return f"class {name}({base}):\n{''.join(members)}"

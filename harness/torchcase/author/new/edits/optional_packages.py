"""Lets a reporter's script run without `tabulate` and `expecttest`.

torch uses both without installing them, and no bug depends on them.
"""

import ast
import re

from torchcase.author.new.code.listing import CodeListing, inserting, replacing
from torchcase.author.new.code.names import Names

_TEST_SUITE = re.compile(r"torch\.testing\._internal|torch\._(dynamo|inductor)\b.*\btest_case")
_EXPECTTEST = """\
import importlib.util, sys, types, unittest

if not importlib.util.find_spec("expecttest"):  # torch's test helpers import it, but need little of it.
    sys.modules["expecttest"] = types.ModuleType("expecttest")
    vars(sys.modules["expecttest"]).update(TestCase=unittest.TestCase, ACCEPT=False)

"""


def avoid_optional_packages(listing: CodeListing) -> CodeListing:
    names = listing.names
    edits = [
        # `print_tabular` needs tabulate.
        replacing(call, f"print({listing.source(call.func.value)})")
        for call in names.every(ast.Call)
        if isinstance(call.func, ast.Attribute) and call.func.attr == "print_tabular"
    ]
    imports_test_suite = any(_TEST_SUITE.search(listing.source(node)) for node in names.imports)
    if imports_test_suite and not needs_expecttest(names):
        edits.append(inserting((1, 0), _EXPECTTEST))
    return listing.edited(edits)


def needs_expecttest(names: Names) -> bool:
    return any(node.attr.startswith("assertExpected") for node in names.every(ast.Attribute))

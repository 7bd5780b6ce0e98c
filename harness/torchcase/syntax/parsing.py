"""Parses a Python program, and answers the questions about its syntax tree that several commands share."""

import ast
import sys
import warnings

# Methods of a module that return it.
_RETURNS_SELF = (
    *("to", "cuda", "cpu", "eval", "train", "half", "float", "double", "bfloat16", "requires_grad_"),
)
_COME_WITH_TORCH = ("torch", "functorch", "sympy", "typing_extensions", "networkx")


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def parse_or_empty(text: str) -> ast.Module:
    """Parses the text, or gives an empty module if this Python cannot. The worker's Python may be newer."""
    try:
        return parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def top_packages(statement: ast.Import | ast.ImportFrom) -> set[str]:
    """Returns the top-level packages that it imports, except those that come with Python or torch."""
    if isinstance(statement, ast.Import):
        modules = [alias.name for alias in statement.names]
    else:
        modules = ["." * statement.level + (statement.module or "")]
    tops = {module.partition(".")[0] or module for module in modules}
    return tops - sys.stdlib_module_names - {*_COME_WITH_TORCH}


def bare_module(node: ast.expr) -> ast.expr:
    """Strips the calls that return the module itself: `Net().cuda().eval()` gives `Net()`."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr not in _RETURNS_SELF:
            break
        node = node.func.value
    return node

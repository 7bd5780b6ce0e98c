"""Turns the source of a recorded value into an expression of the program."""

import ast
import re

from torchcase.explore.shrink.trees import edited, expression, statements
from torchcase.worker.protocol.exploring import NAMED, ArgumentSources
from torchcase.worker.protocol.jobs import CASE_MODULE_PREFIX


class Recorded:
    """Resolves the classes and functions that recorded values name, and notes the imports that they need."""

    def __init__(self, own_module: str = "") -> None:
        # What pytest has imported the program as, if it is a test.
        self._own_module = own_module
        self._imported: dict[str, None] = {}

    @property
    def imports(self) -> list[ast.stmt]:
        """Returns the imports that the expressions so far need."""
        return [one for module in self._imported for one in statements(f"import {module}")]

    def expression(self, source: str) -> ast.expr:
        node, edit = expression(source), {}
        for call in ast.walk(node):
            match call:
                case ast.Call(ast.Name(name), [ast.Constant(str(module)), ast.Constant(str(path))]) if (
                    name == NAMED
                ):
                    edit[call] = expression(self._prefix(module) + path)
        return edited(node, edit)

    def _prefix(self, module: str) -> str:
        if module in ("builtins", "__main__", self._own_module) or module.startswith(CASE_MODULE_PREFIX):
            return ""
        self._imported[module] = None
        return f"{module}."


def variables_of(arguments: ArgumentSources) -> list[ast.stmt]:
    return statements("\n".join(f"{name} = {source}" for name, source in arguments.variables.items()))


def modules_named(source: str) -> list[str]:
    return re.findall(rf"\b{NAMED}\('([\w.]+)'", source)

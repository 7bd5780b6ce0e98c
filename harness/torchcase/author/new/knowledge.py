"""What is known about each name at one point of a script, without running anything."""

import ast
import operator
from collections.abc import Callable, Iterable
from typing import Any

from torchcase.author.new.imports import Imports
from torchcase.author.new.steps import MARK
from torchcase.author.scopes import mentioned, method_name, root_name

MAX_UNROLLED = 16
# Bounds the work on one constant: `b = (a, a)` doubles it with every line.
_FUEL = 5000
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}
Form = ast.expr | ast.FunctionDef | ast.ClassDef


class Unknown(Exception):
    pass


class Knowledge:
    def __init__(self, imports: Imports, volatile: set[str]) -> None:
        self._imports = imports
        # Names that some function assigns, at a time that the tracer does not see.
        self._volatile = volatile
        # By name, or by a path such as `net.forward`: the expression or definition that it was given.
        self._forms: dict[str, Form] = {"__name__": ast.Constant("__main__")}
        self._aliases: dict[str, str] = {}
        self._fuel = 0

    def record(self, target: ast.expr, form: Form) -> None:
        key, resolved = self._key(target), self.form(form)
        # `a = a + b` would be a form that refers to itself.
        is_circular = isinstance(resolved, ast.BinOp | ast.Subscript) and key in mentioned(resolved)
        self.forget([key])
        if is_circular:
            return
        self._forms[key] = resolved
        if isinstance(form, ast.Name) and MARK in key and form.id != key:
            self._aliases[key] = form.id

    def forget(self, names: Iterable[str]) -> None:
        gone = set(names)
        paths = tuple(f"{name}{joint}" for name in gone for joint in ".[")
        self._forms = {k: v for k, v in self._forms.items() if k not in gone and not k.startswith(paths)}
        self._aliases = {k: v for k, v in self._aliases.items() if not gone & {k, v}}

    def forget_contents(self, changed: ast.expr) -> None:
        name = root_name(changed) or ""
        if isinstance(self._forms.get(name), ast.List | ast.Dict | ast.Set):
            del self._forms[name]

    def follow_change(self, statement: ast.stmt, is_certain: bool) -> None:
        """A list that is built up by `append` stays known; any other change makes its contents unknown."""
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [item])) if is_certain:
                if isinstance(form := self._forms.get(name), ast.List):
                    self._forms[name] = ast.List([*form.elts, item], ast.Load())
            case ast.Expr(ast.Call(ast.Attribute() as changed)) | ast.AugAssign(changed):
                self.forget_contents(changed)

    def original_name(self, name: str) -> str:
        """The caller's name for a helper's parameter."""
        return self._aliases.get(name, name)

    def form(self, node: Form) -> Form:
        if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            return node
        if (key := self._key(node)) in self._forms:
            return self._forms[key]
        if isinstance(node, ast.Subscript):
            owner = self.form(node.value)
            try:
                index = self.constant(node.slice)
                if isinstance(owner, ast.Dict):
                    return self.form(dict(self._pairs(owner))[index])
                if isinstance(owner, ast.Tuple | ast.List) and isinstance(index, int) and _is_plain(owner):
                    return self.form(owner.elts[index])
            except (Unknown, LookupError, TypeError):
                pass
        return node

    def keywords(self, call: ast.Call) -> dict[str, ast.expr]:
        """With `**options` spelled out. Raises Unknown."""
        found: dict[str, ast.expr] = {}
        for keyword in call.keywords:
            found |= {keyword.arg: keyword.value} if keyword.arg else self._pairs(self.form(keyword.value))
        return found

    def elements(self, node: ast.expr) -> list[ast.expr] | None:
        """An expression for each item of a short sequence that the script spells out."""
        form = self.form(node)
        if isinstance(form, ast.Tuple | ast.List) and _is_plain(form):
            return [self._item(node, ast.Constant(index), item) for index, item in enumerate(form.elts)]
        if isinstance(form, ast.BinOp) and isinstance(form.op, ast.Add):
            left, right = self.elements(form.left), self.elements(form.right)
            return None if left is None or right is None else (left + right)[: MAX_UNROLLED + 1]
        try:
            if isinstance(form, ast.Dict):
                return [ast.Constant(key) for key, _ in self._pairs(form)]
            return self._built_elements(form) if isinstance(form, ast.Call) else None
        except Unknown:
            return None

    def _built_elements(self, call: ast.Call) -> list[ast.expr]:
        path = self._imports.path(call.func)
        if path in ("list", "tuple") and len(call.args) == 1 and isinstance(call.args[0], ast.Call):
            return self._built_elements(call.args[0])
        if path == "range" and all(type(self.constant(bound)) is int for bound in call.args):
            try:
                return list(map(ast.Constant, range(*map(self.constant, call.args))[: MAX_UNROLLED + 1]))
            except (TypeError, ValueError):
                raise Unknown from None
        if isinstance(call.func, ast.Attribute) and method_name(call) in ("items", "values"):
            owner = call.func.value
            pairs = [(ast.Constant(key), value) for key, value in self._pairs(self.form(owner))]
            values = [self._item(owner, key, value) for key, value in pairs]
            if method_name(call) == "values":
                return values
            return [
                ast.Tuple([key, value], ast.Load()) for (key, _), value in zip(pairs, values, strict=True)
            ]
        columns = [column for column in map(self.elements, call.args) if column is not None]
        if path not in ("enumerate", "zip", "itertools.product") or not 0 < len(columns) == len(call.args):
            raise Unknown
        if path == "enumerate":
            columns = [[ast.Constant(index) for index in range(len(columns[0]))], columns[0]]
        rows = zip(*columns, strict=False) if path != "itertools.product" else _product(columns)
        return [ast.Tuple(list(row), ast.Load()) for row in rows]

    def _item(self, owner: ast.expr, key: ast.expr, item: ast.expr) -> ast.expr:
        """An item of a named sequence is that very object, not a second one built the same way."""
        if not isinstance(owner, ast.Name | ast.Subscript) or isinstance(item, ast.Constant | ast.Name):
            return item
        return ast.Subscript(owner, key, ast.Load())

    def truth(self, test: ast.expr) -> bool | None:
        try:
            return bool(self.constant(test))
        except Unknown:
            return None

    def constant(self, node: Form) -> Any:
        """Raises Unknown. A GPU counts as present, so the branch that the reporter took is followed."""
        self._fuel = _FUEL
        try:
            return self._fold(node)
        except (TypeError, RecursionError):
            raise Unknown from None

    def _fold(self, node: Form) -> Any:
        self._fuel -= 1
        if self._fuel < 0 or (isinstance(node, ast.Name) and node.id in self._volatile):
            raise Unknown
        match form := self.form(node) if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) else node:
            case ast.Constant(value):
                return value
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return [self._fold(item) for item in items]
            case ast.UnaryOp(ast.Not(), operand):
                return not self._fold(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._fold(operand)
            case ast.IfExp(test, yes, no):
                return self._fold(yes if self._fold(test) else no)
            case ast.BoolOp(kind, operands):
                for operand in operands:
                    if bool(result := self._fold(operand)) == isinstance(kind, ast.Or):
                        break
                return result
            case ast.Compare(left, [comparison], [right]):
                return _COMPARISONS[type(comparison)](self._fold(left), self._fold(right))
            case ast.Call(function, arguments):
                path = self._imports.path(function)
                if path == "torch.cuda.is_available":
                    return True
                if path in ("os.environ.get", "os.getenv") and len(arguments) == 2:
                    return self._fold(arguments[1])
        return {key: self._fold(value) for key, value in self._pairs(form)}

    def _pairs(self, form: Form) -> list[tuple[Any, ast.expr]]:
        if isinstance(form, ast.Call) and self._imports.path(form.func) == "dict" and not form.args:
            return list(self.keywords(form).items())
        if not isinstance(form, ast.Dict):
            raise Unknown
        pairs: list[tuple[Any, ast.expr]] = []
        for key, value in zip(form.keys, form.values, strict=True):
            if key is not None and not isinstance(key, ast.Constant):
                raise Unknown
            pairs += self._pairs(self.form(value)) if key is None else [(key.value, value)]
        return pairs

    def _key(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{self._key(node.value)}.{node.attr}"
        if isinstance(node, ast.Subscript):
            return f"{self._key(node.value)}[{ast.unparse(self.form(node.slice))}]"
        return node.id if isinstance(node, ast.Name) else "?"


def _is_plain(sequence: ast.Tuple | ast.List) -> bool:
    return not any(isinstance(item, ast.Starred) for item in sequence.elts)


def _product(columns: list[list[ast.expr]]) -> list[tuple[ast.expr, ...]]:
    rows: list[tuple[ast.expr, ...]] = [()]
    for column in columns:
        rows = [(*row, item) for row in rows for item in column][: MAX_UNROLLED + 1]
    return rows

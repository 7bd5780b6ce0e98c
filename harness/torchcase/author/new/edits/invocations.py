"""Writes the statements that call a reporter's test, with its fixtures and parameters, as pytest would."""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count

from torchcase.author.new.code.listing import CodeListing
from torchcase.author.new.code.names import Names

_SIMPLE_FIXTURES = {
    "tmp_path": "pathlib.Path(tempfile.mkdtemp())",
    "tmpdir": "pathlib.Path(tempfile.mkdtemp())",
    "monkeypatch": "pytest.MonkeyPatch()",
    "dtype": "torch.float32",
}
_SET_UP = ("setup_class", "setUpClass", "setup_method", "setUp")
_MAX_FIXTURE_DEPTH = 5


class UnknownFixture(Exception):
    """A test has a parameter for which no value is known. The message is its name."""


def calls_of(test: ast.FunctionDef | ast.ClassDef, listing: CodeListing, device_name: str) -> list[str]:
    """Write the lines that run a test function or class, or raise UnknownFixture."""
    if isinstance(test, ast.FunctionDef):
        return _Invocation(listing, device_name, test.decorator_list).lines(test.name, test, ())
    members = {member.name: member for member in test.body if isinstance(member, ast.FunctionDef)}
    methods = [method for name, method in members.items() if name.startswith("test")]
    is_instantiated = any("instantiate" in listing.source(one) for one in test.decorator_list)
    is_expanded = is_instantiated or test.name in listing.names.reads
    take_only_self = all(len(required_parameters(method)) == 1 for method in methods)
    if test.bases and (is_expanded or take_only_self):
        return [f"unittest.defaultTestLoader.loadTestsFromTestCase({test.name}).debug()"]
    instance = listing.names.unused("test_case")
    lines = []
    for method in methods:
        argument = f'"{method.name}"' if test.bases else ""
        set_up = [f"{instance} = {test.name}({argument})"]
        for name in _SET_UP:
            if name in members or (name == "setUp" and test.bases):
                takes_the_test = name in members and len(required_parameters(members[name])) > 1
                set_up.append(f"{instance}.{name}({f'{instance}.{method.name}' if takes_the_test else ''})")
        invocation = _Invocation(listing, device_name, [*test.decorator_list, *method.decorator_list])
        lines += invocation.lines(f"{instance}.{method.name}", method, set_up)
    return lines


def required_parameters(function: ast.FunctionDef) -> list[str]:
    spec = function.args
    positional = [*spec.posonlyargs, *spec.args]
    named = (name for name, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if default is None)
    return [parameter.arg for parameter in (*positional[: len(positional) - len(spec.defaults)], *named)]


@lru_cache(maxsize=1)
def _fixtures_of(names: Names) -> dict[str, tuple[ast.FunctionDef, ast.expr]]:
    """Find the script's top-level fixtures, each with its decorator."""
    return {
        function.name: (function, mark)
        for function in names.every(ast.FunctionDef)
        for mark in function.decorator_list
        if names.callee(mark).endswith("fixture") and not function.col_offset
    }


class _Invocation:
    """Builds the call of one test: a loop for each `parametrize`, and a statement for each fixture."""

    def __init__(self, listing: CodeListing, device_name: str, decorators: Sequence[ast.expr]) -> None:
        self._listing = listing
        self._loops: list[str] = []
        self._set_up: list[str] = []
        self._values = {"device": device_name, **_SIMPLE_FIXTURES}
        self._marked: list[str] = []
        self._fixtures = _fixtures_of(listing.names)
        for name in self._fixtures:
            self._values.pop(name, None)
        for decorator in decorators:
            self._read_mark(decorator)

    def lines(self, callee: str, test: ast.FunctionDef, set_up: Sequence[str]) -> list[str]:
        for name, (_, mark) in self._fixtures.items():
            if "autouse=True" in self._listing.source(mark):
                self._value(name, 0)
        wanted = dict.fromkeys((*required_parameters(test)[1 if set_up else 0 :], *self._marked))
        arguments = ", ".join(f"{name}={self._value(name, 0)}" for name in wanted)
        body = (*set_up, *self._set_up, f"{callee}({arguments})")
        loops = (f"{'    ' * depth}{loop}" for depth, loop in enumerate(self._loops))
        return [*loops, *(f"{'    ' * len(self._loops)}{line}" for line in body)]

    def _read_mark(self, decorator: ast.expr) -> None:
        if not isinstance(decorator, ast.Call):
            return
        kind = self._listing.names.path(decorator.func).rpartition(".")[2]
        given = [*decorator.args, *(keyword.value for keyword in decorator.keywords)]
        if kind == "dtypes":
            self._marked.append("dtype")
            self._loop(["dtype"], ast.List(decorator.args))
        elif kind == "parametrize" and len(given) > 1:
            spelled = (node.value for node in ast.walk(given[0]) if isinstance(node, ast.Constant))
            names = [name for text in spelled for name in str(text).replace(",", " ").split()]
            if names and all(map(str.isidentifier, names)):
                self._marked += names
                self._loop(names, given[1])

    def _loop(self, names: Sequence[str], rows: ast.expr) -> None:
        if isinstance(rows, ast.List | ast.Tuple):
            rows = ast.List([self._bare_row(row, len(names)) for row in rows.elts])
        variables = [self._variable(name) for name in names]
        self._values |= dict(zip(names, variables, strict=True))
        self._loops.append(f"for {', '.join(variables)} in {ast.unparse(rows)}:")

    def _bare_row(self, row: ast.expr, width: int) -> ast.expr:
        """Unwrap a row from the `pytest.param` or `subtest` that gives it a name and marks."""
        wrapper = self._listing.names.callee(row).rpartition(".")[2]
        if isinstance(row, ast.Call) and row.args and wrapper in ("param", "subtest"):
            return row.args[0] if width == 1 or wrapper == "subtest" else ast.Tuple(row.args)
        return row

    def _variable(self, name: str) -> str:
        """Choose a name for a new global that does not displace one of the script's."""
        names = self._listing.names
        spellings: Iterator[str] = (name + "_" * length for length in count())
        return next(text for text in spellings if text not in names.bound and text not in names.reads)

    def _value(self, name: str, depth: int) -> str:
        if name in self._values:
            return self._values[name]
        if name not in self._fixtures or depth > _MAX_FIXTURE_DEPTH:
            raise UnknownFixture(name)
        fixture, mark = self._fixtures[name]
        for keyword in getattr(mark, "keywords", ()):
            if keyword.arg == "params":
                self._loop([f"{name}_param"], keyword.value)
                self._values["request"] = f"types.SimpleNamespace(param={self._values[f'{name}_param']})"
        arguments = ", ".join(self._value(other, depth + 1) for other in required_parameters(fixture))
        variable = self._values[name] = self._variable(name)
        if any(isinstance(node, ast.Yield) for node in ast.walk(fixture)):
            # The generator needs a name: dropping it would end its `with` blocks.
            self._set_up.append(f"{variable} = next({variable}steps := {name}.__wrapped__({arguments}))")
        else:
            self._set_up.append(f"{variable} = {name}.__wrapped__({arguments})")
        return variable

"""The pass of `shrink` that replaces an expression by the value it had, and so drops what computed it."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.passes import in_chunks
from torchcase.explore.shrink.passes.callers import callers, with_first_parameter
from torchcase.explore.shrink.passes.expressions import imported_names, is_value
from torchcase.explore.shrink.recorded import Recorded
from torchcase.explore.shrink.trees import (
    Edit,
    Import,
    Insertion,
    all_names,
    assigned_name,
    assignment,
    edited,
    leading_imports,
    name_node,
    names_read,
    parents,
    preorder,
    root_name,
    statements,
    unused_names,
)
from torchcase.syntax.scopes import Definition, Function, bound_names
from torchcase.worker.protocol.exploring import SEEN

_COMPUTED = (ast.Call, ast.BinOp, ast.Attribute, ast.Subscript, ast.Compare, ast.IfExp, ast.BoolOp, ast.Name)
# A value that is made only of these is written in place. Any other becomes an argument or a global.
_SHORT = (ast.Constant, ast.UnaryOp, ast.Tuple, ast.List, ast.Attribute)


def recording(key: int, value: ast.expr) -> ast.expr:
    """Wraps an expression, so that the transcript records its value under this key."""
    return ast.Call(name_node(SEEN), [ast.Constant(str(key)), value], [])


def with_recorder(draft: Draft, edit: Edit) -> Draft:
    body = edited(draft.tree, edit).body
    first = leading_imports(body)
    body[first:first] = statements(f"def {SEEN}(key, value): return value")
    return Draft.of(body, draft.keys, draft.mode)


class Values:
    """Records the values of a draft's expressions in one run, and proposes each in its expression's place."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._above = parents(draft.tree)
        self._modules = imported_names(draft.tree)
        self._nodes = [
            one for one in preorder(draft.tree) if isinstance(one, _COMPUTED) and self._is_recorded(one)
        ]
        self._taken = all_names(draft.tree) | set(draft.roots)

    def instrumented(self) -> Draft:
        return with_recorder(self._draft, {node: recording(n, node) for n, node in enumerate(self._nodes)})

    def edits(self, seen: Mapping[str, Sequence[str]]) -> Iterator[Edit]:
        short: list[Edit] = []
        others: list[tuple[ast.expr, list[ast.expr]]] = []
        for key, node in enumerate(self._nodes):
            sources, recorded = seen.get(str(key), ()), Recorded()
            if not sources or not all(sources):
                continue
            is_constant = len(set(sources)) == 1
            values = [recorded.expression(one) for one in sources[: 1 if is_constant else None]]
            if recorded.imports or ast.unparse(values[0]) == ast.unparse(node):
                continue
            if is_constant and all(isinstance(one, _SHORT) for one in _outline(values[0])):
                short.append({node: values[0]})
            elif not isinstance(node, ast.Name):
                others.append((node, values))
        # A later statement stands for more of the program.
        for computed, values in sorted(others, key=lambda pair: -self._statement(pair[0]).lineno):
            yield from self._from_outside(computed, values)
        yield from in_chunks(short)

    def _is_recorded(self, node: ast.AST) -> bool:
        outer = self._above.get(node)
        is_module_called = (
            isinstance(node, ast.Attribute) and isinstance(outer, ast.Call) and root_name(node) == "self"
        )
        if not (is_value(node, self._above) or is_module_called):
            return False
        is_path = not any(isinstance(one, ast.Call | ast.BinOp | ast.Subscript) for one in ast.walk(node))
        is_fixed = ast.unparse(node).startswith("super(") or (is_path and root_name(node) in self._modules)
        return not (is_fixed or isinstance(outer, ast.Expr) or ast.unparse(node) == "self")

    def _from_outside(self, node: ast.expr, values: list[ast.expr]) -> Iterator[Edit]:
        """Passes the value in from outside its function: as a new parameter, or else as a global."""
        function = next((one for one in self._around(node) if isinstance(one, Function)), None)
        if not isinstance(function, ast.FunctionDef):
            yield from [{node: values[0]}] if len(values) == 1 and not function else []
            return
        if isinstance(self._above[node], ast.Return) or function.name == "__init__":
            return
        owner, tree = self._above[function], self._draft.tree
        wanted = assigned_name(self._above[node]) or getattr(node, "attr", "")
        name = next(
            unused_names([f"{wanted}_in", wanted] if wanted in self._taken else [wanted or "x"], self._taken)
        )
        found = callers(self._draft, function, owner)
        is_tensor = root_name(values[0]) == "torch" and not ast.unparse(values[0]).startswith("torch.nn.")
        is_outermost = found and not any(self._is_in_model(one.node) for one in found)
        if is_outermost and is_tensor:
            if len(values) in (1, len(found)):
                pairs = zip(found, values * len(found), strict=False)
                given = {key: one for caller, value in pairs for key, one in caller.with_first(value).items()}
                yield {node: name_node(name), **with_first_parameter(function, owner, name), **given}
        elif len(values) == 1:
            needs = names_read(values[0])
            last = max((n for n, one in enumerate(tree.body) if bound_names(one) & needs), default=0)
            before = next(
                (one for one in tree.body[last + 1 :] if not isinstance(one, Import | Definition)), None
            )
            yield {node: name_node(name), Insertion(tree, "body", before): assignment(name, values[0])}

    def _is_in_model(self, node: ast.AST) -> bool:
        """Says whether it lies in a function that the model runs. A case's `calls()` only makes inputs."""
        return any(
            isinstance(one, Function) and getattr(one, "name", "") != "calls" for one in self._around(node)
        )

    def _statement(self, node: ast.AST) -> ast.stmt:
        return next(one for one in self._around(node) if isinstance(one, ast.stmt))

    def _around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._above:
            yield (node := self._above[node])


def _outline(value: ast.expr) -> Iterator[ast.AST]:
    return (one for one in ast.walk(value) if isinstance(one, ast.expr) and not isinstance(one, ast.Name))

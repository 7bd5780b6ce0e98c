"""Finds the statements that a draft no longer uses, and those that a part of it needs."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from torchcase.explore.shrink.trees import Import, blocks, names_read, root_name
from torchcase.syntax.scopes import Definition, Function, bound_names

# torch calls these itself.
_CALLBACKS = ("forward", "backward", "setup_context", "jvp", "vmap")
_REGISTERS = ("register_buffer", "register_parameter", "add_module")
_REGISTER_BACKEND = "register_backend"
# Calls and assignments under these change how all later code runs.
_SETTINGS = (
    "torch.library",
    "torch.set_",
    "torch.use_",
    "torch.backends",
    "torch.utils._pytree",
    "torch._",
    _REGISTER_BACKEND,
)


def unused(tree: ast.Module, roots: Iterable[str], with_assignments: bool) -> set[ast.AST]:
    """Finds unused imports and definitions, and if asked assignments, although those may have an effect."""
    found = {*_unread(tree.body, {*roots, *_read_later(tree)}), *_unread_members(tree)}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            found.update(_unread(node.body, _read_later(node)))
    return {one for one in found if with_assignments or isinstance(one, Definition | Import | ast.alias)}


def needed(body: Sequence[ast.stmt], names: Iterable[str]) -> list[ast.stmt]:
    """Returns the statements that bind or change the names or what those read, and torch's settings."""
    wanted, kept = set(names), {one for one in body if is_setting(one)}
    wanted |= names_read(*kept)
    concerns = {one: concerned_names(one) for one in body}
    while more := [one for one in body if one not in kept and concerns[one] & wanted]:
        kept.update(more)
        wanted |= names_read(*more)
    return [one for one in body if one in kept]


def concerned_names(statement: ast.stmt) -> set[str]:
    """Returns what a statement binds, or changes as in `a.b = 1`, `a.add(1)` and `@a.register`."""
    changed = {root_name(node) for node in _acting(statement) if not isinstance(node, ast.Name)}
    is_star = isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*"
    return bound_names(statement) | (changed - {"torch", ""}) | ({"torch"} if is_star else set())


def is_setting(statement: ast.stmt) -> bool:
    is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    return is_future or any(ast.unparse(node).startswith(_SETTINGS) for node in _acting(statement))


def of_backends(tree: ast.Module) -> list[ast.stmt]:
    """Returns the top-level statements that make a compiler backend of the program's own."""
    passed = [one.value for one in ast.walk(tree) if isinstance(one, ast.keyword) and one.arg == "backend"]
    registering = [one for one in tree.body if any(_REGISTER_BACKEND in ast.unparse(a) for a in _acting(one))]
    if not (names := names_read(*passed, *registering) - {"torch"}) and not registering:
        return []
    return [*registering, *(one for one in needed(tree.body, names) if not isinstance(one, Import))]


def _acting(statement: ast.stmt) -> list[ast.expr]:
    match statement:
        case ast.Expr(ast.Call(callee)):
            return [callee]
        case ast.Assign(targets):
            return targets
        case ast.FunctionDef(decorator_list=decorators):
            callees = [one.func if isinstance(one, ast.Call) else one for one in decorators]
            return [one for one in callees if any(word in ast.unparse(one) for word in ("register", "impl"))]
    return []


def _read_later(scope: ast.Module | ast.FunctionDef) -> set[str]:
    """Returns what inner functions read, and what is assigned for an outer scope."""
    outer = [one for one in ast.walk(scope) if isinstance(one, ast.Global | ast.Nonlocal)]
    inner = [one for top in scope.body for one in _outermost_functions(top)]
    return names_read(*outer).union(*(names_read(one) - bound_names(one) for one in inner))


def _outermost_functions(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, Function | ast.ClassDef):
        yield node
    else:
        for child in ast.iter_child_nodes(node):
            yield from _outermost_functions(child)


def _unread(block: list[ast.stmt], always: set[str], after: Iterable[str] = ()) -> Iterator[ast.AST]:
    live = set(after)
    for statement in reversed(block):
        bound, wanted = bound_names(statement), live | always
        if isinstance(statement, Import):
            if not is_setting(statement) and "*" not in bound:
                aliases = [one for one in statement.names if not bound_names(one) & wanted]
                yield from [statement] if aliases == statement.names else aliases
        elif isinstance(statement, Definition | ast.Assign | ast.AnnAssign | ast.AugAssign):
            if bound and not bound & wanted and not _is_more_than_binding(statement):
                yield statement
                continue
            live -= bound
        else:
            is_loop = isinstance(statement, ast.For | ast.While | ast.Try)
            inside = live | _read_anywhere(statement) if is_loop else live
            for owner, inner in blocks(statement):
                if owner is statement:
                    yield from _unread(inner, always, inside)
            live |= _read_anywhere(statement)
        live |= names_read(statement)


def _is_more_than_binding(statement: ast.stmt) -> bool:
    return any(not isinstance(node, ast.Name | ast.Tuple) for node in _acting(statement))


def _read_anywhere(statement: ast.stmt) -> set[str]:
    return names_read(statement, *(one for one in ast.walk(statement) if isinstance(one, ast.AugAssign)))


def _unread_members(tree: ast.Module) -> Iterator[ast.stmt]:
    members = {one: name for owner, block in blocks(tree) for one in block if (name := _member(owner, one))}
    registered = {
        node.args[0]
        for one in members
        if isinstance(node := getattr(one, "value", None), ast.Call) and node.args
    }
    read: set[object] = set(_CALLBACKS)
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name, ctx=ast.Load()) | ast.AugAssign(ast.Attribute(attr=name)):
                read.add(name)
            case ast.Constant(str(name)) if node not in registered:
                read.add(name)
    yield from (one for one, name in members.items() if name not in read and not name.endswith("__"))


def _member(owner: ast.AST, statement: ast.stmt) -> str:
    match statement:
        case ast.FunctionDef(name) if isinstance(owner, ast.ClassDef):
            return name
        case ast.Assign([ast.Attribute(ast.Name("self"), name)]) if getattr(owner, "name", "") == "__init__":
            return name
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("self"), method), [ast.Constant(str(name)), *_])):
            return name if method in _REGISTERS else ""
    return ""

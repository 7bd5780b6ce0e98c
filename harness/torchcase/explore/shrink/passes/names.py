"""The pass of `shrink` that shortens the names that a graph or an earlier pass has made up."""

import ast
import re
from collections.abc import Iterator

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.trees import Edit, all_names, changed, functions, unused_names
from torchcase.syntax.scopes import bound_names, parameters

_MADE_UP = re.compile(r"(?i)^l_(?:self_)?(?:modules_|parameters_|buffers_)*|(?:_in)?_?\d*_?$")


def plain_names(draft: Draft) -> Iterator[Edit]:
    variables = {name for one in draft.tree.body if isinstance(one, ast.Assign) for name in bound_names(one)}
    for function in functions(draft.tree):
        variables |= {*parameters(function), *bound_names(*function.body)}
    taken = all_names(draft.tree) | set(draft.roots)
    new = {}
    for name in sorted(variables):
        stem = _MADE_UP.sub("", name)
        if stem != name and stem.isidentifier():
            new[name] = next(unused_names(["x", "y", "z"] if stem == "x" else [stem], taken))
    edit = {}
    for node in ast.walk(draft.tree):
        field = "id" if isinstance(node, ast.Name) else "arg"
        if isinstance(node, ast.Name | ast.arg) and getattr(node, field) in new:
            edit[node] = changed(node, **{field: new[getattr(node, field)]})
    yield edit

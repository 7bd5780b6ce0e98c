"""The passes of `shrink` that remove what a library has for other callers: unrun code, and its checks."""

import ast
from collections.abc import Collection, Iterator

from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.passes import in_chunks
from torchcase.explore.shrink.passes.values import recording, with_recorder
from torchcase.explore.shrink.trees import Edit, Insertion, blocks, preorder, root_name
from torchcase.syntax.scopes import bound_names


class Coverage:
    """Finds the blocks that never ran, by a run of the draft in which each block reports itself."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._bodies = [(owner, block) for owner, block in blocks(draft.tree) if owner is not draft.tree]

    def instrumented(self) -> Draft:
        edit = {
            Insertion(
                owner, "body" if block is getattr(owner, "body", None) else "orelse", block[0]
            ): ast.Expr(recording(n, ast.Constant(0)))
            for n, (owner, block) in enumerate(self._bodies)
        }
        return with_recorder(self._draft, edit)

    def edits(self, seen: Collection[str]) -> Iterator[Edit]:
        idle = {block[0] for n, (_, block) in enumerate(self._bodies) if str(n) not in seen}
        edits: list[Edit] = []
        for node in preorder(self._draft.tree) if seen else ():
            match node:
                case ast.FunctionDef(body=body) if body[0] in idle:
                    edits.append(dict.fromkeys(body, ()))
                case ast.If(_, body, otherwise) if body[0] in idle:
                    edits.append({node: otherwise})
                case ast.If(_, body, [first, *_]) if first in idle:
                    edits.append({node: body})
        return in_chunks(edits)


def checks(draft: Draft) -> Iterator[Edit]:
    """Removes assertions, the program's own decorators, and calls of its functions for no result."""
    own = bound_names(*(one for one in draft.tree.body if isinstance(one, ast.FunctionDef)))
    found: list[ast.AST] = []
    for node in preorder(draft.tree):
        match node:
            case ast.Assert():
                found.append(node)
            case ast.Expr(ast.Call(ast.Name(name))) if name in own and node not in draft.tree.body:
                found.append(node)
            case ast.FunctionDef(decorator_list=decorators) | ast.ClassDef(decorator_list=decorators):
                found += [one for one in decorators if root_name(one) in own]
    return in_chunks([{one: ()} for one in found])

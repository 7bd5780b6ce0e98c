"""Joins the blocks of code that make up one of a bug report's programs into one script."""

import ast
from collections.abc import Iterable, Sequence
from itertools import takewhile

from torchcase.author.new.code.listing import CodeListing, TextEdit, commenting_out, inserting, lines_of
from torchcase.author.new.code.names import Import
from torchcase.author.new.extract.blocks import CodeBlock
from torchcase.author.new.extract.programs import ReportedProgram, runs_something
from torchcase.syntax.parsing import top_packages
from torchcase.syntax.scopes import bound_names


def join(program: ReportedProgram, every: Iterable[CodeBlock]) -> CodeListing:
    """Join the program's blocks. `every` holds all the report's, whose imports a reporter does not repeat."""
    listings = [_without_own_imports(block.listing, program) for block in _in_running_order(program.blocks)]
    borrowed = _borrowed_imports(program, every)
    if borrowed:
        listings.insert(0, CodeListing(tuple(borrowed), (program.line,) * len(borrowed)))
    lines = [line for listing in listings for line in ("", *listing.lines)]
    origins = [number for listing in listings for number in (listing.origins[0], *listing.origins)]
    joined = CodeListing(tuple(lines[1:]), tuple(origins[1:])) if listings[1:] else listings[0]
    return joined.edited(_amending(joined, block) for block in program.amendments)


def _amending(listing: CodeListing, block: CodeBlock) -> TextEdit:
    """Insert a changed definition or setting after what it replaces, or else after the imports."""
    body, defined = listing.tree.body, block.listing.names.defined
    replaced = {name: s for s in reversed(body) for name in bound_names(s) & defined}.values()
    imports = takewhile(lambda statement: isinstance(statement, Import), body)
    line = max((lines_of(statement)[-1] for statement in (*replaced, *imports)), default=0)
    if not line:
        return inserting((1, 0), f"{block.listing.text}\n")
    return inserting((line, len(listing.lines[line - 1].encode())), f"\n\n{block.listing.text}")


def _in_running_order(blocks: Sequence[CodeBlock]) -> list[CodeBlock]:
    """Keep the blocks in order, but move a definition before the code that uses it."""
    ordered: list[CodeBlock] = []
    for block in blocks:
        names = block.listing.names
        new = names.defined.difference(*(other.listing.names.bound for other in ordered))
        users = (
            at
            for at, other in enumerate(ordered)
            if new & other.listing.names.missing.keys() and runs_something(other)
        )
        first = next(users, len(ordered))
        is_held_back = any(other.listing.names.defined & names.missing.keys() for other in ordered[first:])
        ordered.insert(len(ordered) if is_held_back else first, block)
    return ordered


def _borrowed_imports(program: ReportedProgram, every: Iterable[CodeBlock]) -> list[str]:
    found: dict[str, str] = {}
    for block in every:
        for statement in block.listing.tree.body:
            if isinstance(statement, Import) and not getattr(statement, "level", 0):
                for name in bound_names(statement) & program.wanted - {"torch"}:
                    found.setdefault(name, ast.unparse(statement))
    return list(dict.fromkeys(found[name] for name in sorted(found)))


def _without_own_imports(listing: CodeListing, program: ReportedProgram) -> CodeListing:
    """Comment out an import from another of the report's files, which now stands in the same script."""
    others = {n for b in program.blocks if b.listing is not listing for n in b.listing.names.defined}
    own = (s for s in listing.tree.body if isinstance(s, ast.ImportFrom) and top_packages(s))
    gone = (s for s in own if bound_names(s) <= others and listing.has_own_lines(s))
    return listing.edited(edit for statement in gone for edit in commenting_out(listing, statement))

"""Decides which blocks of a bug report run together as one program, and which to leave out.

A report may hold several programs, such as the bug, a version that works and a workaround. The terms here:

    sites     a block's calls of torch.compile or export
    bound     the names that it binds; `defined` are those of them that are not imports
    missing   the names that it reads and never binds; `lacks` are those of them that no import can give
    later     the names that the blocks after it need
    blame     how strongly the prose around it says that it shows the bug
"""

import ast
import re
from dataclasses import dataclass, field

from torchcase.author.new.code.imports import can_supply
from torchcase.author.new.code.listing import Note
from torchcase.author.new.extract.blocks import CodeBlock, ReportParts
from torchcase.author.new.extract.prose import blame_score, is_shown_as_output, is_workaround
from torchcase.syntax.parsing import top_packages
from torchcase.syntax.scopes import Definition, bound_names, own_nodes

_GENERATED = re.compile(
    r"async_compile|^# AOT ID|triton_heuristics|^def call\(args\)|^class GraphModule\(|^def forward\(self\b"
    r"|^ *# File: .*, code: |; {1,2}\w+ = (?:\w+ = )*None$|^ *\w+: \"?[a-z]+\d+\[",
    re.MULTILINE,
)
_SETS_UP = re.compile(r"library|register|\bconfig\.|environ|\.set_\w+\(|manual_seed|init_process_group")
# No report has that many that matter, and each is compared with those before it.
_MAX_BLOCKS = 200


@dataclass
class ReportedProgram:
    """Blocks that belong together, and the names that they bind and need."""

    blocks: list[CodeBlock] = field(default_factory=list)
    # The block that first compiles or exports.
    main_block: CodeBlock | None = None
    # Later blocks that change a definition or a setting, and leave it to the reader to run the rest again.
    amendments: list[CodeBlock] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)
    defined: set[str] = field(default_factory=set)
    # The names that are read, and that none of its blocks binds.
    wanted: set[str] = field(default_factory=set)
    lines: set[str] = field(default_factory=set)

    @property
    def line(self) -> int:
        return (self.main_block or self.blocks[0]).line

    def add(self, block: CodeBlock) -> None:
        names = block.listing.names
        self.blocks.append(block)
        self.main_block = self.main_block or (block if names.sites else None)
        self.bound |= names.bound
        self.defined |= names.defined
        self.wanted = (self.wanted | names.missing.keys()) - self.bound
        self.lines |= _code_lines(block)


def find_programs(parts: ReportParts) -> tuple[list[ReportedProgram], list[Note]]:
    """Group the blocks into programs, the likeliest to be the bug first."""
    blocks = parts.blocks[:_MAX_BLOCKS]
    notes = []
    if len(parts.blocks) > _MAX_BLOCKS:
        notes.append(Note(parts.blocks[_MAX_BLOCKS].line, "left out: all code from here on"))
    # The first block has nothing before it to take names from.
    needs = [_needs(block) if index else set() for index, block in enumerate(blocks)]
    programs = [ReportedProgram()]
    for index, block in enumerate(blocks):
        lacks = {name for name in block.listing.names.missing if not can_supply(name)}
        owner = max(reversed(programs), key=lambda program: len(program.defined & needs[index]))
        later = set[str]().union(*needs[index + 1 :])
        if _amends(parts, block, owner, lacks) and not block.listing.names.defined & later:
            owner.amendments.append(block)
            text = "this change is said to bring out the bug, so the case makes it"
            notes.append(Note(block.line, text))
        elif reason := _reason_to_leave_out(parts, block, owner, lacks, later):
            notes.append(Note(block.line, f"left out: {reason}"))
        elif _starts_anew(block, owner, later):
            programs.append(ReportedProgram())
            programs[-1].add(block)
        else:
            owner.add(block)
    programs = [program for program in programs if program.blocks]
    compiling = [program for program in programs if program.main_block] or programs
    dropped = (program for program in programs if program not in compiling)
    notes += [Note(program.line, "left out: code that compiles nothing") for program in dropped]
    return sorted(compiling, key=lambda program: _rank(parts, program)), notes


def _reason_to_leave_out(
    parts: ReportParts, block: CodeBlock, program: ReportedProgram, lacks: set[str], later: set[str]
) -> str | None:
    """Say why the block is no part of any program, or return None if it is."""
    listing, names = block.listing, block.listing.names
    if _is_excerpt(block, program):
        return "an excerpt of earlier code"
    if any(isinstance(node, ast.Return | ast.Yield) for node in own_nodes(listing.tree)):
        return "a part of a function"
    is_needed = names.defined & (program.wanted | (later - program.bound))
    is_first_to_compile = names.sites and not program.main_block
    if is_needed or is_first_to_compile:
        return None
    if not names.sites:
        if _GENERATED.search(listing.text) and not _has_test(block):
            return "generated code"
        if is_workaround(parts, block) or (block.is_diff and program.main_block):
            return "a fix or a workaround"
    unbound = sorted(lacks - program.bound - ({"self"} if names.sites else set()))
    is_used_later = names.defined & later
    is_essential = is_used_later or (names.sites and _is_self_contained(block, program))
    may_be_main_block = not program.main_block and names.may_compile
    if unbound and not (is_essential or may_be_main_block):
        return f"code that uses `{unbound[0]}`, which the report does not define"
    shares_names = is_used_later or program.defined & {*names.missing, *names.defined}
    continues = names.sites or _has_test(block) or shares_names
    # A block that defines nothing may still set something up for a later one.
    may_prepare = later and not names.defined
    if program.main_block and not (continues or may_prepare):
        return "code that the program does not use"
    return None


def _starts_anew(block: CodeBlock, program: ReportedProgram, later: set[str]) -> bool:
    """Says whether the block begins another program, and does not continue this one."""
    names = block.listing.names
    if not _is_self_contained(block, program) or names.defined & program.wanted:
        return False
    if not program.main_block:
        # What stands before a whole script is a quotation or an eager run, unless it sets something up.
        sets_up = any(map(_SETS_UP.search, program.lines)) and program.wanted <= {"torch", "os"}
        is_whole = bool(names.sites) and "torch" in names.bound and not names.missing.keys() & program.bound
        return is_whole and (not sets_up or bool(names.defined & program.defined))
    # A block that compiles nothing can still start a second version, which a later block compiles.
    return bool(names.sites or ("torch" in names.bound and names.defined & later))


def _amends(parts: ReportParts, block: CodeBlock, program: ReportedProgram, lacks: set[str]) -> bool:
    """Says whether the block changes the program to show the bug, as in "With this `f` instead, it fails"."""
    names, statements = block.listing.names, block.listing.tree.body
    if not program.main_block or block.is_diff:
        return False
    is_runnable_change = lacks <= program.bound and not _code_lines(block) <= program.lines
    if not is_runnable_change or is_shown_as_output(parts, block):
        return False
    is_setting = all(isinstance(s, ast.Assign) and ".config." in names.path(s.targets[0]) for s in statements)
    only_defines = all(isinstance(s, Definition) or not names.reaches_site(s) for s in statements)
    redefines = names.defined & program.defined and not any(isinstance(s, ast.Expr) for s in statements)
    replaces_working_code = only_defines and redefines and blame_score(parts, program.main_block) <= 0
    return bool(is_setting or replaces_working_code) and blame_score(parts, block) > 0


def _is_self_contained(block: CodeBlock, program: ReportedProgram) -> bool:
    names = block.listing.names
    is_whole = runs_something(block) or _has_test(block) or "torch" in names.bound
    return is_whole and not (program.defined and _needs(block) & program.defined)


def _needs(block: CodeBlock) -> set[str]:
    """Return the names that the block leaves to others, such as `net` in `net = torch.compile(net)`."""
    names = block.listing.names
    needed = set(names.missing)
    bound: set[str] = set()
    for statement in block.listing.tree.body:
        if isinstance(statement, ast.Assign):
            read = {node.id for node in own_nodes(statement.value) if isinstance(node, ast.Name)}
            needed |= (read - bound) & names.bound
        elif isinstance(statement, ast.ImportFrom) and top_packages(statement):
            needed |= bound_names(statement)
        bound |= bound_names(statement)
    return needed


def _rank(parts: ReportParts, program: ReportedProgram) -> tuple[int, ...]:
    main_block = program.main_block or program.blocks[0]
    is_broken = any(not can_supply(name) and name != "self" for name in program.wanted)
    only_defines = not any(runs_something(block) or _has_test(block) for block in program.blocks)
    return is_broken, only_defines, -blame_score(parts, main_block), main_block.line


def runs_something(block: CodeBlock) -> bool:
    return any(
        isinstance(node, ast.Call)
        for statement in block.listing.tree.body
        if not isinstance(statement, Definition)
        for node in own_nodes(statement)
    )


def _is_excerpt(block: CodeBlock, program: ReportedProgram) -> bool:
    lines, names = _code_lines(block), block.listing.names
    if not lines <= program.lines:
        return False
    # Repeated lines are no excerpt if they run again after a change, or make a shorter whole script.
    calls_again = runs_something(block) and program.blocks[-1:] != [program.main_block]
    is_variant = names.defined and _is_self_contained(block, program) and lines != program.lines
    return not (names.sites and (calls_again or is_variant))


def _has_test(block: CodeBlock) -> bool:
    definitions = (one for one in block.listing.tree.body if isinstance(one, Definition))
    return any(re.match(r"test|Test|main$|repro", one.name) for one in definitions)


def _code_lines(block: CodeBlock) -> set[str]:
    lines = {line.partition(" #")[0].strip() for line in block.listing.lines if line.strip()[:1] != "#"}
    return lines - {"", "..."}

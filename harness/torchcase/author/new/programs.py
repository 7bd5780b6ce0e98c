"""Decides which blocks of a report run together. A report may hold several programs."""

import ast
import re
from dataclasses import dataclass, field

from torchcase.author.new.blocks import CodeBlock, ReportParts
from torchcase.author.new.claims import is_remedy, is_shown_as_output, suspicion
from torchcase.author.new.imports import can_supply
from torchcase.author.new.remark import Remark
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
    blocks: list[CodeBlock] = field(default_factory=list)
    # The block that first compiles or exports.
    core: CodeBlock | None = None
    # Later blocks that change a definition or a setting, and leave it to the reader to run the rest again.
    amendments: list[CodeBlock] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)
    defined: set[str] = field(default_factory=set)
    # Read, and bound by none of its blocks.
    wanted: set[str] = field(default_factory=set)
    lines: set[str] = field(default_factory=set)

    @property
    def line(self) -> int:
        return (self.core or self.blocks[0]).line

    def add(self, block: CodeBlock) -> None:
        names = block.listing.names
        self.blocks.append(block)
        self.core = self.core or (block if names.sites else None)
        self.bound |= names.bound
        self.defined |= names.defined
        self.wanted = (self.wanted | names.missing.keys()) - self.bound
        self.lines |= _code_lines(block)


def find_programs(parts: ReportParts) -> tuple[list[ReportedProgram], list[Remark]]:
    """The likeliest to be the bug comes first."""
    blocks = parts.blocks[:_MAX_BLOCKS]
    remarks = [
        Remark(block.line, "left out: all code from here on") for block in parts.blocks[_MAX_BLOCKS:][:1]
    ]
    # The first block has nothing before it to take names from.
    needs = [_needs(block) if index else set() for index, block in enumerate(blocks)]
    programs = [ReportedProgram()]
    for index, block in enumerate(blocks):
        lacks = {name for name in block.listing.names.missing if not can_supply(name)}
        owner = max(reversed(programs), key=lambda program: len(program.defined & needs[index]))
        later = set[str]().union(*needs[index + 1 :])
        if _amends(parts, block, owner, lacks) and not block.listing.names.defined & later:
            owner.amendments.append(block)
            remarks.append(
                Remark(block.line, "this change is said to bring out the bug, so the case makes it")
            )
        elif reason := _reason_to_leave_out(parts, block, owner, lacks, later):
            remarks.append(Remark(block.line, f"left out: {reason}"))
        elif _starts_anew(block, owner, later):
            programs.append(ReportedProgram())
            programs[-1].add(block)
        else:
            owner.add(block)
    programs = [program for program in programs if program.blocks]
    compiling = [program for program in programs if program.core] or programs
    remarks += [
        Remark(p.line, "left out: code that compiles nothing") for p in programs if p not in compiling
    ]
    return sorted(compiling, key=lambda program: _rank(parts, program)), remarks


def _reason_to_leave_out(
    parts: ReportParts, block: CodeBlock, program: ReportedProgram, lacks: set[str], later: set[str]
) -> str | None:
    """`lacks` holds the names that no import gives the block, and `later` those that later blocks need."""
    listing, names = block.listing, block.listing.names
    is_needed = bool(names.defined & (program.wanted | later - program.bound))
    is_test = any(_is_test(statement) for statement in listing.tree.body)
    if _is_excerpt(block, program):
        return "an excerpt of earlier code"
    if any(isinstance(node, ast.Return | ast.Yield) for node in own_nodes(listing.tree)):
        return "a part of a function"
    if is_needed or (names.sites and not program.core):
        return None
    if not names.sites and _GENERATED.search(listing.text) and not is_test:
        return "generated code"
    if not names.sites and (is_remedy(parts, block) or (block.is_diff and program.core)):
        return "a fix or a workaround"
    unbound = sorted(lacks - program.bound - ({"self"} if names.sites else set()))
    is_essential = (names.sites and _stands_alone(block, program)) or names.defined & later
    if unbound and not is_essential and (program.core or not names.may_compile):
        return f"code that uses `{unbound[0]}`, which the report does not define"
    continues = (
        names.sites or is_test or names.defined & later or program.defined & {*names.missing, *names.defined}
    )
    if program.core and not continues and not (later and not names.defined):
        return "code that the program does not use"
    return None


def _starts_anew(block: CodeBlock, program: ReportedProgram, later: set[str]) -> bool:
    names = block.listing.names
    if not _stands_alone(block, program) or names.defined & program.wanted:
        return False
    if not program.core:
        # What stands before a whole script is a quotation or an eager run, unless it sets something up.
        sets_up = any(map(_SETS_UP.search, program.lines)) and program.wanted <= {"torch", "os"}
        is_whole = bool(names.sites) and "torch" in names.bound and not names.missing.keys() & program.bound
        return is_whole and (not sets_up or bool(names.defined & program.defined))
    # Without a site, it is a second version of the script, whose compile call has a block of its own.
    return bool(names.sites or ("torch" in names.bound and names.defined & later))


def _amends(parts: ReportParts, block: CodeBlock, program: ReportedProgram, lacks: set[str]) -> bool:
    """As in "That works. With this `f` instead, it fails"."""
    names, statements = block.listing.names, block.listing.tree.body
    if not program.core or block.is_diff or lacks - program.bound or _code_lines(block) <= program.lines:
        return False
    if is_shown_as_output(parts, block):
        return False
    is_setting = all(isinstance(s, ast.Assign) and ".config." in names.path(s.targets[0]) for s in statements)
    only_defines = all(isinstance(s, Definition) or not names.reaches_site(s) for s in statements)
    redefines = names.defined & program.defined and not any(isinstance(s, ast.Expr) for s in statements)
    is_change = is_setting or (only_defines and bool(redefines))
    return is_change and suspicion(parts, block) > 0 and (is_setting or suspicion(parts, program.core) <= 0)


def _stands_alone(block: CodeBlock, program: ReportedProgram) -> bool:
    names = block.listing.names
    is_whole = runs_something(block) or any(map(_is_test, block.listing.tree.body)) or "torch" in names.bound
    return is_whole and not (program.defined and _needs(block) & program.defined)


def _needs(block: CodeBlock) -> set[str]:
    """The names that it leaves to others, as `net` in `net = torch.compile(net)`."""
    names = block.listing.names
    needed = set(names.missing)
    bound: set[str] = set()
    for statement in block.listing.tree.body:
        if isinstance(statement, ast.Assign):
            needed |= {
                n.id for n in own_nodes(statement.value) if isinstance(n, ast.Name)
            } - bound & names.bound
        elif isinstance(statement, ast.ImportFrom) and top_packages(statement):
            needed |= bound_names(statement)
        bound |= bound_names(statement)
    return needed


def _rank(parts: ReportParts, program: ReportedProgram) -> tuple[int, ...]:
    core = program.core or program.blocks[0]
    is_broken = any(not can_supply(name) and name != "self" for name in program.wanted)
    only_defines = not any(
        runs_something(b) or any(map(_is_test, b.listing.tree.body)) for b in program.blocks
    )
    return is_broken, only_defines, -suspicion(parts, core), core.line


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
    # The same call is a new experiment once something has changed, and so is the script with a line less.
    calls_again = runs_something(block) and program.blocks[-1:] != [program.core]
    is_variant = names.defined and _stands_alone(block, program) and lines != program.lines
    return not (names.sites and (calls_again or is_variant))


def _is_test(statement: ast.stmt) -> bool:
    return isinstance(statement, Definition) and bool(re.match(r"test|Test|main$|repro", statement.name))


def _code_lines(block: CodeBlock) -> set[str]:
    return {line.partition(" #")[0].strip() for line in block.listing.lines if line.strip()[:1] != "#"} - {
        "",
        "...",
    }

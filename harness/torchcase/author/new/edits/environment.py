"""Finds the environment variables and arguments with which the reporter ran the script, and keeps them."""

import ast
import re
from collections.abc import Iterator

from torchcase.author.new.code.listing import CodeListing, Note, inserting
from torchcase.author.new.extract.blocks import ReportParts
from torchcase.author.new.extract.prose import blame_in

# These ask for logs or choose the reporter's hardware and folders.
_LOCAL_VARIABLE = re.compile(
    r"TORCH_LOGS.*|TORCH_TRACE|PATH|HOME|TMPDIR|PYTHONPATH|LD_.*|.*_(REPRO|DEBUG)_.*"
    r"|.*_(VERBOSE|DEBUG|DIR|HOME|PATH|VISIBLE_DEVICES|LOG_LEVEL|STACKTRACES)"
)
_SETTING = re.compile(r"\b(TORCH(?:INDUCTOR|DYNAMO)_(?!DISABLE\b)\w+|ATEN_CPU_CAPABILITY)=[\"']?([\w.,]*\w)")
_COMMAND = re.compile(
    r"\bpython3? (?:[\w./-]+\.py|-m (?!pip|pytest|unittest|torch\b)[\w.]+)((?: +[\w.,=-]+)*)(?:`|\s*$|\s+#)"
)
_HOW_TO_AVOID = re.compile(
    r"\b(?:avoid|fix|resolv|solv|help|unless|without|work.?around|tried|regardless)", re.I
)
_LONGEST_LINE = 2000


def variables_of(listing: CodeListing, parts: ReportParts) -> tuple[dict[str, str], list[Note]]:
    """Find the variables for the header's `env`. The script would set them too late, after torch's import."""
    variables, notes = {}, []
    for number, line in _lines_on_how_to_fail(parts):
        for name, value in _SETTING.findall(line):
            is_new = name not in variables and name not in listing.text
            if is_new and not _LOCAL_VARIABLE.fullmatch(name):
                variables[name] = value
                notes.append(Note(number, f"the bug seems to need {name}, so `env` sets it"))
    for statement in listing.tree.body:
        if any(re.match(r"torch\b", _name_in(node)) for node in ast.walk(statement)):
            break
        for name, value in _variables_set(statement, listing):
            is_valid = re.fullmatch(r"\w+", name) and "\0" not in value
            if is_valid and not _LOCAL_VARIABLE.fullmatch(name):
                variables[name] = value
    return variables, notes


def pass_arguments(listing: CodeListing, parts: ReportParts) -> tuple[CodeListing, list[Note]]:
    """Make a script that parses its arguments set `sys.argv` as the reporter's command did."""
    if not re.search(r"\bparse_(known_)?args\(\)|\bsys\.argv\b", listing.text):
        return listing, []
    # The best command is said to fail, mentions compiling, and has the most arguments.
    commands = (
        (blame_in(line), "compile" in found[1], len(found[1].split()), number, found[1].split())
        for number, line in _lines_on_how_to_fail(parts)
        for found in _COMMAND.finditer(line)
    )
    *_, number, arguments = max(commands, default=(0, False, 0, 0, []))
    if not arguments:
        return listing, []
    edit = inserting((1, 0), f"import sys\n\nsys.argv[1:] = {arguments}\n")
    return listing.edited([edit]), [Note(number, "the case gives itself the arguments of this command")]


def _lines_on_how_to_fail(parts: ReportParts) -> Iterator[tuple[int, str]]:
    """Yield the sentences and commands on how to run the script, less those on how to avoid the bug."""
    lead_in = ""
    for number, (line, prose) in enumerate(zip(parts.other, parts.prose, strict=True), 1):
        if not prose and line.startswith("# "):
            lead_in = line[:_LONGEST_LINE]
            continue
        if prose.strip(" `~") and not prose.lstrip().startswith(("```", "~~~")):
            passages = re.split(r"(?<=[.!?;]) |,? \b(?:but|while|whereas)\b", prose[:_LONGEST_LINE])
            lead_in = passages[-1]
        elif len(line) < _LONGEST_LINE and _COMMAND.search(line):
            passages = [line if "#" in line else f"{lead_in} {line}"]
        else:
            continue
        for passage in passages:
            is_about_running = "=" in passage or "python" in passage
            if is_about_running and not _avoids_the_bug(passage):
                yield number, passage


def _avoids_the_bug(passage: str) -> bool:
    return blame_in(passage) < 0 or bool(_HOW_TO_AVOID.search(passage))


def _name_in(node: ast.AST) -> str:
    match node:
        case ast.Name(name) | ast.alias(name) | ast.ImportFrom(str(name)):
            return name
    return ""


def _variables_set(statement: ast.stmt, listing: CodeListing) -> Iterator[tuple[str, str]]:
    pairs: list[tuple[ast.expr | None, ast.expr]]
    match statement:
        case ast.Assign([ast.Subscript(owner, key)], value) | ast.Expr(
            ast.Call(ast.Attribute(owner, "setdefault"), [key, value])
        ):
            pairs = [(key, value)]
        case ast.Expr(ast.Call(ast.Attribute(owner, "update"), [ast.Dict(keys, values)])):
            pairs = list(zip(keys, values, strict=True))
        case _:
            return
    if listing.names.path(owner) != "os.environ":
        return
    for pair in pairs:
        match pair:
            case ast.Constant(str(name)), ast.Constant(str(text)):
                yield name, text

"""Reads a case file into a `Case`: its title, its PEP 723 header and its imports. The file is never run."""

import ast
import io
import os
import re
import sys
import tokenize
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path
from typing import Any

from torchcase.case import header_rules
from torchcase.case.declaration import DEFAULT_MODES, SCRIPT_MODES, Case, CaseImports, Header
from torchcase.case.params import validate_selection
from torchcase.modes import mode_named
from torchcase.syntax.parsing import parse_or_empty
from torchcase_reports.errors import UserError, nearest
from torchcase_reports.formats.results import EAGER
from torchcase_reports.settings.tables import SettingError, convert

MAX_CASE_BYTES = 4 * 2**20
_SCRIPT_KEYS = ("dependencies", "requires-python", "tool")
_TABLE = re.compile(r"^\s*#\s*\[{1,2}\s*tool\s*\.\s*torchcase\b", re.MULTILINE)
_COMPILER = re.compile(r"\btorch\._(dynamo|inductor)\.\w|(from|import) torch\._(dynamo|inductor)")
COMPILER_WORDS = re.compile(r"compil|export|dynamo|inductor|onnx|\baot", re.IGNORECASE)
_FENCE_LIKE = re.compile(r"\s*#\s*/{2,}\s*scr?i?p?t?s?\s*$|\s*#\s*///\s*$", re.IGNORECASE)


def read_case(path: Path, root: Path, defaults: Mapping[str, Any], checks: header_rules.CheckNames) -> Case:
    """Reads and validates a case. Raises UserError with the file and line of the first problem."""
    name = case_name(path, root)
    source = read_source(path, name)
    lines, module = header_lines(source, name), parse_or_empty(source)
    try:
        dependencies, table = _dependencies_and_table(_parse_toml(lines, name))
        defaults = {**defaults, "modes": _default_modes(defaults, table, module)}
        header = convert(merged_settings(defaults, table), Header)
        header_rules.validate(header, checks)
        for key in ("skip", "ignore", "known"):
            for entry in table.get(key, ()):
                validate_selection(entry.get("params", {}), header.params, key)
    except SettingError as mistake:
        raise mistake.located(name, lines) from None
    uses_compiler = header.script or bool(_COMPILER.search(source))
    # A variable that the case sets must come before the compiler's import.
    imports_compiler = uses_compiler and "environ" not in source
    lists_devices = "devices" in table
    case = Case(path, name, _title(module), header, dependencies, lists_devices, lines, imports_compiler)
    return replace(case, imports=_imports(module)) if dependencies or header.preload else case


def _default_modes(
    defaults: Mapping[str, Any], table: Mapping[str, Any], module: ast.Module
) -> Sequence[str]:
    # The project's modes are for programs that do not say how they are compiled.
    if table.get("script") is True:
        return SCRIPT_MODES if _may_compile(module) else (EAGER,)
    modes = defaults.get("modes", DEFAULT_MODES)
    # Export refuses DDP and its like.
    return [mode for mode in modes if not ("ranks" in table and mode_named(mode).traces)]


def _may_compile(module: ast.Module) -> bool:
    """Says whether a script could use a compiler: it names one, or imports code that might."""
    imports = _imports(module)
    is_relative = any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(module))
    others = {*imports.first, *imports.late} - sys.stdlib_module_names - {"torch", "numpy"}
    words = (
        value
        for node in ast.walk(module)
        for field, value in ast.iter_fields(node)
        if field in ("id", "attr", "name", "module") and isinstance(value, str)
    )
    has_unseen_code = not module.body or is_relative or bool(others)
    return has_unseen_code or any(map(COMPILER_WORDS.search, words))


def case_name(path: Path, root: Path) -> str:
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # Another drive, on Windows.
        return path.as_posix()


def has_header(path: Path) -> bool:
    """Says whether a file declares itself a case. A header inside a string does not count."""
    try:
        source = read_source(path, path.name)
    except UserError:
        return False
    return bool(_TABLE.search(source)) and any(map(_TABLE.match, _comment_lines(source).values()))


def read_source(path: Path, name: str) -> str:
    """Reads the text as Python does: it honours a BOM and a coding line, and makes line ends LF."""
    try:
        if path.stat().st_size > MAX_CASE_BYTES:
            raise UserError(f"{name}: a case may hold at most 4 MiB. Load large data from another file.")
        with tokenize.open(path) as file:
            return file.read()
    except OSError as error:
        raise UserError(f"{name}: cannot read it: {error.strerror}.") from None
    except (SyntaxError, UnicodeError):
        raise UserError(f"{name}: this is not UTF-8 text. Save it as UTF-8.") from None


def header_lines(source: str, name: str) -> dict[int, str]:
    """Returns the TOML between `# /// script` and `# ///`, by line number."""
    comments = _comment_lines(source)
    openers = [number for number, text in comments.items() if text == "# /// script"]
    if len(openers) > 1:
        raise UserError(f"{name}:{openers[1]}: a second `# /// script` block. Merge it into the first.")
    lines: dict[int, str] = {}
    if openers:
        number = openers[0] + 1
        while (text := comments.get(number, "")) != "# ///":
            if not text.startswith("#"):
                raise UserError(
                    f"{name}:{number}: the header that opens on line {openers[0]} is not closed. "
                    "Start each of its lines with `#` and end it with `# ///`."
                )
            lines[number] = text[1:].removeprefix(" ")
            number += 1
    for number, text in comments.items():
        is_misspelt_fence = not openers and _FENCE_LIKE.match(text)
        if number not in lines and (is_misspelt_fence or _TABLE.match(text)):
            raise UserError(
                f"{name}:{number}: this looks like a header, but is not inside one. "
                "Open the header with exactly `# /// script` and close it with `# ///`."
            )
    return lines


def _comment_lines(source: str) -> dict[int, str]:
    try:
        return {
            token.start[0]: token.line.rstrip()
            for token in tokenize.generate_tokens(io.StringIO(source).readline)
            if token.type == tokenize.COMMENT and token.line.lstrip().startswith("#")
        }
    except (SyntaxError, tokenize.TokenError):
        # The worker reports the syntax error, since its Python may be newer than this one.
        numbered = enumerate(source.split("\n"), 1)
        return {number: text.rstrip() for number, text in numbered if text.lstrip().startswith("#")}


def _parse_toml(lines: Mapping[int, str], name: str) -> dict[str, Any]:
    first = min(lines, default=1)
    try:
        return tomllib.loads("\n".join(lines.values()))
    except RecursionError:
        raise UserError(f"{name}:{first}: the header is nested too deeply. Flatten it.") from None
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at ")
        offset = re.search(r"line (\d+), column (\d+)", place)
        line = first + int(offset[1]) - 1 if offset else max(lines)
        character = lines.get(line, "")[int(offset[2]) - 1 :][:1] if offset else ""
        # A pasted no-break space or curly quote looks like the right character.
        if not character.isascii():
            cause += f" at U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
        raise UserError(f"{name}:{line}: the header is not valid TOML: {cause}. Correct this line.") from None


def _dependencies_and_table(script: dict[str, Any]) -> tuple[tuple[str, ...], dict[str, Any]]:
    for key in script:
        if key in Header.__struct_fields__:
            raise SettingError(f"{key!r} belongs under [tool.torchcase]. Put that line above it.", key)
        if key not in _SCRIPT_KEYS:
            raise SettingError(f"unknown key {key!r}. {nearest(key, _SCRIPT_KEYS)}", key)
    tools = convert(script.get("tool", {}), dict[str, dict[str, Any]], "tool")
    for tool, table in tools.items():
        has_our_keys = any(key in ("modes", "known", "expect", "issue") for key in table)
        if tool != "torchcase" and (has_our_keys or get_close_matches(tool.lower(), ["torchcase"])):
            raise SettingError(f"unknown table [tool.{tool}]. Did you mean [tool.torchcase]?", tool)
    table = tools.get("torchcase", {})
    if "dependencies" in table:
        raise SettingError("dependencies belongs above [tool.torchcase]. Move it up.", "dependencies")
    dependencies = convert(script.get("dependencies", []), tuple[str, ...], "dependencies")
    for requirement in dependencies:
        header_rules.validate_requirement(requirement, "dependencies")
    return dependencies, table


def merged_settings(defaults: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
    """Lays a case's keys over the project's, within tables too. `skip` and `ignore` entries add up."""
    merged = {**defaults, **table}
    for key in defaults.keys() & table.keys():
        if isinstance(defaults[key], dict) and isinstance(table[key], dict):
            merged[key] = merged_settings(defaults[key], table[key])
        elif key in ("skip", "ignore") and isinstance(table[key], list):
            merged[key] = [*table[key], *defaults[key]]
    return merged


def _title(module: ast.Module) -> str:
    title = " ".join((ast.get_docstring(module) or "").partition("\n\n")[0].split())
    return title.encode(errors="backslashreplace").decode()


def _imports(module: ast.Module) -> CaseImports:
    def packages(nodes: Iterable[ast.AST]) -> Iterator[str]:
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]

    body = module.body if ast.get_docstring(module) is None else module.body[1:]
    leading = takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), body)
    first = dict.fromkeys(packages(leading))
    return CaseImports(tuple(first), frozenset(packages(ast.walk(module))).difference(first))

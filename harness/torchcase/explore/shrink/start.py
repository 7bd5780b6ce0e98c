"""Makes the first candidates for `shrink`, from the program of the failing cell (the `Suspect`).

A candidate, or `Draft`, is Python source with the keys of its header. There are two kinds:

- A part calls one function or module of the program, on the arguments that it got in a recorded run (the
  `Transcript`). Parts are tried first, since they are small.
- The whole draft is all of the program. A pytest test is rewritten as a script for that.
"""

import ast
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from torchcase.case.declaration import Case, Expect, Header
from torchcase.case.header import read_source
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.library import with_absolute_imports
from torchcase.explore.shrink.parts import parts
from torchcase.explore.shrink.passes.plain import without_title
from torchcase.explore.shrink.recorded import Recorded, modules_named, variables_of
from torchcase.explore.shrink.trees import edited, functions, names_read, statements
from torchcase.explore.shrink.unused import needed
from torchcase.explore.suspect import Suspect
from torchcase.modes.at_site import mode_at
from torchcase.plan.cells import Planned
from torchcase.syntax.scopes import bound_names
from torchcase.worker.protocol.exploring import Transcript

# Keys of the header that a smaller case must not inherit.
_NOT_OF_THE_PROGRAM = ("modes", "skip", "known", "tags")
_SET_UPS = ("setup_module", "setup_function", "setup_class", "setUpClass", "setup_method", "setUp")


def import_folder(case: Case) -> Path:
    """Returns the folder that the program imports its neighbours from: for a test, that above its package."""
    folders = case.path.parents if case.suite else [case.path.parent]
    return next(one for one in folders if not case.suite or not (one / "__init__.py").exists())


def whole_draft(planned: Planned, transcript: Transcript) -> Draft:
    """Returns all of the program as a draft, with the modules that each run of it should preload."""
    case = planned.case
    tree = ast.Module(statements(read_source(case.path, case.name)), [])
    body = edited(tree, without_title(tree)).body
    conftests = (Path(file) for file in transcript.modules.values() if Path(file).name == "conftest.py")
    bodies = (body, *(statements(read_source(path, path.name)) for path in conftests))
    for_effect = (name for one in bodies for name in _imported_for_effect(one, transcript))
    preload = list(dict.fromkeys((*case.header.preload, *for_effect, *_slow_imports(case, transcript))))
    if case.suite:
        body = _test_as_script(case, body, transcript)
    draft = Draft.of(body, header_keys(case, planned.device), planned.mode.name)
    return draft.with_keys(preload=preload or None)


def _slow_imports(case: Case, transcript: Transcript) -> Iterator[str]:
    """Yields what the cell's server has loaded, and the modules that the program's parts come from."""
    packages = {*case.imports.first} if case.dependencies else set()
    named = (name for one in transcript.invoked for name in modules_named(one.callee))
    wanted = dict.fromkeys((*sorted(packages), *named))
    return (name for name in wanted if name in transcript.modules and name.partition(".")[0] in packages)


def _imported_for_effect(body: list[ast.stmt], transcript: Transcript) -> Iterator[str]:
    """Yields the modules that are imported and never named. As `preload`, they stay with each part."""
    read = names_read(*body)
    for statement in body:
        if isinstance(statement, ast.Import):
            unread = (alias.name for alias in statement.names if not bound_names(alias) & read)
            yield from (name for name in unread if name in transcript.modules)


def first_drafts(suspect: Suspect, whole: Draft, transcript: Transcript) -> Iterator[Draft]:
    """Yields the drafts to try first: the parts, and then the whole."""
    case = suspect.planned.case
    if not case.header.ranks:
        # A part spells an exact layout with `as_strided`. A plain case's own slicing reads better.
        with_layouts = whole.is_script or bool(whole.packages)
        yield from parts(
            as_declared(suspect, whole), transcript.invoked, module_name(case, transcript), with_layouts
        )
    yield whole


def as_declared(suspect: Suspect, draft: Draft) -> Draft:
    """Moves the backend and options of a script's torch.compile call into the header, for its parts."""
    if not (site := suspect.difference.site) or not draft.is_script:
        return draft
    keywords = {**draft.keys.get("compile", {}), **json.loads(site.keywords)}
    return replace(draft.with_keys(compile=keywords or None), mode=mode_at(suspect.mode, site).name)


def header_keys(case: Case, device: str) -> dict[str, Any]:
    """Returns the keys of a header under which a copy of the program runs as the case does."""
    header = msgspec.structs.replace(
        case.header,
        params={name: [value] for name, value in case.combination.values.items()},
        devices=case.header.devices
        if case.lists_devices and device in case.header.devices
        else Header().devices,
        expect=Expect(raises=case.header.expect.raises),
        ignore=tuple(one for one in case.header.ignore if not one.params),
    )
    given, defaults = msgspec.to_builtins(header), msgspec.to_builtins(Header())
    return {
        key: _without_empty(value)
        for key, value in given.items()
        if value != defaults[key] and key not in _NOT_OF_THE_PROGRAM
    }


def _without_empty(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_empty(one) for key, one in value.items() if one not in (None, (), {})}
    return [_without_empty(one) for one in value] if isinstance(value, list | tuple) else value


def module_name(case: Case, transcript: Transcript) -> str:
    return next((name for name, file in transcript.modules.items() if Path(file) == case.path), "")


def _test_as_script(case: Case, body: list[ast.stmt], transcript: Transcript) -> list[ast.stmt]:
    """Returns a script that calls the test with the values that its fixtures had."""
    *classes, name = case.name.partition("[")[0].split("::")[1:]
    module = module_name(case, transcript)
    tree = with_absolute_imports(ast.Module(body, []), module.rpartition(".")[0])
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.decorator_list = [one for one in node.decorator_list if "mark." not in ast.unparse(one)]
    given = {
        key: one or "None"
        for key, one in transcript.fixtures.keywords.items()
        if key != "self" or not classes
    }
    recorded = Recorded(module)
    call = f"{'test.' if classes else ''}{name}({', '.join(f'{key}={one}' for key, one in given.items())})"
    steps = [*statements("\n".join(_set_up(tree, classes))), ast.Expr(recorded.expression(call))]
    before = needed(tree.body, names_read(*steps))
    return [*recorded.imports, *before, *variables_of(transcript.fixtures), *steps]


def _set_up(tree: ast.Module, classes: list[str]) -> Iterator[str]:
    defined = {one.name: one for one in functions(tree)}
    yield from [f"test = {'.'.join(classes)}()"] if classes else []
    for name in (name for name in _SET_UPS if name in defined):
        is_method = defined[name] not in tree.body
        if classes or not is_method:
            unused = ["None"] * (len(defined[name].args.args) - is_method)
            yield f"{'test.' if is_method else ''}{name}({', '.join(unused)})"

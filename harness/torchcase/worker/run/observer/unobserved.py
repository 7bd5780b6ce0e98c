"""Notes what a script compiles or runs out of a site's sight, so that the cell does not pass for it."""

from __future__ import annotations

import ast
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import torch

from ... import torch_compat
from ...protocol.scripts import ScriptRecord, Uncalled, Unobserved
from ...record import failure
from ..context import RunContext
from ..sites.registry import SiteRegistry, TrackedProgram
from .bypasses import Bypasses

_FORKED_FILE = "forked"
# Python imports these when it starts such a process, which has none of our hooks.
_SPAWNERS = ("multiprocessing.popen_spawn_posix", "multiprocessing.popen_forkserver")


class UnobservedWork:
    """Collects graphs made outside any site, calls in other processes, and programs never called."""

    def __init__(self, sites: SiteRegistry, context: RunContext, record: ScriptRecord) -> None:
        self._sites = sites
        self._record = record
        self._forked = Path(context.progress.folder or os.curdir, _FORKED_FILE)
        # A suite's programs are tracked when it is imported, and each test uses few of them.
        sites.programs.clear()
        self._bypasses = Bypasses(sites) if context.job.variant.finds_bypasses else None
        self._spawners = [name for name in _SPAWNERS if name not in sys.modules]

    def note_graph(self) -> None:
        if self._sites.is_inside or torch_compat.is_compiling_for_torch():
            return
        stack = traceback.extract_stack()
        users = [
            failure.location(one.filename, one.lineno) for one in stack if failure.is_users(one.filename)
        ]
        self._record.unobserved.append(Unobserved("no site", detail=users[-1] if users else ""))

    def note_forked_call(self, tracked: TrackedProgram) -> None:
        """Notes a call in a forked child. Only the job's folder leads back to the process that answers."""
        if not tracked.is_forked:
            tracked.is_forked = True
            with self._forked.open("a") as file:
                file.write(f"{tracked.site.where}\n")

    def finish(self, namespace: dict[str, Any]) -> None:
        record, programs = self._record, self._sites.programs
        bypasses = self._bypasses.found if self._bypasses else {}
        if self._bypasses:
            self._bypasses.stop()
        forked = self._forked.read_text().splitlines() if self._forked.exists() else []
        record.unobserved += [Unobserved("process", detail=where) for where in dict.fromkeys(forked)]
        if any(name in sys.modules for name in self._spawners):
            record.unobserved.append(Unobserved("process"))
        record.met_site |= bool(forked)
        # One that ran only inside another site's call is a part of that site's program.
        used = {id(tracked.source) for tracked in programs if tracked.calls or tracked.was_nested}
        used |= {id(part) for tracked in programs if tracked.calls for part in _parts(tracked.source)}
        # The other kinds get a final call, or were never meant to compile.
        compiled = [one for one in programs if not (one.site.step or one.is_target)]
        record.uncalled = [
            Uncalled(tracked.site, isinstance(tracked.source, torch.nn.Module), bypasses.get(tracked, ""))
            for tracked in compiled
            if id(tracked.source) not in used and tracked.site.where not in forked
        ]
        if not record.calls_made and (file := namespace.get("__file__")):
            record.has_asserts = any(map(_is_a_check, ast.walk(ast.parse(Path(file).read_bytes()))))


def _is_a_check(node: ast.AST) -> bool:
    name = node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
    return isinstance(node, (ast.Assert, ast.Raise)) or name.startswith(("assert", "raises", "exit"))


def _parts(program: Any) -> list[Any]:
    return list(program.modules()) if isinstance(program, torch.nn.Module) else []

"""Implements `torchcase run --against REF`: runs that commit too, and reports the working tree against it."""

import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from torchcase.commits.baseline import baseline_results, kept_results
from torchcase.commits.git import Git
from torchcase.commits.running import Request
from torchcase.interpreters.choice import find_executable
from torchcase.plugin.invocation import Invocation
from torchcase.plugin.session import run_session
from torchcase.show.comparison import print_comparison
from torchcase.show.terminal import Terminal
from torchcase_reports.errors import UserError
from torchcase_reports.render.outputs import write_outputs

# The options that choose cells or say how they run. The others are about one run's own output or history.
_FOR_BOTH_COMMITS = (
    "mode",
    "device",
    "label",
    "retries",
    "fresh",
    "ciflow",
    "no_default_ciflow",
    "k",
    "m",
    "n",
)


def run_against(ref: str, invocation: Invocation, given: Mapping[str, Any], verbose: bool) -> int:
    """`given` holds the options of `run` by name, with `release` for the environments that were built."""
    project, out = invocation.project, invocation.out
    assert out is not None
    git = Git.around(project.root)
    commit = git.commit(ref)
    name = commit[:7] if commit.startswith(ref) else f"{ref} ({commit[:7]})"
    pythons = [str(find_executable(python)) for python in given["python"]]
    options = (
        *_options(given),
        *(f"--python={python}" for python in pythons),
        *(f"--target={glob}" for glob in invocation.targets or project.settings.targets),
        *(("--", *invocation.passthrough) if invocation.passthrough else ()),
    )
    request = Request(project.root, invocation.cases, invocation.tests, options, given["build"] or "")
    kept = kept_results(commit, request, [*pythons, *(json.loads(one)[1] for one in given["release"])])
    print(f"{'using the earlier results of' if kept.exists() else 'first running'} {name}", flush=True)
    baseline = baseline_results(git, commit, request, kept, name)

    status, results = run_session(invocation, Terminal(sys.stdout, verbose))
    if results is None or status not in (0, 1):
        return status
    decided = write_outputs(replace(results, base_commit=commit), out, project.root, baseline)
    earlier = {(cell.id, cell.label) for cell in baseline.cells}
    added = sum((cell.id, cell.label) not in earlier for cell in results.cells)
    if added == len(results.cells):
        raise UserError(f"cannot compare with {name}: it has none of these cells. Choose a later commit.")
    print_comparison(decided, name, added)
    if broken := sum(change.kind == "baseline_broken" for change in decided.changes):
        raise UserError(
            f"{name} could not run {broken} of these, so this is no pass. If it lacks a file that git "
            "ignores, make that with --build COMMAND. If your change is the fix, leave them out."
        )
    # No cell failed, so a plugin or --require did, and a baseline cannot excuse that.
    is_unexplained = status and not any(cell.fails_run for cell in results.cells)
    return 1 if decided.status != "clear" or is_unexplained else 0


def _options(given: Mapping[str, Any]) -> Iterator[str]:
    for name in (*_FOR_BOTH_COMMITS, "release"):
        flag, value = ("-" if len(name) == 1 else "--") + name.replace("_", "-"), given[name]
        if value is True:
            yield flag
        elif value:
            yield from (f"{flag}={each}" for each in (value if isinstance(value, tuple) else [value]))

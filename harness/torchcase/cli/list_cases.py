"""Implements `torchcase list`, which shows each case with its issue and the releases on which it fails."""

from collections.abc import Sequence
from pathlib import Path

import click

from torchcase.author.bless.release_ranges import NEVER, ranges_of, spelled, union
from torchcase.case.declaration import Known
from torchcase.case.project import case_files, find_root, load_project
from torchcase.checks import check_names
from torchcase.cli import NOTHING_RAN
from torchcase.cli.parameters import PATH
from torchcase.show.tables import print_table
from torchcase_reports.errors import UserError

_NEVER_FAILED = "never seen failing"


@click.command("list")
@click.argument("paths", nargs=-1, type=PATH)
def command(paths: Sequence[Path]) -> int:
    """Show each case with its issue and what its `known` entries say about it.

    The default for PATHS is the project's cases.
    """
    project = load_project(find_root(Path.cwd()), check_names())
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder. Check the path.")
    rows, problems = [], []
    for file in dict.fromkeys(case_files([path.absolute() for path in paths] or project.case_paths)):
        try:
            case = project.read_case(file)
            rows.append((case.name, ", ".join(case.issues) or "-", _status(case.header.known)))
        except UserError as error:
            problems.append(str(error))
    if rows:
        _print_table(rows)
    if problems:
        raise UserError("\n".join(("some cases cannot be read:", *problems)))
    if not rows:
        print("No cases. `torchcase new cases/NAME.py` writes one.")
    return 0 if rows else NOTHING_RAN


def _status(known: Sequence[Known]) -> str:
    failing = union(span for entry in known for span in ranges_of(entry.torch))
    if not failing:
        return _NEVER_FAILED
    checks = ", ".join(dict.fromkeys(entry.check for entry in known))
    releases = " and ".join(f"torch {span.specifier}" for span in failing if span.specifier) or "every torch"
    packages = {entry.package for entry in known}
    needs = "" if None in packages else f" with {' or '.join(sorted(map(str, packages)))}"
    state = "known" if failing[-1].end == NEVER else f"fixed by {spelled(failing[-1].end)}"
    return f"{state}: {checks} on {releases}{needs}"


def _print_table(rows: Sequence[tuple[str, str, str]]) -> None:
    print_table([("CASE", "ISSUE", "STATUS"), *rows])
    if unproven := sum(status == _NEVER_FAILED for _, _, status in rows):
        print(
            f"\n{unproven} of {len(rows)} {_NEVER_FAILED}. To prove that a case catches its bug, "
            "run it with --torch on an affected release, then `torchcase bless`."
        )

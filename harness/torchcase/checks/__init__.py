"""The registry of checks. Each file in this folder defines `CHECKS`, and is found by lying here."""

import importlib
import pkgutil
from functools import cache

from torchcase.case.header_rules import CheckNames
from torchcase.checks.base.check import Check


@cache
def all_checks() -> dict[str, Check]:
    """Returns the checks by name, in the order of their findings."""
    files = (found.name for found in pkgutil.iter_modules(__path__, f"{__name__}.") if not found.ispkg)
    checks: list[Check] = [check for name in files for check in importlib.import_module(name).CHECKS]
    return {check.name: check for check in sorted(checks, key=lambda check: check.position)}


def check_names() -> CheckNames:
    fatal = [name for name, check in all_checks().items() if check.scope == "death"]
    return CheckNames(tuple(all_checks()), tuple(fatal))

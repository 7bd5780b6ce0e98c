"""Writes a draft as the text of a case file."""

import ast
import subprocess
import sys
import textwrap
from collections.abc import Sequence

from torchcase.case.preamble import preamble
from torchcase.experiment.question import Experiment
from torchcase.explore.shrink.draft import Draft
from torchcase.explore.shrink.literals import numbers_in
from torchcase.explore.shrink.trees import edited, leading_imports, name_node
from torchcase.modes import mode_named
from torchcase_reports.formats.results import EAGER

_LINE_LENGTH = 100


def as_experiment(draft: Draft) -> Experiment:
    return Experiment(mode_named(draft.mode), source=experiment_text(draft))


def experiment_text(draft: Draft) -> str:
    # Only then does a script's own exception count as eager's finding.
    modes = {"modes": [EAGER]} if draft.is_script and draft.mode == EAGER else {}
    return f"{preamble('', (), {**draft.keys, **modes})}{draft.code}\n"


def case_text(draft: Draft, title: str, dependencies: Sequence[str]) -> str:
    first = {key: draft.keys[key] for key in ("issue", "script") if key in draft.keys}
    keys = {**first, "modes": list(dict.fromkeys((EAGER, draft.mode))), **draft.keys}
    return preamble(title, dependencies if draft.packages else (), keys) + formatted(draft)


def formatted(draft: Draft) -> str:
    """Formats the code with ruff, but for long lists of numbers, which it would give a line each."""
    long = [one for one in ast.walk(draft.tree) if len(str(numbers_in(one))) > _LINE_LENGTH - 20]
    stand_ins = {node: name_node(f"numbers_{n}_".ljust(_LINE_LENGTH, "_")) for n, node in enumerate(long)}
    tree = edited(draft.tree, stand_ins)
    imports = leading_imports(tree.body)
    tree.body[:imports] = sorted(tree.body[:imports], key=_import_order)
    command = [sys.executable, "-m", "ruff", "format", "--isolated", f"--line-length={_LINE_LENGTH}", "-"]
    # Its own session: a second Ctrl-C must not cost the result.
    text = subprocess.check_output(command, input=ast.unparse(tree), encoding="utf-8", start_new_session=True)
    for node, stand_in in stand_ins.items():
        line = next(one for one in text.splitlines() if stand_in.id in one)
        margin = line[: len(line) - len(line.lstrip())] + " "
        filled = textwrap.wrap(str(numbers_in(node)), _LINE_LENGTH - len(margin), break_on_hyphens=False)
        text = text.replace(stand_in.id, f"\n{margin}".join(filled))
    return text


def lines_of_code(code: str) -> int:
    return sum(1 for line in code.splitlines() if line.strip() and not line.lstrip().startswith("#"))


def _import_order(statement: ast.stmt) -> tuple[bool, bool, bool, str]:
    text = ast.unparse(statement)
    top = text.split()[1].partition(".")[0]
    return (
        top != "__future__",
        top not in sys.stdlib_module_names,
        isinstance(statement, ast.ImportFrom),
        text,
    )

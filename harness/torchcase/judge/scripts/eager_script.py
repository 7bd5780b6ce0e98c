"""Judges a script whose only mode is eager. Its own asserts and exceptions decide."""

import re
from dataclasses import replace

from torchcase.case.declaration import Case, Header
from torchcase.checks.base.difference import Difference
from torchcase.checks.raises import UNDECLARED, mismatch
from torchcase.execute.observation import Observation
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.calls import Raised

ADVICE = 'If the script is about eager alone, set modes = ["eager"], and its own asserts decide.'
# What this machine or this release lacks says nothing about the bug.
_LACKING = ("ImportError", "FileNotFoundError")
_LACKING_IN_WORDS = re.compile(r"^module '[\w.]+' has no attribute|not compiled with|Found no NVIDIA driver")


def failure(eager: Observation, header: Header) -> Difference | None:
    """Reports the exception that ended the script, unless the header declares it."""
    ending = eager.answer.raised
    if ending is None or header.expect.raises in ending.bases:
        return None
    return replace(mismatch(0, None, ending), wording=UNDECLARED, line=ending.line)


def mistake(case: Case, answer: Answer) -> str:
    """Says why the run shows nothing about the bug, if that is so."""
    if answer.script and answer.script.met_site:
        return (
            f"{case.name}: the script compiles or exports, which its only mode, eager, leaves out. "
            'Set modes = ["eager", "as_written"].'
        )
    ending = answer.raised
    if ending and case.header.expect.raises not in ending.bases and _cannot_run(ending):
        reason = f"the script cannot run here: {ending.name}: {ending.summary}"
        advice = "Add what it lacks, or `skip` the releases that lack it."
        return f"{ending.line or case.name}: {reason}\n{ending.traceback}\n{advice}"
    return ""


def _cannot_run(ending: Raised) -> bool:
    # A NameError inside torch is a bug of torch's. The traceback holds only the user's statements.
    is_own_name = "NameError" in ending.bases and ending.origin.partition(": ")[2] in ending.traceback
    is_lacking = any(name in ending.bases for name in _LACKING) or _LACKING_IN_WORDS.search(ending.summary)
    return bool(is_own_name or is_lacking)

"""Reads a suspect from a finding's own words, for when no experiment isolates an operator."""

import re
from collections.abc import Sequence

from torchcase.worker.protocol.exploring import Operator
from torchcase_reports.formats.results import Finding

# As the worker writes a frame of the user's: `lib/net.py:12 in forward: return x + 1`.
_FRAME = re.compile(r"(?:^|\. at )([^\n:]+?\.py:\d+) in \S+: (.+)$", re.MULTILINE)
# As in `mylib::twice`, `torch.ops.mylib.twice` and `aten.add.Tensor`. C++ has namespaces of its own.
_OPERATOR = re.compile(r"\b(?!(?:at|c10|std|torch)::)(\w+)::(\w+)|\b(?:torch\.ops\.|(?=aten\.))(\w+)\.(\w+)")


def clue_in(finding: Finding, captured: Sequence[Operator]) -> Operator | None:
    """Returns the operator that the error names, at its line, or else the traceback's innermost line.

    The result has no name if the error gives none, and no line if there is no traceback.
    """
    frames = _FRAME.findall(finding.detail)
    words = _FRAME.sub("", f"{finding.message}\n{finding.detail}") if finding.check == "raises" else ""
    named = [tuple(filter(None, groups)) for groups in _OPERATOR.findall(words)]
    for _, name in named:
        lines = {one.where: one for one in captured if one.name.partition(".")[0] == name}
        if len(lines) == 1:
            return lines.popitem()[1]
    if not (frames or named):
        return None
    where, line = frames[-1] if frames else ("", "")
    callers = tuple(place for place, _ in frames[:-1])
    return Operator("::".join(named[0]) if named else "", where, line, callers)

"""Tells a full disk from a fault of the program, so that it is never reported as a finding."""

import tempfile

from torchcase.execute.observation import Death
from torchcase.interpreters.cache import cache_root
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.files import CANNOT_WRITE, no_room_in
from torchcase_reports.errors import UserError


def require_room(answer: Answer | None, ending: Death, output: str) -> None:
    """Raises UserError if the process failed because it could not write a file."""
    if answer is None and (ending.kind, ending.actual) == ("exit", str(CANNOT_WRITE)):
        raise no_room(output.strip().rpartition("\n")[2])
    if answer is None or answer.setup_error:
        signs = [no_room_in(answer.setup_error.message if answer and answer.setup_error else output)]
    else:
        signs = [one.no_room for one in (answer.raised, *(call.raised for call in answer.calls)) if one]
    if sign := next(filter(None, signs), None):
        raise no_room(sign)


def no_room(cause: str) -> UserError:
    return UserError(
        f"a cell cannot write its files: {cause}. Make room in {tempfile.gettempdir()} and {cache_root()}, "
        "or set TMPDIR and TORCHCASE_CACHE_DIR to other folders."
    )

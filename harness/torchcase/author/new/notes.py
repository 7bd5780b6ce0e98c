"""What the converter has to say about a line of the report."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Remark:
    line: int
    text: str


class Unconvertible(Exception):
    """A case without this line would test something else."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(text)
        self.note = Remark(line, text)

"""What the converter has to say about a line of the report."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Remark:
    line: int
    text: str

"""Adds torchcase's settings to a `pyproject.toml`, and leaves every character that it had."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchcase_reports.errors import UserError
from torchcase_reports.settings.pyproject import Pyproject

STARTER = Path(__file__).with_name("starter")
_HEADING = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\[ *tool *\. *torchcase *\].*?(\r?\n|\Z)", re.MULTILINE)


def with_settings(pyproject: Pyproject, keys: Mapping[str, Sequence[str]]) -> bytes | None:
    """Return the file with `keys` and the starter tables added, or None if it has them all."""
    existing = pyproject.table()
    for key, values in keys.items():
        if existing.get(key, list(values)) != list(values):
            raise UserError(
                f"{pyproject.path}: [tool.torchcase] already sets {key} = {_array(existing[key])}. "
                "Change it there, and run this again without the option."
            )
    lines = [f"{key} = {_array(values)}" for key, values in keys.items() if key not in existing]
    after = pyproject.data
    if lines and (heading := _HEADING.search(after)):
        newline = heading[1] or b"\n"
        added = b"".join(line.encode() + newline for line in lines)
        after = after[: heading.start(1)] + newline + added + after[heading.end() :]
    elif lines:
        after = appended(after, "\n".join(["[tool.torchcase]", *lines]))
    blocks = (STARTER / "settings.toml").read_text("utf-8").split("\n\n\n")
    for key, block in zip(("ciflow", "bot"), blocks, strict=True):
        if key not in existing:
            after = appended(after, block.strip())
    try:
        written = replace(pyproject, data=after).table()
    except UserError:
        written = {}
    if not written.keys() >= {*keys, "ciflow", "bot"}:
        raise UserError(
            f"{pyproject.path}: `tool` or `torchcase` is an inline table or has dotted keys, and cannot be "
            "added to. Write it under a [tool.torchcase] heading, then run this again."
        )
    return None if after == pyproject.data else after


def appended(before: bytes, text: str) -> bytes:
    """Add text after a blank line, with the file's own line endings."""
    if before:
        text = f"\n{text}" if before.endswith(b"\n") else f"\n\n{text}"
    newline = "\r\n" if b"\r\n" in before else "\n"
    return before + f"{text}\n".replace("\n", newline).encode()


def _array(values: Sequence[str]) -> str:
    """Write an array of strings. JSON's are valid TOML too."""
    return json.dumps(list(values), ensure_ascii=False)

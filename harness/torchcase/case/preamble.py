"""Writes the title and the header that stand above the code of a generated case."""

from collections.abc import Mapping, Sequence

from torchcase.case.toml_text import toml_value

_TITLE_LENGTH = 200
_UNTITLED = "Say here, in one sentence, what goes wrong."


def preamble(title: str, dependencies: Sequence[str], keys: Mapping[str, object]) -> str:
    lines = [f"dependencies = {toml_value(dependencies)}"] if dependencies else []
    lines += ["[tool.torchcase]", *(f"{key} = {toml_value(value)}" for key, value in keys.items())]
    return f"{_docstring(title)}\n\n" + "".join(f"# {line}\n" for line in ("/// script", *lines, "///"))


def _docstring(title: str) -> str:
    words = "".join(character if character.isprintable() else " " for character in title).split()
    text = " ".join(words)[:_TITLE_LENGTH].replace("\\", "\\\\").replace('"', "'")
    return f'"""{text or _UNTITLED}"""'

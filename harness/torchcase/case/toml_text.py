"""Writes values for a case's header. Each stays on one line, where it cannot leave the comment."""

import re
from collections.abc import Mapping


def toml_value(value: object) -> str:
    """Raises TypeError for a value that TOML cannot hold, such as None."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{_key(key)} = {toml_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    raise TypeError(f"TOML has no {type(value).__name__}")


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError("a TOML key is a string")
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _string(key)


def _string(text: str) -> str:
    # ASCII fits whatever encoding the file declares.
    return '"' + re.sub(r'["\\]|[^ -~]', _escape, text) + '"'


def _escape(found: re.Match[str]) -> str:
    character = found[0]
    if character in '"\\\n\t':
        return {"\n": "\\n", "\t": "\\t"}.get(character, f"\\{character}")
    return f"\\u{ord(character):04x}" if ord(character) <= 0xFFFF else f"\\U{ord(character):08x}"

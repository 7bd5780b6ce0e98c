"""Spells values as TOML for a case's header.

Each value stays on one line and in ASCII, so it cannot leave the header's comment, whatever the file's
encoding. tomlkit promises neither.
"""

import re
from collections.abc import Mapping


def toml_value(value: object) -> str:
    """Returns the value's TOML. Raises TypeError for one that TOML cannot hold, such as None."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{toml_key(key)} = {toml_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    raise TypeError(f"TOML has no {type(value).__name__}")


def toml_key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError("a TOML key is a string")
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _string(key)


def _string(text: str) -> str:
    return '"' + re.sub(r'["\\]|[^ -~]', _escape, text) + '"'


def _escape(found: re.Match[str]) -> str:
    character = found[0]
    if character in '"\\\n\t':
        return {"\n": "\\n", "\t": "\\t"}.get(character, f"\\{character}")
    return f"\\u{ord(character):04x}" if ord(character) <= 0xFFFF else f"\\U{ord(character):08x}"

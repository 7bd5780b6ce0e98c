"""Spells one combination of a case's `params`, as it stands in a cell's id and in the results."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

_WORD = re.compile(r"(?!(true|false)$)[^\W\d][\w.+-]*")


def params_suffix(params: Mapping[str, object]) -> str:
    """Return the end of an id, as `[dtype=float32,size=(2,3)]`. It is sorted, so a header's order is free."""
    return f"[{_pairs(params)}]" if params else ""


def spelled_value(value: object) -> str:
    """Spell a value. Two are the same if they are spelled alike, whereas to Python 1 equals 1.0 and true."""
    if isinstance(value, list | tuple):
        return f"({','.join(map(spelled_value, value))})"
    if isinstance(value, dict):
        return f"{{{_pairs(value)}}}"
    is_bare_word = isinstance(value, str) and (_WORD.fullmatch(value) or value == "-inf")
    if is_bare_word or isinstance(value, float):
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def storable(value: Any) -> Any:
    """Make a value fit for JSON, where infinity and NaN become their names."""
    if isinstance(value, Mapping):
        return {name: storable(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(storable, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _pairs(table: Mapping[str, object]) -> str:
    return ",".join(f"{spelled_value(name)}={spelled_value(table[name])}" for name in sorted(table))

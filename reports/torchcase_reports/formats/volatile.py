"""Finds the text that differs between runs or machines although the fault is the same.

Three jobs need to know it, and each may overlook a different amount:

- `steady_start`, `steady_stretches` and `telling_phrases` choose the parts of a message that a `known` entry
  records. They may cut generously, since the entry then only says less.
- `without_noise` serves triage, which asks whether two failures are the same. What it hides can excuse a
  new failure, so each of its patterns is narrow.
- `without_identities` serves the `stdout` check, and hides only what no two processes promise to share.
"""

import re
from collections.abc import Callable

_ADDRESS = r"0x[0-9a-fA-F]+"
_FRACTION = r"-?\d*\.\d+(?:e[-+]?\d+)?|\d+e[-+]\d+"
_PATH = r"[\s'\"(]/\w\S*"
# Such as `buf0` or `arg1_1`, but not a dtype.
_NUMBERED_NAME = r"\b[a-z_]+_?\d+\b(?<!int8)(?<!16|32|64)"
_VOLATILE = re.compile("|".join((_FRACTION, _ADDRESS, _PATH, _NUMBERED_NAME, r"\n")))
# Every compiled graph has a backward node of its own.
IDENTITY = re.compile(rf"(?<=grad_fn=<)[\w:]+|(?<=at ){_ADDRESS}")
_DECIMAL = re.compile(r"(-?(?<![\w.])\d+\.\d+(?:e[-+]?\d+)?)(?!\.?\w)")

_TELLING_LENGTH = 60
_SEARCHED_LENGTH = 20_000
_PART = r"[^\s/\\'\"`:,;()<>\[\]]"
_TEMPORARY_ROOT = (
    r"(?<![\w./-])(?:(?:/private)?(?:/var)?/tmp|(?:/private)?/var/folders/\w+/\w+/T|/dev/shm"
    r"|/(?:home/runner/work|__w)/_temp|[A-Za-z]:(?:\\+[\w.~ -]+){0,5}?\\+Temp)"
)
_NOISE = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\x1b\[[\d;]*m", ""),
        # pytest cuts the middle out of a long repr.
        (r"(?:0x[0-9a-f]*)?\.\.\.(?:0?x)?[0-9a-f]+(?=>)", "<address>"),
        # Eight digits may be a bit pattern that a test compares, unless the words say otherwise.
        (r"\b0x[0-9a-fA-F]{9,16}\b|(?:(?<=\bat )|(?<=address )|(?<=ptr ))0x[0-9a-fA-F]+\b", "<address>"),
        (r"\bid=['\"]?\d{6,}['\"]?|\b(?:[19]\d{13}|1\d{14})\b(?=\)|>)", "<address>"),
        (rf"{_TEMPORARY_ROOT}(?:[/\\]+{_PART}+)*[/\\]+(?={_PART})", "<temporary>/"),
        # Of a temporary path only a file's own name is kept, unless that looks generated too.
        (r"(?<=<temporary>/)(?:[\w-]++(?!\.\w)|(?=[\w-]*\d|tmp)[\w-]+)", "<generated>"),
        # Two checkouts, or two environments, hold one module in different places.
        (rf"(?<![\w./>-])(?:/{_PART}+)+/(?={_PART}+\.(?:py|so)\b)", "<folder>/"),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<generated>"),
        # tempfile's names, and Inductor's cache keys.
        (r"\btmp[a-z0-9_]{8}\b|\b[a-z][a-z2-7]{50,51}\b", "<generated>"),
        (r"\b(__compiled_fn|__resume_at|___stack|__builtins_dict__|_?_gen_rand_values)[0-9a-f_]*", r"\1"),
        (r"\b(torch_dynamo_resume_in_\w+?_at_|<eval_with_key>\.|eval_with_key>\.)\d+", r"\1"),
        (r"\b((?:triton_[a-z]{3}|cpp)_fused\w*?)_\d+\b", r"\1"),
        (r"\b(buf|tmp|primals_|tangents_|s|u|gw|Thread-|Process-)\d+\b|\b(arg)\d+_\d+\b", r"\1\2<n>"),
        (r"(?i)\b(pid|process|thread)([ =:]+)\d{3,}\b", r"\1\2<n>"),
        (r"\b(localhost:|127\.0\.0\.1:|port[ =])\d{5}\b", r"\1<n>"),
        (r"\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,]\d+", "<time>"),
        # An edit further up the file moves a line.
        (r"(\.(?:py|cpp|cc|cu|h|java|js|ts)(?::|\", line |, line ))\d+(?::\d+)?", r"\1<line>"),
        (r"\s+", " "),
    )
)


def steady_start(text: str) -> str:
    """Returns the text up to its first address, fraction, path or generated name."""
    return steady_stretches(text)[0]


def steady_stretches(text: str) -> list[str]:
    return _VOLATILE.split(text)


def telling_phrases(text: str) -> list[str]:
    """Returns the runs of words that are likely to be the same whenever this error is raised."""
    phrases = []
    for stretch in steady_stretches(text[:_SEARCHED_LENGTH]):
        kept = (word if _is_steady(word) else "\n" for word in stretch.split(" "))
        phrases += [phrase.strip(" ,:;.([") for phrase in " ".join(kept).split("\n")]
    return [phrase for phrase in dict.fromkeys(phrases) if re.search(r"[^\W\d]{3}", phrase)]


def _is_steady(word: str) -> bool:
    return without_noise(word) == word and not re.search(r"\d{3}", word)


def is_bare(message: str) -> bool:
    """Says whether unrelated faults could share it, as they share `list index out of range`."""
    return len(re.sub(r"[\w.]*(?:Error|Exception)\b:?", "", message).strip()) < _TELLING_LENGTH


def has_fraction(text: str) -> bool:
    return re.search(_FRACTION, text) is not None


def without_identities(text: str) -> str:
    return IDENTITY.sub("", text)


def without_decimals(text: str) -> str:
    return _DECIMAL.sub("", text)


def without_noise(text: str) -> str:
    text, rest = text[:_SEARCHED_LENGTH], text[_SEARCHED_LENGTH:]
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return text.strip() + rest


def same_but_for_decimals(one: str, other: str, are_close: Callable[[str, str], bool]) -> bool:
    """Says whether the texts differ only in decimal numbers, each pair of which `are_close` accepts."""
    ours, theirs = _DECIMAL.split(one), _DECIMAL.split(other)
    return ours[::2] == theirs[::2] and all(map(are_close, ours[1::2], theirs[1::2]))

"""Escapes untrusted text for GitHub's Markdown, so that it cannot format, link or mention anything."""

import re
from urllib.parse import quote

from markupsafe import Markup

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Control characters, lone surrogates, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_PUNCTUATION = re.compile(r"[\\`*_\[\]<>|~&!#$:]|^[-+=]|(?<=\d)[.)](?= |$)")
# GitHub finds mentions, issue numbers, emoji and addresses in the rendered text, after escapes are gone.
_LINKABLE = re.compile(r"(?i)@|#|gh-|www(?=\.)|:(?=\S)")
_WORD_JOINER = "\u2060"


def one_line(value: object, width: int | None = None) -> str:
    """Flatten a value to one printable line, cut in the middle if it is wider than `width`."""
    text = str(value) if width is None else str(value)[: width * 20]
    line = _UNPRINTABLE.sub("\ufffd", " ".join(_COLOUR.sub("", text).split()))
    if width is None or len(line) <= width:
        return line
    # The end of a name tells it from its neighbours.
    tail = width // 4 if len(text) == len(str(value)) else 0
    return f"{line[: width - tail - 1]}…{line[len(line) - tail :]}"


def text(value: object) -> Markup:
    line = _LINKABLE.sub(lambda found: found[0] + _WORD_JOINER, one_line(value))
    return Markup(_PUNCTUATION.sub(r"\\\g<0>", line))


def code(value: object, in_table: bool = False) -> Markup:
    """Make a code span, inside which GitHub links nothing."""
    line = one_line(value) or " "
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    if in_table:
        line = line.replace("|", r"\|")
    pad = " " if "`" in line else ""
    return Markup(f"{fence}{pad}{line}{pad}{fence}")


def link(title: object, url: str) -> Markup:
    """Make a link, or just the title unless `url` is a web address. An escaped title is kept as it is."""
    label = title if isinstance(title, Markup) else text(title)
    if not url.startswith(("https://", "http://")):
        return label
    address = quote(url, safe="/:?#@!$&'*+,;=%~", errors="replace")
    return Markup(f"[{label}]({address})")

"""Reads what the reporter wrote in words: the title, the complaint, and which block of code shows the bug."""

import ast
import re
from dataclasses import dataclass

from torchcase.author.new.extract.blocks import CodeBlock, ReportParts

# A heading that has only these words comes from an issue template, and is no title.
_TEMPLATE_WORD = re.compile(
    r"describe|the|bug|report|summary|description|problem|issue|versions?|environment|errors?|logs?|messages?"
    r"|minimal|minimum|minified|simple|small|standalone|self|contained|steps?|how|to|for|and|vs|example|case"
    r"|expected|actual|behaviou?r|output|code|snippet|script|traceback|context|results?|repro\w*"
)
_GOOD = re.compile(
    r"\b(?:works?|working|ok|okay|fine|good|correct(?:ly)?|pass(?:es)?|succeeds?|control|baseline)\b", re.I
)
_NO_LONGER_BAD = re.compile(
    r"(?:\bno|\bnot|n't|\bwithout|\bnever)(?: \w+){0,2} (?:errors?|fail\w*|crash\w*|bugs?|issues?|problems?"
    r"|happen|occur|repro\w*|trigger\w*|raise|graph.breaks?|recompil\w+)\b|goes away|disappears?",
    re.I,
)
_BAD = re.compile(
    r"\b(?:fail\w*|bugs?|buggy|bad|wrong|incorrect\w*|broken|breaks|crash\w*|\w*errors?|stale|raises|throws"
    r"|mismatch\w*|segfault\w*|hangs|repro\w*)\b|(?:\bnot|n't) (?:work|ok|fine|correct|pass)",
    re.I,
)
_WORKAROUND = re.compile(
    r"\bwork.?around|\b(?:proposed|suggested|possible|potential|simple|my|the|a) (?:fix|patch|solution)\b"
    r"|\bfix(?:es|ed) (?:it|this|the|by|with)\b|\bto (?:fix|avoid)\b|^\W*(?:fix|solution)\b",
    re.I,
)
_STILL_FAILS = re.compile(r"repro|also fail|still|not work|n't work", re.I)
_INTRODUCES_OUTPUT = re.compile(r"\b(?:outputs?|prints?|results?|logs?|gives|get|got)\W*$", re.I)
_CONTRAST = re.compile(r"\b(?:but|while|whereas|however)\b", re.I)
_ONE_MORE = re.compile(r"\b(?:also|another|similar\w*|same|too|related|original|larger|as well)\b", re.I)
_LONGEST_PASSAGE = 2000
_LINES_AROUND = 8


@dataclass(frozen=True)
class Description:
    """The bug in the reporter's words."""

    title: str
    # What the reporter wrote in sentences, the title first.
    sentences: tuple[str, ...]


def read_description(parts: ReportParts, given_title: str) -> Description:
    introduction = "\n".join(parts.prose[: parts.blocks[0].line])
    summary = _summary_in_code(parts.blocks[0])
    headings = re.findall(r"^(?:#{1,2} |Title: )(.+)", introduction, re.MULTILINE)[:1]
    heading = next((found.strip() for found in headings if not _is_template(found)), "")
    first = _first_paragraph(introduction) or summary
    title = given_title or heading or _sentences(first)[0].rstrip(":")
    prose = re.split(r"(?m)^#+ *Versions|^Collecting environment", "\n".join(parts.prose))[0]
    passages = (title, summary, prose[: 4 * _LONGEST_PASSAGE])
    return Description(title, tuple(sentence for passage in passages for sentence in _sentences(passage)))


def is_workaround(parts: ReportParts, block: CodeBlock) -> bool:
    """Says whether the reporter offers this as a fix or a workaround."""
    words = f"{_lead_in(parts, block)} {_opening_comment(block)}"
    return bool(_WORKAROUND.search(words)) and not _STILL_FAILS.search(words)


def is_shown_as_output(parts: ReportParts, block: CodeBlock) -> bool:
    return bool(_INTRODUCES_OUTPUT.search(_lead_in(parts, block)))


def blame_score(parts: ReportParts, block: CodeBlock) -> int:
    """Score a block: above 0 if the reporter presents it as the bug, below 0 as code that works."""
    if is_workaround(parts, block):
        return -2
    lead_in = _lead_in(parts, block)
    # In "that fails, but this works:" the last clause is about what follows.
    last_clause = re.split(_CONTRAST, lead_in)[-1]
    said = blame_in(last_clause) or blame_in(lead_in) or blame_in(_opening_comment(block))
    if said > 0 and _ONE_MORE.search(lead_in):
        return 0
    last = block.listing.origins[-1]
    nearby = parts.other[last : last + _LINES_AROUND]
    after = [line[:_LONGEST_PASSAGE] for line in nearby if line.strip(" `~")][:3]
    verdict = _sentences(after[0])[0] if after else ""
    if re.match(r"(?i)works|fails|(?:this|that|it|the above)\b(?!.*:$)", verdict):
        said = said or blame_in(re.split(_CONTRAST, verdict)[0])
    if any(re.match(r"\s*(?:Traceback \(most|[\w.]+Error\b)", line) for line in after):
        return said or 1
    comments = (line.partition("  # ")[2][:_LONGEST_PASSAGE] for line in block.listing.lines)
    return said or max(filter(None, map(blame_in, comments)), default=0)


def blame_in(words: str) -> int:
    """Return 1 if the words say that something fails, -1 if they say that it works, and otherwise 0."""
    rest, denials = _NO_LONGER_BAD.subn("", words)
    if _BAD.search(rest):
        return 1
    return -1 if denials or _GOOD.search(rest) else 0


def _lead_in(parts: ReportParts, block: CodeBlock) -> str:
    """Return the last sentence before the block, with a heading above it that announces a workaround."""
    nearby = parts.prose[max(block.line - _LINES_AROUND, 0) : block.line - 1]
    lines = [line[-_LONGEST_PASSAGE:] for line in nearby if line.strip()]
    lines = lines[:-1] if lines and re.fullmatch(r"\s*[`~]{3,}\s*\w*\s*", lines[-1]) else lines
    if not lines or re.fullmatch(r"\s*[`~]{3,}\s*", lines[-1]):
        return ""
    headings = [line for line in lines[-2:-1] if line.startswith("#") and _WORKAROUND.search(line)]
    last = _sentences(lines[-1])[-1]
    return " ".join((*headings, "" if re.search("(?i)describe the bug", last) else last))


def _opening_comment(block: CodeBlock) -> str:
    first = block.listing.lines[0]
    return first[:_LONGEST_PASSAGE] if first.startswith("#") else ""


def _is_template(heading: str) -> bool:
    return all(map(_TEMPLATE_WORD.fullmatch, re.findall(r"\w+", heading.lower())))


def _sentences(text: str) -> list[str]:
    parts = re.split(r"(?<=[.!?])\s|\n[ \t]*\n|\n(?=[-*#`])", text.strip())
    return [" ".join(part.split())[:_LONGEST_PASSAGE] for part in parts]


def _first_paragraph(text: str) -> str:
    paragraphs = (part.split() for part in re.split(r"(?m)\n[ \t]*\n|^#.*|[`~]{3}.*", text))
    sentences = (words for words in paragraphs if len(words) > 3 and re.match(r"[\w`*]", words[0]))
    return " ".join(next(sentences, ()))[:_LONGEST_PASSAGE]


def _summary_in_code(block: CodeBlock) -> str:
    comments = (line.lstrip("# ") for line in block.listing.lines[:3] if re.match(r"# \w+ \w+ \w+", line))
    text = ast.get_docstring(block.listing.tree) or next(comments, "")
    return " ".join(text.partition("\n\n")[0].split())[:_LONGEST_PASSAGE]

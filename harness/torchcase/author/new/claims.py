"""What the reporter's words say that the code cannot: the title, the release, and what counts as the bug."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from torchcase.author.new.blocks import Script
from torchcase.author.new.steps import TracedStep

# Whole headings only: a real title may start with "Error" or speak of reproducing.
_TEMPLATE_HEADING = re.compile(
    r"(?:\W*\b(?:describe|the|bug|report|summary|description|problem|issue|versions?|environment|errors?|logs?"
    r"|messages?|repro\w*|minimal|minimum|minified|simple|small|standalone|self.contained|steps?|how|to|for|and|vs"
    r"|example|case|expected|actual|behaviou?r|output|code|snippet|script|traceback|context|results?)\b)+\W*",
    re.IGNORECASE,
)
_EAGER = re.compile(
    r"(?<![\w\"'=.-])(?<!backend )(?:eager(?:ly)?|uncompiled|without compil\w+)\b(?!\W* backend)", re.I
)
_OTHER_SIDE = re.compile(
    r"compil|inductor|dynamo|export|aot_|\b(?:but|while|whereas|however)\b|[.;] |$", re.I
)
_AS_A_YARDSTICK = re.compile(
    r"\b(?:from|than|vs|against|to|match\w*|(?:succe\w+|works?|fine|ok|pass\w*|correct) (?:\w+ ){0,2})\W*$",
    re.I,
)
_EXCEPTION = re.compile(r"\b(?:[A-Z]\w*Error|StopIteration)\b")
_WRAPPER = re.compile(r"Torch|Dynamo|Inductor|Compile|UserError|AssertionError")
_FAILS = re.compile(r"\b(?:raises?|raised|raising|throws?|threw|errors|rejects?|refuses?)\b(?! no)", re.I)
_SUCCEEDS = re.compile(
    r"\b(?:works?|fine|ok|succe\w+|pass\w*|runs?|returns?|handle[sd]|catch\w*|no|not|without|\w+n't)\b", re.I
)
_GOOD = re.compile(
    r"(?<![a-z])(?:works?|working|ok|fine|good|correct|pass\w*|control|workaround|baseline)(?![a-z])", re.I
)
_BAD = re.compile(
    r"(?<![a-z])(?:fail\w*|bug\w*|bad|wrong|incorrect|broken|crash\w*|\w*errors?|stale|not)(?![a-z])", re.I
)


@dataclass(frozen=True)
class Claims:
    title: str
    # The title and the first paragraph, where the complaint is stated.
    opening: str
    release: tuple[int, int] | None
    has_traceback: bool
    # The exception that eager is said to raise; "Exception" if it is not named.
    eager_raises: str | None

    @property
    def is_about_a_hang(self) -> bool:
        return self._says(r"\bhang(s|ing)?\b|never (finish|return|terminat|end)|infinite loop|forever")

    @property
    def is_about_graph_breaks(self) -> bool:
        complaint = r"(caus|produc|creat|trigger|result\w* in|lead\w* to)\w* (an? )?(\w+ )?graph.breaks?\b"
        complaint += r"|breaks (the )?graph|graph.breaks? (on|due to|with|for|because)\b"
        return self._says(complaint) and not self._says(r"wrong|incorrect|silent|error|no graph.break")

    @property
    def is_about_recompiles(self) -> bool:
        missing = r"(does not|doesn't|fails to|never|no|without|should(?! not)) (\w+ )?recompil"
        return self._says(r"recompil|compiles again") and not self._says(f"{missing}|stale|wrong|incorrect")

    def _says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.opening, re.IGNORECASE))


def read_claims(script: Script, given_title: str) -> Claims:
    text = "\n".join(script.prose)
    introduction = "\n".join(script.prose[: script.blocks[0][0].lineno] if script.blocks else ())
    first = _first_paragraph(introduction) or " ".join(_docstring(script).split())
    headings = (
        found.strip() for found in re.findall(r"^(?:#{1,2} |Title: )(.+)", introduction, re.MULTILINE)[:1]
    )
    heading = next((found for found in headings if not _TEMPLATE_HEADING.fullmatch(found)), "")
    title = given_title or heading or re.split(r"(?<=[.!?]) ", first)[0].rstrip(":")
    version = re.search(r"(?:py)?torch(?: version)?\W{1,4}v?(2)\.(\d{1,3})\b", text, re.IGNORECASE)
    return Claims(
        title=title,
        opening=f"{title}. {first or _first_paragraph(text)}",
        release=(int(version[1]), int(version[2])) if version else None,
        has_traceback="Traceback (most recent" in text or bool(re.search(r"^\s*File \"", text, re.MULTILINE)),
        eager_raises=_eager_raises([title, *script.prose]),
    )


def raises_by_comment(script: Script, step: TracedStep) -> str | None:
    """From `f(x)  # raises IndexError`."""
    comment = " ".join(_comment(script, line) for line in (step.line, *step.callers))
    return None if _SUCCEEDS.search(comment) else _named_failure(comment)


def suspicion(script: Script, steps: Sequence[TracedStep], names: str) -> int:
    """Above 0 where the reporter marks these lines as the bug, below 0 as a control."""
    lines = {line for step in steps for line in (step.line, *step.callers)}
    remarks = [names, *(_comment(script, line) for line in lines)]
    remarks += [_comment(script, line - 1) for line in lines if script.lines[line - 2].lstrip()[:1] == "#"]
    said = [line for line in script.prose[: min(lines) - 1] if re.search(r"[a-z]{2} [a-z]", line)]
    remarks += re.findall(r"workaround|works? (?:fine|as|if|when)|this works", "".join(said[-1:]), re.I)
    is_blamed = any(map(_BAD.search, remarks))
    is_praised = any(_GOOD.search(remark) and not _BAD.search(remark) for remark in remarks)
    if is_blamed == is_praised:
        return 0
    return 1 if is_blamed else -1


def _first_paragraph(text: str) -> str:
    paragraphs = (part.split() for part in re.split(r"(?m)\n[ \t]*\n|^#.*|[`~]{3}.*", text))
    sentences = (words for words in paragraphs if len(words) > 3 and re.match(r"[\w`*]", words[0]))
    return " ".join(next(sentences, ()))[:1000]


def _comment(script: Script, line: int) -> str:
    return script.lines[line - 1].partition("#")[2]


def _docstring(script: Script) -> str:
    block = list(script.blocks[0]) if script.blocks else []
    comments = (line.lstrip("# ") for line in script.lines[:3] if re.match(r"# \w+ \w+ \w+", line))
    return (ast.get_docstring(ast.Module(block, [])) or next(comments, "")).partition("\n\n")[0]


def _eager_raises(lines: Sequence[str]) -> str | None:
    lines = [line[:1000] for line in lines if line.strip(" `~") and not re.match(r"\s*([`~]{3}|File )", line)]
    verdicts: list[str] = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        for mention in _EAGER.finditer(line):
            if _AS_A_YARDSTICK.search(line[: mention.start()]):
                continue
            clause = line[mention.end() :]
            if len(clause.split()) < 2 and len(line.split()) < 5:
                clause += f" {following}"
            clause = clause[: _OTHER_SIDE.search(clause).start()]  # type: ignore[union-attr]
            if re.search(r"\bin\W*$", line[: mention.start()]) and len(clause.split()) < 2:
                # "raises IndexError in eager"
                clause = _OTHER_SIDE.split(line[: mention.start()].rstrip(" `"))[-2]
            failure = _FAILS.search(clause) or _EXCEPTION.search(clause)
            if failure and not _SUCCEEDS.search(clause[: failure.start()]):
                verdicts += filter(None, [_named_failure(clause)])
    return next((name for name in verdicts if name != "Exception"), next(iter(verdicts), None))


def _named_failure(text: str) -> str | None:
    names = [name for name in _EXCEPTION.findall(text) if not _WRAPPER.search(name)]
    # torch's division by zero is a RuntimeError with that name as its message.
    return (
        names[0].replace("ZeroDivision", "Runtime") if names else "Exception" if _FAILS.search(text) else None
    )

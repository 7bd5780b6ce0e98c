"""The links that a project configures for its pull requests."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from torchcase_reports.bot.records import Pull
from torchcase_reports.render.comment import Link
from torchcase_reports.settings.bot import PLACEHOLDER, LinkRule

MAX_MATCHES = 5
MAX_MATCH_LENGTH = 100


def pull_links(rules: Iterable[LinkRule], pull: Pull) -> Iterator[Link]:
    facts = {"number": str(pull.number), "commit": pull.head.sha, "branch": pull.head.ref}
    for rule in rules:
        for match in _matches(rule.find, pull.body or "") if rule.find else [""]:
            yield _link(rule, {**facts, "match": match})


def _matches(pattern: str, text: str) -> list[str]:
    hits = re.finditer(pattern, text.replace("\r\n", "\n"), re.MULTILINE)
    found = dict.fromkeys(hit[1 if hit.re.groups else 0] for hit in hits)
    return [match for match in found if match and len(match) <= MAX_MATCH_LENGTH][:MAX_MATCHES]


def _link(rule: LinkRule, values: dict[str, str]) -> Link:
    title = PLACEHOLDER.sub(lambda name: values[name[1]], rule.title)
    return Link(title, PLACEHOLDER.sub(lambda name: quote(values[name[1]], safe=""), rule.url))

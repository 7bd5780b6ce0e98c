"""Shows a pull request's state in the live comment and the required check."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from urllib.parse import quote

from msgspec.structs import replace

from torchcase_reports.bot import status, traces
from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.markers import Live
from torchcase_reports.bot.records import Pull
from torchcase_reports.bot.state import State
from torchcase_reports.bot.thread import Thread
from torchcase_reports.errors import UserError
from torchcase_reports.render.comment import (
    Link,
    configured_links,
    configured_template,
    render_comment,
)
from torchcase_reports.render.headline import headline
from torchcase_reports.settings.bot import PLACEHOLDER, BotSettings, LinkRule
from torchcase_reports.triage.record import Triage

# For one link rule with `find`.
MAX_MATCHES = 5
MAX_MATCH_LENGTH = 100
_FOOTER = "This comment is rebuilt when a workflow fails, and when the last one ends."


def stays_silent(settings: BotSettings, triage: Triage, thread: Thread) -> bool:
    """Whether `quiet` holds the comment back. Once it exists, it is always kept up to date."""
    all_is_well = not triage.failures and all(gap.kind == "pending" for gap in triage.gaps)
    was_wrong = any(aside.kind == "wrong_before_rerun" for aside in triage.asides)
    has_nothing_to_say = all_is_well and not was_wrong
    return settings.quiet and has_nothing_to_say and thread.report_marker() is None


def publish(bot: Bot, state: State, thread: Thread) -> None:
    """Set the required check, and rebuild the results comment."""
    pull = state.pull
    footer = _FOOTER
    if owner := status.other_owner(bot.repo, state, bot.settings.workflows):
        footer = f"⚠️ This commit's `torchcase` check belongs to {owner}. Push a commit to get your own."
    else:
        status.publish(bot, state, state.triage.status)
    wrong = traces.wrong_results_so_far(bot.repo, state, thread.report_marker())
    triage = replace(state.triage, asides=(*traces.now_passing(wrong, state), *state.triage.asides))
    done = "not needed"
    if not stays_silent(bot.settings, triage, thread):
        baseline = state.base_commit if triage.status == "blocked" or state.undecided else ""
        done = thread.show(
            Live(pull.head.sha, triage.status, baseline, tuple(sev.number for sev in state.sevs), wrong),
            partial(_render, bot, state, triage, footer),
            still_wanted=lambda: bot.repo.pull(pull.number).head.sha == pull.head.sha,
        )
    print(f"#{pull.number} at {pull.head.sha[:7]}: {headline(triage)} (comment {done})")


def _render(bot: Bot, state: State, triage: Triage, footer: str, limit: int) -> str:
    settings = bot.report_settings.report
    render = partial(
        render_comment,
        triage,
        links=[*configured_links(settings), *_pull_links(bot.settings.links, state.pull)],
        sevs=[Link(sev.title, sev.html_url) for sev in state.sevs],
        details_url=triage.url,
        trunk_issue_url=state.trunk_issue_url,
        help_command=f"{bot.settings.mention} help",
        footer=footer,
        limit=limit,
    )
    try:
        return render(template=configured_template(settings, bot.root))
    except UserError as error:
        bot.deferred_error = error
        return render()


def _pull_links(rules: Iterable[LinkRule], pull: Pull) -> Iterator[Link]:
    """Fill in the placeholders of `[[tool.torchcase.bot.links]]`."""
    for rule in rules:
        for match in _matches(rule.find, pull.body or "") if rule.find else [""]:
            values = {
                "number": str(pull.number),
                "commit": pull.head.sha,
                "branch": pull.head.ref,
                "match": match,
            }
            quoted = {name: quote(value, safe="") for name, value in values.items()}
            yield Link(_filled_in(rule.title, values), _filled_in(rule.url, quoted))


def _matches(pattern: str, text: str) -> list[str]:
    hits = re.finditer(pattern, text.replace("\r\n", "\n"), re.MULTILINE)
    found = dict.fromkeys(hit[1 if hit.re.groups else 0] for hit in hits)
    return [match for match in found if match and len(match) <= MAX_MATCH_LENGTH][:MAX_MATCHES]


def _filled_in(text: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda name: values[name[1]], text)

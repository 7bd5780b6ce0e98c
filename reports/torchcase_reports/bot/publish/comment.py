"""Publishes a pull request's state: sets the required check, and renders and posts the results comment."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from urllib.parse import quote

from msgspec.structs import replace

from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.records import Pull
from torchcase_reports.bot.markers import ReportMarker
from torchcase_reports.bot.publish import required_check, wrong_results
from torchcase_reports.bot.publish.comment_thread import CommentThread
from torchcase_reports.bot.state import PullState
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


def stays_silent(settings: BotSettings, triage: Triage, thread: CommentThread) -> bool:
    """Says whether `quiet` holds the comment back. Once it exists, it is always kept up to date."""
    has_news = triage.failures or triage.changed_results or any(c.kind == "budgeted" for c in triage.changes)
    all_is_well = not has_news and all(gap.kind == "pending" for gap in triage.gaps)
    was_wrong = any(notice.kind == "wrong_before_rerun" for notice in triage.notices)
    has_nothing_to_say = all_is_well and not was_wrong
    return settings.quiet and has_nothing_to_say and thread.report_marker() is None


def publish(bot: Bot, state: PullState, thread: CommentThread) -> None:
    """Set the required check, and rebuild the results comment."""
    pull = state.pull
    footer = _FOOTER
    if owner := required_check.other_owner(bot.repo, state, bot.settings.workflows):
        footer = f"⚠️ This commit's `torchcase` check belongs to {owner}. Push a commit to get your own."
    else:
        required_check.publish(bot, state, state.triage.status)
    wrong = wrong_results.wrong_results_so_far(bot.repo, state, thread.report_marker())
    triage = replace(state.triage, notices=(*wrong_results.now_passing(wrong, state), *state.triage.notices))
    done = "not needed"
    if not stays_silent(bot.settings, triage, thread):
        baseline = state.base_commit if triage.status == "blocked" or state.undecided else ""
        done = thread.show(
            ReportMarker(
                pull.head.sha, triage.status, baseline, tuple(sev.number for sev in state.sevs), wrong
            ),
            partial(_render, bot, state, triage, footer),
            still_wanted=lambda: bot.repo.pull(pull.number).head.sha == pull.head.sha,
        )
    print(f"#{pull.number} at {pull.head.sha[:7]}: {headline(triage)} (comment {done})")


def _render(bot: Bot, state: PullState, triage: Triage, footer: str, limit: int) -> str:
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

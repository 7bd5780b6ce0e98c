"""Words the bot's replies to commands. Users' text goes in as code, so it cannot link or mention."""

import difflib
from collections.abc import Sequence

from torchcase_reports.bot.commands.merge_rules import MAX_EXCUSED, Blocker
from torchcase_reports.bot.commands.parsing import NAMES, Malformed, MergePull
from torchcase_reports.bot.markers import MergeMarker
from torchcase_reports.render.markdown import code
from torchcase_reports.settings.bot import BotSettings

MAX_LISTED = 10
MAX_NAME_LENGTH = 300
MERGE_REPLACED = "A later `merge` command has replaced this one."
NOTHING_TO_RERUN = "There is nothing to rerun: no finished workflow has a failed, cancelled or missing job."


def usage(settings: BotSettings) -> str:
    labellers = "triage or write access" + ("; the author, for some labels" if settings.author_labels else "")
    rows = [
        ("help", "Shows this table.", "anyone"),
        ("refresh", "Rebuilds the results comment.", "the author, or write access"),
        ("rerun", "Runs the failed, cancelled and missing jobs again.", "write access"),
        ('label "NAME" ...', "Adds existing labels. A `ciflow/` label starts its jobs.", labellers),
    ]
    if settings.merge.enabled:
        rows += [
            ("merge", "Merges once approved and all jobs have passed.", "the author, or write access"),
            ("merge -i", "Ignores what is failing now, and waits for the rest.", "write access"),
            (
                "merge -f 'REASON'",
                "Merges at once, skipping CI and SEVs but not the approval.",
                "write access",
            ),
        ]
    table = "".join(f"| `{settings.mention} {typed}` | {does} | {who} |\n" for typed, does, who in rows)
    note = "" if settings.merge.enabled else " Merging is turned off in this repository."
    heading = "| Command | What it does | Who may |\n|---|---|---|\n"
    return f"{heading}{table}\nStart a line of a new comment with one.{note}"


def malformed(command: Malformed, settings: BotSettings) -> str:
    problem = {
        "empty": "A command must follow the mention.",
        "quotes": "A quotation mark is not closed.",
        "unknown": f"There is no command {_code(command.word)}.{_suggestion(command.word, NAMES)}",
        "unexpected": f"That command does not take {_code(command.word)}.",
        "no_label": "`label` needs the name of a label.",
        "no_reason": "`merge -f` needs a reason of two words or more, in quotation marks.",
    }[command.problem]
    return f"{problem} Nothing was done.\n\n{usage(settings)}"


def not_permitted(typed: str, author_may: bool) -> str:
    who = "the pull request's author and people" if author_may else "people"
    return f"Refused: {_code(typed)} is for {who} with write access to this repository."


def labels_not_permitted(names: Sequence[str]) -> str:
    return f"Refused: adding these labels needs triage or write access. None was added.{_listed(names)}"


def unknown_labels(unknown: Sequence[str], added: Sequence[str], existing: Sequence[str]) -> str:
    rows = "".join(f"\n- {_code(name)}.{_suggestion(name, existing)}" for name in unknown[:MAX_LISTED])
    rest = f"These were added:{_listed(added)}" if added else "Put a name that has spaces in quotation marks."
    return f"This repository has no such label:\n{rows}\n\n{rest}"


def not_restarted(workflow: str, cause: str) -> str:
    return f"GitHub would not run {_code(workflow)} again: {_code(cause)}. Push a commit to start a new run."


def failed(cause: str) -> str:
    return f"The command failed: {_code(cause)}"


def merge_started(
    request: MergeMarker, command: MergePull, ignored: Sequence[str], waiting: Blocker | None, mention: str
) -> str:
    parts = ["### Merge started"]
    if command.kind == "force":
        parts.append(
            f"⚠️ Merging {request.commit} at once, without waiting for CI or SEVs, because: "
            f"{_code(command.reason)}\n\nThis can break the trunk. If only failures are in the way, use "
            f"`{mention} merge -i`, which ignores those and still waits for the other jobs."
        )
    elif waiting:
        parts.append(f"{request.commit} will be merged when these have passed:{_listed(waiting.names)}")
        parts.append("A new push stops the merge, and so does deleting the command.")
    else:
        parts.append(f"Merging {request.commit}.")
    if ignored:
        parts.append(f"Ignoring what is failing now:{_listed(ignored)}")
    return "\n\n".join(parts)


def merged(commit: str, landed: str, problems: Sequence[str]) -> str:
    text = f"### Merged\n\n{commit} has landed{f' as {landed}' if landed else ''}."
    if problems:
        text += f"\n\n⚠️ These workflows did not start on the trunk, so run them by hand:{_listed(problems)}"
    return text


def merge_refused(blocker: Blocker, started: bool, mention: str) -> str:
    names, rule = _listed(blocker.names), _code(blocker.rule)
    again = f"comment `{mention} merge` again"
    ignore = f"someone with write access can comment `{mention} merge -i`"
    approvers = f" Under the merge rule {rule}, that must be one of these:{names}" if names else ""
    reason = {
        "disabled": "Merging is turned off. `enabled = true` in `[tool.torchcase.bot.merge]` turns it on.",
        "closed": "The pull request is closed.",
        "draft": f"The pull request is a draft. Mark it ready for review, then {again}.",
        "other_base": f"The bot merges only into the default branch:{names}",
        "retargeted": f"The base has changed. Someone with write access must read the diff, then {again}.",
        "pushed": f"A new commit was pushed after the command. Check it, then {again}.",
        "withdrawn": "The command was deleted, edited or never given, or its author may no longer merge.",
        "timed_out": f"The merge has waited too long. When all jobs have finished, {again}.{names}",
        "changes_requested": f"Changes were requested. These reviewers must approve, or be dismissed:{names}",
        "no_rule": f"No merge rule covers every changed file. The closest, {rule}, leaves out:{names}",
        "too_many_files": "GitHub lists only 3,000 changed files, so only a rule for `**` can cover these.",
        "needs_approval": f"It needs an approval from someone with write access.{approvers}",
        "stale_approval": (
            "The approval must come after this commit's first workflow run, any force push and any change of "
            f"base, and before the command. Get a new approval once a workflow has started, then {again}. "
            "If none starts, push a commit without `[skip ci]`, or use GitHub's merge button."
        ),
        "conflict": f"The branch conflicts with its base. Resolve that, then {again}.",
        "sev": f"A SEV is open. When it is closed, {again}.{names}",
        "failing": f"These are failing:{names}\n\nFix them, or {ignore} to ignore them.",
        "many_excused": (
            f"More than {MAX_EXCUSED} unrelated failures are too many to trust:{names}\n\n"
            f"Wait for the trunk to recover, or {ignore}."
        ),
        "too_many_ignored": "Too many tests are failing to ignore them one by one.",
        "check_skipped": f"The merge rule {rule} requires checks that were skipped:{names}",
        "github": f"GitHub refused the merge:{names}",
        "may_not_write": (
            f"GitHub refused the merge:{names}\n\nMerging needs `contents: write` in `torchcase-bot.yml` and "
            f"`torchcase-catch-up.yml`. Grant it, then {again}."
        ),
        "changes_workflow": (
            f"GitHub does not let the bot's token merge a change to a workflow:{names}\n\n"
            "Use GitHub's merge button, or give the bot an app's token that has the `workflows` permission."
        ),
    }[blocker.kind]
    return f"### Merge {'stopped' if started else 'refused'}\n\n{reason}"


def _suggestion(word: str, valid: Sequence[str]) -> str:
    close = difflib.get_close_matches(word[:MAX_NAME_LENGTH], valid, n=1)
    return f" Did you mean {_code(close[0])}?" if close else ""


def _listed(names: Sequence[str]) -> str:
    unique = list(dict.fromkeys(names))
    rows = [_code(name) for name in unique[:MAX_LISTED]]
    if len(unique) > MAX_LISTED:
        rows.append(f"and {len(unique) - MAX_LISTED:,} more")
    return "\n" + "".join(f"\n- {row}" for row in rows) if rows else ""


def _code(text: str) -> str:
    return code(text if len(text) <= MAX_NAME_LENGTH else text[:MAX_NAME_LENGTH] + "…")

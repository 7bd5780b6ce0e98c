"""Renders the Markdown comment from `templates/comment.md`, with less and less detail until it fits."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup
from msgspec import Struct

from torchcase_reports.errors import UserError
from torchcase_reports.files import read_text
from torchcase_reports.formats.locate_command import locate_command
from torchcase_reports.render import comment_view, markdown, wording
from torchcase_reports.render.headline import headline
from torchcase_reports.render.wording import against, counted, evidence, first_stage, place, rerun, symptom
from torchcase_reports.settings.report import CommentSettings
from torchcase_reports.triage.record import Triage

# The longest comment that GitHub takes.
LIMIT = 65_536
_BUILT_IN = "torchcase/comment.md"
_TEMPLATES = Path(__file__).with_name("templates")
# The template uses each under its own name.
_WORDING_FILTERS = (against, counted, evidence, first_stage, locate_command, place, rerun, symptom)


class Link(Struct, frozen=True):
    title: str
    url: str


class Template(Struct, frozen=True):
    """A project's own template. `name` stands for it in error messages."""

    name: str
    text: str


class DetailLevel(Struct, frozen=True):
    """How much one attempt at the comment shows. The template knows it as `show`."""

    # Causes in each blocking section, and how many of them in full.
    blocking: int
    in_full: int
    # Entries in each other section.
    others: int
    # Tests named for one entry.
    names: int
    # Characters of one name or message.
    width: int


# Each level drops more: first what does not block, then the detail of what does, and its names last.
_DETAIL_LEVELS = (
    DetailLevel(blocking=500, in_full=500, others=50, names=500, width=500),
    DetailLevel(blocking=500, in_full=500, others=20, names=50, width=500),
    DetailLevel(blocking=500, in_full=500, others=10, names=10, width=300),
    DetailLevel(blocking=500, in_full=10, others=3, names=10, width=200),
    *(DetailLevel(count, 5, 2, 5, 160) for count in (500, 350, 250, 180, 120, 80, 50, 30, 20, 10)),
    *(DetailLevel(count, 1, 0, 1, 120) for count in (10, 5, 2, 1, 0)),
)


def configured_links(report: CommentSettings) -> list[Link]:
    return [Link(title, url) for title, url in report.links.items()]


def configured_template(report: CommentSettings, root: Path) -> Template | None:
    if not report.template:
        return None
    path = root / report.template
    if not path.is_file():
        raise UserError(f"{path}: no such template. Correct `template` in [tool.torchcase.report].")
    return Template(str(path), read_text(path))


def render_comment(
    triage: Triage,
    *,
    links: Sequence[Link] = (),
    sevs: Sequence[Link] = (),
    details_url: str = "",
    trunk_issue_url: str = "",
    help_command: str = "",
    footer: str = "",
    template: Template | None = None,
    limit: int = LIMIT,
) -> str:
    """Render the comment in at most `limit` bytes of UTF-8, which is safe however GitHub counts.

    `footer` is trusted Markdown. Everything else is escaped.
    """
    variables = {
        "headline": Markup(headline(triage)),
        "totals": Markup(wording.totals(triage)),
        "status": triage.status,
        "counts": triage.counts,
        "commit": triage.commit,
        "compared": triage.compared,
        "baseline_commit": triage.baseline_commit,
        "baseline_url": triage.baseline_url,
        "built_on": triage.built_on,
        "torch_changes": triage.torch_changes,
        "sections": comment_view.sections(triage),
        # Our own words. Any other stage is a name from the results, and goes in as code.
        "stage_phrases": list(wording.STAGES.values()),
        "gaps": comment_view.gaps(triage),
        "grid": comment_view.grid(triage),
        "notes": comment_view.notes(triage),
        "links": links,
        "sevs": sevs,
        "details_url": details_url,
        "trunk_issue_url": trunk_issue_url,
        "help_command": help_command,
        "footer": Markup(footer),
    }
    # A project's template that cannot be made to fit gives way to the built-in one.
    if template and (body := _render_own(template, variables, limit)):
        return body
    if body := _first_to_fit(_environment().get_template(_BUILT_IN), variables, limit):
        return body
    rest = markdown.link("Full results", details_url) if details_url else ""
    shortest = f"## {headline(triage)}\n\n{wording.totals(triage)} {rest}"
    return shortest.encode()[:limit].decode(errors="ignore")


@cache
def _environment() -> jinja2.Environment:
    environment = ImmutableSandboxedEnvironment(
        loader=jinja2.DictLoader({_BUILT_IN: (_TEMPLATES / "comment.md").read_text(encoding="utf-8")}),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Together, these escape every value for Markdown unless a filter or macro already has.
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else markdown.text(value),
    )
    environment.filters.update(code=markdown.code, link=markdown.link, clip=markdown.one_line)
    for function in _WORDING_FILTERS:
        environment.filters[function.__name__] = function
    return environment


def _render_own(template: Template, variables: dict[str, Any], limit: int) -> str | None:
    """Render a project's template, and turn any fault in it into a UserError."""
    try:
        body = _first_to_fit(_environment().from_string(template.text), variables, limit)
        if body is None or body.strip():
            return body
        problem = f"{template.name}: the template gives an empty comment"
    except jinja2.TemplateSyntaxError as error:
        problem = f"{template.name}:{error.lineno}: {str(error.message).rstrip('.')}"
    except jinja2.TemplateNotFound as error:
        problem = f"{template.name}: cannot load {error.name!r}, only {_BUILT_IN!r}"
    except Exception as error:  # noqa: BLE001 - the template is the user's code
        problem = f"{template.name}: {type(error).__name__}: {error}"
    raise UserError(f"{problem}. Correct the template, or remove `template` from [tool.torchcase.report].")


def _first_to_fit(template: jinja2.Template, variables: dict[str, Any], limit: int) -> str | None:
    for show in _DETAIL_LEVELS:
        if (body := _within(template.generate(variables, show=show), limit)) is not None:
            return body
    return None


def _within(pieces: Iterator[str], limit: int) -> str | None:
    body = bytearray()
    for piece in pieces:
        body += piece.encode(errors="replace")
        if len(body) > limit:
            return None
    return body.decode()

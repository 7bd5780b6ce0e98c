"""Reads the variables and the event that GitHub Actions gives a step, and writes outputs and annotations."""

import contextlib
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from torchcase_reports.bot.github.api import Api
from torchcase_reports.bot.github.records import Event
from torchcase_reports.bot.github.repo import NAME, Repo
from torchcase_reports.errors import UserError
from torchcase_reports.files import read_text


@dataclass(frozen=True)
class ActionStep:
    """The running workflow step, as its `GITHUB_*` variables describe it."""

    environment: Mapping[str, str]

    @property
    def root(self) -> Path:
        return Path(self.environment.get("GITHUB_WORKSPACE") or ".")

    @property
    def event_name(self) -> str:
        return self._required("GITHUB_EVENT_NAME")

    def event(self) -> Event:
        path = Path(self._required("GITHUB_EVENT_PATH"))
        try:
            return msgspec.json.decode(read_text(path), type=Event)
        except (msgspec.DecodeError, RecursionError) as error:
            raise UserError(f"{path}: not a GitHub event: {error}. Check GITHUB_EVENT_PATH.") from None

    def repo(self, login: str, *, dry_run: bool) -> Repo:
        name = self._required("GITHUB_REPOSITORY")
        if not NAME.fullmatch(name):
            raise UserError(f"GITHUB_REPOSITORY is {name!r}. Set it to OWNER/REPO.")
        return Repo(Api.from_environment(self.environment, dry_run=dry_run), name, login)

    def append(self, variable: str, text: str) -> None:
        """Add text to the file that `variable` names. Outside Actions there is none, so print it."""
        if not (name := self.environment.get(variable)):
            print(text)
            return
        try:
            with Path(name).open("a", encoding="utf-8") as file:
                file.write(f"{text}\n")
        except OSError as error:
            raise UserError(f"{name}: cannot write it: {error.strerror}. Check {variable}.") from None

    @contextlib.contextmanager
    def plain_output(self) -> Iterator[None]:
        """Keep the runner from reading what is printed meanwhile as workflow commands."""
        if self.environment.get("GITHUB_ACTIONS") != "true":
            yield
            return
        key = secrets.token_hex(16)
        print(f"::stop-commands::{key}", flush=True)
        try:
            yield
        finally:
            print(f"::{key}::", flush=True)

    def _required(self, variable: str) -> str:
        if not (value := self.environment.get(variable)):
            raise UserError(
                f"{variable} is not set: `torchcase bot` runs in GitHub Actions. "
                "Elsewhere, use `torchcase report --post OWNER/REPO#N`."
            )
        return value


def annotation(level: str, message: str, **properties: object) -> str:
    """Write an `::error` or `::warning` command, escaped so that no text can start another."""
    settings = ",".join(f"{key}={_escaped(str(value), '%:,')}" for key, value in properties.items())
    return f"::{level}{settings and ' '}{settings}::{_escaped(message, '%')}"


def _escaped(text: str, special: str) -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in f"{special}\r\n"})

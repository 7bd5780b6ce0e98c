"""Sends requests to GitHub's API, with retries, paging and bounded waits for rate limits.

A write is repeated only if it is known to have failed, so a lost reply never causes a second comment or
merge.
"""

import json
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from github import Auth, Github

from torchcase_reports.errors import UserError

T = TypeVar("T")
Fields = Mapping[str, object]
# Asks GitHub whether a write whose reply was lost took effect.
Happened = Callable[[], bool]
PUBLIC_API = "https://api.github.com"
PAGE_SIZE = 100
TIMEOUT = 30
# Seconds before each further try after a 5xx or a lost reply.
BACK_OFF = (1, 3, 9)
# Seconds that one process may spend waiting for rate limits, in all.
MAX_RATE_WAIT = 180
MAX_DOWNLOAD_SECONDS = 120

_HINTS = {
    401: "Check GITHUB_TOKEN.",
    403: "Check the token's permissions.",
    404: "Check the name, and that the token can see it.",
}


class GitHubError(UserError):
    """A request to GitHub failed."""


class Unavailable(GitHubError):
    """GitHub did not answer, or not now. Trying later may work."""


class Refused(GitHubError):
    """GitHub answered with a 4xx."""

    def __init__(self, request: str, status: int, message: str) -> None:
        super().__init__(
            f"GitHub refused {request} with {status}: {message}. {_HINTS.get(status, '')}".strip()
        )
        self.status = status
        self.message = message


@contextmanager
def tolerating(*statuses: int) -> Iterator[None]:
    """Leave the block quietly if GitHub refuses with one of `statuses`."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    data: Any


class Api:
    """A client for GitHub's API that decodes replies into typed records, and counts its requests."""

    def __init__(self, url: str, token: str, *, dry_run: bool = False) -> None:
        if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", url):
            raise UserError(f"GITHUB_API_URL is not an address such as {PUBLIC_API}. Correct or unset it.")
        # A library that rejects a header quotes it in its error.
        if not re.fullmatch(r"[!-~]*", token):
            raise UserError("GITHUB_TOKEN holds a space or a character that no token has. Set it again.")
        self.dry_run = dry_run
        self.requests_made = 0
        self.requests_left = math.inf
        self._url = url.rstrip("/")
        self._token = token
        self._rate_wait = 0.0
        self._server_time: datetime | None = None
        # PyGithub's own retry repeats a POST blindly, and can sleep for an hour.
        self._requester = Github(
            auth=Auth.Token(token) if token else None,
            base_url=self._url,
            timeout=TIMEOUT,
            user_agent="torchcase",
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    @classmethod
    def from_environment(cls, environment: Mapping[str, str], *, dry_run: bool) -> "Api":
        token = environment.get("GITHUB_TOKEN", "").strip()
        if not token and not dry_run:
            raise UserError("GITHUB_TOKEN is not set. Set it to a token that may write to pull requests.")
        return cls(environment.get("GITHUB_API_URL", "").strip() or PUBLIC_API, token, dry_run=dry_run)

    @property
    def has_user(self) -> bool:
        """Says whether the token can call `GET /user`. An app's token, such as that of Actions, cannot."""
        return bool(self._token) and not self._token.startswith("ghs_")

    def now(self) -> datetime:
        """Return the time by GitHub's clock, which dates everything that the bot compares it with."""
        return self._server_time or datetime.now(UTC)

    def get(self, path: str, record: type[T], **query: object) -> T:
        return self.convert(self._request("GET", path, query).data, record, path)

    def node(self, query: str, identifier: str, record: type[T]) -> T:
        """Ask GraphQL about one object, for what REST does not tell. Its errors have the status 200."""
        path = self._requester.graphql_url
        data = self._request("POST", path, body={"query": query, "variables": {"id": identifier}}).data
        succeeded = isinstance(data, dict) and data.get("data") and not data.get("errors")
        if not succeeded:
            raise Unavailable(f"POST {path} failed: {self._clean(_message(data))}. Try again later.")
        return self.convert(data["data"].get("node"), record, path)

    def pages(
        self, path: str, record: type[T], key: str = "", **query: object
    ) -> Iterator[tuple[list[T], bool]]:
        """Yield each page, and whether another follows. `key` names the list in a reply that has more."""
        for page in count(1):
            # Asking by number means that no address in a reply is ever given the token.
            reply = self._request("GET", path, {**query, "per_page": PAGE_SIZE, "page": page})
            items = reply.data.get(key) if key and isinstance(reply.data, dict) else reply.data
            more = bool(items) and 'rel="next"' in reply.headers.get("link", "")
            yield self.convert(items, list[record], path), more  # type: ignore[valid-type]
            if not more:
                return

    def every(self, path: str, record: type[T], key: str = "", **query: object) -> Iterator[T]:
        for items, _ in self.pages(path, record, key, **query):
            yield from items

    def write(
        self, verb: str, path: str, body: Fields, happened: Happened | None = None, once: bool = False
    ) -> Any:
        """Send a write, and return the reply's data, or None if that was lost or this is a dry run.

        A write that is unsafe to repeat needs `happened`, which is asked after every doubtful try. One that
        is unsafe to send late is tried only `once`.
        """
        if self.dry_run:
            rest = {key: value for key, value in body.items() if key != "body"}
            print(f"would {verb} {path}", json.dumps(rest, ensure_ascii=False) if rest else "")
            if "body" in body:
                print(body["body"])
            return None
        try:
            return self._request(verb, path, body=body, happened=happened, once=once).data
        except Refused as refusal:
            if refusal.status == 422 and re.search(r"already[ _]exists", refusal.message, re.IGNORECASE):
                return None
            raise

    def create(self, path: str, body: Fields, record: type[T], happened: Happened) -> T | None:
        """POST a new comment or issue, and return it unless the reply was lost or this is a dry run."""
        data = self.write("POST", path, body, happened)
        return self.convert(data, record, path) if data else None

    def download(self, path: str, limit: int) -> bytes:
        """Download a file, stopping once past `limit`. The storage that holds it never sees the token."""
        for pause in (*BACK_OFF, None):
            # The address lasts a minute, so each try asks for a new one.
            location = self._request("GET", path, redirect=True).headers.get("location", "")
            if urlsplit(location).scheme not in ("https", urlsplit(self._url).scheme):
                raise GitHubError(f"GitHub gave no usable address for {path}. Check GITHUB_API_URL.")
            try:
                return _fetch(location, limit)
            except requests.RequestException as error:
                # The error's own text holds the signed address.
                status = 0 if error.response is None else error.response.status_code
                cause = f"status {status}" if status else type(error).__name__
                if status in (404, 410):
                    raise Refused(f"GET {path}", status, "the storage no longer has it") from None
            if pause:
                time.sleep(pause)
        raise Unavailable(f"GitHub's storage failed on {path}: {cause}. Try again later.")

    def convert(self, data: object, record: type[T], path: str) -> T:
        try:
            return msgspec.convert(data, record)
        except msgspec.ValidationError as error:
            raise GitHubError(
                f"the reply to {path} is not as GitHub's are: {self._clean(error)}. Check GITHUB_API_URL."
            ) from None

    def _request(
        self,
        verb: str,
        path: str,
        query: Fields | None = None,
        body: Fields | None = None,
        happened: Happened | None = None,
        redirect: bool = False,
        once: bool = False,
    ) -> Response:
        request = f"{verb} {path}"
        pauses = iter(() if once else BACK_OFF)
        while True:
            try:
                reply = self._send(verb, path, query, body)
            except (requests.RequestException, json.JSONDecodeError) as error:
                cause = f"no reply from {self._url} ({type(error).__name__})"
            else:
                if reply.status < 300 or (redirect and reply.status == 302):
                    return reply
                message = self._clean(_message(reply.data))
                wait = self._rate_limit_wait(reply, message)
                if wait is not None and not once:
                    self._wait_for_rate_limit(wait, request)
                    continue
                if wait is None and reply.status < 500:
                    raise Refused(request, reply.status, message)
                cause = f"status {reply.status}"
            pause = next(pauses, None)
            time.sleep(pause or 0)
            if happened and happened():
                return Response(200, {}, None)
            if pause is None:
                raise Unavailable(f"{request} failed: {cause}. Try again later.")

    def _send(self, verb: str, path: str, query: Fields | None, body: Fields | None) -> Response:
        self.requests_made += 1
        accept = {"Accept": "application/vnd.github+json"}
        try:
            status, headers, text = self._requester.requestJson(
                verb, path, dict(query or {}), accept, body or None
            )
        except RuntimeError as error:
            # PyGithub's answer to a redirect that leaves the API's host, or that never ends.
            raise GitHubError(f"{verb} {path}: {self._clean(error)}. Check GITHUB_API_URL.") from None
        if headers.get("x-ratelimit-resource", "core") == "core":
            self.requests_left = _number(headers.get("x-ratelimit-remaining"), self.requests_left)
        self._server_time = _date(headers.get("date")) or self._server_time
        is_json = text.lstrip().startswith(("{", "[")) and "json" in headers.get("content-type", "json")
        return Response(status, headers, json.loads(text) if is_json else None)

    def _rate_limit_wait(self, reply: Response, message: str) -> float | None:
        """Return the seconds to wait, or None if the reply is not about a rate limit."""
        if reply.status not in (403, 429):
            return None
        if "retry-after" in reply.headers:
            return _number(reply.headers["retry-after"], 60)
        if reply.headers.get("x-ratelimit-remaining") == "0":
            now = self.now().timestamp()
            return _number(reply.headers.get("x-ratelimit-reset"), now + 60) - now + 1
        return 60 if reply.status == 429 or "rate limit" in message.lower() else None

    def _wait_for_rate_limit(self, seconds: float, request: str) -> None:
        seconds = max(seconds, 1)
        # Counting a short wait as longer bounds the number of tries too.
        self._rate_wait += max(seconds, 20)
        if self._rate_wait > MAX_RATE_WAIT:
            raise Unavailable(
                f"GitHub's rate limit stopped {request}. Try again in {math.ceil(seconds / 60)} min."
            )
        print(f"GitHub's rate limit: waiting {seconds:.0f} s")
        time.sleep(seconds)

    def _clean(self, text: object) -> str:
        """Make text fit for an error message: one short line, without the token."""
        line = " ".join(str(text).split())
        return (line.replace(self._token, "***") if self._token else line)[:500].rstrip(".")


def _fetch(location: str, limit: int) -> bytes:
    deadline = time.monotonic() + MAX_DOWNLOAD_SECONDS
    data = bytearray()
    # Without `auth`, requests would add credentials from ~/.netrc.
    with requests.get(location, stream=True, timeout=TIMEOUT, auth=lambda request: request) as response:
        response.raise_for_status()
        for chunk in response.iter_content(2**16):
            data += chunk
            if len(data) > limit:
                break
            if time.monotonic() > deadline:
                raise requests.Timeout
    return bytes(data)


def _message(data: object) -> str:
    fields = data if isinstance(data, dict) else {}
    return " ".join(str(fields[key]) for key in ("message", "errors") if fields.get(key)) or "no reason given"


def _number(header: str | None, default: float) -> float:
    return float(header) if header and re.fullmatch(r"\d{1,12}(\.\d+)?", header) else default


def _date(header: str | None) -> datetime | None:
    try:
        return parsedate_to_datetime(header or "").astimezone(UTC)
    except ValueError:
        return None

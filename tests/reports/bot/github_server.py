"""A stateful GitHub on loopback, with a second port for its artifact storage, and faults on demand."""

import json
import threading
import traceback
from dataclasses import dataclass
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from reports.bot import github_contract
from reports.bot.github_operations import Error, Operations
from reports.bot.github_routes import route, scope
from reports.bot.github_world import BOT, REPO, World

TOKEN = "ghs_" + "a1" * 18
READ_ONLY_TOKEN = "ghs_" + "b2" * 18
USER_TOKEN = "ghp_" + "c3" * 18
APP_TOKEN = "ghs_" + "d4" * 18
_LOGINS = {TOKEN: BOT, READ_ONLY_TOKEN: BOT, USER_TOKEN: "maya", APP_TOKEN: "helper[bot]"}


def _is_listing(name):
    return any(word in name for word in ("list", "search", "combined"))


@dataclass(frozen=True)
class Fault:
    # None drops the connection.
    status: int | None
    # Whether the request takes effect all the same.
    lands: bool = False
    headers: tuple = ()
    message: str = "Server Error"


@dataclass(frozen=True)
class Call:
    verb: str
    operation: str
    path: str


class GitHub:
    def __init__(self):
        self._servers = [self._serve(self._api), self._serve(self._storage)]
        self.url, self.storage_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        self.reset()

    def reset(self):
        self.world = World()
        self.calls = []
        # Called before each request is answered. It may change the world, or return a Fault.
        self.interfere = lambda call: None
        self.remaining = 1000
        self.violations = []

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def _serve(self, answer):
        github = self

        class Handler(BaseHTTPRequestHandler):
            # A connection for each request would cost more than the request.
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle_any(self):
                try:
                    status, headers, body = answer(self)
                except Exception:  # noqa: BLE001 - the fixture reports it, in the test's thread
                    github.violations.append(traceback.format_exc(limit=-2))
                    status, headers, body = 400, {}, b""
                if status is None:
                    self.close_connection = True
                else:
                    self.send_response_only(status)
                    date = format_datetime(github.world.clock, usegmt=True)
                    for name, value in {"Date": date, "Content-Length": len(body), **headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = handle_any

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return server

    def _meet(self, call, answer):
        self.calls.append(call)
        fault = self.interfere(call)
        if fault is None:
            return answer()
        if fault.lands:
            answer()
        return fault.status, dict(fault.headers), json.dumps({"message": fault.message}).encode()

    def _storage(self, request):
        assert "Authorization" not in request.headers, "the storage was sent a credential"
        identifier = int(urlsplit(request.path).path[1:])
        (artifact,) = (one for one in self.world.artifacts if one["id"] == identifier)
        return self._meet(Call("GET", "storage", request.path), lambda: (200, {}, artifact["_zip"]))

    def _api(self, request):
        address = urlsplit(request.path)
        query = dict(parse_qsl(address.query))
        body = json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))) or "null")
        if address.path == "/graphql":
            return self._meet(Call("GET", "graphql", request.path), lambda: self._last_edit(body))
        name, values = route(request.command, address.path)
        github_contract.check_request(name, request.command, address.path, query, body)
        token = request.headers.get("Authorization", " ").split(" ")[1]

        def answer():
            self.remaining -= 1
            headers = {"Content-Type": "application/json", "X-RateLimit-Remaining": self.remaining}
            try:
                if token not in _LOGINS:
                    raise Error(401, "Bad credentials")
                if request.command != "GET" and not self._may_write(token, scope(name)):
                    raise Error(403, "Resource not accessible by integration")
                if values and "/".join(values[:2]) != REPO:
                    raise Error(404, "Not Found")
                operation = getattr(Operations(self.world, query, body, _LOGINS[token]), name)
                status, data = operation(*map(unquote, values[2:]))
            except Error as error:
                status, data = error.status, {"message": error.message}
            if status == 302:
                headers["Location"], data = f"{self.storage_url}/{data}?signature=s3cret", None
            elif request.command == "GET" and status == 200:
                data = self._page(data, query, headers) if _is_listing(name) else data
            return (
                status,
                headers,
                github_contract.reply(request.command, address.path, status, data).encode(),
            )

        return self._meet(Call(request.command, name, request.path), answer)

    def _may_write(self, token, permission):
        return self.world.permissions[permission] == "write" if token == TOKEN else token != READ_ONLY_TOKEN

    def _last_edit(self, body):
        """The one GraphQL query that the bot makes."""
        assert "lastEditedAt" in body["query"]
        (comment,) = (c for c in self.world.comments.values() if c["node_id"] == body["variables"]["id"])
        data = {"data": {"node": {"lastEditedAt": comment.get("_edited")}}}
        return 200, {"Content-Type": "application/json"}, json.dumps(data).encode()

    def _page(self, data, query, headers):
        key, items = next(iter(data.items())) if isinstance(data, dict) else (None, data)
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        if len(items) > size * page:
            headers["Link"] = f'<{self.url}/next?page={page + 1}>; rel="next"'
        shown = items[size * (page - 1) : size * page]
        return {key: shown, "total_count": len(items)} if key else shown

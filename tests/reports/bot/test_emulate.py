"""Posting, editing and labelling against emulate, a GitHub that this project did not write."""

import json
import socket
import subprocess
import time

import pytest
import requests

from reports.bot.bot_driver import GREEN, results
from reports.bot.bot_tools import PROGRAMS, TOOLS, require
from torchcase.cli import main
from torchcase_reports.formats.results_file import write_results

REPO = "maya/widgets"
SEED = {
    "tokens": {f"token-of-{login}": {"login": login, "scopes": ["repo"]} for login in ("maya", "helper")},
    "github": {"users": [{"login": "maya"}, {"login": "helper"}]},
}


@pytest.fixture(scope="module")
def emulate(tmp_path_factory):
    """Makes a request on the repository as its owner."""
    program = [require(PROGRAMS / "node"), require(TOOLS / "node_modules/.bin/emulate")]
    folder = tmp_path_factory.mktemp("emulate")
    (folder / "seed.yaml").write_text(json.dumps(SEED))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = f"start --service github --host 127.0.0.1 --port {port} --base-url {url} --seed seed.yaml"

    def call(verb, path, **body):
        address = url + (path if path.startswith("/") else f"/repos/{REPO}/{path}")
        headers = {"Authorization": "token token-of-maya"}
        reply = requests.request(verb, address, json=body or None, headers=headers, timeout=30)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    call.url = url
    with subprocess.Popen([*program, *options.split()], cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 60
            while not is_listening(port):
                assert process.poll() is None and time.monotonic() < deadline, "emulate did not start"
                time.sleep(0.05)
            call("POST", "/user/repos", name="widgets", auto_init=True)
            call("PUT", "collaborators/helper", permission="push")
            call("POST", "labels", name="topic: not user facing", color="ededed")
            yield call
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def pull(emulate, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_API_URL", emulate.url)
    monkeypatch.setenv("GITHUB_TOKEN", "token-of-helper")
    monkeypatch.setenv("GITHUB_REPOSITORY", REPO)
    start = emulate("GET", "git/ref/heads/main")["object"]["sha"]
    emulate("POST", "git/refs", ref=f"refs/heads/{request.node.name}", sha=start)
    return emulate("POST", "pulls", title="Change", head=request.node.name, base="main")


def test_posting_and_editing(emulate, pull, tmp_path, capsys):
    comments = f"issues/{pull['number']}/comments"
    for _ in range(101):
        emulate("POST", comments, body="Thanks")
    seen = []
    for failing, code in ((["a"], 1), ([], 0), ([], 0)):
        write_results(results(*failing, commit=pull["head"]["sha"]), tmp_path / "results.json")
        assert main(["report", "results.json", "--post", f"{REPO}#{pull['number']}"]) == code
        _, ours = emulate("GET", f"{comments}?per_page=100&page=2")
        seen.append((ours["id"], GREEN in ours["body"], capsys.readouterr().err.split()[-1]))
    assert seen == [
        (seen[0][0], False, "posted"),
        (seen[0][0], True, "edited"),
        (seen[0][0], True, "unchanged"),
    ]


def test_labelling(emulate, pull, tmp_path, monkeypatch):
    issue = f"issues/{pull['number']}"
    comment = emulate("POST", f"{issue}/comments", body='@torchcase label "topic: not user facing" nonesuch')
    event = {"action": "created", "issue": {"number": pull["number"], "pull_request": {}}, "comment": comment}
    (tmp_path / "event.json").write_text(json.dumps(event))
    monkeypatch.setenv("GITHUB_EVENT_NAME", "issue_comment")
    monkeypatch.setenv("GITHUB_EVENT_PATH", "event.json")
    for _ in range(2):
        assert main(["bot"]) == 0
    assert [label["name"] for label in emulate("GET", f"{issue}/labels")] == ["topic: not user facing"]
    _, reply = emulate("GET", f"{issue}/comments")
    assert "`nonesuch`" in reply["body"]

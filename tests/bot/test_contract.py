"""The bot reads GitHub's recorded events, and the test server's validation can fail."""

import json

import msgspec
import pytest

from bot import github_contract
from bot.bot_tools import TOOLS, require
from torchcase_reports.bot.records import Event

COMMENTS = "/repos/a/b/issues/1/comments"


@pytest.mark.parametrize(
    ("name", "field"),
    [("workflow_run", "workflow_run"), ("issue_comment", "comment"), ("pull_request", "pull_request")],
)
def test_githubs_recorded_events_are_read(name, field):
    path = require(TOOLS / "node_modules/@octokit/webhooks-examples/api.github.com/index.json")
    (examples,) = (event["examples"] for event in json.loads(path.read_bytes()) if event["name"] == name)
    assert examples
    for example in examples:
        assert getattr(msgspec.convert(example, Event), field)


@pytest.mark.parametrize(
    ("verb", "path", "query", "body"),
    [
        ("GET", "/repos/a/b/nonesuch", {}, None),
        ("GET", COMMENTS, {"sort": "created"}, None),
        ("POST", COMMENTS, {}, {"body": 1}),
        ("PUT", "/repos/a/b/pulls/1/merge", {}, {"merge_method": "fast-forward"}),
        ("POST", "/repos/a/b/check-runs", {}, {"name": "a", "head_sha": "b", "status": "done"}),
    ],
)
def test_a_request_outside_the_description_is_rejected(verb, path, query, body):
    with pytest.raises(AssertionError):
        github_contract.check_request(github_contract.find(verb, path)[1], query, body)


def test_a_reply_outside_the_description_is_rejected():
    with pytest.raises(AssertionError, match="date-time"):
        github_contract.reply(github_contract.find("POST", COMMENTS)[1], 201, {"created_at": "today"})

"""The bot reads GitHub's recorded events, and the test server's validation can fail."""

import json

import msgspec
import pytest

from reports.bot import github_contract
from reports.bot.bot_tools import TOOLS, require
from torchcase_reports.bot.github.records import Event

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
    ("name", "verb", "path", "query", "body", "problem"),
    [
        ("nonesuch", "GET", "/repos/a/b/nonesuch", {}, None, "GitHub has no"),
        ("pulls_list", "GET", COMMENTS, {}, None, "is not pulls_list"),
        ("issues_list_comments", "GET", COMMENTS, {"sort": "created"}, None, "takes no sort"),
        ("issues_create_comment", "POST", COMMENTS, {}, {"body": 1}, "string"),
        ("pulls_merge", "PUT", "/repos/a/b/pulls/1/merge", {}, {"merge_method": "fast"}, "not one of"),
    ],
)
def test_a_request_outside_the_description_is_rejected(name, verb, path, query, body, problem):
    require(github_contract.DESCRIPTION)
    with pytest.raises(AssertionError, match=problem):
        github_contract.check_request(name, verb, path, query, body)


def test_a_reply_outside_the_description_is_rejected():
    require(github_contract.DESCRIPTION)
    with pytest.raises(AssertionError, match="date-time"):
        github_contract.reply("POST", COMMENTS, 201, {"created_at": "today"})

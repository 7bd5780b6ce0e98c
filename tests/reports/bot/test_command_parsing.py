import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchcase_reports.bot.commands.parsing import AddLabels, BareCommand, Malformed, MergePull, find_command


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("@torchcase help", BareCommand("help")),
        ("@torchcase merge --help", BareCommand("help")),
        ("@TorchCase Refresh", BareCommand("refresh")),
        ("Thanks!\r\n@torchcase rerun \r\n@torchcase merge", BareCommand("rerun")),
        ("> @torchcase rerun\n\n  @torchcase merge", MergePull()),
        ("```\n@torchcase rerun\n```\n@torchcase merge", MergePull()),
        ("@torchcase\u00a0merge\u00a0-i\n---", MergePull("ignore")),
        ("@torchcase merge -f 'lint is *down* #1'", MergePull("force", "lint is *down* #1")),
        ("@torchcase merge -f \u2018it\u2019s urgent\u2019", MergePull("force", "it\u2019s urgent")),
        (
            '@torchcase label "topic: not user facing" ciflow/slow',
            AddLabels(("topic: not user facing", "ciflow/slow")),
        ),
        ("@torchcase label \u201ctopic: docs\u201d", AddLabels(("topic: docs",))),
        ("@torchcase", Malformed("empty")),
        ("@torchcase mrege", Malformed("unknown", "mrege")),
        ("@torchcase merge later", Malformed("unexpected", "later")),
        ("@torchcase merge -i -f 'a b'", Malformed("unexpected", "-f")),
        ("@torchcase merge -f", Malformed("no_reason")),
        ("@torchcase merge -f ' urgent '", Malformed("no_reason")),
        ("@torchcase merge -f not quoted", Malformed("no_reason")),
        ("@torchcase label", Malformed("no_label")),
        ('@torchcase label "open', Malformed("quotes")),
    ],
)
def test_commands(body, command):
    assert find_command(body, "@torchcase") == command


@pytest.mark.parametrize(
    "body",
    [
        "Try @torchcase merge",
        "@torchcasebot merge",
        "@torchcase/team merge",
        "> @torchcase merge",
        "> They said:\n@torchcase merge",
        "```\n@torchcase merge\n```",
        "~~~text\n@torchcase merge",
        "````\n```\n@torchcase merge\n```\n````",
        "    @torchcase merge",
        "`@torchcase merge`",
        "Type `\n@torchcase merge\n` for that",
        "- Steps:\n  ```\n  @torchcase merge\n  ```",
        "<!--\n\n@torchcase merge\n\n-->",
        "<pre>\n\n@torchcase merge\n</pre>",
        "<blockquote>\n\n@torchcase merge\n\n</blockquote>",
    ],
)
def test_what_is_not_a_command(body):
    assert find_command(body, "@torchcase") is None


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(["@torchcase merge", "", "```", "text", "'", "- item", "<div>", "`"])))
def test_nothing_in_a_quoted_comment_is_a_command(lines):
    assert find_command("\n".join(f"> {line}" for line in lines), "@torchcase") is None

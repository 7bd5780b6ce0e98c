"""Reads workflows, and evaluates their expressions."""

import json
import re

import yaml

_TOKEN = re.compile(r"'[^']*'|\|\||&&|!(?!=)|[A-Za-z_][\w.-]*\(?")
_OPERATORS = {"||": " or ", "&&": " and ", "!": " not "}


def load(path):
    return yaml.load(path.read_text(encoding="utf-8"), yaml.BaseLoader)


def evaluate(expression, context, failed=False):
    """The part of GitHub's expression language that the workflows use."""

    def look_up(path):
        value = context
        for key in path.split("."):
            value = value.get(key, "") if isinstance(value, dict) else ""
        return value

    def translate(found):
        word = found[0]
        return word if word[0] == "'" or word[-1] == "(" else _OPERATORS.get(word, f"look_up({word!r})")

    functions = {
        "look_up": look_up,
        "always": lambda: True,
        "success": lambda: not failed,
        "cancelled": lambda: False,
        "fromJSON": json.loads,
        "toJSON": json.dumps,
        "format": str.format,
        "contains": lambda text, part: part in text,
        "startsWith": str.startswith,
    }
    return eval(
        f"({_TOKEN.sub(translate, expression.strip().removeprefix('${{').removesuffix('}}'))})", functions
    )


def expand(text, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], context)), text, flags=re.DOTALL)

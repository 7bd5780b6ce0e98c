"""What import-linter cannot hold."""

import ast
from collections import Counter
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]


def test_one_class_name_means_one_thing():
    files = [file for folder in ("harness", "reports") for file in (REPOSITORY / folder).rglob("*.py")]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert names["Cell"] == 1
    assert [name for name, count in names.items() if count > 1] == []

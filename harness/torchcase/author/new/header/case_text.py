"""Writes the text of a converted case: its title, its header with the dependencies, and the script."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator, Mapping

from torchcase.author.new.code.listing import CodeListing, Note, TextEdit, inserting, replacing, start_of
from torchcase.author.new.edits.optional_packages import needs_expecttest
from torchcase.case.preamble import preamble

# Only these become `dependencies`: `--torch` installs them, and another name may be the reporter's own file.
_DISTRIBUTIONS = {
    "pyro": "pyro-ppl",
    "PIL": "pillow",
    "sklearn": "scikit-learn",
    "torch_geometric": "torch-geometric",
    **{name: name for name in ("numpy", "scipy", "einops", "timm", "transformers", "diffusers", "triton")},
    **{name: name for name in ("torchvision", "torchaudio", "torchao", "tensordict", "pandas", "pytest")},
    **{name: name for name in ("onnx", "onnxruntime", "onnxscript", "expecttest")},
}
_LIKE_A_HEADER = re.compile(r"#\s*(?://|\[+\s*tool\s*\.)")


def case_text(listing: CodeListing, title: str, keys: Mapping[str, object]) -> tuple[str, list[Note]]:
    packages = listing.names.packages
    wanted = {*packages, *(["expecttest"] if needs_expecttest(listing.names) else [])}
    dependencies = sorted(_DISTRIBUTIONS[package] for package in wanted & _DISTRIBUTIONS.keys())
    advice = "add its distribution to `dependencies`, or its code to the case"
    notes = [
        listing.note(statement, f"the case imports `{package}`: {advice}")
        for package, statement in packages.items()
        if package not in _DISTRIBUTIONS
    ]
    edits = (*_escape_header_lookalikes(listing), *_futures_first(listing), *_without_title(listing, title))
    body = listing.edited(edits)
    return f"{preamble(title, dependencies, keys)}{body.text.strip()}\n", notes


def _escape_header_lookalikes(listing: CodeListing) -> Iterator[TextEdit]:
    """Prefix any comment of the reporter's that could pass for the case's header."""
    if not _LIKE_A_HEADER.search(listing.text):
        return
    for token in tokenize.generate_tokens(io.StringIO(listing.text).readline):
        if token.type == tokenize.COMMENT and _LIKE_A_HEADER.match(token.line.lstrip()):
            yield inserting(token.start, "# In the report: ")


def _futures_first(listing: CodeListing) -> Iterator[TextEdit]:
    for statement in listing.tree.body:
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        if is_future and start_of(statement) != (1, 0):
            yield inserting((1, 0), f"{listing.source(statement)}\n")
            yield replacing(statement, "" if listing.has_own_lines(statement) else "pass")


def _without_title(listing: CodeListing, title: str) -> Iterator[TextEdit]:
    """Remove the script's own docstring if the title repeats all of it."""
    first = listing.tree.body[0]
    words = (ast.get_docstring(listing.tree) or "").split()
    is_the_title = words and words == title.split()
    if is_the_title and listing.has_own_lines(first):
        yield replacing(first, "")

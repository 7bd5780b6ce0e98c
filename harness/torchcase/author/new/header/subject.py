"""Decides whether a bug report is about the compiler or about eager alone, which sets the case's modes."""

import ast
import re
from typing import Literal

from torchcase.author.new.code.imports import add_missing_names
from torchcase.author.new.code.listing import CodeListing, Note
from torchcase.author.new.extract.blocks import ReportParts
from torchcase.author.new.extract.prose import Description
from torchcase.case.header import COMPILER_WORDS

# Not a torch that was "compiled from source", nor a shell's `export`.
_SPEAKS_OF_THE_COMPILER = re.compile(
    r"torch\.(?:compile|export|onnx)|dynamo|inductor|\baot|\bonnx\b|graph.break|recompil"
    r"|\bcompil(?:e|ed|es|ing|ation)\b(?! (?:from|with|against|py?torch)\b)|\bexport(?:ed|ing|s)?\b(?! \w+=)",
    re.I,
)
_RULES_IT_OUT = re.compile(
    r"\b(?:without|no|unrelated to|nothing to do with|(?:not|n't) (?:us|need|involv|requir|relat)\w*(?: to)?)"
    r" `?(?:torch\.)?(?:compil|export|dynamo|inductor)|\beager (?:mode )?(?:only|alone)\b|\bonly in eager\b",
    re.I,
)
_COMPILERS_FRAME = re.compile(r"torch[/.]_(?:dynamo|inductor|export)\b")
_ASSERTING_CALL = r"(.*\.)?(assert\w*|raises|gradcheck|gradgradcheck|opcheck|exit|fail)"


def subject_of(
    listing: CodeListing, description: Description, parts: ReportParts
) -> Literal["compiler", "eager"] | None:
    """Return what the report is about, or None if its code uses no torch or lacks the call that it blames."""
    names = listing.names
    if names.sites:
        return "compiler"
    blaming = [one for one in description.sentences if _SPEAKS_OF_THE_COMPILER.search(one)]
    if any(map(_RULES_IT_OUT.search, description.sentences)):
        blaming = []
    is_blamed = bool(blaming) or any(map(_COMPILERS_FRAME.search, parts.other))
    called = {names.callee(call) for call in names.every(ast.Call)} - {"re.compile"}
    is_named_in_code = any(map(COMPILER_WORDS.search, called))
    if names.may_compile:
        # A library may compile for it.
        has_option = any(COMPILER_WORDS.search(keyword.arg or "") for keyword in names.every(ast.keyword))
        return "compiler" if is_blamed or has_option or is_named_in_code else "eager"
    if not uses_torch(listing):
        return None
    # A report about eager may mention the compiler in passing, as a control.
    is_about_eager = is_named_in_code or (_has_assertion(listing) and description.title not in blaming)
    return "eager" if is_about_eager or not is_blamed else None


def uses_torch(listing: CodeListing) -> bool:
    """Says whether it imports torch, or reads a name that stands for a part of it, as `F` does."""
    completed, _ = add_missing_names(listing, "DEVICE")
    return any("torch" in ast.unparse(statement) for statement in completed.names.imports)


def eager_note(listing: CodeListing) -> Note:
    text = "nothing here compiles, so the case runs in eager alone and its own asserts decide"
    if not _has_assertion(listing):
        text += ". It has none: unless the bug is an exception, a crash or a hang, add one, or it will pass"
    return Note(listing.origins[0], text)


def _has_assertion(listing: CodeListing) -> bool:
    names = listing.names
    return bool(names.calls(_ASSERTING_CALL) or names.every(ast.Assert) or names.every(ast.Raise))

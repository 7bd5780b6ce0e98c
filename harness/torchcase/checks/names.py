"""The `names` check: the mode keeps the keys of the state_dict, and the dotted names of constants."""

from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Wording
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.words import listing
from torchcase.worker.protocol.tracing import ModuleNames

LOST_KEYS = Wording("the state_dict lost {related}")
RENAMED_KEYS = Wording("the state_dict lost {related}", "; it has {actual}")
NOT_IN_MAP = Wording("dynamo_flat_name_to_original_fqn lacks {related}")
RENAMED_CONSTANTS = Wording("the program lost the constant's name {related}", "; it has {actual}")
# What holds the names in a script, by aspect.
_NAMES = {
    "keys": '[key.replace("_orig_mod.", "") for key in program.state_dict()]',
    "map": "name_map",
    "constants": '[*exported.state_dict, *getattr(exported, "constants", ())]',
}


def _ties(key: str, naming: ModuleNames, kept: set[str]) -> str:
    identity = naming.identities.get(key)
    others = [name for name, one in naming.identities.items() if one == identity and name in kept]
    return f"{key} is tied to {listing(others)}, which it kept" if others else ""


def find(comparison: Comparison) -> Iterator[Difference]:
    tracing, reference = comparison.other.answer.tracing, comparison.eager.answer.tracing.final_naming
    if tracing.source_naming and tracing.final_naming and reference:
        # A key that the program itself removes is not the mode's doing.
        kept, final = set(reference.keys), set(tracing.final_naming.keys)
        lost = tuple(key for key in tracing.source_naming.keys if key in kept and key not in final)
        new = listing(key for key in tracing.final_naming.keys if key not in kept)
        if lost:
            wording, ties = RENAMED_KEYS if new else LOST_KEYS, _ties(lost[0], tracing.source_naming, final)
            # Export loses a tied weight's name by one bug, and an unused weight's by another.
            form = "tied" if ties else "alone"
            yield Difference("names", "keys", wording, related=lost, actual=new, detail=ties, form=form)
    unnamed = [constant for constant in tracing.constants if not set(constant.names) & set(constant.given)]
    names = tuple(constant.names[0] for constant in unnamed)
    if unnamed and unnamed[0].mapped:
        yield Difference("names", "map", NOT_IN_MAP, related=names)
    elif unnamed:
        given = listing(constant.given[0] for constant in unnamed)
        yield Difference("names", "constants", RENAMED_CONSTANTS, related=names, actual=given)


def _probe(context: ProbeContext) -> Probe:
    finding = context.finding
    lines = (f"names = {_NAMES[finding.aspect]}", f"assert {finding.related[0]!r} in names, names")
    return Probe(after=lines, makes_calls=not context.mode.traces)


CHECKS = (Check("names", find, _probe, "every mode", position=110),)

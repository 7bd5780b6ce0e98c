"""Says whether a cell could have shown a known bug. If not, the bug's absence is no sign of a fix."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torchcase.case.declaration import Known
from torchcase.checks import all_checks
from torchcase.checks.base.places import lies_under
from torchcase_reports.formats.results import UNCHECKED, Finding, NotCompared

# An entry is only words. Where they name no place or call, it may be about any.
_PLACE = re.compile(
    r"(?:on rank [^:]*: )?(?:gradient of )?(?!call )([^\s,]+?)(?: and \d+ more)?(?:, call \d|: |:$)"
)
_CALL = re.compile(r"\bcall (\d+)(?: and \d+ more)?:")


@dataclass(frozen=True)
class BlindSpots:
    """What a cell says nothing about. A `known` entry for that is neither `fixed` nor closed by `bless`."""

    # Those that the mode leaves out, or the case ignores.
    checks: Collection[str] = ()
    not_compared: Sequence[NotCompared] = ()
    findings: Sequence[Finding] = ()

    def hide(self, entry: Known) -> bool:
        if any(map(entry.describes, self.findings)):
            return False
        if entry.check != UNCHECKED and self._lacks_coverage(entry):
            return True
        unchecked = entry.check == "expect" and any(one.check == "expect" for one in self.not_compared)
        is_cut_off = any(_cuts_off(finding, entry) for finding in self.findings)
        return entry.check in self.checks or unchecked or is_cut_off or self.hide_value(entry)

    def _lacks_coverage(self, entry: Known) -> bool:
        """Says whether the cell is `unchecked`, accepted or not, in a way that may concern this entry."""
        places = [found.place for found in self.findings if found.check == UNCHECKED]
        if entry.check == "graphs" and not places:
            # A budget is counted even where `min_graphs = 0` accepts no graph.
            return False
        places += [
            place for one in self.not_compared if one.check == UNCHECKED for place in one.places or [""]
        ]
        return any(_may_be_about(entry, place) for place in places)

    def hide_value(self, entry: Known) -> bool:
        """Says whether its check ran, but passed over the value or the call that it is about."""
        for omitted in self.not_compared if entry.check not in self.checks else ():
            if (
                omitted.from_call
                and _is_compared_by_call(entry)
                and _call_of(entry, omitted.from_call) >= omitted.from_call
            ):
                return True
            for place in omitted.places if omitted.check == entry.check else ():
                if _may_be_about(entry, place):
                    return True
        return False


def _may_be_about(entry: Known, place: str) -> bool:
    named = _PLACE.match(entry.match)
    return not (named and place) or lies_under(named[1], place) or lies_under(place, named[1])


def _cuts_off(finding: Finding, entry: Known) -> bool:
    """Says whether the finding, a death or an exception, ended the comparison before the entry's call."""
    checks = all_checks()
    is_fatal = {name: check.scope == "death" for name, check in checks.items()}
    if is_fatal.get(finding.check):
        return not is_fatal[entry.check] and entry.check != "raises"
    if entry.check == UNCHECKED:
        return finding.check == "raises"
    if finding.check != "raises" or finding.during in ("", "calls", "observe"):
        return False
    if finding.during == "backward":
        return entry.check == "gradients" and _call_of(entry, finding.call) == finding.call
    return (
        entry.check != "raises"
        and _is_compared_by_call(entry)
        and _call_of(entry, finding.call) >= finding.call
    )


def _is_compared_by_call(entry: Known) -> bool:
    return all_checks()[entry.check].scope == "against eager"


def _call_of(entry: Known, default: int) -> int:
    found = _CALL.search(entry.match)
    return int(found[1]) if found else default

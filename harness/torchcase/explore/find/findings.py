"""Keeps the leads and the findings of a search, and decides which lead is worth a cell."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from torchcase.explore.find.broad_causes import is_broadly_alike
from torchcase.explore.find.cause import Harm
from torchcase.explore.find.confirm import Found
from torchcase.explore.find.leads import Lead
from torchcase.explore.find.variations.values import OWN

# Of leads that look alike, so many may come to nothing before the rest are passed over.
_MAX_DISMISSED = 3
# Its first item says whether eager refuses the call.
_Likeness = tuple[object, ...]


@dataclass(eq=False)
class Bug:
    """The findings of one cause. The first is the one that is written."""

    found: Found
    # The existing case that holds it, if one does.
    holder: str = ""
    # The other starting points that show it.
    also_in: dict[str, None] = field(default_factory=dict)

    def add(self, lead: Lead) -> None:
        if lead.variant.start.name != self.found.lead.variant.start.name:
            self.also_in[lead.variant.start.name] = None


class Findings:
    def __init__(self) -> None:
        self.bugs: list[Bug] = []
        # Leads that showed nothing in a cell of their own, and those like them that were passed over.
        self.dismissed = 0
        self._waiting: list[Lead] = []
        self._running: set[_Likeness] = set()
        # Leads that have been confirmed, by their likeness, each with only what it needs.
        self._confirmed: defaultdict[_Likeness, list[Lead]] = defaultdict(list)
        self._dismissed: Counter[tuple[_Likeness, str]] = Counter()

    def add_leads(self, leads: list[Lead]) -> None:
        self._waiting += filter(self._may_be_news, leads)
        # Of calls that eager refuses, a wrong value is likelier to slip through than a wrong dtype or shape.
        self._waiting.sort(
            key=lambda lead: (
                lead.symptom.harm,
                lead.refusal != "" and lead.values == OWN,
                len(lead.variant.changes),
            )
        )

    def next_lead(self, with_refusals: bool) -> Lead | None:
        """Takes the worst lead that may be news."""
        for lead in self._waiting:
            if _likeness(lead) not in self._running and (with_refusals or not lead.refusal):
                self._waiting.remove(lead)
                self._running.add(_likeness(lead))
                return lead
        return None

    @property
    def open_leads(self) -> int:
        """Counts the kinds of difference from eager that were seen and not followed up."""
        return sum(not is_refusal for is_refusal, *_ in {*map(_likeness, self._waiting), *self._running})

    def settle(self, lead: Lead, found: Found | None, holder: str) -> Bug | None:
        """Takes what came of a lead. Returns the bug if it is a new one."""
        bug = self._settled(lead, found, holder)
        self._waiting = list(filter(self._may_be_news, self._waiting))
        return bug

    def _settled(self, lead: Lead, found: Found | None, holder: str) -> Bug | None:
        likeness = _likeness(lead)
        self._running.discard(likeness)
        if found is None:
            self._dismissed[likeness, lead.values] += _MAX_DISMISSED if lead.refusal else 1
            self.dismissed += not lead.refusal
            return None
        self._confirmed[likeness] += [lead, found.lead]
        same = (
            bug
            for bug in self.bugs
            if bug.found.cause.is_same(found.cause) or is_broadly_alike(bug.found.lead, found.lead)
        )
        if bug := next(same, None):
            bug.add(lead)
            return None
        self.bugs.append(Bug(found, holder))
        return self.bugs[-1]

    def merge(self, bug: Bug) -> bool:
        """Merges a bug whose cause has become clearer into another with that cause, if there is one."""
        same = (
            other for other in self.bugs if other is not bug and other.found.cause.is_same(bug.found.cause)
        )
        if other := next(same, None):
            self.bugs.remove(bug)
            other.add(bug.found.lead)
        return other is not None

    def _may_be_news(self, lead: Lead) -> bool:
        """Says whether to keep a lead. If not, it is counted as dismissed or noted with its bug."""
        likeness = _likeness(lead)
        if self._dismissed[likeness, lead.values] >= _MAX_DISMISSED:
            self.dismissed += not lead.refusal
            return False
        # A user's program has many operators, and may have a fault in several.
        has_one_cause = lead.variant.start.is_torchs or lead.symptom.is_an_ending
        if any(has_one_cause or known.traits <= lead.traits for known in self._confirmed[likeness]):
            return False
        bug = next((bug for bug in self.bugs if is_broadly_alike(bug.found.lead, lead)), None)
        if bug and not lead.refusal:
            bug.add(lead)
        return bug is None


def _likeness(lead: Lead) -> _Likeness:
    """Returns a key that leads share if one cell can speak for them all."""
    start = lead.variant.start
    if lead.refusal:
        return True, "" if start.is_torchs else start.name, lead.refusal
    if lead.symptom.harm is Harm.ERROR:
        return False, lead.symptom
    return False, start.name, lead.symptom, lead.values == OWN

"""Adding up what a run built, for its closing summary."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from gtbuild.jobs.worker import Outcome
from gtbuild.shards.copies import PhotoIdentity, find_copies
from gtbuild.shards.schema import Counted, Json, split_from_stored, tally_of


class WorstEntry(NamedTuple):
    amount: int
    name: str


@dataclass
class Report:
    splits: Counter[str] = field(default_factory=Counter)
    tally: Counter[Counted] = field(default_factory=Counter)
    worst: dict[Counted, WorstEntry] = field(default_factory=dict)  # Only of what occurs.
    remarks: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # A message for each unit that failed, by name.
    _photos: dict[str, tuple[str, PhotoIdentity]] = field(default_factory=dict)  # With its split, by name.

    def add(self, outcome: Outcome) -> None:
        self.failures |= outcome.failures
        for facts in outcome.entries:
            self._add_entry(facts)

    def copies_across_splits(self) -> list[list[str]]:
        """The names of each photo that is in more than one split."""
        names = sorted(self._photos)  # Shards finish in any order.
        splits = [self._photos[name][0] for name in names]
        groups = find_copies([self._photos[name][1] for name in names])
        across = [group for group in groups if len({splits[index] for index in group}) > 1]
        return [[names[index] for index in group] for group in across]

    def _add_entry(self, facts: Json) -> None:
        split = split_from_stored(facts["split"])
        if split is not None:
            self.splits[split] += 1
            if "fingerprint" in facts:
                self._photos[facts["name"]] = (split, PhotoIdentity.of(facts))
        for what, amount in tally_of(facts).items():
            if amount:
                self.tally[what] += amount
                entry = WorstEntry(amount, facts["name"])
                self.worst[what] = max(self.worst.get(what, entry), entry)
        self.remarks += facts.get("remarks", ())

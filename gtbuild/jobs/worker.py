"""Building one shard."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gtbuild.errors import GtbuildError
from gtbuild.files import digest
from gtbuild.jobs import inputs
from gtbuild.jobs.job import EntryBuilder, Source, Unit
from gtbuild.jobs.plan import PARTIAL_SUFFIX, Shard
from gtbuild.shards.schema import Entry, Json, split_to_stored
from gtbuild.shards.shard_file import StoredEntry, read_entries
from gtbuild.shards.writer import ShardWriter


@dataclass(frozen=True)
class Outcome:
    entries: list[Json]  # The facts of each entry.
    failures: dict[str, str] = field(default_factory=dict)  # A message for each unit that failed, by name.


def current_entries(shard: Shard, folder: Path) -> list[Json] | None:
    """The facts of a shard's entries, or None when it is missing, unreadable or stale."""
    try:
        stored = read_entries(folder / shard.file)
    except GtbuildError:
        return None
    return [entry.facts for entry in stored] if is_fresh(shard, stored) else None


def is_fresh(shard: Shard, stored: list[StoredEntry]) -> bool:
    """Whether a shard's input files are still those that its stored entries were built from."""
    pairs = zip(shard.units, stored, strict=True)
    return all(inputs.unchanged(unit.files, entry.facts["inputs"]) for unit, entry in pairs)


def build_shard(builder: EntryBuilder, shard: Shard, folder: Path, earlier_files: Sequence[str]) -> Outcome:
    """Write the shard, taking over those entries of `earlier_files` that still hold."""
    earlier: dict[str, StoredEntry] = {}
    for name in earlier_files:
        with suppress(GtbuildError):
            earlier |= {entry.facts["key"]: entry for entry in read_entries(folder / name)}

    writer = ShardWriter(builder.kind, builder.settings)
    failures = {}
    for unit in shard.units:
        try:
            reused = _still_valid(earlier.get(_key(builder, unit)), unit)
            writer.add(reused or build_entry(builder, unit))
        except GtbuildError as error:
            failures[unit.name] = str(error)

    partial = folder / (shard.file + PARTIAL_SUFFIX)
    if not failures:
        writer.save(folder / shard.file, shard.file)
        partial.unlink(missing_ok=True)
    elif writer.entries:
        writer.save(partial, shard.file)
    return Outcome(writer.entries, failures)


def build_entry(builder: EntryBuilder[Source], unit: Unit[Source]) -> Entry:
    """A unit's entry, with the facts that later tell whether it is stale."""
    signatures = [inputs.signature(path) for path in unit.files]
    entry = builder.build(unit.source)
    facts = {
        "name": unit.name,
        "split": split_to_stored(unit.split),
        **entry.facts,
        "key": _key(builder, unit),
        "inputs": signatures,
    }
    return Entry(facts, entry.records)


def _key(builder: EntryBuilder, unit: Unit) -> str:
    """A hash of all that an entry depends on, apart from its input files."""
    return digest([builder.digest(), unit.name, split_to_stored(unit.split), unit.input_digest])


def _still_valid(stored: StoredEntry | None, unit: Unit) -> Entry | None:
    if stored and inputs.unchanged(unit.files, stored.facts["inputs"]):
        with suppress(GtbuildError):
            return stored.read_whole()
    return None

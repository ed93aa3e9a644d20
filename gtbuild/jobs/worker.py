"""Building one shard."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gtbuild.errors import GtbuildError
from gtbuild.files import digest
from gtbuild.jobs import inputs
from gtbuild.jobs.job import EntryBuilder, Unit
from gtbuild.jobs.lockstep import Steps, in_lockstep
from gtbuild.jobs.plan import PARTIAL_SUFFIX, Shard, unit_cost
from gtbuild.shards.schema import Entry, Json, split_to_stored
from gtbuild.shards.shard_file import StoredEntry, read_entries
from gtbuild.shards.writer import ShardWriter

# Units that are built together have their input files in memory together.
_LOCKSTEP_INPUT_BYTES = 2**23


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

    stored = {unit.name: earlier.get(_key(builder, unit)) for unit in shard.units}
    # A reused entry would wait for the others with its maps in memory, so then each unit goes alone.
    group_bytes = 0 if any(stored.values()) else _LOCKSTEP_INPUT_BYTES
    writer = ShardWriter(builder.kind, builder.settings)
    failures = {}
    for units in _groups(shard.units, group_bytes):
        tasks = [_entry_or_refusal(builder, unit, stored[unit.name]) for unit in units]
        for unit, result in zip(units, in_lockstep(tasks), strict=True):
            if isinstance(result, Entry):
                writer.add(result)
            else:
                failures[unit.name] = result

    partial = folder / (shard.file + PARTIAL_SUFFIX)
    if not failures:
        writer.save(folder / shard.file, shard.file)
        partial.unlink(missing_ok=True)
    elif writer.entries:
        writer.save(partial, shard.file)
    return Outcome(writer.entries, failures)


def _groups(units: Sequence[Unit], most_bytes: int) -> Iterator[list[Unit]]:
    """Cut the units into runs of at most this much input, or of one unit."""
    group: list[Unit] = []
    group_bytes = 0
    for unit in units:
        unit_bytes = unit_cost(unit)
        if group and group_bytes + unit_bytes >= most_bytes:
            yield group
            group = []
            group_bytes = 0
        group.append(unit)
        group_bytes += unit_bytes
    yield group


def _entry_or_refusal(builder: EntryBuilder, unit: Unit, stored: StoredEntry | None) -> Steps[Entry | str]:
    try:
        return _still_valid(stored, unit) or (yield from entry_steps(builder, unit))
    except GtbuildError as error:
        return str(error)


def entry_steps[Source](builder: EntryBuilder[Source], unit: Unit[Source]) -> Steps[Entry]:
    """A unit's entry, with the facts that later tell whether it is stale."""
    signatures = [inputs.signature(path) for path in unit.files]
    yield
    entry = yield from builder.steps(unit.source)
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

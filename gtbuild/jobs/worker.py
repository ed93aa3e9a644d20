"""Building one shard."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gtbuild.errors import GtbuildError
from gtbuild.jobs import inputs
from gtbuild.jobs.job import Recipe, Unit
from gtbuild.jobs.plan import Shard, recipe_digest
from gtbuild.shards.schema import Entry, Json, digest
from gtbuild.shards.shard_file import StoredEntry, read_entries
from gtbuild.shards.writer import ShardWriter

# A shard that is out of date, or lacks a bad file's entry. Readers ignore it; a rerun reuses what is good.
PARTIAL_SUFFIX = ".partial"


@dataclass(frozen=True)
class Outcome:
    entries: list[Json]
    failures: dict[str, str]  # Unit name to message.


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


def build_shard(recipe: Recipe, shard: Shard, folder: Path, earlier_files: list[str]) -> Outcome:
    """Write the shard, taking over the entries of `earlier_files` that still hold, and remove those files."""
    earlier: dict[str, StoredEntry] = {}
    for name in earlier_files:
        with suppress(GtbuildError):
            earlier |= {entry.facts["key"]: entry for entry in read_entries(folder / name)}
    writer, recipe_key = ShardWriter(recipe.kind, recipe.settings), recipe_digest(recipe)
    failures = {}
    for unit in shard.units:
        key = digest([recipe_key, unit.name, unit.split, unit.given])
        try:
            if (entry := _still_valid(earlier.get(key), unit)) is None:
                signatures = [inputs.signature(path) for path in unit.files]
                entry = recipe.build(unit.source)
                entry.facts = {"name": unit.name, "split": unit.split, **entry.facts}
                entry.facts |= {"key": key, "inputs": signatures}
            writer.add(entry)
        except GtbuildError as error:
            failures[unit.name] = str(error)
    target = shard.file + PARTIAL_SUFFIX if failures else shard.file
    writer.save(folder / target, shard.file)
    for name in set(earlier_files) - {target, shard.file}:
        (folder / name).unlink(missing_ok=True)
    return Outcome(writer.entries, failures)


def _still_valid(stored: StoredEntry | None, unit: Unit) -> Entry | None:
    if stored and inputs.unchanged(unit.files, stored.facts["inputs"]):
        with suppress(GtbuildError):
            return stored.read_whole()
    return None

"""Refusing a build that would replace other work in its folder, unless `--overwrite` asks for that."""

import os
from contextlib import suppress
from pathlib import Path

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import INDEX_NAME
from gtbuild.jobs import inputs
from gtbuild.jobs.job import Job, Unit
from gtbuild.jobs.plan import PARTIAL_SUFFIX, slot_of
from gtbuild.shards.index import Index, ListedShard, read_index
from gtbuild.shards.schema import Json
from gtbuild.shards.shard_file import read_entries

_SHARDS_COMPARED = 2  # To tell a moved data set from another one.


def refuse_other_work(folder: Path, job: Job, new: Index) -> None:
    """`new` is the index that the job would give the folder."""
    if not (folder / INDEX_NAME).exists():
        _refuse_unlisted_shards(folder, new)
        return
    old = read_index(folder)
    differences = _other_settings(old, new) or _other_photos(folder, job, old, new)
    if differences:
        raise GtbuildError(
            f"{folder}: holds shards with other settings: {'; '.join(differences)}. "
            "Use --overwrite to replace them, or another --out."
        )
    lost = _lost_inputs(folder, job, old, new)
    if lost:
        raise GtbuildError(
            f"{folder}: was built from more inputs than are found now. Photos or labels are missing for "
            f"{len(lost):,} of its entries: {some_of(lost)}. If a disk is not mounted, mount it. "
            "To build the smaller set, use --overwrite or another --out."
        )


def _refuse_unlisted_shards(folder: Path, new: Index) -> None:
    planned = {shard.file for shard in new.shards}
    present = os.listdir(folder) if folder.is_dir() else []
    if any(slot_of(name) and name.removesuffix(PARTIAL_SUFFIX) not in planned for name in present):
        raise GtbuildError(
            f"{folder}: holds other shards, and no {INDEX_NAME}. Use --overwrite or another --out."
        )


def _other_settings(old: Index, new: Index) -> list[str]:
    before = {"command": old.kind, **old.settings, **old.own_data}
    after = {"command": new.kind, **new.settings, **new.own_data}
    return [
        f"{key} is {before[key]}, not {value}"
        for key, value in after.items()
        if key in before and before[key] != value
    ]


def _other_photos(folder: Path, job: Job, old: Index, new: Index) -> list[str]:
    """Data in a new place is the old set if it is no smaller, and mostly has the same first photos."""
    moved = [option for option in ("root", "labels") if old.options[option] != new.options[option]]
    if not moved:
        return []
    photo_of = {unit.name: unit.files[:1] for unit in job.units}
    built = [shard for shard in old.sample_shards if (folder / shard.file).exists()]
    stored = [facts for shard in built[:_SHARDS_COMPARED] for facts in _stored_facts(folder, shard)]
    alike = [
        facts for facts in stored if inputs.unchanged(photo_of.get(facts["name"], ()), facts["inputs"][:1])
    ]
    if _size(new) >= _size(old) and len(alike) >= len(stored) / 2:
        return []
    return [f"it was built from other photos or labels, with --{moved[0]} {old.options[moved[0]]}"]


def _size(index: Index) -> int:
    return sum(shard.entries for shard in index.shards) + len(index.excluded)


def _lost_inputs(folder: Path, job: Job, old: Index, new: Index) -> list[str]:
    """The names of the stored entries whose photo, labels or other files are no longer found."""
    units = {unit.name: unit for unit in job.units}
    unchanged_files = {shard.file for shard in new.shards}
    replaced = [shard for shard in old.shards if shard.file not in unchanged_files]
    stored = {facts["name"]: facts for shard in replaced for facts in _stored_facts(folder, shard)}

    # A scene lists its frames' label files, so it loses some for a good reason when frames are excluded.
    scenes_may_shrink = old.excluded != new.excluded
    thinned = [
        name
        for name, unit in units.items()
        if name in stored and not (unit.is_scene and scenes_may_shrink) and _has_less(unit, stored[name])
    ]
    gone = [facts for name, facts in stored.items() if name not in units]
    if gone:
        kept_files = [shard for shard in old.shards if shard.file in unchanged_files]
        known = stored.keys() | {
            facts["name"] for shard in kept_files for facts in _stored_facts(folder, shard)
        }
        gone = _not_renamed(gone, [unit for unit in job.units if unit.name not in known])
    return [facts["name"] for facts in gone] + thinned


def _not_renamed(gone: list[Json], added: list[Unit]) -> list[Json]:
    """Those stored entries whose first file has not come back under a new name."""
    found = {inputs.signature(unit.files[0]).content_hash for unit in added if unit.files}
    return [
        facts
        for facts in gone
        if not facts["inputs"] or inputs.Signature(*facts["inputs"][0]).content_hash not in found
    ]


def _has_less(unit: Unit, facts: Json) -> bool:
    if len(unit.files) < len(facts["inputs"]):
        return True
    if unit.is_scene:
        return False
    lost_a_view = unit.pictures < len(facts.get("cameras", ()))
    lost_its_labels = not unit.has_labels and facts["count"] > 0
    return lost_a_view or lost_its_labels


def _stored_facts(folder: Path, shard: ListedShard) -> list[Json]:
    for name in (shard.file, shard.file + PARTIAL_SUFFIX):
        with suppress(GtbuildError):
            return [entry.facts for entry in read_entries(folder / name)]
    return []

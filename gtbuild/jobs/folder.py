"""Getting an output folder ready for a plan. Every step is safe when other tasks do it at the same time."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gtbuild.errors import GtbuildError
from gtbuild.files import INDEX_NAME, temporary_target, write_atomically
from gtbuild.jobs import inputs
from gtbuild.jobs.job import Job
from gtbuild.jobs.plan import Shard, plan_shards
from gtbuild.jobs.worker import PARTIAL_SUFFIX
from gtbuild.shards.schema import FORMAT_VERSION, SCENE_SPLIT, Json, digest, read_index
from gtbuild.shards.shard_file import read_entries

_SHARD_NAME = re.compile(r"((?:train|val|test|scene)-[0-9a-f]{12})-[0-9a-f]{12}\.h5(?:\.partial)?")


def claim(folder: Path, job: Job, overwrite: bool = False) -> list[Shard]:
    """Plan a job's shards and make them the folder's own, unless that would replace other work unasked."""
    shards = plan_shards(job)
    folder.mkdir(parents=True, exist_ok=True)
    index, present = _index(job, shards), files_by_place(folder)
    if not overwrite and (folder / INDEX_NAME).exists():
        _refuse_other_work(folder, read_index(folder), index, shards)
    elif not overwrite and {name for names in present.values() for name in names} - _names(shards):
        raise GtbuildError(
            f"{folder}: holds other shards, and no {INDEX_NAME}. Use --overwrite or another --out."
        )
    text = json.dumps({**index, "checksum": digest(index)}, indent=1).encode()
    if not (folder / INDEX_NAME).exists() or (folder / INDEX_NAME).read_bytes() != text:
        write_atomically(folder / INDEX_NAME, text)
    planned = {shard.place for shard in shards}
    remove(folder, [name for place, names in present.items() if place not in planned for name in names])
    # A live writer whose temporary file goes simply writes it again.
    targets = {name: temporary_target(name) or "" for name in os.listdir(folder)}
    remove(folder, [name for name, to in targets.items() if to == INDEX_NAME or _SHARD_NAME.fullmatch(to)])
    return shards


def files_by_place(folder: Path) -> dict[str, list[str]]:
    places = defaultdict(list)
    for name in sorted(os.listdir(folder)):
        if match := _SHARD_NAME.fullmatch(name):
            places[match[1]].append(name)
    return places


def withdraw(folder: Path, shard: Shard) -> None:
    """Hide a stale shard from readers, so an interrupted run leaves a gap and not old answers."""
    with suppress(FileNotFoundError):
        os.replace(folder / shard.file, folder / (shard.file + PARTIAL_SUFFIX))


def remove(folder: Path, names: Sequence[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)


def _names(shards: Sequence[Shard]) -> set[str]:
    return {shard.file + suffix for shard in shards for suffix in ("", PARTIAL_SUFFIX)}


def _index(job: Job, shards: Sequence[Shard]) -> Json:
    index = {
        "format_version": FORMAT_VERSION,
        "kind": job.recipe.kind,
        "settings": job.recipe.settings,
        "algorithm": job.recipe.algorithm,
        **job.request,
        "excluded": job.excluded,
        "skipped": job.skipped.by_reason,
        "shards": [
            {"file": s.file, "split": s.units[0].split, "scene": s.units[0].scene, "entries": len(s.units)}
            for s in shards
        ],
    }
    return json.loads(json.dumps(index))  # As it will be read back: lists, not tuples.


def _refuse_other_work(folder: Path, old: Json, new: Json, shards: Sequence[Shard]) -> None:
    before, after = (
        {"command": index["kind"], **index["settings"], **index["own_data"]} for index in (old, new)
    )
    differences = [
        f"{key} is {before[key]}, not {after[key]}"
        for key in after
        if before.get(key, after[key]) != after[key]
    ]
    moved = [key for key in ("root", "labels") if old["options"][key] != new["options"][key]]
    if moved and not differences and not _same_photos(folder, old, new, shards):
        differences.append(
            f"it was built from other photos or labels, with --{moved[0]} {old['options'][moved[0]]}"
        )
    if differences:
        raise GtbuildError(
            f"{folder}: holds shards with other settings: {'; '.join(differences)}. "
            "Use --overwrite to replace them, or another --out."
        )


def _same_photos(folder: Path, old: Json, new: Json, shards: Sequence[Shard]) -> bool:
    """Whether data in a new place is the old set: no smaller, and with mostly the same first photos."""
    old_size, new_size = (
        sum(s["entries"] for s in index["shards"]) + len(index["excluded"]) for index in (old, new)
    )
    files = {unit.name: unit.files[:1] for shard in shards for unit in shard.units}
    built = [s["file"] for s in old["shards"] if s["split"] != SCENE_SPLIT and (folder / s["file"]).exists()]
    stored = [entry.facts for name in built[:2] for entry in read_entries(folder / name)]
    same = [f["name"] in files and inputs.unchanged(files[f["name"]], f["inputs"][:1]) for f in stored]
    return new_size >= old_size and 2 * sum(same) >= len(same)

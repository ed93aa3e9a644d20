"""Checking a folder of shards against its checksums and, where they are at hand, its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from gtbuild.errors import GtbuildError
from gtbuild.jobs.build import make_job
from gtbuild.jobs.plan import plan_shards
from gtbuild.jobs.worker import is_fresh
from gtbuild.options import Options
from gtbuild.shards.schema import SCENE_SPLIT, Json
from gtbuild.shards.shard_file import check_every_byte, read_entries


@dataclass
class Findings:
    command: str  # Builds whatever is missing or stale.
    samples: int = 0
    missing: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    inputs_unchecked: str | None = None  # Why the shards could not be compared with their inputs.


def verify(folder: Path, index: Json, advance: Callable[[int], None]) -> Findings:
    options = Options(**index["options"])
    findings = Findings(options.command_line(folder))
    # Shards are often copied to where the photos are not.
    if absent := [path for path in _sources(options) if not Path(path).exists()]:
        findings.inputs_unchecked = f"{absent[0]} is not there"
    planned = {} if absent else {shard.file: shard for shard in plan_shards(make_job(options, folder))}
    for shard in index["shards"]:
        path = folder / shard["file"]
        try:
            check_every_byte(path)
            entries = read_entries(path)
        except GtbuildError:
            (findings.damaged if path.exists() else findings.missing).append(path.name)
        else:
            findings.samples += len(entries) if shard["split"] != SCENE_SPLIT else 0
            if not absent and not (path.name in planned and is_fresh(planned[path.name], entries)):
                findings.stale.append(path.name)
        advance(1)
    places = {shard["file"].rpartition("-")[0] for shard in index["shards"]}
    findings.missing += [shard.file for shard in planned.values() if shard.place not in places]
    return findings


def _sources(options: Options) -> list[str]:
    manifest_file = options.dataset if Path(options.dataset).is_absolute() else None
    root = None if options.labels_only and options.labels else options.root
    return [path for path in (manifest_file, root, options.labels) if path]

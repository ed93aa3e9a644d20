"""Checking a folder of shards against its checksums and, where they are at hand, its inputs."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from gtbuild.errors import GtbuildError
from gtbuild.jobs.job import Job
from gtbuild.jobs.plan import plan_shards, slot_of
from gtbuild.jobs.worker import is_fresh
from gtbuild.shards.index import Index
from gtbuild.shards.shard_file import check_every_byte, read_entries


@dataclass
class Verdict:
    """The number of sound samples, and the names of the files that are not as they should be."""

    samples: int = 0
    missing: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)  # Of an unfinished replacement, or replaced ones.


def verify(folder: Path, index: Index, job: Job | None, advance: Callable[[int], None]) -> Verdict:
    """`job` is what the index's command gives today, or None where the inputs are not at hand."""
    verdict = Verdict()
    planned = {shard.file: shard for shard in plan_shards(job)} if job else {}
    for shard in index.shards:
        path = folder / shard.file
        try:
            check_every_byte(path)
            entries = read_entries(path)
        except GtbuildError:
            faulty = verdict.damaged if path.exists() else verdict.missing
            faulty.append(shard.file)
        else:
            if shard.split is not None:
                verdict.samples += len(entries)
            if job and not (shard.file in planned and is_fresh(planned[shard.file], entries)):
                verdict.stale.append(shard.file)
        advance(1)
    listed = {shard.file for shard in index.shards}
    listed_slots = set(map(slot_of, listed))
    verdict.missing += [shard.file for shard in planned.values() if shard.slot not in listed_slots]
    verdict.unlisted = sorted(name for name in os.listdir(folder) if slot_of(name) and name not in listed)
    return verdict

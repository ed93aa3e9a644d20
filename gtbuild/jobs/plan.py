"""Which entries go into which shard, which shards into which task, and what their files are called."""

import heapq
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil

import xxhash

from gtbuild.files import digest
from gtbuild.jobs.job import Job, Unit
from gtbuild.shards.schema import split_to_stored

# A shard is built in memory, so its pictures are capped. Below the cap, a set stays near this many files.
FEWEST_PICTURES_PER_SHARD = 12
MOST_PICTURES_PER_SHARD = 96
SHARDS_PER_SET = 2_000
# A shard that lacks a bad file's entry. Readers ignore it, and a rerun takes over its good entries.
PARTIAL_SUFFIX = ".partial"
_DIGITS = 12  # Of each of the two hashes in a file's name.
_FILE_NAME = re.compile(r"(?P<slot>(train|val|test|scene)-[0-9a-f]{12})-[0-9a-f]{12}\.h5(\.partial)?")
_OVERHEAD_BYTES = 20_000  # Opening a file and storing its entry costs about as much as this many bytes.


@dataclass(frozen=True)
class Shard:
    """A planned shard, whose file is SLOT-VERSION.h5.

    `slot` follows from the first unit's name, so it says which earlier file this one replaces. `version`
    changes with the settings and the members, so the files of two plans are never taken for each other.
    """

    slot: str
    version: str
    units: Sequence[Unit]

    @property
    def file(self) -> str:
        return f"{self.slot}-{self.version}.h5"

    def cost(self) -> int:
        """Never 0, so that free shards are shared out too."""
        return 1 + sum(map(unit_cost, self.units))


def unit_cost(unit: Unit) -> int:
    """The work of building a unit, in bytes of input."""
    return sum(_file_size(path) + _OVERHEAD_BYTES for path in unit.files)


def slot_of(file_name: str) -> str | None:
    """The slot of a whole or partial shard, or None for any other file."""
    match = _FILE_NAME.fullmatch(file_name)
    return match["slot"] if match else None


def plan_shards(job: Job) -> list[Shard]:
    """Cut the units into shards by their names alone: workers, tasks and file sizes play no part."""
    pictures_per_shard = _pictures_per_shard(sum(unit.pictures for unit in job.units))
    builder_digest = job.builder.digest()
    excluded = set(job.excluded)
    shards = []
    for (split, _scene), group in groupby(job.units, lambda unit: (unit.split, unit.scene)):
        units = list(group)
        units_per_shard = max(pictures_per_shard // max(units[0].pictures, 1), 1)
        for run in _cut_into_runs(units, units_per_shard):
            # Excluding comes after cutting, so it touches no other shard.
            members = [unit for unit in run if unit.name not in excluded]
            if members:
                slot = f"{split_to_stored(split)}-{digest(run[0].name)[:_DIGITS]}"
                version = digest([builder_digest, [(unit.name, unit.input_digest) for unit in members]])
                shards.append(Shard(slot, version[:_DIGITS], members))
    return shards


def _pictures_per_shard(pictures: int) -> int:
    per_shard = FEWEST_PICTURES_PER_SHARD
    while per_shard < MOST_PICTURES_PER_SHARD and pictures > SHARDS_PER_SET * per_shard:
        per_shard *= 2
    return per_shard


def _cut_into_runs(units: list[Unit], usual_length: int) -> Iterator[list[Unit]]:
    """Cut after the name with the lowest hash, among those that give about the usual length.

    Runs of one length would all shift when one photo is added. These cuts soon fall on the same names again.
    """
    shortest = ceil(usual_length / 2)
    longest = usual_length * 3 // 2
    hashes = [xxhash.xxh3_64_intdigest(unit.name.encode(errors="surrogatepass")) for unit in units]
    start = 0
    while len(units) - start > longest:
        last = min(range(start + shortest - 1, start + longest), key=lambda position: hashes[position])
        yield units[start : last + 1]
        start = last + 1
    yield units[start:]


def costliest_first(shards: Sequence[Shard]) -> list[Shard]:
    """The order of work in which no worker is left alone with a long shard at the end."""
    return sorted(shards, key=Shard.cost, reverse=True)


def share_out(shards: Sequence[Shard], tasks: int) -> list[list[Shard]]:
    """Give each task about the same cost: the costliest shard left goes to the task that has least."""
    if tasks == 1:  # Spares a look at the size of every file.
        return [list(shards)]
    costs = {shard.file: shard.cost() for shard in shards}
    shares: list[list[Shard]] = [[] for _ in range(tasks)]
    loads = [(0, task) for task in range(tasks)]
    for shard in sorted(shards, key=lambda shard: (-costs[shard.file], shard.file)):
        load, task = heapq.heappop(loads)
        shares[task].append(shard)
        heapq.heappush(loads, (load + costs[shard.file], task))
    return shares


def _file_size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:  # The worker names a file that cannot be read.
        return 0

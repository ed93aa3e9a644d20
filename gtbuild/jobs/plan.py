"""Which entries go into which shard, and which shards into which task."""

import heapq
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import xxhash

from gtbuild.jobs.job import Job, Recipe, Unit
from gtbuild.shards.schema import SCENE_SPLIT, digest

# A shard is built in memory, so its pictures are capped; below the cap, a set stays near 2,000 files.
PICTURES_PER_SHARD = (12, 96)
_OVERHEAD_BYTES = 20_000  # Opening a file and storing its entry costs about as much as this many bytes.


@dataclass(frozen=True)
class Shard:
    """`place` follows from the first unit's name. `version` changes with the settings and the members,
    so the files of two different plans can never be taken for each other."""

    place: str
    version: str
    units: Sequence[Unit]

    @property
    def file(self) -> str:
        return f"{self.place}-{self.version}.h5"

    def cost(self) -> int:
        return sum(_file_size(path) + _OVERHEAD_BYTES for unit in self.units for path in unit.files) + 1


def recipe_digest(recipe: Recipe) -> str:
    return digest([recipe.kind, recipe.settings, recipe.algorithm])


def plan_shards(job: Job) -> list[Shard]:
    """Cut the units into shards by their names alone: workers, tasks and file sizes play no part."""
    pictures = sum(unit.weight for unit in job.units)
    target, most = PICTURES_PER_SHARD
    while target < most and pictures > 2_000 * target:
        target *= 2
    recipe, excluded, shards = recipe_digest(job.recipe), set(job.excluded), []
    for (split, _), units in groupby(job.units, lambda unit: (unit.split, unit.scene)):
        for run in _runs(list(units), 1 if split == SCENE_SPLIT else target):
            # Excluding comes after cutting, so it touches no other shard.
            if members := [unit for unit in run if unit.name not in excluded]:
                version = digest([recipe, [(unit.name, unit.given) for unit in members]])
                shards.append(Shard(f"{split}-{digest(run[0].name)[:12]}", version[:12], members))
    return shards


def _runs(units: list[Unit], target: int) -> Iterator[list[Unit]]:
    """Cut after the name with the lowest hash near the target size.

    Fixed-size runs would all shift when one photo is added; these cuts soon fall on the same names again.
    """
    size = max(target // max(units[0].weight, 1), 1)
    shortest, longest = -(-size // 2), size * 3 // 2
    hashes = [xxhash.xxh3_64_intdigest(unit.name.encode(errors="surrogatepass")) for unit in units]
    start = 0
    while len(units) - start > longest:
        last = min(range(start + shortest - 1, start + longest), key=hashes.__getitem__)
        yield units[start : last + 1]
        start = last + 1
    yield units[start:]


def dearest_first(shards: Sequence[Shard]) -> list[Shard]:
    """The order of work in which no worker is left alone with a long shard at the end."""
    return sorted(shards, key=Shard.cost, reverse=True)


def share_out(shards: Sequence[Shard], tasks: int) -> list[list[Shard]]:
    """Give each task about the same cost."""
    if tasks == 1:  # Spares a look at the size of every file.
        return [list(shards)]
    shares: list[list[Shard]] = [[] for _ in range(tasks)]
    loads = [(0, task) for task in range(tasks)]
    for negative_cost, _, shard in sorted((-shard.cost(), shard.file, shard) for shard in shards):
        load, task = heapq.heappop(loads)
        shares[task].append(shard)
        heapq.heappush(loads, (load - negative_cost, task))
    return shares


def _file_size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:  # The worker names a file that cannot be read.
        return 0

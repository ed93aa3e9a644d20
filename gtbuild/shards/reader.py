"""A folder of shards as a lazy sequence of samples."""

import operator
import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from gtbuild.errors import GtbuildError, some_of
from gtbuild.manifest import SCALE_MAPS, SPLITS
from gtbuild.shards.copies import PhotoIdentity, find_copies
from gtbuild.shards.frames import Frame, StoredScene
from gtbuild.shards.index import Index, ListedShard, find_shard_folders, read_index
from gtbuild.shards.samples import Sample
from gtbuild.shards.schema import Json
from gtbuild.shards.shard_file import StoredEntry, cached_entries

__all__ = ["MultiViewShards", "Shards", "find_shard_folders", "open_shards"]


class Shards(Sequence[Any]):
    """Samples in data set order. Opening reads the index alone."""

    def __init__(self, folder: Path, index: Index, split: str | None) -> None:
        self.folder = folder
        self.index_file = index
        self.kind = index.kind
        self.settings: Json = index.settings
        self.excluded = index.excluded
        self.skipped = index.skipped
        self._shards = [shard for shard in index.sample_shards if split in (None, shard.split)]
        sizes = (shard.entries * self._draws_per_entry(shard) for shard in self._shards)
        self._starts = [0, *accumulate(sizes)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, position: Any) -> Any:
        positions = range(len(self))  # A range knows negative indices and slices, and raises IndexError.
        if isinstance(position, slice):
            return [self[each] for each in positions[position]]
        position = positions[operator.index(position)]
        number = bisect_right(self._starts, position) - 1
        shard = self._shards[number]
        entry_number, draw = divmod(position - self._starts[number], self._draws_per_entry(shard))
        return self._sample(shard, self._entries(shard)[entry_number], draw)

    def __iter__(self) -> Iterator[Any]:
        for shard in self._shards:
            for entry in self._entries(shard):
                for draw in range(self._draws_per_entry(shard)):
                    yield self._sample(shard, entry, draw)

    def copies(self) -> list[list[int]]:
        """Groups of indices that show the same photo. Different frames of a fixed camera do not."""
        entries = (entry for shard in self._shards for entry in self._entries(shard))
        return find_copies([PhotoIdentity.of(entry.facts) for entry in entries])

    def require_pictures(self) -> None:
        if self.settings.get("labels_only"):
            raise GtbuildError(f"{self.folder}: holds no pictures. Build it again without --labels-only.")

    def _entries(self, shard: ListedShard) -> list[StoredEntry]:
        return cached_entries(self.folder / shard.file)

    def _draws_per_entry(self, shard: ListedShard) -> int:
        return 1

    def _sample(self, shard: ListedShard, entry: StoredEntry, draw: int) -> Any:
        return Sample(entry)


class MultiViewShards(Shards):
    """Frames. With `views`, each sample is a group of that many views, drawn from the seed and its name."""

    def __init__(self, folder: Path, index: Index, split: str | None, views: int | None, seed: int) -> None:
        super().__init__(folder, index, split)
        self._views = views or index.settings["views_per_sample"]
        self._seed = seed
        self._scene_files = index.scene_files
        self._scenes: dict[str, StoredScene] = {}

    def scene(self, name: str) -> StoredScene:
        if name not in self._scenes:
            (entry,) = cached_entries(self.folder / self._scene_files[name])
            self._scenes[name] = StoredScene(name, entry)
        return self._scenes[name]

    def copies(self) -> list[list[int]]:
        """Frames of fixed cameras all look alike, so none is taken for a copy."""
        return []

    def _draws_per_entry(self, shard: ListedShard) -> int:
        return int(self.settings["draws_per_frame"].get(shard.split, 1))

    def _sample(self, shard: ListedShard, entry: StoredEntry, draw: int) -> Frame:
        name = entry.facts["name"]
        if self._draws_per_entry(shard) > 1:
            name = f"{name}#{draw}"
        return Frame(entry, self.scene(shard.scene), self.settings, name, self._views, self._seed)


def open_shards(
    folder: str | os.PathLike[str], split: str | None = None, *, views: int | None = None, seed: int = 0
) -> Shards:
    """Open a complete set of shards, or one of its splits: "train", "val" or "test".

    For multi-view sets, `views` and `seed` draw groups of cameras; CVCS has groups of 5 by default.
    """
    if split not in (None, *SPLITS):
        raise GtbuildError(f"unknown split {split!r}; the splits are {', '.join(SPLITS)}")
    folder = Path(folder).absolute()
    index = read_index(folder)
    present = set(os.listdir(folder))
    missing = [shard.file for shard in index.shards if shard.file not in present]
    if missing:
        raise GtbuildError(
            f"{folder}: is incomplete, missing {some_of(missing)}. "
            f"`gtbuild verify {folder}` prints the command that completes it."
        )
    if split == "val" and all(shard.split != split for shard in index.sample_shards):
        # Cutting one here would leak: these photos would still be in the "train" that this function gives.
        raise GtbuildError(
            f"{folder}: this data set has no val split of its own. For the trainer's train and val splits, "
            "use CropDataset or MultiViewDataset of gtbuild_models.data, or `gtbuild export`."
        )
    if views is not None and (index.kind == SCALE_MAPS or views < 1):
        raise GtbuildError(f"{folder}: `views` takes a positive number, and needs multi-view shards")
    if index.kind == SCALE_MAPS:
        return Shards(folder, index, split)
    return MultiViewShards(folder, index, split, views, seed)

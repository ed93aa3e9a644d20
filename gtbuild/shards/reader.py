"""A folder of shards as a lazy sequence of samples."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import index as as_integer
from pathlib import Path
from typing import Any

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import INDEX_NAME
from gtbuild.manifest import SCALE_MAPS, SPLITS
from gtbuild.shards.copies import PhotoIdentity, find_copies
from gtbuild.shards.frames import Frame, Scene
from gtbuild.shards.samples import Sample
from gtbuild.shards.schema import SCENE_SPLIT, Json, read_index
from gtbuild.shards.shard_file import StoredEntry, cached_entries


class Shards(Sequence[Any]):
    """Samples in data set order. Opening reads the index alone."""

    def __init__(self, folder: Path, index: Json, split: str | None) -> None:
        self.folder = folder
        self.kind: str = index["kind"]
        self.settings: Json = index["settings"]
        self.excluded: list[str] = index["excluded"]
        self.skipped: dict[str, list[str]] = index["skipped"]
        self._shards = [
            s for s in index["shards"] if s["split"] != SCENE_SPLIT and split in (None, s["split"])
        ]
        sizes = (shard["entries"] * self._samples_per_entry(shard["split"]) for shard in self._shards)
        self._starts = [0, *accumulate(sizes)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[i] for i in range(len(self))[position]]
        position = range(len(self))[as_integer(position)]
        number = bisect_right(self._starts, position) - 1
        shard = self._shards[number]
        entry, draw = divmod(position - self._starts[number], self._samples_per_entry(shard["split"]))
        return self._sample(shard, cached_entries(self.folder / shard["file"])[entry], draw)

    def __iter__(self) -> Iterator[Any]:
        for shard in self._shards:
            for entry in cached_entries(self.folder / shard["file"]):
                for draw in range(self._samples_per_entry(shard["split"])):
                    yield self._sample(shard, entry, draw)

    def copies(self) -> list[list[int]]:
        """Groups of indices that show the same photo. Different frames of a fixed camera do not."""
        entries = (entry for shard in self._shards for entry in cached_entries(self.folder / shard["file"]))
        return find_copies([PhotoIdentity.of(entry.facts) for entry in entries])

    def _samples_per_entry(self, split: str) -> int:
        return 1

    def _sample(self, shard: Json, entry: StoredEntry, draw: int) -> Any:
        return Sample(entry)


class MultiViewShards(Shards):
    """Frames. With `views`, each sample is a group of that many views, drawn from the seed and its name."""

    def __init__(self, folder: Path, index: Json, split: str | None, views: int | None, seed: int) -> None:
        self._views, self._seed = views or index["settings"]["views_per_sample"], seed
        self._scene_files = {s["scene"]: s["file"] for s in index["shards"] if s["split"] == SCENE_SPLIT}
        self._scenes: dict[str, Scene] = {}
        super().__init__(folder, index, split)

    def scene(self, name: str) -> Scene:
        if name not in self._scenes:
            self._scenes[name] = Scene(name, cached_entries(self.folder / self._scene_files[name])[0])
        return self._scenes[name]

    def copies(self) -> list[list[int]]:
        """Frames of fixed cameras all look alike, so none is taken for a copy."""
        return []

    def _samples_per_entry(self, split: str) -> int:
        return int(self.settings["draws_per_frame"].get(split, 1))

    def _sample(self, shard: Json, entry: StoredEntry, draw: int) -> Frame:
        name = entry.facts["name"]
        if self._samples_per_entry(shard["split"]) > 1:
            name = f"{name}#{draw}"
        return Frame(entry, self.scene(shard["scene"]), self.settings, name, self._views, self._seed)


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
    if missing := [shard["file"] for shard in index["shards"] if shard["file"] not in present]:
        raise GtbuildError(
            f"{folder}: is incomplete, missing {some_of(missing)}. "
            f"`gtbuild verify {folder}` prints the command that completes it."
        )
    if views is not None and (index["kind"] == SCALE_MAPS or views < 1):
        raise GtbuildError(f"{folder}: `views` takes a positive number, and needs multi-view shards")
    if index["kind"] == SCALE_MAPS:
        return Shards(folder, index, split)
    return MultiViewShards(folder, index, split, views, seed)


def find_shard_folders(parent: Path) -> list[Path]:
    return sorted(index.parent for index in parent.glob(f"*/{INDEX_NAME}"))

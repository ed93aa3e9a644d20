"""Several sets of single-view shards, as one."""

from collections.abc import Iterator, Sequence
from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild.manifest import SCALE_MAPS
from gtbuild.shards.copies import find_copies
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample


class JoinedShards(Shards):
    """The sets' samples, one set after the other. Each name starts with the name of its set's folder.

    Copies of a photo are found across the sets, so one set's test photo is not trained on in another.
    The settings, such as the band edges, are the first set's. They list the folders' names as "sets".
    """

    def __init__(self, sets: Sequence[Shards]) -> None:
        _check_fit_together(sets)
        super().__init__(sets[0].folder, sets[0].index_file, None)
        self.settings = sets[0].settings | {"sets": [shards.folder.name for shards in sets]}
        self._places = [(shards, index) for shards in sets for index in range(len(shards))]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, position: Any) -> Any:
        shards, index = self._places[position]
        sample: Sample = shards[index]
        sample.name = name_prefix(shards) + sample.name
        if sample.sequence is not None:
            sample.sequence = name_prefix(shards) + sample.sequence
        return sample

    def __iter__(self) -> Iterator[Sample]:
        return (self[position] for position in range(len(self)))

    def copies(self) -> list[list[int]]:
        return find_copies([sample.identity for sample in self])


def name_prefix(shards: Shards) -> str:
    """What stands before the names of this set's samples, when it is joined with others."""
    return f"{shards.folder.name}/"


def _check_fit_together(sets: Sequence[Shards]) -> None:
    names = [shards.folder.name for shards in sets]
    for shards in sets:
        if shards.kind != SCALE_MAPS:
            raise GtbuildError(f"{shards.folder}: multi-view shards train alone. Give --data once.")
        if names.count(shards.folder.name) > 1:
            raise GtbuildError(f"{shards.folder}: another --data folder has this name too. Rename one.")
        if shards.settings["sigma_px"] != sets[0].settings["sigma_px"]:
            raise GtbuildError(
                f"{shards.folder}: has another --sigma than {sets[0].folder}. Build them alike."
            )

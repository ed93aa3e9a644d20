"""Which photos a run trains and validates on. No test label is looked at."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample

Item = TypeVar("Item")


@dataclass
class Subset(Sequence[Item]):
    """Some samples of a set. Each is opened anew on use, so none of its arrays stay in memory."""

    shards: Shards
    indices: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: Any) -> Any:
        return self.shards[self.indices[position]]

    def __iter__(self) -> Iterator[Item]:
        return (self.shards[index] for index in self.indices)


def fingerprints(samples: Iterable[Sample]) -> dict[str, str]:
    return {sample.name: sample.fingerprint.hex() for sample in samples}


@dataclass
class Split:
    train: Subset[Sample]
    val: Subset[Sample]
    left_out: Subset[Sample]  # Copies of test or validation photos.


def folds_of(shards: Shards) -> list[int]:
    return sorted({sample.fold for sample in shards} - {None})


def role_of(sample: Sample, fold: int | None) -> str:
    """The sample's split, where cross-validation makes one fold the test split."""
    return "test" if fold is not None and sample.fold == fold else sample.split


def choose_split(shards: Shards, val_share: float, fold: int | None, official: bool) -> Split:
    roles = [role_of(sample, fold) for sample in shards]
    copies = shards.copies()
    for group in copies:
        _keep_apart(group, roles, official)
    if "val" not in roles:
        for index in _cut_validation(shards, roles, copies, val_share):
            roles[index] = "val"
    members = [
        [i for i, role in enumerate(roles) if role == wanted] for wanted in ("train", "val", "left out")
    ]
    split = Split(*(Subset(shards, indices) for indices in members))
    if not split.train:
        raise GtbuildError(
            f"{shards.folder}: every training photo is a copy of a test or validation photo. "
            "Add others, or keep them with --official-split."
            if split.left_out
            else f"{shards.folder}: the training split is empty. Build shards that have training photos."
        )
    return split


def _keep_apart(copies: list[int], roles: list[str], official: bool) -> None:
    """Leave out the copies of one photo that would leak from one split into another."""
    present = {roles[index] for index in copies}
    if official:
        leaking = {"val"} if "train" in present else set()
    else:
        leaking = {"train", "val"} if "test" in present else {"train"} if "val" in present else set()
    for index in copies:
        if roles[index] in leaking:
            roles[index] = "left out"


def _cut_validation(shards: Shards, roles: list[str], copies: list[list[int]], share: float) -> list[int]:
    """Training photos at even steps from the smallest crowd to the largest, each with its copies.

    The seed plays no part, so all runs on one data set are validated alike.
    """
    photos = {index: [index] for index, role in enumerate(roles) if role == "train"}
    for group in copies:
        if together := [index for index in group if photos.pop(index, None)]:
            photos[together[0]] = together
    if not share or len(photos) < 2:
        return []
    # Frames of a fixed camera can chain into one group that is most of the set. Such a group trains.
    largest = max(share * roles.count("train"), 2)
    by_count = sorted(
        (i for i in photos if len(photos[i]) <= largest), key=lambda index: (shards[index].count, index)
    )
    wanted = min(max(round(share * len(photos)), 1), len(photos) - 1, len(by_count))
    ranks = ((np.arange(wanted) + 0.5) * len(by_count) / max(wanted, 1)).astype(int)
    return [index for rank in ranks for index in photos[by_count[rank]]]

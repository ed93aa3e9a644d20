"""The photos that a run trains and validates on. `gtbuild.shards.splits` chooses them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from gtbuild.errors import GtbuildError
from gtbuild.shards.reader import Shards
from gtbuild.shards.samples import Sample
from gtbuild.shards.splits import LEFT_OUT, assign_roles

Item = TypeVar("Item")


@dataclass
class Subset(Sequence[Item]):
    """Some samples of a set. Each is opened anew on use, so none of its arrays stay in memory."""

    shards: Shards
    indices: list[int]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return Subset(self.shards, self.indices[position])
        return self.shards[self.indices[position]]


def with_role(shards: Shards, roles: Sequence[str], role: str) -> Subset[Any]:
    """The samples whose entry in `roles` is `role`."""
    return Subset(shards, [index for index, own in enumerate(roles) if own == role])


def training_subset(shards: Shards, roles: Sequence[str]) -> Subset[Any]:
    if "train" not in roles:
        raise GtbuildError(f"{shards.folder}: the training split is empty. Build shards that have one.")
    return with_role(shards, roles, "train")


class PhotoSplit(NamedTuple):
    train: Subset[Sample]
    val: Subset[Sample]
    left_out: Subset[Sample]  # Copies of test or validation photos.


def choose_split(
    shards: Shards, val_share: float, fold: int | None = None, official: bool = False
) -> PhotoSplit:
    roles = assign_roles(shards, val_share, fold, official)
    return PhotoSplit(
        training_subset(shards, roles), with_role(shards, roles, "val"), with_role(shards, roles, LEFT_OUT)
    )

"""What a user asks of an export, and what is planned from that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from gtbuild.manifest import SPLITS

MULTI_VIEW = "multiview"
FORMATS = ("csrnet", "points", "bayesian", "p2pnet", "coco", "yolo", "masks", MULTI_VIEW)


@dataclass(frozen=True)
class ExportOptions:
    """Each field is the command-line option of the same name; None leaves the choice to the format."""

    format: str
    out: Path
    split: str | None = None
    val_share: float | None = None
    fold: int | None = None
    official_split: bool = False
    crop_size: int | None = None
    head_sizes: bool = False

    @property
    def splits(self) -> Sequence[str]:
        return SPLITS if self.split is None else [self.split]


@dataclass(frozen=True)
class Rendered:
    """The content of an item's files, in the order of their names."""

    contents: Sequence[bytes]
    annotations: Any = None  # Its part of a file that lists all items.


class ExportItem(Protocol):
    """A photo or a frame. It is sent to a worker, and reads its arrays there."""

    @property
    def split(self) -> str: ...

    @property
    def count(self) -> int: ...

    @property
    def file_names(self) -> Sequence[str]: ...

    def render(self) -> Rendered: ...


@dataclass
class ExportPlan:
    items: Sequence[ExportItem]  # Of all splits, whichever are asked for.
    noun: str
    # Yields the files that list the items. It gets their annotations, by each item's first file name.
    lists: Callable[[dict[str, Any]], Iterator[tuple[str, bytes]]]
    needs_annotations: bool = False
    remarks: list[str] = field(default_factory=list)

"""What every layout for single photos has in common."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.images import open_photo
from gtbuild.limits import MAX_PIXELS
from gtbuild.points import move_inside
from gtbuild.reports.export.request import ExportOptions, Rendered
from gtbuild.shards.samples import Sample
from gtbuild.shards.splits import DEFAULT_VAL_SHARE


@dataclass(frozen=True)
class PhotoLayout:
    """A format of `gtbuild export`. A subclass says what its consumer assumes, and writes the labels."""

    options: ExportOptions
    scale_method: str  # Which gave the shards their head sizes.

    # Patterns of the photo's name, and then of the names of its label files.
    file_patterns: ClassVar[tuple[str, ...]]
    crop_size: ClassVar[int] = 0  # The least short side, in pixels, that the consumer can crop.
    val_share: ClassVar[float] = DEFAULT_VAL_SHARE
    trains_on_empty_photos: ClassVar[bool] = True
    needs_annotations: ClassVar[bool] = False
    # What the consumer replaces in a photo's path to find its labels.
    replaced_in_paths: ClassVar[tuple[str, ...]] = ()

    def stem(self, stem: str) -> str:
        return stem

    def labels(self, photo: ExportedPhoto) -> list[bytes]:
        """The content of the photo's label files."""
        return []

    def annotations(self, photo: ExportedPhoto) -> Any:
        """The photo's part of a list, for layouts with `needs_annotations`."""

    def lists(
        self, photos: Sequence[ExportedPhoto], annotations: dict[str, Any]
    ) -> Iterator[tuple[str, bytes]]:
        """Yield the name and content of each file that lists photos. `photos` has all splits."""
        yield from ()


@dataclass(frozen=True)
class ExportedPhoto:
    """A sample under its exported name, and at its exported size."""

    sample: Sample
    split: str
    stem: str
    layout: PhotoLayout
    shape_hw: tuple[int, int]

    @property
    def count(self) -> int:
        return self.sample.count

    @property
    def file_names(self) -> list[str]:
        return [pattern.format(split=self.split, stem=self.stem) for pattern in self.layout.file_patterns]

    @property
    def zoom(self) -> float:
        """By how much the stored picture is enlarged."""
        return min(self.shape_hw) / min(self.sample.shape_hw)

    @property
    def points_xy(self) -> np.ndarray:
        """(N, 2) float32, in pixels of the exported picture."""
        zoom_xy = np.divide(self.shape_hw, self.sample.shape_hw)[::-1]
        return move_inside(self.sample.points_xy * zoom_xy, self.shape_hw)

    def render(self) -> Rendered:
        photo = replace(self, sample=copy(self.sample))  # The arrays that it reads are freed with the copy.
        picture = open_photo(photo.sample.image_bytes, photo.sample.name)
        picture.shape_hw = self.shape_hw
        return Rendered([picture.plain_jpeg(), *self.layout.labels(photo)], self.layout.annotations(photo))


def shape_for_crop(sample: Sample, crop_size: int) -> tuple[int, int]:
    """The sample's shape, enlarged in proportion if a square crop does not fit into it."""
    height, width = sample.shape_hw
    zoom = max(crop_size / min(height, width), 1)
    if zoom**2 * height * width > MAX_PIXELS:
        raise GtbuildError(
            f"{sample.name}: would grow past the limit of {MAX_PIXELS:,} pixels; lower --crop-size"
        )
    return round(height * zoom), round(width * zoom)

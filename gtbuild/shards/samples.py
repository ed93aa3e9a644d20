"""One photo of a single-view set, as `open_shards` returns it."""

from functools import cached_property

import numpy as np

from gtbuild.images import open_photo
from gtbuild.shards.copies import PhotoIdentity
from gtbuild.shards.schema import PHOTO_RECORD, Record
from gtbuild.shards.shard_file import StoredEntry


class StoredPicture:
    """A picture with its heads. Arrays are read, and their checksum tested, on first use."""

    def __init__(self, entry: StoredEntry, record_name: str, name: str) -> None:
        self._entry = entry
        self._record_name = record_name
        self.name = name

    @cached_property
    def _record(self) -> Record:
        return self._entry.read_record(self._record_name)

    @property
    def points_xy(self) -> np.ndarray:
        """(N, 2) float32, in pixels of `image`."""
        return self._record["points_xy"]

    @property
    def image_bytes(self) -> bytes:
        """The encoded picture; it may carry an EXIF orientation. Empty in shards of labels alone."""
        return self._record["image"].tobytes()

    def _decode(self) -> np.ndarray:
        return open_photo(self.image_bytes, f"{self._entry.path}: {self.name}").rgb


class Sample(StoredPicture):
    """`count` is the number of heads kept; `labelled_count` is the number in the label file."""

    def __init__(self, entry: StoredEntry) -> None:
        facts = entry.facts
        super().__init__(entry, PHOTO_RECORD, facts["name"])
        self.split: str = facts["split"]
        self.fold: int | None = facts["fold"]
        self.shape_hw: tuple[int, int] = tuple(facts["shape_hw"])
        self.original_shape_hw: tuple[int, int] = tuple(facts["original_shape_hw"])
        self.count: int = facts["count"]
        self.labelled_count: int = facts["labelled_count"]
        self.fingerprint = bytes.fromhex(facts["fingerprint"])
        self.sequence: str | None = facts.get("sequence")  # Of a fixed camera; frames come in time order.
        self.checksum: str = facts["checksums"][PHOTO_RECORD]

    def __repr__(self) -> str:
        return f"Sample({self.name!r}, split={self.split!r}, count={self.count})"

    @property
    def image(self) -> np.ndarray:
        """(H, W, 3) uint8 RGB, upright. Decoded at each use, so that a list of samples stays small."""
        return self._decode()

    @property
    def identity(self) -> PhotoIdentity:
        """What tells whether another sample shows the same photo."""
        return PhotoIdentity.of(self._entry.facts)._replace(sequence=self.sequence)

    @property
    def head_sizes(self) -> np.ndarray:
        """(N,) float32: the side, in pixels, of the square with the area of each head's box."""
        return self._record["head_sizes"]

    @property
    def sigmas_px(self) -> np.ndarray:
        """(N,) float32: the standard deviation of each head's Gaussian."""
        return self._record["sigmas_px"]

    @property
    def band_index(self) -> np.ndarray:
        """(N,) uint8: each head's band, from 0 to 3."""
        return self._record["band_index"]

    @property
    def bands(self) -> np.ndarray:
        """(4, h, w) float32, smallest heads first."""
        return self._record["bands"]

    @property
    def density(self) -> np.ndarray:
        """(h, w) float32, which sums to `count`."""
        return self.bands.sum(axis=0)

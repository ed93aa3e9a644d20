"""The parts of the format that writer and reader share."""

from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

import numpy as np
import xxhash

from gtbuild.errors import GtbuildError
from gtbuild.files import digest
from gtbuild.records import Labels

FORMAT_VERSION = 1
# HDF5 skips a leading "user block". Ours holds the checksum of the rest of the file.
USER_BLOCK_BYTES = 512
# Maps are mostly zeros, and are stored as one deflate chunk per 2-D plane.
MAP_NAMES = frozenset({"bands", "density", "matching", "unmatched", "roi", "distance"})
# Past this many views, arrays for all pairs would outweigh a frame's photos; readers derive them instead.
MAX_STORED_VIEWS = 12
PHOTO_RECORD = ""  # A photo has one record, which lies directly in its entry's group.
_SCENE_MARK = "scene"

Record = dict[str, np.ndarray]
Json = dict[str, Any]


class Counted(StrEnum):
    """What an entry's tally counts. The values are the stored keys. Pairs are ordered pairs of views."""

    HEADS = "heads"
    DROPPED = "dropped"
    MOVED = "moved"
    DUPLICATES = "duplicates"
    EMPTY_BOXES = "empty boxes"
    BAND_0 = "band 0"
    BAND_1 = "band 1"
    BAND_2 = "band 2"
    BAND_3 = "band 3"
    COUNT_DIFFERS = "count differs"
    POOR_FITS = "poor fits"
    FITTED_PAIRS = "pairs FITTED"
    PAIRS_WITHOUT_OVERLAP = "pairs NO_OVERLAP"
    PAIRS_WITH_TOO_FEW_HEADS = "pairs TOO_FEW_PAIRS"
    DEGENERATE_PAIRS = "pairs DEGENERATE"

    @classmethod
    def of_band(cls, band: int) -> Counted:
        return cls(f"band {band}")

    @classmethod
    def of_pairs(cls, status_name: str) -> Counted:
        return cls(f"pairs {status_name}")


Tally = dict[Counted, int]


@dataclass
class Entry:
    """One photo, frame or scene. Each record is an HDF5 group with one checksum, and is read as a whole."""

    facts: Json
    records: dict[str, Record]


def split_to_stored(split: str | None) -> str:
    """A scene belongs to no split. On disk, the word "scene" fills that place."""
    return _SCENE_MARK if split is None else split


def split_from_stored(stored: str) -> str | None:
    return None if stored == _SCENE_MARK else stored


def tally_of(facts: Json) -> Tally:
    return {Counted(what): amount for what, amount in facts["tally"].items()}


def record_checksum(record: Record) -> str:
    checksum = xxhash.xxh3_64()
    for name, array in sorted(record.items()):
        checksum.update(f"{name} {array.dtype.str} {array.shape}".encode())
        checksum.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()


def labels_digest(labels: Labels) -> str:
    arrays = {field.name: getattr(labels, field.name) for field in fields(labels)}
    return record_checksum({name: np.asarray(array) for name, array in arrays.items() if array is not None})


def with_checksum(document: Json) -> Json:
    return {**document, "checksum": digest(document)}


def has_right_checksum(document: Json) -> bool:
    content = {key: value for key, value in document.items() if key != "checksum"}
    return document["checksum"] == digest(content)


def user_block(hdf5_bytes: bytes) -> bytes:
    text = f"gtbuild shard, xxh3 {xxhash.xxh3_64_hexdigest(hdf5_bytes)}\n"
    return text.encode().ljust(USER_BLOCK_BYTES, b"\0")


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise GtbuildError(f"has format {version}, and this gtbuild reads up to {FORMAT_VERSION}; upgrade it")

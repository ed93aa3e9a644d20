"""Reading one shard, with its checksums."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np
from isal import isal_zlib

from gtbuild.errors import GtbuildError, is_fault_of_file
from gtbuild.shards import schema
from gtbuild.shards.schema import Entry, Json, Record

_REMEDY = "delete it and build it again; `gtbuild verify` on its folder prints the command"


@dataclass(frozen=True)
class StoredEntry:
    """The place of one entry in a shard. No file stays open, so it is safe to pickle and to fork."""

    path: Path
    position: int
    facts: Json

    def read_record(self, name: str = schema.PHOTO_RECORD) -> Record:
        with _opened(self.path) as file:
            group = h5py.h5g.open(file.id, f"{self.position}/{name}".encode())
            record = {
                key.decode(): _read(h5py.h5d.open(group, key), key.decode() in schema.MAP_NAMES)
                for key in group
            }
            if schema.record_checksum(record) != self.facts["checksums"][name]:
                raise ValueError(f"the checksum of {self.facts['name']} does not match")
        return record

    def read_whole(self) -> Entry:
        return Entry(self.facts, {name: self.read_record(name) for name in self.facts["checksums"]})


def read_entries(path: Path) -> list[StoredEntry]:
    with _opened(path) as file:
        schema.check_version(int(file.attrs["format_version"]))
        header = json.loads(file["header"][()])
        if not schema.has_right_checksum(header):
            raise ValueError("the checksum of its header does not match")
        if not path.name.startswith(header["shard"]):
            raise ValueError(f"it is a copy of {header['shard']}")
    return [StoredEntry(path, position, facts) for position, facts in enumerate(header["entries"])]


def cached_entries(path: Path) -> list[StoredEntry]:
    """Like `read_entries`, but a file that has not changed is not parsed again."""
    with _blaming_shard(path):
        status = os.stat(path)
    return _entries_of_version(path, status.st_ino, status.st_size, status.st_mtime_ns)


def check_every_byte(path: Path) -> None:
    with _blaming_shard(path), open(path, "rb") as file:
        stored_block = file.read(schema.USER_BLOCK_BYTES)
        if stored_block != schema.user_block(file.read()):
            raise ValueError("its checksum does not match")


@lru_cache(maxsize=128)
def _entries_of_version(path: Path, *version: int) -> list[StoredEntry]:
    return read_entries(path)


@contextmanager
def _blaming_shard(path: Path) -> Iterator[None]:
    try:
        yield
    except GtbuildError as error:
        raise GtbuildError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise GtbuildError(
            f"{path}: is missing; `gtbuild verify` on its folder says how to build it"
        ) from None
    except Exception as error:
        # Without permission, or on a failing disk, the shard itself may well be sound.
        is_system_error = isinstance(error, OSError) and error.filename is not None
        if is_system_error or not is_fault_of_file(error):
            raise
        raise GtbuildError(f"{path}: is damaged ({error}); {_REMEDY}") from error


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    # Through a Python file, HDF5 takes no lock and shares no state with a user's own handle on the shard.
    with _blaming_shard(path), open(path, "rb") as raw, h5py.File(raw, "r") as file:
        yield file


def _read(dataset: h5py.h5d.DatasetID, chunked: bool) -> np.ndarray:
    """Through h5py's low-level calls: its objects cost more than reading a sample's bytes."""
    array = np.empty(dataset.shape, dataset.dtype)
    if not chunked:
        dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
        return array
    for position in np.ndindex(array.shape[:-2]):
        _filters, compressed = dataset.read_direct_chunk((*position, 0, 0))
        plane = isal_zlib.decompress(compressed, bufsize=array[position].nbytes)
        array[position] = np.frombuffer(plane, array.dtype).reshape(array.shape[-2:])
    return array

"""Writing one shard."""

import json
from pathlib import Path
from uuid import uuid4

import h5py
import numpy as np
from isal import isal_zlib

from gtbuild.files import write_atomically
from gtbuild.shards.schema import (
    FORMAT_VERSION,
    MAP_NAMES,
    Entry,
    Json,
    record_checksum,
    user_block,
    with_checksum,
)
from gtbuild.shards.superblock import with_right_checksum

# At ISA-L's levels 1 and 2, the same input now and then gives other bytes in another process.
_DEFLATE_LEVEL = 0
# So that equal content is equal bytes. Groups and files carry no times from h5py 3.15 on.
_WITHOUT_TIMES = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
_WITHOUT_TIMES.set_obj_track_times(False)


class ShardWriter:
    """Collects entries in memory, and saves them as one file."""

    def __init__(self, kind: str, settings: Json) -> None:
        self._file = memory_file()
        self._file.attrs["format_version"] = FORMAT_VERSION
        self._file.attrs["kind"] = np.bytes_(kind)
        self._file.attrs["settings"] = np.bytes_(json.dumps(settings))
        self.entries: list[Json] = []

    def add(self, entry: Entry) -> None:
        for record_name, record in entry.records.items():
            group = self._file.create_group(f"{len(self.entries)}/{record_name}".rstrip("/"))
            for name, array in sorted(record.items()):
                if name in MAP_NAMES:
                    write_maps(group, name, array)
                else:
                    _write_plain(group, name, array)
        checksums = {name: record_checksum(record) for name, record in entry.records.items()}
        self.entries.append({**entry.facts, "checksums": checksums})

    def save(self, path: Path, shard_name: str) -> None:
        header = {"shard": shard_name, "entries": self.entries}
        self._file["header"] = np.bytes_(json.dumps(with_checksum(header)))
        image = close_to_bytes(self._file)
        # No fsync: a shard that a power cut spoils fails its checksums, and can be built again.
        write_atomically(path, user_block(image), image, durable=False)


def memory_file() -> h5py.File:
    """A file in memory needs no lock, and never meets a full disk, which can crash HDF5."""
    # The 1.8 format has checksums on its own structures, and any MATLAB of the last decade reads it.
    return h5py.File(uuid4().hex, "w", driver="core", backing_store=False, libver=("v108", "v108"))


def close_to_bytes(file: h5py.File) -> bytes:
    with file:
        file.flush()
        return with_right_checksum(file.id.get_file_image())


def _write_plain(group: h5py.Group, name: str, array: np.ndarray) -> None:
    """Through h5py's low-level calls: its objects cost more than these few bytes."""
    stored_type = h5py.h5t.py_create(array.dtype, logical=True)
    space = h5py.h5s.create_simple(array.shape)
    dataset = h5py.h5d.create(group.id, name.encode(), stored_type, space, dcpl=_WITHOUT_TIMES)
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(array))


def write_maps(group: h5py.Group, name: str, maps: np.ndarray) -> None:
    """Store an array behind HDF5's standard gzip filter, compressed by a faster deflate."""
    one_plane = (1,) * (maps.ndim - 2) + maps.shape[-2:]
    dataset = group.create_dataset(name, maps.shape, maps.dtype, chunks=one_plane, compression="gzip").id
    for position in np.ndindex(maps.shape[:-2]):
        plane = np.ascontiguousarray(maps[position])
        dataset.write_direct_chunk((*position, 0, 0), isal_zlib.compress(plane.data, _DEFLATE_LEVEL))

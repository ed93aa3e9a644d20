"""Writing one shard."""

import json
from functools import cache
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
_STATED_GZIP_LEVEL = 4  # Only a note in the file: any level is read in the same way.
_MEMORY_STEP_BYTES = 2**22  # A file in memory grows by this much at a time.


class ShardWriter:
    """Collects entries in memory, and saves them as one file.

    It uses h5py's low-level calls, because h5py's objects cost more than storing a photo's bytes.
    """

    def __init__(self, kind: str, settings: Json) -> None:
        self._kind = kind
        self._settings = settings
        self._groups: dict[str, dict[str, np.ndarray | DeflatedMaps]] = {}
        self.entries: list[Json] = []

    def add(self, entry: Entry) -> None:
        for record_name, record in entry.records.items():
            self._groups[f"{len(self.entries)}/{record_name}".rstrip("/")] = {
                name: DeflatedMaps(array) if name in MAP_NAMES else array for name, array in record.items()
            }
        checksums = {name: record_checksum(record) for name, record in entry.records.items()}
        self.entries.append({**entry.facts, "checksums": checksums})

    def save(self, path: Path, shard_name: str) -> None:
        file = memory_file()
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["kind"] = np.bytes_(self._kind)
        file.attrs["settings"] = np.bytes_(json.dumps(self._settings))
        for name in list(self._groups):
            _write_arrays(file.create_group(name).id, self._groups.pop(name))
        header = {"shard": shard_name, "entries": self.entries}
        file["header"] = np.bytes_(json.dumps(with_checksum(header)))
        image = close_to_bytes(file)
        # No fsync: a shard that a power cut spoils fails its checksums, and can be built again.
        write_atomically(path, user_block(image), image, durable=False)


class DeflatedMaps:
    """An (..., h, w) array for HDF5's standard gzip filter, compressed plane by plane by a faster deflate."""

    def __init__(self, maps: np.ndarray) -> None:
        self._shape = maps.shape
        self._dtype = maps.dtype
        self._chunks = {
            (*position, 0, 0): isal_zlib.compress(np.ascontiguousarray(maps[position]).data, _DEFLATE_LEVEL)
            for position in np.ndindex(maps.shape[:-2])
        }

    def write(self, group: h5py.h5g.GroupID, name: str) -> None:
        properties = _WITHOUT_TIMES.copy()
        properties.set_chunk((1,) * (len(self._shape) - 2) + self._shape[-2:])
        properties.set_deflate(_STATED_GZIP_LEVEL)
        dataset = _create_dataset(group, name, self._shape, self._dtype, properties)
        for offsets, chunk in self._chunks.items():
            dataset.write_direct_chunk(offsets, chunk)


def memory_file() -> h5py.File:
    """A file in memory needs no lock, and never meets a full disk, which can crash HDF5."""
    # The 1.8 format has checksums on its own structures, and any MATLAB of the last decade reads it.
    return h5py.File(
        uuid4().hex,
        "w",
        driver="core",
        backing_store=False,
        block_size=_MEMORY_STEP_BYTES,
        libver=("v108", "v108"),
    )


def close_to_bytes(file: h5py.File) -> bytes:
    with file:
        file.flush()
        return with_right_checksum(file.id.get_file_image())


def _write_arrays(group: h5py.h5g.GroupID, arrays: dict[str, np.ndarray | DeflatedMaps]) -> None:
    for name, array in sorted(arrays.items()):
        if isinstance(array, DeflatedMaps):
            array.write(group, name)
        else:
            _write_plain(group, name, array)


def _write_plain(group: h5py.h5g.GroupID, name: str, array: np.ndarray) -> None:
    dataset = _create_dataset(group, name, array.shape, array.dtype, _WITHOUT_TIMES)
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(array), _stored_type(array.dtype))


def _create_dataset(
    group: h5py.h5g.GroupID, name: str, shape: tuple[int, ...], dtype: np.dtype, properties: h5py.h5p.PropDCID
) -> h5py.h5d.DatasetID:
    space = h5py.h5s.create_simple(shape)
    return h5py.h5d.create(group, name.encode(), _stored_type(dtype), space, dcpl=properties)


@cache
def _stored_type(dtype: np.dtype) -> h5py.h5t.TypeID:
    return h5py.h5t.py_create(dtype, logical=True)

"""Checking a MATLAB file's structure before a library reads it.

SciPy trusts the types and sizes that a v5 file states: one damaged byte can crash the process, or have it
allocate gigabytes. The layout is that of MathWorks' "MAT-File Format".
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_LABEL_FILE_BYTES
from gtbuild.readers.label_file import check_unpacked_size

_HEADER_BYTES = 128
_HDF5_VERSION = 2  # The header's major version in what MATLAB calls v7.3.
# The types of data element.
_MATRIX = 14
_COMPRESSED = 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}  # Numbers and text.
# The classes of matrix.
_CELL = 1
_STRUCT = 2
_TEXT = 4
_NUMERIC = range(6, 16)
_COMPLEX_FLAG = 0x800


def check_matlab(data: bytes) -> None:
    """Refuse a file whose stated types and sizes do not fit its bytes, or that unpacks past the limit."""
    if 0 in data[:4]:  # Version 4, which is read in Python.
        return
    order = "<" if data[126:128] == b"IM" else ">"
    (version,) = struct.unpack_from(f"{order}H", data, 124)
    if version >> 8 == _HDF5_VERSION:
        import h5py

        with h5py.File(io.BytesIO(data)) as file:
            file.visititems(lambda _, item: check_unpacked_size(getattr(item, "nbytes", 0)))
        return
    total = 0
    for kind, body in _elements(memoryview(data)[_HEADER_BYTES:], order, padded=False):
        if kind == _COMPRESSED:
            unpacked = zlib.decompressobj().decompress(body, MAX_LABEL_FILE_BYTES - total + 1)
            total += len(unpacked)
            check_unpacked_size(total)
            ((kind, body),) = _elements(memoryview(unpacked), order)
        _check_matrix(kind, body, order)


def _elements(data: memoryview, order: str, padded: bool = True) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, at)
        small = kind >> 16  # A small element packs its size beside its type, and has up to four bytes.
        if small:
            _require(small <= 4)
            yield kind & 0xFFFF, data[at + 4 : at + 4 + small]
            at += 8
        else:
            _require(at + 8 + size <= len(data))
            yield kind, data[at + 8 : at + 8 + size]
            at += 8 + size + (-size % 8 if padded else 0)


def _check_matrix(kind: int, body: memoryview, order: str) -> None:
    _require(kind == _MATRIX)
    if not len(body):
        return
    (_, flags), (_, sides), _, *parts = _elements(body, order)
    bits = struct.unpack(f"{order}II", flags)[0]
    matlab_class = bits & 0xFF
    if matlab_class not in (_CELL, _STRUCT, _TEXT, *_NUMERIC):
        raise GtbuildError(
            "holds a sparse matrix or an object; save the points alone, as a plain N x 2 array"
        )
    cells = math.prod(struct.unpack(f"{order}{len(sides) // 4}I", sides))
    _require(len(sides) >= 8 and cells <= len(body))
    if matlab_class == _STRUCT:
        (_, name_length), (_, names), *parts = parts
        cells *= len(names) // struct.unpack(f"{order}I", name_length)[0]
    if matlab_class in (_CELL, _STRUCT):
        _require(len(parts) == cells)
        for part in parts:
            _check_matrix(*part, order)
    else:
        _require(len(parts) == 1 + bool(bits & _COMPLEX_FLAG) and all(k in _PLAIN_TYPES for k, _ in parts))


def _require(condition: bool) -> None:
    if not condition:
        raise GtbuildError("is cut short, damaged or not a MATLAB file; replace it")

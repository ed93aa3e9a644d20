"""The variables of a MATLAB file.

Version 5, which MATLAB also calls 6 and 7, is read here, after MathWorks' "MAT-File Format". SciPy trusts the
types and sizes that such a file states: one damaged byte can crash the process, or have it allocate
gigabytes. Checking them all is most of the work of reading the file.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_LABEL_FILE_BYTES
from gtbuild.readers.label_file import check_unpacked_size, read_bytes

_HEADER_BYTES = 128
# The header's major version.
_VERSION_5 = 1
_VERSION_7_3 = 2
# The types of data element.
_MATRIX = 14
_COMPRESSED = 15
_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
# The classes of matrix.
_CELL = 1
_STRUCT = 2
_TEXT = 4
_NUMERIC = range(6, 16)
_COMPLEX_FLAG = 0x800
_UNREAD_TEXT = "some text"  # No label is text, so it need not be decoded.

Element = tuple[int, memoryview]  # Its type and its bytes.


def load_variables(path: str) -> dict[str, Any]:
    """A file's variables by name, with structs as dicts, cell arrays as lists, and no axes of length 1."""
    data = read_bytes(path)
    if 0 in data[:4]:  # Version 4, which SciPy reads in plain Python.
        return _read_with_library(path)
    order = "<" if data[126:128] == b"IM" else ">"
    version = struct.unpack_from(f"{order}H", data, 124)[0] >> 8
    if version == _VERSION_7_3:
        _check_hdf5_sizes(data)
        return _read_with_library(path)
    _require(version == _VERSION_5)
    return dict(_matrix(element, order) for element in _unpacked_elements(data, order))


def _check_hdf5_sizes(data: bytes) -> None:
    import h5py

    try:
        with h5py.File(io.BytesIO(data)) as file:
            file.visititems(lambda _, item: check_unpacked_size(getattr(item, "nbytes", 0)))
    except (RuntimeError, OSError, KeyError) as error:
        # Only headers are read here. If HDF5 lacks the memory for one, that header states a false size.
        raise GtbuildError("is a damaged MATLAB 7.3 file; fix or replace it") from error


def _read_with_library(path: str) -> dict[str, Any]:
    from pymatreader import read_mat

    return read_mat(path)


def _unpacked_elements(data: bytes, order: str) -> Iterator[Element]:
    unpacked_bytes = 0
    for kind, body in _elements(memoryview(data)[_HEADER_BYTES:], order, padded=False):
        if kind == _COMPRESSED:
            unpacked = zlib.decompressobj().decompress(body, MAX_LABEL_FILE_BYTES - unpacked_bytes + 1)
            unpacked_bytes += len(unpacked)
            check_unpacked_size(unpacked_bytes)
            ((kind, body),) = _elements(memoryview(unpacked), order)
        yield kind, body


def _elements(data: memoryview, order: str, padded: bool = True) -> Iterator[Element]:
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


def _matrix(element: Element, order: str) -> tuple[str, Any]:
    """Return a matrix's name and value. Only the variables themselves have names."""
    kind, body = element
    _require(kind == _MATRIX)
    if not len(body):
        return "", np.empty(0)
    (_, flags), (_, sides), (_, name), *parts = _elements(body, order)
    bits = struct.unpack(f"{order}II", flags)[0]
    matlab_class = bits & 0xFF
    if matlab_class not in (_CELL, _STRUCT, _TEXT, *_NUMERIC):
        raise GtbuildError(
            "holds a sparse matrix or an object; save the points alone, as a plain N x 2 array"
        )
    shape = struct.unpack(f"{order}{len(sides) // 4}I", sides)
    _require(len(shape) >= 2 and math.prod(shape) <= len(body))
    value: Any
    if matlab_class == _CELL:
        value = _cells(parts, shape, order)
    elif matlab_class == _STRUCT:
        value = _fields(parts, shape, order)
    elif matlab_class == _TEXT:
        value = _UNREAD_TEXT
    else:
        _require(len(parts) == 1 + bool(bits & _COMPLEX_FLAG))
        value = _numbers(parts, shape, order)
    return str(name, "latin-1"), value


def _cells(parts: Sequence[Element], shape: tuple[int, ...], order: str) -> Any:
    """Nested lists, or the content itself of a lone cell."""
    _require(len(parts) == math.prod(shape))
    cells = np.fromiter((_matrix(part, order)[1] for part in parts), object)
    return _squeezed(cells, shape).tolist()


def _fields(parts: Sequence[Element], shape: tuple[int, ...], order: str) -> dict[str, Any]:
    """In an array of structs, each field has a list of values."""
    (_, width_bytes), (_, padded_names), *values = parts
    (width,) = struct.unpack(f"{order}I", width_bytes)
    text = str(padded_names, "latin-1")
    names = [text[at : at + width].partition("\0")[0] for at in range(0, len(text), width)]
    fields: dict[str, Any] = {}
    for field, name in enumerate(names):
        fields.setdefault(name, _cells(values[field :: len(names)], shape, order))  # Of twins, the first.
    return fields


def _numbers(parts: Sequence[Element], shape: tuple[int, ...], order: str) -> Any:
    """An array, or a lone number. A second part is the imaginary one."""
    _require(all(kind in _NUMBER_TYPES for kind, _ in parts))
    real, *imaginary = (np.frombuffer(body, order + _NUMBER_TYPES[kind]) for kind, body in parts)
    _require(len(real) == math.prod(shape))
    numbers = real + 1j * imaginary[0] if imaginary else real.copy()
    return numbers.item() if len(numbers) == 1 else _squeezed(numbers, shape)


def _squeezed(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """MATLAB stores column after column. Every empty array has the shape (0,)."""
    return values.reshape(shape, order="F").squeeze() if len(values) else values


def _require(condition: bool) -> None:
    if not condition:
        raise GtbuildError("is cut short, damaged or not a MATLAB file; replace it")

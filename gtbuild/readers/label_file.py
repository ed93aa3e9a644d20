"""What all label readers share: the size limit, decoding, and the sizes of boxes."""

import codecs
import json
import os
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import ArrayLike

from gtbuild.errors import GtbuildError
from gtbuild.limits import MAX_LABEL_FILE_BYTES
from gtbuild.points import as_points

UNDECODED = "\N{REPLACEMENT CHARACTER}"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LARGEST_EXACT_INTEGER = 2**53  # In a float64.


def check_size(path: str) -> None:
    if os.path.getsize(path) > MAX_LABEL_FILE_BYTES:
        raise GtbuildError(f"is over the limit of {MAX_LABEL_FILE_BYTES >> 20} MB for a label file; split it")


def check_unpacked_size(size_bytes: int) -> None:
    """Refuse a small, packed file that would fill the memory."""
    if size_bytes > MAX_LABEL_FILE_BYTES:
        raise GtbuildError(f"unpacks to over the limit of {MAX_LABEL_FILE_BYTES >> 20} MB for a label file")


def read_bytes(path: str) -> bytes:
    check_size(path)
    return Path(path).read_bytes()


def open_text(path: str, encoding: str = "") -> TextIO:
    """Open a file in the encoding that its byte order mark states, else in `encoding`, else in UTF-8.

    Bytes that do not fit become `UNDECODED`. `check_decoded` refuses them in a name; a note may have them.
    """
    check_size(path)
    with open(path, "rb") as file:
        start = file.read(3)
    marked = _BYTE_ORDER_MARKS.get(start) or _BYTE_ORDER_MARKS.get(start[:2])
    return open(path, encoding=marked or encoding or "utf-8", errors="replace")


def read_text(path: str, encoding: str = "") -> str:
    with open_text(path, encoding) as file:
        return file.read()


def read_json(path: str, encoding: str = "") -> Any:
    """Parse a JSON file, which is decoded as in `open_text`."""
    text = read_text(path, encoding)
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        check_decoded(text[max(text.find(UNDECODED), 0) :])  # In Shift JIS, half a letter can be a backslash.
        raise


def check_decoded(name: str) -> None:
    """Refuse a name that has bytes which did not fit the encoding."""
    if UNDECODED in name:
        raise GtbuildError(
            f"the name {name[:60]!r} cannot be decoded. Save the file as UTF-8, or name its encoding with "
            "--encoding: cp1252 for Western European Windows, gbk for Chinese, cp932 for Japanese"
        )


def box_sizes(sides_wh: ArrayLike) -> np.ndarray:
    """(N,) sides of the squares that have the areas of boxes with these (N, 2) widths and heights."""
    return np.sqrt(np.abs(as_points(sides_wh))).prod(axis=1)


def as_person_ids(values: ArrayLike) -> np.ndarray:
    """Return (N,) int64 ids, and refuse any that is not a whole number."""
    ids = np.array(values, float).reshape(-1)
    if not ((np.abs(ids) < _LARGEST_EXACT_INTEGER) & (ids == np.round(ids))).all():
        raise GtbuildError("person ids must be whole numbers of at most 15 digits")
    return ids.astype(np.int64)
